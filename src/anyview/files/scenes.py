"""Scenes by name or from a TOML file."""

import tomllib
from pathlib import Path

from anyview.errors import InputError
from anyview.scene import PRESETS, Scene, presets


def read_scene(source: str | Path | Scene) -> Scene:
    if isinstance(source, Scene):
        return source
    path = Path(source)
    if str(source) in PRESETS or not (path.suffix or path.is_file()):
        try:
            return presets.preset(str(source))
        except InputError as error:
            raise InputError(f"--scene: {error} Or give a TOML file.") from None
    try:
        return presets.from_tables(tomllib.loads(path.read_text("utf-8-sig")), path.name)
    except OSError as error:
        raise InputError(f"Cannot read the scene {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML saved as UTF-8: {error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
