"""Leak-free splits of items and of scenes, and the measure of any split's leakage."""

from pixmill.splitting.leaks import Leakage, leakage
from pixmill.splitting.parts import Folds, Split, choose, folds, split
from pixmill.splitting.report import Report, describe

__all__ = ["Folds", "Leakage", "Report", "Split", "choose", "describe", "folds", "leakage", "split"]
