import csv
import json

import numpy as np
import pytest
import torch
import toy
import typer
from PIL import Image, ImageEnhance
from scipy import ndimage
from torch import nn

import anyview
from anyview.cli.attack import attack
from anyview.errors import InputError
from anyview.studies.transfer import run
from anyview.studies.transfer.transformations import TRANSFORMATIONS

SIDE, COUNT = 8, 60
NAMES = ["owl", "cat", "yak", "eel", "ant", "dog", "bee", "fox"]
IMAGES = torch.randint(64, 192, (COUNT, 3, SIDE, SIDE), generator=torch.Generator().manual_seed(0))
IMAGES = IMAGES.byte()


class Linear(nn.Module):
    def __init__(self, other=0.0):
        """`other` mixes in different weights, for a second model that partly agrees."""
        super().__init__()
        shared, own = torch.randn(2, 8, 3 * SIDE**2, generator=torch.Generator().manual_seed(1))
        self.weight = nn.Parameter(shared + other * own)

    def forward(self, images):
        return (images - 0.5).flatten(1) @ self.weight.T


LABELS = Linear()(IMAGES / 255).argmax(1)
DATA = IMAGES, LABELS


@pytest.fixture(autouse=True)
def charts_only_where_asked(request, monkeypatch):
    """Drawing takes most of a small run's time."""
    if "charts" not in request.node.name:
        monkeypatch.setattr(run, "_figures", lambda *_: ())
        monkeypatch.setattr(run, "page", lambda *_: "")


def accuracies(result):
    return [row["accuracy"] for row in result.results]


def found(result):
    return {finding["check"] for finding in result.findings}


def read_set(folder):
    rows = list(csv.DictReader((folder / "labels.csv").open()))
    images = np.stack([Image.open(folder / row["file"]) for row in rows])
    return torch.tensor(images).permute(0, 3, 1, 2), torch.tensor([int(r["label"]) for r in rows])


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.008), ("l2", 0.1)])
def test_figures_and_bounds_hold_in_the_saved_files(tmp_path, norm, eps):
    models = {"a": Linear(), "b": Linear(0.5)}
    methods = ["fgsm", "pgd", "least-likely"]
    result = anyview.attack(
        DATA, model=models, method=methods, eps=eps, norm=norm, save_images=True
    )
    folder = result.save(tmp_path / "run")
    rows = list(csv.DictReader((folder / "results.csv").open()))
    assert len(rows) == 3 * 2 * 2
    for row in rows:
        images, labels = read_set(folder / row["folder"])
        change = (images.double() - IMAGES).flatten(1) / 255
        lengths = change.norm(torch.inf if norm == "linf" else 2, dim=1)
        assert 0.95 * eps < lengths.max() <= eps + 1e-12
        logits = models[row["evaluated"]](images / 255)
        assert float(row["accuracy"]) == (logits.argmax(1) == labels).sum().item() / COUNT
        in_top_5 = logits.topk(5).indices == labels[:, None]
        assert float(row["top5_accuracy"]) == in_top_5.sum().item() / COUNT
    again = anyview.attack(folder / rows[1]["folder"], model=models["b"], method="none")
    assert accuracies(again) == [float(rows[1]["accuracy"])]


