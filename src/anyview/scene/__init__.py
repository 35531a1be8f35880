"""Scenes draw views. A view is a fixed, differentiable function of the picture or texture."""

from anyview.scene.effects import Background, Lighting, Noise, Printer
from anyview.scene.flat import Affine
from anyview.scene.orbit import Orbit
from anyview.scene.presets import PRESETS
from anyview.scene.scene import Poses, PoseStream, Scene, View
from anyview.scene.stage import Draw, Frame, Phase, Range, Size, Stage, drawn

__all__ = [
    "PRESETS",
    "Affine",
    "Background",
    "Draw",
    "Frame",
    "Lighting",
    "Noise",
    "Orbit",
    "Phase",
    "PoseStream",
    "Poses",
    "Printer",
    "Range",
    "Scene",
    "Size",
    "Stage",
    "View",
    "drawn",
]
