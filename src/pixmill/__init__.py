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

if TYPE_CHECKING:
    from pixmill.checking import check as check
    from pixmill.dataset import Dataset as Dataset
    from pixmill.errors import DataError as DataError
    from pixmill.formats import read as read
    from pixmill.formats import read_mask as read_mask
    from pixmill.growing import grow as grow
    from pixmill.layouts import open as open
    from pixmill.loader import Loader as Loader
    from pixmill.raster import Raster as Raster
    from pixmill.sampling import Grid as Grid
    from pixmill.sampling import Patches as Patches
    from pixmill.sampling import Pixels as Pixels
    from pixmill.splitting import folds as folds
    from pixmill.splitting import leakage as leakage
    from pixmill.splitting import split as split
    from pixmill.training import evaluate as evaluate
    from pixmill.training import predict as predict
    from pixmill.training import train as train
    from pixmill.transforms import BandDrop as BandDrop
    from pixmill.transforms import CenterCrop as CenterCrop
    from pixmill.transforms import ColorJitter as ColorJitter
    from pixmill.transforms import Flip as Flip
    from pixmill.transforms import IntensityWindow as IntensityWindow
    from pixmill.transforms import Noise as Noise
    from pixmill.transforms import RandomResizedCrop as RandomResizedCrop
    from pixmill.transforms import RandomScale as RandomScale
    from pixmill.transforms import Resize as Resize
    from pixmill.transforms import Rot90 as Rot90
    from pixmill.transforms import Rotate as Rotate
    from pixmill.transforms import Spacing as Spacing
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'pixmill' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"pixmill.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
