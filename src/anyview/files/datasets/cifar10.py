"""CIFAR-10 (Krizhevsky 2009), from the binary distribution, which holds no pickles."""

import dataclasses
import hashlib
import http.client
import os
import shutil
import tarfile
import tempfile
import urllib.request
from pathlib import Path
from typing import Literal

import numpy as np

from anyview.classifier.cifar import CLASSES
from anyview.errors import InputError
from anyview.files.datasets.arrays import open_npz
from anyview.files.datasets.dataset import Dataset

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_BATCHES = {"test": ["test_batch"], "train": [f"data_batch_{number}" for number in range(1, 6)]}
_RECORD_BYTES = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes
_TIMEOUT_SECONDS = 30


def open_test_set() -> Dataset:
    return dataclasses.replace(open_npz(cached("test")), name="cifar10", class_names=CLASSES)


def cached(split: Literal["train", "test"]) -> Path:
    """An .npz of `images` (uint8, NHWC) and `labels`, downloaded on first use."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "anyview")
    path = folder / f"cifar10-{split}.npz"
    if path.is_file():
        return path
    archive = folder / "cifar-10-binary.tar.gz"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            if archive.is_file():
                _check(archive, f"Delete {archive} and try again.")
            else:
                _download(Path(scratch, archive.name)).replace(archive)
            _convert(archive, _BATCHES[split], Path(scratch, path.name)).replace(path)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"cifar10 could not be downloaded ({error}). Check the connection, or save {URL} as "
            f"{archive}, or give an .npz of images and labels."
        ) from error
    return path


def _download(file: Path) -> Path:
    with urllib.request.urlopen(URL, timeout=_TIMEOUT_SECONDS) as reply, file.open("wb") as stream:
        shutil.copyfileobj(reply, stream)
    _check(file, "The download was cut short or altered; try again.")
    return file


def _check(archive: Path, advice: str) -> None:
    with archive.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != SHA256:
            raise InputError(f"cifar10: {archive.name} has the wrong checksum. {advice}")


def _convert(archive: Path, batches: list[str], file: Path) -> Path:
    contents = {}
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            if (name := Path(member.name).stem) in batches and (f := members.extractfile(member)):
                contents[name] = np.frombuffer(f.read(), np.uint8).reshape(-1, _RECORD_BYTES)
    records = np.concatenate([contents[name] for name in batches])
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    np.savez(file, images=np.ascontiguousarray(images), labels=records[:, 0].astype(np.int64))
    return file
