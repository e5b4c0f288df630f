"""The cube view: false colour, the label and split maps, and spectra."""

from functools import partial

import numpy as np

from pixmill import pictures
from pixmill.dataset import Dataset
from pixmill.errors import size_text
from pixmill.raster import Array, Raster, missing
from pixmill.viewer import drawing
from pixmill.viewer.jobs import Job, Progress
from pixmill.viewer.opened import Opened, Recent
from pixmill.viewer.query import Endpoint, Json, Query

_SIDE = 1536
_MEAN_PIXELS = 10_000  # of each class, so that a cube larger than memory is not read whole
_RED = 3  # in the palette
_SHARES = {"train": 0.5, "test": 0.5}


class Cube:
    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        self._data = opened.data
        self._means: Recent[int, Job[Json]] = Recent(
            lambda index: Job("Averaging each class", partial(self._average, index)), 4
        )
        self._proposal = Job("Searching for a leak-free split", self._propose)

    def endpoints(self) -> dict[str, Endpoint]:
        return {
            "cube": self.describe,
            "cube/picture": self.picture,
            "cube/labels": self.labels,
            "cube/split": self.split,
            "cube/spectrum": self.spectrum,
            "cube/means": self.means,
        }

    def describe(self, query: Query) -> Json:
        index = self._opened.item(query)
        raster = self._opened.raster(index)
        nanometres = raster.wavelengths
        names = [f"Band {b}" if nanometres is None else f"{nanometres[b]:.0f} nm ({b})" for b in range(raster.channels)]
        return {
            "title": f"{self._opened.title(int(self._data.rows[index]))} · {size_text(raster.stored.shape)}",
            "height": raster.size[0],
            "width": raster.size[1],
            "bands": [[band, names[band]] for band in np.flatnonzero(_good(raster)).tolist()],
            "shown": pictures.display_bands(raster),
            "axis": "Band" if nanometres is None else "Wavelength (nm)",
            "positions": list(range(raster.channels)) if nanometres is None else nanometres.tolist(),
        }

    def picture(self, query: Query) -> bytes:
        raster = self._opened.raster(self._opened.item(query))
        return pictures.png(drawing.picture(raster, _SIDE, query.indices("bands", raster.channels)))

    def labels(self, query: Query) -> Json:
        classes = self._opened.classes.result()
        return _map(self._opened.mask(self._opened.item(query)), self._data.ignore_index, classes, "Labelled pixels:")

    def split(self, query: Query) -> Json:
        index = self._opened.item(query)
        parts, about = self._data.splits, "Labelled pixels in each part:"
        if not parts:
            parts, about = self._proposal.result(), "This data has no splits. Leak-free halves would be:"
        labelled = self._opened.mask(index) != self._data.ignore_index
        row = int(self._data.rows[index])
        names = [*parts, *[""] * (_RED - len(parts)), "left out as a gap"]
        ids = np.where(labelled, len(names) - 1, -1)
        for at, part in enumerate(parts.values()):
            if row in part.rows:
                ids[labelled if part.regions is None else labelled & part.regions[row]] = at
        return _map(ids, -1, names, about)

    def spectrum(self, query: Query) -> Json:
        index = self._opened.item(query)
        raster = self._opened.raster(index)
        row, column = query.index("row", raster.size[0]), query.index("column", raster.size[1])
        title, train_id = f"Row {row}, column {column}", None
        if self._data.has_masks and self._opened.classes.ready():
            train_id = int(self._opened.mask(index)[row, column])
            title += (
                " · unlabelled" if train_id == self._data.ignore_index else f" · class {self._data.classes[train_id]}"
            )
        return {"title": title, "id": train_id, "values": _mean(raster, raster.stored[row, column][None])}

    def means(self, query: Query) -> Json:
        return self._means(self._opened.item(query)).result()

    def _average(self, index: int, progress: Progress) -> Json:
        raster, mask = self._opened.raster(index), self._opened.mask(index)
        means, about = [], "White: the pixel. Colours: class means, with its own in bold."
        sampled = ""
        for train_id, entry in enumerate(drawing.legend(self._data.classes)):
            where = np.flatnonzero(mask == train_id)
            if len(where) > _MEAN_PIXELS:
                where = np.sort(np.random.default_rng(0).choice(where, _MEAN_PIXELS, replace=False))
                sampled = f" A large class is averaged over {_MEAN_PIXELS:,} of its pixels."
            if len(where):
                pixels = raster.stored[np.unravel_index(where, mask.shape)]
                means.append({**entry, "id": train_id, "values": _mean(raster, pixels)})
            progress(train_id + 1, len(self._data.classes))
        return {"means": means, "about": about + sampled}

    def _propose(self, _: Progress) -> dict[str, Dataset]:
        from pixmill.splitting import split

        return split(self._data, _SHARES)


def _good(raster: Raster) -> Array:
    return np.ones(raster.channels, bool) if raster.good_bands is None else raster.good_bands


def _mean(raster: Raster, pixels: Array) -> list[float | None]:
    """The mean spectrum of (N, bands) pixels, less no-data. It is None in bad bands, leaving a gap in the plot."""
    gone = missing(pixels, raster.nodata)
    known = np.ma.masked_array(
        pixels, np.broadcast_to(~_good(raster), pixels.shape) | (False if gone is None else gone)
    )
    return list(known.mean(axis=0, dtype=np.float64).tolist())


def _map(ids: Array, clear: int, names: list[str], about: str) -> Json:
    counts = np.bincount(ids[ids != clear], minlength=len(names)).tolist()
    return {
        "picture": pictures.data_url(drawing.tint(ids, clear, _SIDE)),
        "legend": [{**entry, "note": f"{n:,}"} for entry, n in zip(drawing.legend(names), counts, strict=True) if n],
        "about": about,
    }
