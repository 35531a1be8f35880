"""Picture files, labelled by their folders or by a CSV."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from torch import Tensor

from anyview.errors import InputError
from anyview.files.datasets.dataset import Dataset
from anyview.files.images import IMAGE_SUFFIXES, read_image
from anyview.files.tables import class_cell, read_table

LABELS_FILE = "labels.csv"
_ALIASES = {
    **dict.fromkeys(("filename", "file name", "path", "file path", "filepath", "image"), "file"),
    **dict.fromkeys(("class", "true", "true label", "labels"), "label"),
}


def open_folder(folder: Path) -> Dataset:
    """Class folders, or the pictures that the folder's labels.csv lists."""
    if (folder / LABELS_FILE).is_file():
        return open_table(folder / LABELS_FILE)
    classes = sorted(path for path in folder.iterdir() if path.is_dir() and not _hidden(path.name))
    if not classes:
        raise InputError(
            f"{folder} has no class folders. Put each class's pictures in a folder named after "
            f"it, or list them in a {LABELS_FILE} with the columns file and label."
        )
    files: list[Path] = []
    labels: list[int] = []
    for index, class_folder in enumerate(classes):
        found = sorted(
            path
            for path in class_folder.rglob("*")
            if path.suffix.lower() in IMAGE_SUFFIXES
            and not any(map(_hidden, path.relative_to(class_folder).parts))
        )
        if not found:
            raise InputError(f"The class folder {class_folder} has no pictures. Fill or delete it.")
        files += found
        labels += [index] * len(found)
    return Dataset(str(folder), labels, _reader(files), class_names=[c.name for c in classes])


def open_table(path: Path) -> Dataset:
    rows = read_table(path, ("file", "label"), ("target",), _ALIASES)
    files = [path.parent / row["file"].replace("\\", "/") for row in rows]
    for row, file in zip(rows, files, strict=True):
        if not file.is_file():
            raise InputError(
                f"{path}, line {row.line}: there is no file {file}. "
                "Give paths relative to the CSV's own folder."
            )
    targets = [class_cell(row["target"]) for row in rows]
    return Dataset(
        str(path),
        [class_cell(row["label"]) for row in rows],
        _reader(files),
        targets=targets if any(targets) else (),
        lines=[row.line for row in rows],
    )


def _hidden(name: str) -> bool:
    return name.startswith((".", "__"))


def _reader(files: list[Path]) -> Callable[[Sequence[int]], Iterator[Tensor]]:
    return lambda indices: (read_image(files[index]) for index in indices)
