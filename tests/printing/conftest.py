import dataclasses
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toy
import trimesh

import anyview
from anyview.geometry.mesh import Material, Mesh

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def simulation():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "print_round_trip.py")))


@pytest.fixture(scope="session")
def model():
    return {"model": f"{ROOT / 'tests' / 'toy.py'}:network", "input_size": toy.SIZE}


@pytest.fixture(scope="session")
def image_run(tmp_path_factory, model):
    out = tmp_path_factory.mktemp("image")
    options = {"budget": 12, "max_views": 120, "eval_views": 12, "scene": "print"}
    return anyview.robust_image(toy.picture(32, 48), target=2, out=out, **options, **model).folder


@pytest.fixture(scope="session")
def box():
    """1 x 2 x 4, away from the origin, with no two triangles sharing a vertex."""
    corners = torch.from_numpy(np.array(trimesh.creation.box((1, 2, 4)).triangles)) - 7
    uv = torch.rand(12, 3, 2, generator=torch.Generator().manual_seed(0))
    faces = torch.arange(36).view(12, 3)
    return Mesh(corners.view(-1, 3), faces, uv, (Material(toy.picture()),), faces[:, 0] * 0)


@pytest.fixture(scope="session")
def make_object(box, model):
    def make(faces=12, **options):
        kept = {name: getattr(box, name)[:faces] for name in ("faces", "uv", "face_materials")}
        options = {"target": 2, "true": 0, "budget": 8, "max_views": 4, "eval_views": 4, **options}
        return anyview.robust_object(dataclasses.replace(box, **kept), **options, **model)

    return make


@pytest.fixture(scope="session")
def object_run(tmp_path_factory, make_object):
    return make_object(out=tmp_path_factory.mktemp("object")).folder
