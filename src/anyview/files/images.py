"""Pictures in and out: photos, masks and textures."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError
from torch import Tensor

from anyview.errors import InputError
from anyview.limits import MAX_PIXELS

ImageSource = str | Path | bytes | Image.Image

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp"}
    | {".heic", ".heif", ".hif", ".avif"}
)
# Only formats whose size is known before decoding, and which start no other program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "BMP", "GIF", "PPM", "DDS", "TGA")
_PILLOW_LIMIT_LOCK = threading.Lock()

pillow_heif.register_heif_opener()


def read_image(source: ImageSource) -> Tensor:
    """The picture as a viewer shows it on white: uint8 [3, H, W], upright, sRGB."""
    name = _name(source)
    colour, alpha = _split_alpha(_load(source, name, upright=True))
    colour = _to_srgb(colour, name)
    if alpha is not None:
        colour = Image.composite(colour, Image.new("RGB", colour.size, "white"), alpha)
    return _to_tensor(colour)


def read_mask(source: ImageSource) -> Tensor:
    """How far each pixel may change: float [1, H, W], 1 where white, or opaque in a cut-out."""
    colour, alpha = _split_alpha(_load(source, _name(source), upright=True))
    is_cut_out = alpha is not None and np.asarray(alpha).min() < 255
    return torch.from_numpy(np.array(alpha if is_cut_out else colour.convert("L")))[None] / 255


def decode_image(data: bytes, name: str) -> Tensor:
    """A texture's texels as stored, uint8 [3, H, W]: mesh formats ignore EXIF and profiles."""
    colour, _ = _split_alpha(_load(data, name, upright=False))
    return _to_tensor(colour.convert("RGB"))


def encode_png(image: Tensor) -> bytes:
    return _encode(image, "PNG", compress_level=1)


def encode_jpeg(image: Tensor, quality: int) -> bytes:
    return _encode(image, "JPEG", quality=quality, subsampling="4:4:4")


def _encode(image: Tensor, file_format: str, **options: int | str) -> bytes:
    planes = [Image.fromarray(plane.numpy()) for plane in image.cpu().expand(3, -1, -1)]
    buffer = io.BytesIO()
    Image.merge("RGB", planes).save(buffer, file_format, **options)
    return buffer.getvalue()


def _name(source: ImageSource) -> str:
    return str(source) if isinstance(source, str | Path) else "The image"


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Pillow's own limit is a global, and is below what a 200-megapixel phone camera makes."""
    with _PILLOW_LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def _open(source: ImageSource) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        yield source
        return
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        image = Image.open(file, formats=_FORMATS)
        if image.format == "PNG" and "transparency" in image.info:
            _rescale_transparent_colour(image)
        yield image


def _rescale_transparent_colour(png: ImageFile.ImageFile) -> None:
    """Pillow brings the pixels to 8 bits, but may leave the transparent colour as stored."""
    stored_as, key = png.tile[0].args, png.info["transparency"]
    if isinstance(stored_as, tuple):  # newer Pillows add a flag for interlacing
        stored_as = stored_as[0]
    if stored_as in ("L;2", "L;4") and key < 16:  # newer Pillows scale it themselves
        png.info["transparency"] = key * (85 if stored_as == "L;2" else 17)
    elif stored_as == "RGB;16B":
        png.info["transparency"] = tuple(level >> 8 for level in key)


def _load(source: ImageSource, name: str, *, upright: bool) -> Image.Image:
    try:
        with _without_pillow_limit(), _open(source) as image:
            if not 0 < image.width * image.height <= MAX_PIXELS:
                raise InputError(
                    f"{name} is {image.width} x {image.height} pixels, and the limit is "
                    f"{MAX_PIXELS // 10**6} megapixels. Resize it."
                )
            image.load()
            _require_known_white(image, name)
            return ImageOps.exif_transpose(image) if upright else image
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {name}: {error.strerror}. Check the path.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{name} is not a picture that can be read. Use JPEG, PNG, WebP, TIFF or HEIC."
        ) from error
    except Exception as error:  # each decoder reports damage with exceptions of its own choice
        raise InputError(
            f"{name} is damaged or incomplete ({str(error).strip()}). Copy or export it again."
        ) from error


def _require_known_white(image: Image.Image, name: str) -> None:
    """32-bit levels can have any scale, and the wrong one gives a blank picture."""
    if image.mode not in ("I", "F") or image.format == "PPM":
        return
    levels = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    low, high = levels.min(), levels.max()
    if not (low > -1 and high <= 2 if image.mode == "F" else low >= 0 and 255 < high <= 65535):
        raise InputError(
            f"{name} has levels from {low:g} to {high:g}, and does not say which is white. "
            "Export it with 8 or 16 unsigned bits, or as floats from 0 to 1."
        )


def _split_alpha(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """8-bit colour with its profile, and the opacity if there is any."""
    alpha = None
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255, not scale them
        levels = np.asarray(image)
        white = 1 if image.mode == "F" else 65535
        scaled = np.nan_to_num(levels * np.float32(255 / white)).round().clip(0, 255)
        colour = Image.fromarray(scaled.astype(np.uint8))
        if "transparency" in image.info:
            alpha = Image.fromarray(levels != image.info["transparency"]).convert("L")
    elif image.has_transparency_data:
        is_grey = Image.getmodebase(image.mode) == "L"
        with_alpha = image.convert("LA" if is_grey else "RGBA")
        colour, alpha = with_alpha.convert("L" if is_grey else "RGB"), with_alpha.getchannel("A")
    elif image.mode in ("L", "RGB", "CMYK"):
        return image, None
    else:
        colour = image.convert("L" if image.mode == "1" else "RGB")
    colour.info = {} if image.mode == "LAB" else {"icc_profile": image.info.get("icc_profile")}
    return colour, alpha


def _to_srgb(image: Image.Image, name: str) -> Image.Image:
    embedded = image.info.get("icc_profile")
    if not embedded:
        return image if image.mode == "RGB" else image.convert("RGB")
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
        space = profile.profile.xcolor_space.strip().replace("GRAY", "L")
        if (space == "CMYK") != (image.mode == "CMYK") or (space, image.mode) == ("L", "RGB"):
            return image.convert("RGB")  # left over from before a conversion; viewers ignore it
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), space, "RGB")
        return transform.apply(image if image.mode == space else image.convert(space))
    except (OSError, ValueError, ImageCms.PyCMSError) as error:
        raise InputError(
            f"{name} has a colour profile that cannot be read. Export it again as sRGB."
        ) from error


def _to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(plane) for plane in image.split()]))
