"""Runs each notebook's code, with small values in place of those in its parameters cell."""

import json
from pathlib import Path

import numpy as np
import torch
import toy

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def execute(name, **parameters):
    names = {}
    for cell in json.loads((NOTEBOOKS / name).read_text())["cells"]:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "code" and "install" not in tags:
            exec("".join(cell["source"]), names)
        if "parameters" in tags:
            assert parameters.keys() <= names.keys()
            names |= parameters
    return names


def test_transfer_study(tmp_path):
    images = torch.stack([toy.picture(seed=seed) for seed in range(4)])
    np.savez(tmp_path / "set.npz", images=images, labels=toy.network()(images / 255).argmax(1))
    models = [toy.network(0), toy.network(1)]
    names = execute(
        "transfer_study.ipynb", DATA=tmp_path / "set.npz", MODELS=models, PER_CLASS=1, OUT=tmp_path
    )
    assert len(names["result"].results) == 8
    assert (tmp_path / "report.html").is_file()


def test_eot_tour(tmp_path):
    effort = {"max_views": 20, "eval_views": 8}
    names = execute(
        "eot_tour.ipynb",
        TARGET=2,
        MODEL={"model": toy.network(), "input_size": toy.SIZE},
        EFFORT=effort,
        OBJECT={"target": 2, "true": 0, **effort},
        OUT=tmp_path,
    )
    assert 0 < names["robust"].delta_e <= 3
    assert (tmp_path / "image" / "adversarial.png").is_file()
    assert (tmp_path / "object" / "adversarial.glb").is_file()
