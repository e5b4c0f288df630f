"""Pictures of volumes. Only `Scene` needs VTK, and it loads that when it is made."""

from pixmill.rendering.planes import Plane, planes
from pixmill.rendering.presets import PRESETS, Preset, choose_preset
from pixmill.rendering.scene import Scene
from pixmill.rendering.sheet import sheet

__all__ = ["PRESETS", "Plane", "Preset", "Scene", "choose_preset", "planes", "sheet"]
