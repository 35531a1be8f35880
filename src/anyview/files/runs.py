"""Run folders. Each belongs to one set of settings, and files appear in it whole or not at all."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyview.errors import InputError

FORMAT = 1
SETTINGS = "settings.json"
RESULT = "result.json"
_RESULT_FILES = (
    *("result.json", "interrupted.json", "results.csv", "report.html", "checkpoint.pt"),
    *("original.*", "adversarial.*", "views.jpg", "scoring-photos.npz", "contact-sheet.jpg"),
)
_PRINT_FILES = ("print.pdf", "print.3mf", "print-obj.zip")


class CannotWrite(InputError):
    """The disk is full, or the folder is not ours to write in."""


def default_folder(words: Iterable[str], settings: Mapping[str, Any]) -> Path:
    """A name under runs/ that people can read and that other settings will not share."""
    slugs = (re.sub(r"\W+", "-", word.lower()).strip("-")[:24] for word in words)
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
    return Path("runs", "-".join([*filter(None, slugs), digest]))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Run again with a new --out.") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} was not written by anyview. Choose another folder.")
    if content["format"] > FORMAT:
        raise InputError(f"{path} comes from a newer anyview. Upgrade to open it.")
    return content


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def finished(self) -> bool:
        return (self.path / RESULT).is_file()

    @property
    def is_claimed(self) -> bool:
        try:
            return (self.path / SETTINGS).is_file() and "remarks" in read_json(self.path / SETTINGS)
        except InputError:
            return False

    def own_files(self) -> set[Path]:
        """What anyview has written here, as against what the user has put beside it."""
        patterns = (SETTINGS, *_RESULT_FILES, *_PRINT_FILES) if self.is_claimed else ()
        return {file for pattern in patterns for file in self.path.glob(pattern)}

    def holds(self, settings: Mapping[str, Any]) -> bool:
        """Whether a run with these settings is here. The work of any other is an error."""
        if not (self.path / SETTINGS).is_file():
            for pattern in _RESULT_FILES:
                for existing in self.path.glob(pattern):
                    raise InputError(f"{existing} would be overwritten. Choose another --out.")
            return False
        wanted, found = json.loads(json.dumps(settings)), read_json(self.path / SETTINGS)
        compared = (wanted.keys() | found.keys()) - {"format", "remarks"}
        if changed := sorted(key for key in compared if wanted.get(key) != found.get(key)):
            raise InputError(
                f"{self.path} holds a run with other settings ({', '.join(changed)}). "
                "Choose another --out, or delete that folder."
            )
        return True

    def claim(self, settings: Mapping[str, Any], **remarks: Any) -> None:
        """Take the folder for these settings. `remarks` are stored with them but never compared."""
        if not self.holds(settings):
            self.write_json(SETTINGS, {**settings, "remarks": remarks})

    def write(self, name: str, content: bytes | str) -> None:
        if isinstance(content, str):
            content = content.encode(errors="backslashreplace")  # a file's name may not be UTF-8
        with self.staging() as folder:
            (folder / name).write_bytes(content)

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        self.write(
            name, json.dumps({"format": FORMAT, **content}, indent=2, allow_nan=False) + "\n"
        )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A scratch folder whose files move into the run once all of them are written."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
                yield Path(scratch)
                for file in sorted(Path(scratch).iterdir()):
                    with file.open("rb+") as stream:
                        os.fsync(stream.fileno())
                    file.replace(self.path / file.name)
        except OSError as error:
            raise CannotWrite(
                f"Cannot write to {self.path}: {error.strerror or error}. "
                "Make room there, or choose another --out."
            ) from error
