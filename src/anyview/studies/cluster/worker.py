"""The far end: runs jobs in a scratch folder, and hands back checkpoints and results."""

import dataclasses
import pickle
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import torch

from anyview.api import driver
from anyview.api.job import CHECKPOINT
from anyview.api.models import Models
from anyview.api.result import versions
from anyview.errors import InputError
from anyview.files.models import load_classifier
from anyview.files.runs import SETTINGS
from anyview.studies.jobs.batch import Batch
from anyview.studies.jobs.order import Order, Original, Workshop

Files = dict[str, bytes]


@dataclass(frozen=True)
class Parcel:
    order: Order
    original: Original
    saved: Files  # its settings and checkpoint, if it has begun


@dataclass
class News:
    """The dictionaries are by the orders' keys."""

    width: int  # how many jobs the worker can hold
    files: dict[str, Files] = field(default_factory=dict)
    ended: dict[str, str] = field(default_factory=dict)  # with the error, if any


class Worker:
    def load(
        self, kit: bytes, version: str, device: str | None, threads: int, width: int | None
    ) -> News:
        if (own := versions()["anyview"]) != version:
            raise InputError(f"it has anyview {own}. Install {version} on every node.")
        torch.set_num_threads(threads)
        classifiers, sources, settings = pickle.loads(kit)
        models = Models([load_classifier(c, device=device or "auto") for c in classifiers], sources)
        self._parcels: dict[str, Parcel] = {}
        self._sent: dict[str, int] = {}  # when each job's last reported checkpoint was written
        self._batch = Batch(Workshop(models, settings, self._original), width)
        self._scratch: Path | None = None
        return News(self._batch.width)

    def advance(self, parcels: list[Parcel]) -> News:
        """Take on more jobs, and work until one ends or a checkpoint is due."""
        scratch = self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="anyview-"))
        for parcel in parcels:
            folder = scratch / parcel.order.key
            folder.mkdir()
            for name, content in parcel.saved.items():
                (folder / name).write_bytes(content)
            self._parcels[parcel.order.key] = parcel
            self._batch.waiting.append(dataclasses.replace(parcel.order, folder=folder))
        endings = list(self._batch.advance(driver.CHECKPOINT_SECONDS))
        news = News(self._batch.width)
        for ending in endings:
            key, folder = ending.order.key, ending.order.folder
            news.ended[key] = ending.error
            if not ending.error:
                news.files[key] = {file.name: file.read_bytes() for file in folder.iterdir()}
            shutil.rmtree(folder)
            del self._parcels[key]
            self._sent.pop(key, None)
        for key in self._parcels:
            if files := self._new_checkpoint(scratch / key):
                news.files[key] = files
        if not self._parcels:  # Ray ends a worker without warning, so nothing is left for later
            shutil.rmtree(scratch)
            self._scratch = None
        return news

    def _original(self, order: Order) -> Original:
        return self._parcels[order.key].original

    def _new_checkpoint(self, folder: Path) -> Files:
        paths = folder / SETTINGS, folder / CHECKPOINT
        if not all(path.is_file() for path in paths):
            return {}
        written = paths[1].stat().st_mtime_ns
        if self._sent.get(folder.name) == written:
            return {}
        self._sent[folder.name] = written
        return {path.name: path.read_bytes() for path in paths}
