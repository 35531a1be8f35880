import dataclasses

import pytest
import torch
from render_shapes import square, with_material

from anyview.geometry.mesh import Material
from anyview.geometry.shade import Shader

RAMP = torch.tensor([0, 100, 200, 240], dtype=torch.uint8).expand(3, 1, 4)


def surface_colour(mesh, face, barycentric):
    return Shader(mesh, "cpu")(face, barycentric.T.contiguous()).T


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("wrap", "nearest", "expected"),
    [
        ("repeat", False, [120, 50, 100, 240]),
        ("clamp", False, [0, 50, 240, 0]),
        ("mirror", False, [0, 50, 200, 0]),
        ("repeat", True, [0, 100, 100, 240]),
    ],
)
def test_wrapping_and_filtering(axis, wrap, nearest, expected):
    wraps = (wrap, "clamp")[:: 1 - 2 * axis]
    mesh = with_material(square(RAMP.mT if axis else RAMP), wrap=wraps, nearest=nearest)
    for place, value in zip([1e-5, 0.25001, 1.375, -0.125], expected, strict=True):
        uv = torch.full((2, 3, 2), 0.5)
        uv[..., axis] = place
        colour = surface_colour(
            dataclasses.replace(mesh, uv=uv), torch.tensor([0]), torch.eye(3)[:1]
        )
        assert (colour * 255).flatten().tolist() == pytest.approx([value] * 3, abs=0.05)


def test_factor_and_vertex_colours_multiply_in_linear_light():
    grey = torch.full((3, 2, 2), 188, dtype=torch.uint8)  # 0.503 in linear RGB
    mesh = dataclasses.replace(
        square(grey),
        materials=(
            Material(factor=(0.5, 0.5, 0.5)),
            Material(grey, factor=(1.0, 0.5, 1.0)),
            Material(),
        ),
        face_materials=torch.tensor([1, 0]),
        colours=torch.eye(3).repeat(2, 1, 1),
    )
    colour = surface_colour(mesh, torch.tensor([0, 1]), torch.tensor([[0.5, 0.5, 0], [0, 0, 1.0]]))
    assert (colour * 255).round().tolist() == [[137, 99, 0], [0, 0, 188]]
