"""The 500 images of the transfer study, against torchattacks' figures for them."""

from pathlib import Path

import numpy as np
import pytest

import anyview
from anyview.classifier.labels import Labels
from anyview.files.datasets import open_dataset
from anyview.studies.transfer.sample import choose

RESNETS = Path(__file__).parents[2] / "benchmarks" / "cifar_resnets.py"
CLEAN = {"resnet20": 89.8, "resnet56": 93.2}
REFERENCE = {
    ("resnet20", "fgsm"): {"resnet20": 17.0, "resnet56": 56.2},
    ("resnet20", "ifgsm"): {"resnet20": 0.0, "resnet56": 28.2},
    ("resnet56", "fgsm"): {"resnet20": 52.0, "resnet56": 22.4},
    ("resnet56", "ifgsm"): {"resnet20": 25.8, "resnet56": 0.0},
}


def test_seed_42_draws_the_studys_sample(data):
    labels = open_dataset(data / "cifar10" / "test.npz").labels
    listed = np.loadtxt(data / "cifar10" / "subset500.txt", dtype=int)
    assert choose(labels, Labels.numbered(10), 50, None, 42) == sorted(listed)


def test_the_reference_table(data):
    folder = data / "cifar10"
    result = anyview.attack(
        folder / "test.npz",
        model={name: f"{RESNETS}:{name}@{folder / name}.safetensors" for name in CLEAN},
        eps="4/255",
        alpha="1/255",
        steps=10,
        per_class=50,
        seed=42,
    )
    assert {row["model"]: 100 * row["accuracy"] for row in result.clean} == pytest.approx(CLEAN)
    figures = {
        (r["source"], r["method"], r["evaluated"]): 100 * r["accuracy"] for r in result.results
    }
    print(figures)
    expected = {(*key, model): x for key, row in REFERENCE.items() for model, x in row.items()}
    assert figures == pytest.approx(expected, abs=2)
    assert not result.findings


def test_eot_outlasts_jpeg_and_blur(data):
    folder = data / "cifar10"
    model = f"{RESNETS}:resnet20@{folder / 'resnet20.safetensors'}"
    result = anyview.attack(
        folder / "test.npz", model=model, method="ifgsm", limit=12, destruction=True
    )
    restored = {"ifgsm": 0.0, "eot": 0.0}
    for row in result.destruction:
        if row["transformation"] in ("jpeg", "blur"):
            restored[row["method"]] += row["destruction_rate"]
    assert restored["eot"] < 0.8 * restored["ifgsm"]
