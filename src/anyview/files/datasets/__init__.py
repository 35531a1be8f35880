"""Labelled images from files, downloads and Python objects, read one at a time."""

from pathlib import Path
from typing import Any

from anyview.errors import InputError
from anyview.files.datasets import arrays, cifar10, from_python, pictures
from anyview.files.datasets.dataset import Dataset

__all__ = ["Dataset", "open_dataset"]


def open_dataset(data: Any) -> Dataset:
    if not isinstance(data, str | Path):
        return from_python.open_object(data)
    path = Path(data).expanduser()
    if data == "cifar10" and not path.exists():
        return cifar10.open_test_set()
    if path.is_dir():
        return pictures.open_folder(path)
    if path.is_file() and path.suffix.lower() == ".npz":
        return arrays.open_npz(path)
    if path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return pictures.open_table(path)
    raise InputError(
        f"{data} {'is not a data set' if path.exists() else 'does not exist'}. Give cifar10, an "
        ".npz of images and labels, a folder of class folders, or a CSV of files and labels."
    )
