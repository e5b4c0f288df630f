"""Confidence-connected region growing, with the same mask as ITK's filter."""

from pixmill.growing.iteration import grow
from pixmill.growing.region import Region

__all__ = ["Region", "grow"]
