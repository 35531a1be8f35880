"""The one error that users are meant to see."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file or option, and the fix."""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which comes with the '{extra}' extra. "
            f"In the anyview source folder, run: pip install '.[{extra}]'"
        ) from error
