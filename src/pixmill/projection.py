"""Principal components of a raster's bands."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pixmill.raster import Array


@dataclass(frozen=True, eq=False)
class Projection:
    mean: Array
    """Of each band."""
    components: Array
    """(components, bands), in order of falling variance."""
    explained: Array
    """Each component's share of the variance."""

    @classmethod
    def fit(cls, blocks: Iterable[Array], count: int) -> "Projection":
        """From blocks of spectra, (pixels, bands), of which only one is held at a time."""
        pixels, origin, total, products = 0, None, np.float64(0), np.float64(0)
        for block in blocks:
            if len(block):
                origin = block.mean(axis=0, dtype=np.float64) if origin is None else origin
                near = block - origin  # sums taken near the mean lose no precision
                pixels, total, products = pixels + len(near), total + near.sum(axis=0), products + near.T @ near
        if origin is None or not 1 <= count <= min(len(origin), pixels - 1):
            bands = "" if origin is None else f" of {len(origin)} bands"
            raise ValueError(f"{count} components cannot be fitted on {pixels:,} training pixels{bands}.")
        variances, vectors = np.linalg.eigh(products - np.outer(total, total) / pixels)
        components = vectors.T[::-1][:count]
        largest = components[np.arange(count), np.abs(components).argmax(axis=1)]
        shares = variances[::-1][:count] / max(variances.sum(), np.finfo(float).tiny)
        signed = components * np.sign(largest)[:, None]  # eigh leaves the signs to chance
        return cls((origin + total / pixels).astype(np.float32), signed.astype(np.float32), shares)

    def apply(self, values: Array) -> Array:
        """Float32 components for channels-last values. A missing band counts as its mean; a missing pixel stays NaN."""
        if values.shape[-1] != len(self.mean):
            raise ValueError(f"The components were fitted on {len(self.mean)} bands, not {values.shape[-1]}.")
        centred = np.subtract(values, self.mean, dtype=np.float32, order="C").reshape(-1, len(self.mean))
        gone = np.isnan(centred)
        centred[gone] = 0
        # Unlike BLAS, einsum gives a pixel the same bits whichever window it is read in.
        scores = np.einsum("pb,cb->pc", centred, self.components)
        scores[gone.all(axis=1)] = np.nan
        return np.asarray(scores.reshape(*values.shape[:-1], len(self.components)))
