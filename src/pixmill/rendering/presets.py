"""How values become grey levels on a slice, and colour and opacity in a volume rendering."""

from dataclasses import dataclass

import numpy as np

from pixmill.raster import Array, Raster

Stop = tuple[float, tuple[float, float, float], float]
"""A value, its colour, and the opacity of one millimetre of it."""

MASK_COLOUR = (255, 150, 60)


@dataclass(frozen=True)
class Preset:
    name: str
    window: tuple[float, float]
    """The values that are black and white on a slice."""
    stops: tuple[Stop, ...]
    projection: tuple[float, float]
    """The window of a maximum-intensity projection, whose values are higher than a slice's."""
    fade: float = 1
    """How many times thinner tissue is drawn around a mask, which it would otherwise hide."""

    def grey(self, values: Array) -> Array:
        """Values as uint8 grey levels. NaN is black."""
        low, high = self.window
        shares = np.nan_to_num((values.astype(np.float64) - low) / (high - low)).clip(0, 1)
        return np.asarray((shares * 255).round(), np.uint8)


_AIR, _FLESH, _BLOOD, _BONE = (0.45, 0.7, 0.95), (0.8, 0.5, 0.4), (0.75, 0.2, 0.15), (1.0, 0.96, 0.86)
_SKELETON: tuple[Stop, ...] = ((230, _FLESH, 0), (330, (0.92, 0.8, 0.66), 0.5), (600, _BONE, 0.95))
_LUNG: tuple[Stop, ...] = (
    *((-930, _AIR, 0), (-860, _AIR, 0.006), (-700, _AIR, 0.02), (-550, (0.9, 0.95, 1.0), 0.12), (-400, _BONE, 0)),
    *((200, _BONE, 0), (600, _BONE, 0.12)),
)
_SOFT: tuple[Stop, ...] = (
    *((0, _FLESH, 0), (50, (0.75, 0.4, 0.32), 0.03), (110, (0.8, 0.35, 0.28), 0.06)),
    *((200, _BLOOD, 0.5), (320, (0.95, 0.7, 0.5), 0.7), (500, _BONE, 0.95)),
)

# Hounsfield units. The windows are radiology's usual width / level: 1500 / -600, 1800 / 400 and 400 / 40.
PRESETS = {
    "lung": Preset("lung", (-1350, 150), _LUNG, (-400, 1500)),
    "bone": Preset("bone", (-500, 1300), _SKELETON, (100, 1800)),
    "soft-tissue": Preset("soft-tissue", (-160, 240), _SOFT, (-50, 1100), fade=10),
}


def choose_preset(scan: Raster, name: str = "auto") -> Preset:
    """A preset by name. "auto" is "lung" for a scan in Hounsfield units, and otherwise spans the scan's own values."""
    name = name.lower().replace("_", "-").replace(" ", "-")
    if name in PRESETS:
        return PRESETS[name]
    if name != "auto":
        raise ValueError(f"There is no preset {name!r}. Choose from auto, {', '.join(PRESETS)}.")
    sample = scan.array[tuple(slice(None, None, 1 + side // 96) for side in scan.size)].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    if sample.size and np.mean((sample > -1100) & (sample < -700)) > 0.02 and sample.max() > 0:  # air, and tissue
        return PRESETS["lung"]
    low, high = np.percentile(sample, [0.5, 99.5]).tolist() if sample.size else (0.0, 1.0)
    if high <= low:
        high = max(float(sample.max()), low + 1)
    stops = ((low + 0.2 * (high - low), (0.3, 0.3, 0.3), 0.0), (high, (1.0, 1.0, 1.0), 0.15))
    return Preset("auto", (low, high), stops, (low, high + 0.25 * (high - low)), fade=20)
