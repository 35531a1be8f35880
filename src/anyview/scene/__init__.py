"""Scenes draw views. A view is a fixed, differentiable function of the picture or texture."""

from anyview.scene.backgrounds import Backdrops, Clutter
from anyview.scene.effects import Background, Lighting, Noise, Printer
from anyview.scene.flat import Affine
from anyview.scene.framing import Framing
from anyview.scene.light import Glare, Shading
from anyview.scene.material import Ink, Paper
from anyview.scene.orbit import Orbit
from anyview.scene.photography import Blur, Exposure, Jpeg
from anyview.scene.placement import Placement
from anyview.scene.presets import PRESETS
from anyview.scene.scene import Poses, PoseStream, Scene, View
from anyview.scene.sheet import Sheet
from anyview.scene.stage import Draw, Frame, Phase, Range, Size, Stage, drawn

__all__ = [
    "PRESETS",
    "Affine",
    "Backdrops",
    "Background",
    "Blur",
    "Clutter",
    "Draw",
    "Exposure",
    "Frame",
    "Framing",
    "Glare",
    "Ink",
    "Jpeg",
    "Lighting",
    "Noise",
    "Orbit",
    "Paper",
    "Phase",
    "Placement",
    "PoseStream",
    "Poses",
    "Printer",
    "Range",
    "Scene",
    "Shading",
    "Sheet",
    "Size",
    "Stage",
    "View",
    "drawn",
]
