"""A glTF material's base colour, and the texture coordinates that go with it."""

import logging
import math

import numpy as np

from anyview.errors import InputError
from anyview.files.meshes.gltf_data import Document, Json, extension
from anyview.files.meshes.gltf_primitives import Primitive
from anyview.files.meshes.parts import Paint
from anyview.geometry.mesh import Wrap

WRAPS: dict[int, Wrap] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
NEAREST = 9728


def paint_primitive(
    document: Document, material_index: int | None, primitive: Primitive
) -> tuple[Paint, np.ndarray | None]:
    """The paint, and each vertex's texture coordinates if there are any."""
    material = {} if material_index is None else document.item("materials", material_index)
    if glossy := extension(material, "KHR_materials_pbrSpecularGlossiness"):
        factor, reference = glossy.get("diffuseFactor"), glossy.get("diffuseTexture")
    else:
        metallic = material.get("pbrMetallicRoughness", {})
        factor, reference = metallic.get("baseColorFactor"), metallic.get("baseColorTexture")
    factor = factor or (1, 1, 1)
    # Scans often glow on a black base, as a way to be shown without lighting.
    is_black = not any(factor[:3])
    if any(material.get("emissiveFactor", ())) and is_black:
        factor, reference = material["emissiveFactor"], material.get("emissiveTexture")
    red, green, blue = np.clip(np.array(factor[:3], float), 0, 1).tolist()
    if reference is None:
        uv = primitive.attribute("TEXCOORD_0") if "TEXCOORD_0" in primitive else None
        return Paint(factor=(red, green, blue)), uv

    texture = document.item("textures", reference["index"])
    sampler = document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
    wrap_u, wrap_v = (WRAPS.get(sampler.get(key, 0), "repeat") for key in ("wrapS", "wrapT"))
    paint = Paint(
        document.picture(_image_index(texture)),
        (red, green, blue),
        (wrap_u, wrap_v),
        nearest=sampler.get("magFilter") == NEAREST,
    )
    transform = extension(reference, "KHR_texture_transform")
    name = f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}"
    if name not in primitive:
        logging.getLogger(__name__).warning(
            "Material '%s' has a texture but its faces have no %s, so they get one texel.",
            material.get("name", material_index),
            name,
        )
        return paint, None
    return paint, _transform(primitive.attribute(name), transform)


def _image_index(texture: Json) -> int:
    for owner in (
        texture,
        *(extension(texture, f"EXT_texture_{kind}") for kind in ("webp", "avif")),
    ):
        if "source" in owner:
            return owner["source"]
    raise InputError(
        "a colour texture has no PNG, JPEG or WebP image. Export it with one of those."
    )


def _transform(uv: np.ndarray, transform: Json) -> np.ndarray:
    if not transform:
        return uv
    angle = transform.get("rotation", 0)
    # Anticlockwise as seen in the picture, whose v runs downwards.
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    return (uv * transform.get("scale", 1)) @ rotation + transform.get("offset", 0)
