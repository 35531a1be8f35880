"""An .npz of `images` and `labels`. The images are streamed out of the archive."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from torch import Tensor

from anyview.errors import InputError
from anyview.files.datasets.dataset import Dataset, as_image, as_labels
from anyview.limits import MAX_PIXELS, MAX_UNPACKED_BYTES


def open_npz(path: Path) -> Dataset:
    with _member(path, "images") as stream:
        shape, column_major, dtype = _header(stream)
    if len(shape) not in (3, 4) or dtype.kind not in "iuf":
        raise InputError(
            f"{path}: images is {dtype} of shape {shape}. Save uint8 of shape [N, H, W, 3]."
        )
    if column_major:
        raise InputError(
            f"{path}: images is in Fortran order. Save numpy.ascontiguousarray(images)."
        )
    if math.prod(shape[1:]) > 3 * MAX_PIXELS:
        raise InputError(f"{path}: each image is over {MAX_PIXELS // 10**6} megapixels. Resize.")
    labels = as_labels(_small_array(path, "labels"), shape[0], str(path))
    image_bytes = math.prod(shape[1:]) * dtype.itemsize

    def read(indices: Sequence[int]) -> Iterator[Tensor]:
        with _member(path, "images") as stream:
            _header(stream)
            start = stream.tell()
            for index in indices:
                stream.seek(start + index * image_bytes)
                values = np.frombuffer(stream.read(image_bytes), dtype).reshape(shape[1:])
                yield as_image(values, f"{path}, image {index}")

    return Dataset(str(path), labels, read)


def _small_array(path: Path, key: str) -> np.ndarray:
    with _member(path, key) as stream:
        shape, _, dtype = _header(stream)
        if math.prod(shape) * dtype.itemsize > MAX_UNPACKED_BYTES:
            raise InputError(f"{path}: {key} has shape {shape}. Give one for each image.")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


@contextmanager
def _member(path: Path, key: str) -> Iterator[IO[bytes]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if f"{key}.npy" not in archive.namelist():
                found = ", ".join(name.removesuffix(".npy") for name in archive.namelist()[:10])
                raise InputError(
                    f"{path} has no array called {key}, only: {found}. "
                    "Save it with numpy.savez(file, images=..., labels=...)."
                )
            with archive.open(f"{key}.npy") as stream:
                yield stream
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save plain arrays again with numpy.savez."
        ) from error