def test_the_command_spells_rows_as_typed_and_draws_charts(tmp_path, capsys):
    images = torch.stack([toy.picture(seed=seed) for seed in range(4)])
    labels = toy.network()(images / 255).argmax(1)
    np.savez(tmp_path / "set.npz", images=images, labels=labels)
    (tmp_path / "names.txt").write_text("\n".join(f"<script>$\\{n}$" for n in range(toy.CLASSES)))
    model, out = f"{toy.__file__}:network", tmp_path / "run"
    command = [tmp_path / "set.npz", "--model", model, "--method", "I-FGSM"]
    command += ["--eps", "2/255,0.0157", "--alpha", "1/255", "--labels", tmp_path / "names.txt"]

    app = typer.Typer()
    app.command()(attack)

    def invoke(*more):
        app(list(map(str, [*command, "--out", out, "--destruction", *more])), standalone_mode=False)

    invoke("--steps", 2)
    rows = csv.DictReader((out / "results.csv").open())
    assert [(r["method"], r["eps"], r["source"], r["evaluated"]) for r in rows] == [
        ("I-FGSM", eps, model, model) for eps in ("2/255", "0.0157")
    ]
    summary = json.loads((out / "result.json").read_text())
    assert list(summary)[:2] == ["format", "findings"]
    assert {"adversariality", "accuracy", "delta_e", "reached", "optimise_seconds"} < summary.keys()
    assert len(summary["charts"]) == 4
    assert all(Image.open(out / name).width > 400 for name in summary["charts"])
    printed, page = capsys.readouterr().out, (out / "report.html").read_text()
    assert "cannot reach eps" in printed.splitlines()[1]
    assert page.index("cannot reach eps") < page.index("<main>")
    assert "<script>" not in page

    written = (out / "result.json").stat().st_mtime_ns
    invoke("--steps", 2)
    assert (capsys.readouterr().out, (out / "result.json").stat().st_mtime_ns) == (printed, written)
    with pytest.raises(InputError, match=r"other settings \(attacks\)"):
        invoke("--steps", 3)


def test_an_interrupted_run_resumes_to_the_same_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_CPU_BATCH", 20)
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    options = {"model": Linear(), "method": "pgd", "defence": "noise", "device": "cpu"}

    def interrupt(progress):
        if progress.done == 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        anyview.attack(DATA, out=tmp_path, progress=interrupt, **options)
    assert not (tmp_path / "result.json").exists()
    seen = []
    resumed = anyview.attack(DATA, out=tmp_path, progress=seen.append, **options)
    assert [progress.done for progress in seen if progress.phase == "attacking"] == [40, 60]
    assert resumed.results == anyview.attack(DATA, **options).results


@pytest.mark.parametrize("target", [3, "random", None])
def test_targets_are_reached(target):
    method = "least-likely" if target is None else "ifgsm"
    result = anyview.attack(DATA, model=Linear(), method=method, target=target, eps="32/255")
    assert (result.adversariality, result.reached) == (1, True)
    assert result.accuracy == ((LABELS == 3).sum().item() / COUNT if target == 3 else 0)


def test_restarts_win_more_images():
    options = {"method": "pgd", "eps": "8/255", "alpha": "4/255", "steps": 1, "model": Linear()}
    once, often = (anyview.attack(DATA, restarts=n, **options).accuracy for n in (1, 30))
    assert often < once


def test_huge_logits_and_softmax_fall_like_the_plain_model():
    plain = Linear()
    models = {
        "plain": plain,
        "huge": lambda images: 1000 * plain(images),
        "softmax": lambda images: (1000 * plain(images)).softmax(1),
    }
    result = anyview.attack(DATA, model=models, method="ifgsm", eps="8/255")
    assert max(accuracies(result)) < 0.1
    assert not result.findings
    assert any(note.startswith("huge") and "rescaled" in note for note in result.notes)
    assert any(note.startswith("softmax") and "softmax" in note[8:] for note in result.notes)


def test_a_misleading_gradient_is_found():
    plain = Linear()

    def backwards(images):
        return plain(2 * images.detach() - images)

    result = anyview.attack(DATA, model={"masked": backwards, "plain": plain}, eps="16/255")
    assert result.results[4]["accuracy"] == 1
    assert {"transfer beats direct", "noise beats the attack", "unbounded attack fails"} <= found(
        result
    )
    assert all("masked" in finding["message"].split(".")[0] for finding in result.findings)


def test_zero_gradients_are_found():
    plain = Linear()

    def flat_on_rough_images(images):
        rough = images.diff().abs().mean((1, 2, 3), keepdim=True) > 0.14
        return plain(torch.where(rough, images.detach(), images))

    assert "zero gradients" in found(anyview.attack(DATA, model=flat_on_rough_images))


def test_one_step_beating_many_is_found():
    plain = Linear()

    def true_only_at_the_start(images):
        moved = (images * 255 - (images * 255).round()).abs().amax((1, 2, 3), keepdim=True) > 0.2
        return plain(torch.where(moved, 2 * images.detach() - images, images))

    result = anyview.attack(DATA, model=true_only_at_the_start, method="ifgsm", alpha="0.5/255")
    assert "one step beats many" in found(result)


