"""Imaging data to training batches that are right, leak-free and fast."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Names load on first use, so that `import pixmill` costs nothing.
_MODULES = {
    "errors": "DataError",
    "raster": "Raster",
    "formats": "read read_mask",
    "dataset": "Dataset",
    "layouts": "open",
    "sampling": "Pixels Patches Grid",
    "transforms": "Resize CenterCrop RandomResizedCrop RandomScale Rotate Rot90 Flip Spacing "
    "ColorJitter IntensityWindow BandDrop Noise",
    "loader": "Loader",
    "checking": "check",
    "splitting": "split folds leakage",
    "growing": "grow",
    "training": "train evaluate predict",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'pixmill' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"pixmill.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
