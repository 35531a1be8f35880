import math

import pytest
import torch
import trimesh

from anyview.geometry.atlas import with_atlas
from anyview.geometry.baseball import baseball
from anyview.geometry.shade import Shader


@pytest.fixture(scope="module")
def ball():
    return baseball()


def test_it_is_a_closed_outward_sphere_of_regulation_size(ball):
    solid = trimesh.Trimesh(ball.vertices, ball.faces, process=False)
    assert solid.is_volume
    assert solid.volume == pytest.approx(math.pi / 6 * 0.074**3, rel=0.01)


def test_faces_agree_on_the_colour_of_the_vertices_they_share(ball):
    face = torch.arange(len(ball.faces)).repeat_interleave(3)
    colour = Shader(ball, "cpu")(face, torch.eye(3).repeat(1, len(ball.faces))).T
    vertex = ball.faces.flatten()
    one_face_says = torch.zeros(len(ball.vertices), 3).index_copy(0, vertex, colour)
    assert (colour - one_face_says[vertex]).abs().max() < 0.15
    assert 0.02 < (colour[:, 0] > 2 * colour[:, 1]).float().mean() < 0.15  # red thread


def test_it_needs_no_baking(ball):
    assert torch.equal(with_atlas(ball).uv, ball.uv)