def test_an_eps_between_levels_is_found():
    assert found(anyview.attack(DATA, model=Linear(), eps=0.0156)) == {"steps cannot reach eps"}
    assert not found(anyview.attack(DATA, model=Linear(), eps=0.0157))


def test_the_expectation_is_taken_over_a_random_model():
    plain = Linear()

    def noisy_gradient(images):
        return plain(
            images.detach()
            + (images - images.detach()) * (1 + 8 * torch.randn_like(images))
            + 1e-3 * torch.randn_like(images)
        )

    options = {"model": noisy_gradient, "method": "fgsm", "eps": "8/255"}
    one, many = (anyview.attack(DATA, views=views, **options) for views in (1, 64))
    assert many.accuracy < one.accuracy - 0.3
    assert many.gradient_views >= 64 * COUNT


@pytest.mark.parametrize("defence", ["bits:4", "noise:0.02", ["jpeg:95", "crop:0.9"]])
def test_defences_fall(defence):
    result = anyview.attack(DATA, model=Linear(), method="pgd", eps="24/255", defence=defence)
    assert result.accuracy == 0 < result.clean[0]["accuracy"]


def test_the_destruction_rate_matches_its_definition(tmp_path):
    model, labels = Linear(0.3), LABELS
    result = anyview.attack(
        DATA,
        model=model,
        method="ifgsm",
        eps="6/255",
        destruction=True,
        save_images=True,
        out=tmp_path,
    )
    images, _ = read_set(tmp_path / result.results[0]["folder"])

    def right(pixels):
        return model(pixels / 255).argmax(1) == labels

    fooled = right(IMAGES) & ~right(images)
    restored = fooled & right((images.int() + 60).clamp(max=255))
    rows = {(r["method"], r["transformation"], r["level"]): r for r in result.destruction}
    assert 0 < restored.sum() < fooled.sum() < COUNT
    assert rows["ifgsm", "brightness", 60]["destruction_rate"] == int(restored.sum()) / int(
        fooled.sum()
    )
    assert [row["method"] for row in result.results] == ["ifgsm"]
    blurred = [row["destruction_rate"] for key, row in rows.items() if key[:2] == ("ifgsm", "blur")]
    assert f"{np.mean(blurred):.1%}" in repr(result).partition("Destruction rate")[2]


def test_blur_and_contrast_match_other_libraries():
    by_name = {transformation.name: transformation for transformation in TRANSFORMATIONS}
    blurred = ndimage.gaussian_filter(IMAGES.float(), (0, 0, 1, 1), mode="nearest", truncate=3)
    assert np.abs(by_name["blur"].in_8_bits(IMAGES, 1.0).numpy() - blurred).max() < 0.51
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    flatter = np.asarray(ImageEnhance.Contrast(Image.fromarray(ramp)).enhance(0.5))
    ours = by_name["contrast"].in_8_bits(torch.tensor(ramp), 0.5).int().numpy()
    assert np.abs(ours - flatter).max() <= 1


def write_folders(root, names, enlarge=lambda index, image: image):
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (root / names[label]).mkdir(exist_ok=True)
        pixels = enlarge(index, image.permute(1, 2, 0).numpy())
        Image.fromarray(pixels).save(root / names[label] / f"{index}.png")


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        ([name.upper() for name in NAMES], NAMES),
        (["0", "01", "2", "3", "4", "005", "6", "7"], None),
        (sorted(NAMES), None),
    ],
)
def test_class_folders_follow_the_models_order(tmp_path, folders, labels):
    write_folders(tmp_path, folders)
    result = anyview.attack(tmp_path, model=Linear(), labels=labels, method="none")
    assert result.accuracy == 1


def test_models_with_other_class_orders_are_aligned():
    plain = Linear()
    models = [
        anyview.load_classifier(plain, labels=NAMES, input_size=SIDE),
        anyview.load_classifier(lambda x: plain(x).flip(1), labels=NAMES[::-1], input_size=SIDE),
        anyview.load_classifier(
            lambda x: nn.functional.pad(plain(x), (1, 0), value=-30),
            labels=["background", *NAMES],
            input_size=SIDE,
        ),
    ]
    result = anyview.attack(DATA, model=models, method="least-likely", eps="32/255")
    assert [row["clean_accuracy"] for row in result.results] == [1] * 9
    assert [row["adversariality"] for row in result.results] == [1] * 9


