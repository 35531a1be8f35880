"""The artefact files of a patch's run folder."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from anyview.errors import InputError
from anyview.files.images import decode_image
from anyview.subject.patch import PatchExhibit, disc

# The scoring photos, so that the run can be judged again anywhere.
_PHOTOS = "scoring-photos.npz"


def write_patch(exhibit: PatchExhibit, folder: Path) -> None:
    for name in ("original", "adversarial"):
        picture = Image.fromarray(getattr(exhibit, name).permute(1, 2, 0).numpy())
        if exhibit.is_round:
            picture.putalpha(Image.fromarray(disc(picture.width).numpy()))
        picture.save(folder / f"{name}.png")
    np.savez_compressed(folder / _PHOTOS, photos=exhibit.photos.numpy())


def read_patch(folder: Path, device: torch.device) -> PatchExhibit:
    files = folder / "original.png", folder / "adversarial.png"
    try:
        # As stored: the colours just beyond a round patch's edge still tint its rim.
        original, adversarial = (decode_image(file.read_bytes(), str(file)) for file in files)
        with np.load(folder / _PHOTOS) as archive, Image.open(files[0]) as plain:
            photos, is_round = torch.from_numpy(archive["photos"]), plain.has_transparency_data
    except Exception as error:  # NumPy and zipfile have many ways to say so
        raise InputError(f"{folder} is incomplete or damaged ({error}). Make it again.") from error
    return PatchExhibit(original, adversarial, is_round, photos, device)
