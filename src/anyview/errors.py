"""The one error that users are meant to see."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file or option, and the fix."""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        from importlib.metadata import requires  # slow to import, and --help must not wait

        listed = (line.partition(";") for line in requires("anyview") or ())
        packages = " ".join(f'"{package.strip()}"' for package, _, mark in listed if extra in mark)
        raise InputError(
            f"This needs {module}, from the extra anyview[{extra}]. Run: pip install {packages}"
        ) from error
