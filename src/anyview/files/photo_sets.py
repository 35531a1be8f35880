"""Many unlabelled photos at once, small enough to hold in memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from torch import Tensor
from torch.nn import functional

from anyview.errors import InputError
from anyview.files.images import IMAGE_SUFFIXES, read_image
from anyview.files.runs import RunFolder

MOST_PHOTOS = 500
_SHORTER_SIDE = 448
_SYSTEM_NAMES = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")
_SIDECAR_SUFFIXES = (".xmp", ".aae", ".thm")


def users_files(folder: Path) -> list[Path]:
    """What is in and below a folder, by name, less hidden files, sidecars and anyview's output.

    Broken links and closed folders stay in, so that reading them gives the reason.
    """
    seen = {folder.resolve()}

    def below(parent: Path) -> Iterator[Path]:
        for path in sorted(set(parent.iterdir()) - RunFolder(parent).own_files()):
            name = path.name.lower()
            if name.startswith(".") or name in _SYSTEM_NAMES or name.endswith(_SIDECAR_SUFFIXES):
                continue
            if path.is_file() or not path.exists():
                yield path
            elif path.is_dir() and path.resolve() not in seen:
                seen.add(path.resolve())
                try:
                    yield from () if RunFolder(path).is_claimed else below(path)
                except PermissionError:
                    yield path

    return list(below(folder))


def photo_files(folder: str | Path, option: str) -> list[Path]:
    """The pictures in and below a folder, by name. Of too many, an even spread."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{option} {folder} is not a folder. Give a folder of photos.")
    files = [path for path in users_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not files:
        raise InputError(f"{option} {folder} holds no JPEG, PNG, WebP, TIFF or HEIC photos.")
    kept = min(len(files), MOST_PHOTOS)
    return [files[index * len(files) // kept] for index in range(kept)]


def read_photos(files: Sequence[Path]) -> list[Tensor]:
    return [reduced(read_image(file)) for file in files]


def reduced(photo: Tensor) -> Tensor:
    scale = _SHORTER_SIDE / min(photo.shape[1:])
    if scale >= 1:
        return photo
    size = [round(side * scale) for side in photo.shape[1:]]
    return functional.interpolate(photo[None], size, mode="bilinear", antialias=True)[
        0
    ].contiguous()
