"""Which views suit the opened data, and all their endpoints."""

from pixmill.dataset import Dataset
from pixmill.viewer.batches import Batches
from pixmill.viewer.cube import Cube
from pixmill.viewer.items import Items
from pixmill.viewer.opened import Opened
from pixmill.viewer.query import TOO_LARGE, UPLOAD_LIMIT, Endpoint, Json, Query
from pixmill.viewer.renderer import Renderer
from pixmill.viewer.volume import Volume

# Checking reads every file, so on more data than this it waits to be asked for.
_CHECK_AT_ONCE = {"photo": 5000, "cube": 50, "volume": 50}


class Views:
    def __init__(self, data: Dataset, name: str, model: str | None = None) -> None:
        run = None
        if model is not None:
            from pixmill.training import load_run, with_own_splits

            run = load_run(model)
            data = with_own_splits(run, data)
        self._opened = opened = Opened(data, name)
        self._renderer = Renderer()
        self.endpoints: dict[str, Endpoint] = {
            "overview": self.overview,
            **Items(opened).endpoints(),
            **Cube(opened).endpoints(),
            **Volume(opened, self._renderer).endpoints(),
            "batch": Batches(opened, None if run is None else run.spec).batch,
        }
        if run is not None:
            from pixmill.viewer.model import Model

            self.endpoints |= Model(opened, run).endpoints()

    def overview(self, _: Query) -> Json:
        data, problems = self._opened.data, self._opened.data.catalog.problems
        first, kind, aspect = self._opened.first
        views = ["dataset"] if kind == "photo" else [kind, "dataset"] if len(data) == 1 else ["dataset", kind]
        return {
            "name": self._opened.name,
            "items": len(data),
            "first": first,
            "kind": kind,
            "aspect": min(max(aspect, 0.75), 2),
            "masks": data.has_masks,
            "splits": [{"name": name, "items": len(data.splits[name])} for name in self._opened.splits],
            "views": [*views, "batches", *(["model"] if "model/predict" in self.endpoints else [])],
            "left_out": f"Problems met while opening: {len(problems):,}. The first: {problems[0]}" if problems else "",
            "check_at_once": len(data) <= _CHECK_AT_ONCE[kind],
            "upload_limit": UPLOAD_LIMIT,
            "too_large": TOO_LARGE,
        }

    def close(self) -> None:
        self._renderer.close()
