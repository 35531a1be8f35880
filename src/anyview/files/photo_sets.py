"""Many unlabelled photos at once, small enough to hold in memory."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor
from torch.nn import functional

from anyview.errors import InputError
from anyview.files.images import IMAGE_SUFFIXES, read_image

MOST_PHOTOS = 500
_SHORTER_SIDE = 448


def photo_files(folder: str | Path, option: str) -> list[Path]:
    """The pictures in and below a folder, by name. Of too many, an even spread."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{option} {folder} is not a folder. Give a folder of photos.")
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
    )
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
