"""What every report page shares: the templates, and pictures that live inside the page.

A page is a template that extends `base.html`, filled in by `render`. `parts.html` has the common
pieces. Every value is escaped, and the page's own policy forbids it to fetch anything.
"""

import base64
import functools
import io
from typing import Any

import jinja2
import PIL.Image
from torch import Tensor

_JPEG_QUALITY = 88


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def picture_uri(pixels: Tensor, longest: int = 900, *, lossless: bool = False) -> str:
    """uint8 [3, H, W], shrunk if need be to `longest` pixels a side."""
    image = PIL.Image.merge("RGB", [PIL.Image.fromarray(plane) for plane in pixels.cpu().numpy()])
    image.thumbnail((longest, longest))
    file = io.BytesIO()
    if lossless:
        image.save(file, "PNG", compress_level=3)
    else:
        # Adversarial changes are mostly fine colour, which chroma subsampling would hide.
        image.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return data_uri(file.getvalue(), "image/png" if lossless else "image/jpeg")


def percent(share: float, digits: int = 1) -> str:
    return f"{share:.{digits}%}"


def setting(value: Any) -> str:
    """A value from JSON, as a person would write it."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {setting(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return "; ".join(map(setting, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else str(value)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("anyview.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "data_uri": data_uri,
        "picture": picture_uri,
        "percent": percent,
        "setting": setting,
    }
    return environment
