"""Photographs from a folder, or frames from a video, one at a time."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from anyview.errors import InputError, import_extra
from anyview.files.images import IMAGE_SUFFIXES, read_image
from anyview.files.photo_sets import users_files

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".3gp")
# These are TIFF files, whose small preview would pass for the photograph.
_RAW_SUFFIXES = (".dng", ".cr2", ".nef", ".nrw", ".arw", ".pef", ".srw")
_LEAST_READ = 0.9  # of the frames in a video's header, which is often a little out


@dataclass(frozen=True)
class Shot:
    name: str
    pixels: np.ndarray | None = None  # uint8 [H, W, 3], upright, sRGB
    fault: str = ""  # why there are no pixels


class Shots:
    """Every file in and below a folder, one photograph, or `frames` spread over a video."""

    def __init__(self, source: str | Path, frames: int) -> None:
        self.path = Path(source)
        self.is_video = self.path.is_file() and self.path.suffix.lower() in VIDEO_SUFFIXES
        self.notes: list[str] = []
        self._files = self._list()
        self._frames = self._choose_frames(frames) if self.is_video else []

    def __len__(self) -> int:
        return len(self._frames or self._files)

    def __iter__(self) -> Iterator[Shot]:
        return self._read_frames() if self.is_video else map(self._read_photo, self._files)

    def digest(self) -> str:
        total = hashlib.sha256(repr(self._frames).encode())
        for file in self._files:
            total.update(ascii(self._name(file)).encode())
            try:
                with file.open("rb") as stream:
                    total.update(hashlib.file_digest(stream, "sha256").digest())
            except OSError:
                continue  # reading it will give the reason
        return total.hexdigest()[:16]

    def _list(self) -> list[Path]:
        path = self.path
        if self.is_video or (path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES):
            return [path]
        if not path.is_dir():
            fault = "is not a photograph or a video" if path.exists() else "does not exist"
            raise InputError(
                f"{path} {fault}. Give a photograph, a folder of them, or a video "
                f"({', '.join(VIDEO_SUFFIXES)})."
            )
        files = users_files(path)
        if not any(file.suffix.lower() in IMAGE_SUFFIXES for file in files):
            raise InputError(
                f"{path} holds no JPEG, PNG, WebP, TIFF or HEIC photographs. Give a folder that "
                "does, or a video's own path."
            )
        return files

    def _name(self, file: Path) -> str:
        return file.name if file == self.path else file.relative_to(self.path).as_posix()

    def _read_photo(self, file: Path) -> Shot:
        name = self._name(file)
        if file.suffix.lower() in VIDEO_SUFFIXES:
            return Shot(name, fault="it is a video: give it on its own, in place of the folder")
        if file.suffix.lower() in _RAW_SUFFIXES:
            return Shot(name, fault="it is a raw file: give the JPEG that was made from it")
        try:
            return Shot(name, read_image(file).permute(1, 2, 0).contiguous().numpy())
        except InputError as error:
            return Shot(name, fault=str(error).replace(str(file), "it").removesuffix("."))

    def _open_video(self) -> Any:
        cv2 = import_extra("cv2", "print")
        name = str(self.path.resolve())
        if name != name.encode(errors="replace").decode():
            raise InputError(f"The path {name} is not UTF-8, which OpenCV needs. Rename it.")
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "0")  # damage is reported in our own words
        logging = getattr(cv2.utils, "logging", cv2)  # where it is depends on the release
        level = logging.getLogLevel()
        logging.setLogLevel(0)
        try:
            video = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        finally:
            logging.setLogLevel(level)
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # not the default in every release
        return video

    def _choose_frames(self, most: int) -> list[int]:
        video, total = self._open_video(), 0
        promised = int(video.get(import_extra("cv2", "print").CAP_PROP_FRAME_COUNT))
        while video.grab():
            total += 1
        video.release()
        if not total:
            raise InputError(f"{self.path} has no frames that can be read. Export it again as MP4.")
        if total < _LEAST_READ * promised:
            self.notes.append(
                f"The video may be cut short: its header gives {promised} frames, and {total} "
                "can be read."
            )
        kept = min(most, total)
        return [(2 * index + 1) * total // (2 * kept) for index in range(kept)]

    def _read_frames(self) -> Iterator[Shot]:
        video, position = self._open_video(), 0
        try:
            for frame in self._frames:
                for _ in range(frame - position):
                    video.grab()
                (read, pixels), position, name = video.read(), frame + 1, f"frame {frame + 1}"
                if read:
                    yield Shot(name, np.ascontiguousarray(pixels[..., ::-1]))
                else:
                    yield Shot(name, fault="it cannot be decoded")
        finally:
            video.release()
