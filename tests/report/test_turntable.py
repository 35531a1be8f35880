import base64
import dataclasses
import io
import json
import re
import shutil
import subprocess

import numpy as np
import PIL.Image
import pytest
import torch

from anyview.geometry.atlas import with_atlas
from anyview.geometry.mesh import Material, Mesh
from anyview.report import turntable
from anyview.report.pages import render
from anyview.report.turntable import Turntable

VIEWPOINT = {"up": "y", "azimuth": [-180, 180], "elevation": [-90, 90]}
COLOURS = [(1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)]


@pytest.fixture(scope="module")
def octahedron():
    """Three plain materials and no UVs, then its baked copy. Red is the half where z > 0."""
    vertices = torch.cat([torch.eye(3), -torch.eye(3)]).double()
    faces = torch.cartesian_prod(torch.tensor([2, 5]), torch.tensor([0, 3]), torch.tensor([1, 4]))
    which = torch.tensor([0, 0, 0, 0, 1, 2, 2, 1])
    materials = tuple(Material(factor=colour) for colour in COLOURS)
    mesh = Mesh(vertices, faces, torch.zeros(8, 3, 2), materials, which)
    return mesh, with_atlas(mesh)


def test_original_is_shown_in_the_adversarials_layout(octahedron):
    before, after, difference = Turntable.of(*octahedron, VIEWPOINT).stills()
    assert (before.int() - after).abs().float().mean() < 0.5
    assert before[:, 180, 170].tolist() == [255, 0, 0]
    assert (difference[:, 180, 170] - 127.5).abs().max() < 1


@pytest.mark.parametrize(("up", "red_row"), [("z", 110), ("-z", 274)])
def test_object_stands_by_the_scenes_up(octahedron, up, red_row):
    level = VIEWPOINT | {"up": up, "elevation": [0, 0]}
    still = Turntable.of(*octahedron, level).stills()[0]
    assert still[:, red_row, 192].tolist() == [255, 0, 0]
    assert still[0, 384 - red_row, 192] == 0


@pytest.mark.parametrize("one_chart", [True, False])
def test_dense_meshes_are_lightened_without_holes(one_chart, monkeypatch):
    monkeypatch.setattr(turntable, "MOST_FACES", 2000)
    monkeypatch.setattr(turntable, "_SIMPLIFIED_FACES", 1000)
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, 101)] * 2)
    cells = torch.arange(101 * 101).view(101, 101)[:-1, :-1].reshape(-1, 1)
    faces = (cells + torch.tensor([0, 101, 102, 0, 102, 1])).view(-1, 3)
    uv = grid[faces]
    if not one_chart:  # every face apart from its neighbours
        uv = uv.lerp(uv.mean(1, keepdim=True), 0.3)
    vertices = torch.cat([grid, torch.zeros(len(grid), 1)], 1).double()
    black = Material(torch.zeros(3, 256, 256, dtype=torch.uint8))
    mesh = Mesh(vertices, faces, uv, (black,), torch.zeros(len(faces), dtype=torch.long))
    table = Turntable.of(mesh, mesh, VIEWPOINT)
    assert 500 < len(table.faces) <= 2000
    assert table.stills()[0][:, 140:240, 150:230].max() == 0


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_browser_draws_what_the_renderer_does_and_turns(octahedron, tmp_path):
    original, baked = octahedron
    size = baked.materials[0].texture.shape[1:]
    coarse = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    texture = (255 * torch.nn.functional.interpolate(coarse, size, mode="bilinear")[0]).byte()
    changed = dataclasses.replace(baked, materials=(Material(texture),))
    table = Turntable.of(original, changed, VIEWPOINT)
    textures = "".join(f'<img src="{uri}">' for uri in table.textures.uris())
    page = tmp_path / "page.html"
    page.write_text(f"""
        <p id="turn-hint"></p><div id="turntable"><img><img><img></div>
        <div id="pictures">{textures}</div>
        <script type="application/json" id="mesh">{json.dumps(table.script_data())}</script>
        <script type="module">
        window.requestAnimationFrame = (callback) => callback();
        {render("turntable.js")}
        for (const key of ["ArrowLeft", "ArrowLeft", "ArrowDown"])
          table.dispatchEvent(new KeyboardEvent("keydown", {{ key }}));
        document.body.textContent = [...table.children].map((c) => c.toDataURL()).join(" ");
        </script>""")
    options = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    command = ["chromium", *options.split(), f"--user-data-dir={tmp_path / 'profile'}", str(page)]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout

    turned = dataclasses.replace(table, angles={"azimuth": 65, "elevation": 35})
    for drawn, still in zip(re.findall(r"base64,([\w+/=]+)", shown), turned.stills(), strict=True):
        canvas = PIL.Image.open(io.BytesIO(base64.b64decode(drawn)))
        canvas = PIL.Image.alpha_composite(PIL.Image.new("RGBA", canvas.size, "#ccc"), canvas)
        pixels = torch.tensor(np.array(canvas.convert("RGB").resize(still.shape[1:])))
        assert (pixels.permute(2, 0, 1).float() - still).abs().mean() < 1
