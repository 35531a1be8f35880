import math

import numpy as np
import pytest
import torch
import toy
from PIL import Image

import anyview
from anyview import InputError
from anyview.api.patch import read_album
from anyview.cli import main
from anyview.files.images import encode_png
from anyview.scene import Placement, PoseStream, Scene
from anyview.subject.patch import Patch

CPU = torch.device("cpu")
PHOTOS = [toy.picture(seed=seed) for seed in range(20)]
MODEL = {"model": toy.network(), "input_size": toy.SIZE}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patch")
    options = {"max_views": 400, "eval_views": 100, "out": folder}
    return anyview.robust_patch(PHOTOS, target=2, area=0.3, **options, **MODEL)


@pytest.mark.parametrize("is_round", [True, False])
def test_the_patch_covers_its_area_wholly_inside_the_view(is_round):
    poses = PoseStream(Scene(Placement(area=0.1)), 0, "test")[range(32)]
    paste = poses.scene.geometry.project(poses.draws(CPU)[0], (60, 90), is_round, None)
    coverage = paste(torch.ones(1, 3, 24, 24)).coverage
    assert coverage.mean((1, 2, 3)) == pytest.approx([0.1] * 32, rel=0.02)
    reached = coverage.amax(0)[0]
    assert all(
        edge.max() > 0 for edge in (reached[:3], reached[-3:], reached.T[:3], reached.T[-3:])
    )


def test_no_photo_that_is_scored_reaches_training_or_validation():
    levels = range(10, 210, 10)
    plain = [torch.full((3, 32, 32), level, dtype=torch.uint8) for level in levels]
    album, _ = read_album(plain * 2)
    scene = Scene(Placement(position=0))
    subject = Patch(album, True, scene, (32, 32), CPU)
    poses = PoseStream(scene, 0, "test")[range(200)]
    training, validation, scoring = (
        set((views[:, 0, 0, 0] * 255).round().int().tolist())
        for views in (
            subject.training_view(poses, 0)(subject.original),
            subject.view(poses)(subject.original),
            subject.exhibit(torch.zeros_like(subject.canvas)).views(poses, (32, 32))[1],
        )
    )
    assert sorted([*training, *validation, *scoring]) == list(levels)
    assert (len(training), len(validation), len(scoring)) == (10, 2, 8)


def test_the_saved_file_works_when_pillow_pastes_it_on_new_photos(run):
    def share_of_target(name):
        side = round(32 * math.sqrt(0.3 * 4 / math.pi))
        patch, pictures = Image.open(run.folder / name).resize((side, side), Image.BILINEAR), []
        for seed in range(100, 140):
            photo = Image.fromarray(toy.picture(seed=seed).permute(1, 2, 0).numpy())
            turned = patch.rotate(seed * 7 % 90 - 45, Image.BILINEAR)
            photo.paste(turned, (seed % 12, seed * 5 % 12), turned)
            pictures.append(np.asarray(photo))
        logits = MODEL["model"](torch.tensor(np.array(pictures)).permute(0, 3, 1, 2) / 255)
        return (logits.argmax(1) == 2).float().mean()

    assert run.adversariality > 0.5
    assert share_of_target("adversarial.png") > 0.4 > 0.15 > share_of_target("original.png")
    alpha = np.asarray(Image.open(run.folder / "adversarial.png").getchannel("A"))
    assert alpha.mean() / 255 == pytest.approx(math.pi / 4, abs=0.03)


def test_a_saved_run_gives_the_same_figures_again(run):
    again = anyview.evaluate(run.folder, **MODEL)
    for name in ("adversariality", "accuracy", "delta_e", "original"):
        assert again.summary[name] == run.summary[name]
    printed = anyview.evaluate(run.folder, scene="print", eval_views=4, **MODEL)
    assert printed.scene.name == "patch-print" and printed.scene.geometry == run.scene.geometry


def test_another_model_with_other_classes_needs_no_true_class(run):
    other = torch.nn.Sequential(toy.network(), torch.nn.Linear(6, 9))
    again = anyview.evaluate(run, model=other, input_size=toy.SIZE, target=7, eval_views=4)
    assert again.summary["true_assumed"] and again.summary["class_count"] == 9


def test_accuracy_is_judged_photo_by_photo():
    class StrongestChannel(torch.nn.Module):
        def forward(self, images):
            return 10 * torch.cat([images, 0.1 * images[:, :1]], 1).mean((2, 3))

    photos = 0.3 + 0.05 * torch.rand(15, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    photos[range(15), torch.arange(15) % 3] += 0.5
    result = anyview.robust_patch(
        photos, target=3, model=StrongestChannel(), shape="square", max_views=2, eval_views=40
    )
    assert len(result.summary["true"]) > 1
    assert result.accuracy == result.summary["original"]["accuracy"] == 1
    assert result.summary["off_target"] == []


def test_a_budget_holds():
    options = {"budget": 5, "max_views": 40, "eval_views": 4}
    assert 3 < anyview.robust_patch(PHOTOS, target=2, **options, **MODEL).delta_e <= 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"photos": [PHOTOS[0]] * 3}, "two different photos"),
        ({"photos": PHOTOS[0]}, "a folder, a list"),
        ({"area": 5}, "--area is 5"),
        ({"area": (0.1, 0.05)}, "--area .* lower end first"),
        ({"rotation": -1}, "--rotation"),
        ({"shape": "star"}, "--shape"),
        ({"target": None}, "--target"),
        ({"scene": "photo"}, "--scene photo"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        anyview.robust_patch(**{"photos": PHOTOS, "target": 2, **MODEL, **options})


def test_the_command_makes_a_square_patch_from_two_photos(tmp_path, capsys):
    for number in range(2):
        (tmp_path / f"{number}.png").write_bytes(encode_png(toy.picture(40, 50, number)))
    options = "--input-size 32 --target 1 --shape square --area 0.1,0.25 --max-views 4"
    model = ["--model", f"{toy.__file__}:network", "--out", str(tmp_path / "run")]
    with pytest.raises(SystemExit) as stop:
        main(["patch", str(tmp_path), *options.split(), "--eval-views", "4", *model])
    assert stop.value.code == 0 and "So few photos" in capsys.readouterr().out
    saved = Image.open(tmp_path / "run" / "adversarial.png")
    assert (saved.mode, saved.size) == ("RGB", (16, 16))