def test_mixed_sizes_are_cropped_to_the_centre(tmp_path):
    write_folders(tmp_path, NAMES, lambda i, image: np.pad(image, ((0, 0), (i % 3,) * 2, (0, 0))))
    options = {"model": Linear(), "labels": NAMES, "method": "fgsm"}
    with pytest.raises(InputError, match="--input-size"):
        anyview.attack(tmp_path, **options)
    result = anyview.attack(tmp_path, input_size=SIDE, **options)
    assert accuracies(result) == accuracies(anyview.attack(DATA, **options))
    assert "differ in size" in result.notes[0]


def test_larger_data_is_attacked_at_its_own_size(tmp_path):
    doubled = IMAGES.repeat_interleave(2, 2).repeat_interleave(2, 3)
    options = {"model": Linear(), "input_size": SIDE, "eps": "24/255", "method": "ifgsm"}
    result = anyview.attack((doubled, LABELS), save_images=True, out=tmp_path, **options)
    images, _ = read_set(tmp_path / result.results[0]["folder"])
    assert (images.int() - doubled).abs().max() == 24
    assert result.accuracy == 0


def test_labels_in_the_wrong_order_are_found():
    result = anyview.attack((IMAGES, (LABELS + 1) % 8), model=Linear(), method="fgsm")
    assert found(result) == {"low clean accuracy"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 4}, "--eps 4/255"),
        ({"eps": "2/255,1"}, "--eps 1/255"),
        ({"alpha": "1"}, "--alpha 1/255"),
        ({"eps": "4/0"}, "--eps 4/0 is not a size"),
        ({"eps": "nan"}, "not a size"),
        ({"method": "cw"}, "--method cw"),
        ({"norm": "l1"}, "--norm l1"),
        ({"steps": 0}, "--steps"),
        ({"per_class": 50}, "--per-class 50.*has only"),
        ({"target": "listed"}, "no target column"),
        ({"defence": "magic"}, "--defence 'magic'"),
        ({"data": (IMAGES[:2], [0, 8])}, "image 1: class 8 is out of range"),
        ({"data": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        anyview.attack(**{"data": DATA, "model": Linear(), "out": tmp_path / "run", **options})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("outputs", [1, 2])
def test_rounded_cross_entropy_is_never_taken_for_robustness(outputs):
    """A lead of about 25 nats, nearly all of it from the true class's own logit."""
    pattern = (IMAGES[0] / 255 - 0.5).flatten()

    def confident(images):
        own = 25 * ((images - 0.5).flatten(1) @ pattern / pattern.square().sum())[:, None]
        return own if outputs == 1 else torch.cat([0.01 * own, own], 1)

    result = anyview.attack((IMAGES[:1], [1]), model=confident, eps="64/255")
    # With one output the rounded gradient is zero. With two it points the wrong way.
    assert accuracies(result) == [outputs - 1, 0]
    assert any("would fool 1 more" in note for note in result.notes) == (outputs == 2)
    assert "rounding spares images" not in found(result)  # I-FGSM's figure is the headline
    alone = anyview.attack((IMAGES[:1], [1]), model=confident, eps="64/255", method="fgsm")
    assert ("rounding spares images" in found(alone)) == (outputs == 2)


@pytest.mark.parametrize(("gain", "said"), [(50, "exact gradient"), (25_000, "rescaled")])
def test_fgsm_is_exact_on_inflated_logits(gain, said):
    """The first is too small to be rescaled. The second still leads by 25 nats after rescaling."""
    pattern = (IMAGES[0] / 255 - 0.5).flatten()

    def inflated(images):
        own = ((images - 0.5).flatten(1) @ pattern / pattern.square().sum())[:, None]
        far_behind = torch.full_like(own, -0.25).expand(-1, 3)
        return gain * torch.cat([0.01 * own, own, far_behind], 1)

    result = anyview.attack((IMAGES[:1], [1]), model=inflated, eps="64/255", method="fgsm")
    assert result.accuracy == 0
    assert any(said in note for note in result.notes)
