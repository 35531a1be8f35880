"""Adversarial images and 3D objects that hold from any view."""

import importlib
from typing import TYPE_CHECKING, Any

from anyview.errors import InputError as InputError

if TYPE_CHECKING:
    from anyview.api.calibration import calibrate as calibrate
    from anyview.api.calibration import colour_chart as colour_chart
    from anyview.api.evaluate import evaluate as evaluate
    from anyview.api.patch import robust_patch as robust_patch
    from anyview.api.photos import photos as photos
    from anyview.api.prints import print_run as print_run
    from anyview.api.result import Result as Result
    from anyview.api.robust import demo as demo
    from anyview.api.robust import robust_image as robust_image
    from anyview.api.robust import robust_object as robust_object
    from anyview.files.models import load_classifier as load_classifier
    from anyview.scene import Scene as Scene
    from anyview.studies.attack import AttackResult as AttackResult
    from anyview.studies.attack import attack as attack
    from anyview.studies.study import Study as Study
    from anyview.studies.study import study as study

# Imported on first use, because torch takes seconds to load and --help must not wait for it.
_HOMES = {
    "AttackResult": "studies.attack",
    "Result": "api.result",
    "Scene": "scene",
    "Study": "studies.study",
    "attack": "studies.attack",
    "calibrate": "api.calibration",
    "colour_chart": "api.calibration",
    "demo": "api.robust",
    "evaluate": "api.evaluate",
    "load_classifier": "files.models",
    "photos": "api.photos",
    "print_run": "api.prints",
    "robust_image": "api.robust",
    "robust_object": "api.robust",
    "robust_patch": "api.patch",
    "study": "studies.study",
}
__all__ = ["InputError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "scene":
        return importlib.import_module("anyview.scene")
    if name not in _HOMES:
        raise AttributeError(f"module 'anyview' has no attribute {name!r}")
    return getattr(importlib.import_module(f"anyview.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
