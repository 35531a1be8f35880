"""The outcome of a run, in memory and on disk."""

import math
import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from anyview.api.models import Models
from anyview.errors import InputError
from anyview.files import exhibits
from anyview.files.runs import RESULT, SETTINGS, RunFolder, read_json
from anyview.geometry.mesh import Mesh
from anyview.report.run import run_page
from anyview.report.words import summary_lines
from anyview.scene import Scene
from anyview.subject.base import Exhibit

INTERRUPTED = "interrupted.json"


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("anyview", "torch", "timm")}
    return {**packages, "python": platform.python_version()}


class _Figure:
    """An attribute that reads the summary's entry of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: Result | None, owner: type) -> Any:
        return self if result is None else result.summary[self._name]


@dataclass(repr=False, eq=False)
class Result:
    summary: dict[str, Any]  # what result.json holds
    exhibit: Exhibit
    samples: Tensor  # uint8 [2, views, 3, H, W]: the original's views, then the adversarial's
    identity: dict[str, Any]  # the settings that decide the outcome
    model_sources: dict[str, Any] | None
    scene: Scene | None = None  # these two are at hand only in the process that made the result
    models: Models | None = None
    folder: Path | None = field(default=None, init=False)

    adversariality = _Figure()
    adversariality_interval = _Figure()
    accuracy = _Figure()
    accuracy_interval = _Figure()
    delta_e = _Figure()
    reached = _Figure()
    shortfall = _Figure()
    interrupted = _Figure()
    gradient_views = _Figure()
    optimise_seconds = _Figure()
    notes = _Figure()

    @property
    def adversarial(self) -> Tensor | Mesh:
        """A [3, H, W] tensor in [0, 1] with the saved 8-bit values, or the textured mesh."""
        artefact = self.exhibit.adversarial
        return artefact / 255 if isinstance(artefact, Tensor) else artefact

    def __repr__(self) -> str:
        return "\n".join(summary_lines(self.summary))

    def save(self, folder: str | Path) -> Path:
        """Write the run folder. One that holds a run with other settings is refused."""
        run = RunFolder(Path(folder))
        run.claim(self.identity, models=self.model_sources)
        self.folder = run.path
        if self.interrupted and run.finished:
            return run.path
        # The artefact goes first, so that no later failure can lose it.
        with run.staging() as scratch:
            exhibits.write_exhibit(self.exhibit, scratch)
            exhibits.write_samples(self.samples, scratch)
        run.write("report.html", run_page(self.summary, self.exhibit, self.samples))
        run.write_json(INTERRUPTED if self.interrupted else RESULT, _finite(self.summary))
        if not self.interrupted:
            (run.path / INTERRUPTED).unlink(missing_ok=True)
        return run.path

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str = "cpu") -> Result:
        """Open the folder of an image or object run, finished or interrupted."""
        path = Path(folder)
        path = path.parent if path.name == RESULT else path
        found = [path / name for name in (RESULT, INTERRUPTED) if (path / name).is_file()]
        if not found:
            raise InputError(
                f"{path} holds no {RESULT}. Give the folder of a finished run; to finish one, "
                "repeat its command."
            )
        summary, identity = read_json(found[0]), read_json(path / SETTINGS)
        if summary.get("kind") not in exhibits.KINDS:
            raise InputError(
                f"{path} is not the run of a single image or object. A study keeps those under "
                "jobs/; an attack is judged on other models with its own --transfer-to."
            )
        del summary["format"], identity["format"]
        sources = identity.pop("remarks", {}).get("models")
        exhibit = exhibits.read_exhibit(summary["kind"], path, torch.device(device))
        result = cls(summary, exhibit, exhibits.read_samples(path), identity, sources)
        result.folder = path
        return result


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
