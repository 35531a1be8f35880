"""Whole runs through the API, on a small model."""

import copy
import io
import json
import os
import re
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toy
from PIL import Image
from scipy import ndimage, stats
from skimage import color

import anyview
from anyview import InputError, colour
from anyview.evaluation import diagnosis
from anyview.evaluation.shares import wilson
from anyview.geometry.baseball import baseball
from anyview.scene import Affine, Noise, Scene

GENTLE = Scene(Affine(scale=(1, 1.2), rotation=(-10, 10)), Noise(sigma=(0, 0.02)))
STILL = Scene(Affine())


@pytest.fixture(scope="module")
def model():
    return anyview.load_classifier(toy.network(), input_size=toy.SIZE)


def run(model, image=None, **options):
    defaults = {"target": 2, "scene": GENTLE, "budget": 8, "max_views": 120, "eval_views": 40}
    image = toy.picture() if image is None else image
    return anyview.robust_image(image, model=model, **defaults | options)


def pixels(path, size=None):
    image = Image.open(path).convert("RGB")
    return np.asarray(image.resize(size, Image.BILINEAR) if size else image)


def top_class(array):
    return toy.network()(torch.tensor(array).permute(2, 0, 1)[None] / 255).argmax().item()


def rms_cie76(first, second):
    return np.sqrt((color.deltaE_cie76(color.rgb2lab(first), color.rgb2lab(second)) ** 2).mean())


@pytest.mark.parametrize(("count", "total"), [(0, 10), (1, 7), (81, 263), (200, 200)])
def test_wilson_matches_scipy(count, total):
    expected = stats.binomtest(count, total).proportion_ci(method="wilson")
    assert wilson(count, total) == pytest.approx(tuple(expected))


def test_the_saved_image_holds_under_an_independent_warp(model, tmp_path):
    result = run(model)
    result.save(tmp_path)
    assert result.summary["original"]["adversariality"] < 0.2
    assert result.reached and result.adversariality == 1 and result.delta_e <= 8
    saved = pixels(tmp_path / "adversarial.png")
    for angle in -8, 0, 8:
        turned = ndimage.rotate(saved, angle, reshape=False, order=1)
        assert top_class(ndimage.zoom(turned, (1.125, 1.125, 1), order=1)[2:-2, 2:-2]) == 2
    summary = json.loads((tmp_path / "result.json").read_text())
    assert summary["format"] == 1 and summary["gradient_views"] == result.gradient_views


@pytest.mark.parametrize("budget", [0.2, 0.7, 3])
def test_delta_e_is_that_of_the_saved_files_and_within_the_budget(model, tmp_path, budget):
    result = run(model, scene=STILL, budget=budget, max_views=20, out=tmp_path)
    expected = rms_cie76(pixels(tmp_path / "original.png"), pixels(tmp_path / "adversarial.png"))
    assert result.delta_e == pytest.approx(expected, abs=0.01)
    assert 0.6 * budget < result.delta_e <= budget


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_gradient_views_are_counted_and_capped(recipe):
    backward_views = []

    class Counting(torch.nn.Module):
        def forward(self, x):
            if x.requires_grad:
                x.register_hook(lambda gradient: backward_views.append(len(gradient)))
            return x

    counted = anyview.load_classifier(torch.nn.Sequential(Counting(), toy.network()), input_size=32)
    result = run(
        counted,
        budget=1,
        max_views=131,
        recipe=recipe,
        progress=lambda now: (
            now.phase == "optimising" and now.done <= 40 and backward_views.clear()
        ),
    )
    assert 120 <= result.gradient_views <= 131
    assert sum(backward_views) == result.gradient_views - 40


def test_the_papers_recipe_works(model):
    result = run(model, recipe="paper", max_views=2000)
    assert result.adversariality > 0.9 and result.delta_e <= 8


def test_without_a_budget_the_distance_is_near_the_least_that_works(model):
    result = run(model, budget=None, max_views=2000, goal=0.9, eval_views=100)
    assert result.reached and len(result.summary["trials"]) > 1
    assert not run(model, budget=0.6 * result.delta_e, max_views=600, goal=0.9).reached


def test_untargeted_leaves_the_whole_true_set(model):
    assumed = run(model, target=None)
    [first] = assumed.summary["true"]
    assert first["index"] == top_class(toy.picture().permute(1, 2, 0).numpy())
    assert "assumed" in repr(assumed) and assumed.accuracy == 0
    result = run(model, target=None, true=[0, 1, 3, 4, 5])
    assert result.adversariality == 1 - result.accuracy > 0.9
    assert result.summary["off_target"][0]["index"] == 2


def test_one_seed_gives_one_result_and_leaves_the_caller_alone():
    network = toy.network().train()
    weights, generator = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    first, again, other = (run(network, seed=seed, max_views=10) for seed in (1, 1, 2))
    assert torch.equal(first.adversarial, again.adversarial)
    assert not torch.equal(first.adversarial, other.adversarial)
    assert network.training and all(
        p.requires_grad and p.grad is None for p in network.parameters()
    )
    torch.testing.assert_close(network.state_dict(), weights)
    assert torch.equal(generator, torch.get_rng_state())


def test_it_works_inside_no_grad_and_inference_mode(model):
    expected = run(model, max_views=10).adversarial
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert torch.equal(run(toy.network(), max_views=10).adversarial, expected)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_ctrl_c_keeps_the_best_so_far_and_resumes_exactly(model, tmp_path, recipe):
    def press_ctrl_c(now):
        if now.phase == "optimising" and now.done == 80:
            os.kill(os.getpid(), signal.SIGINT)

    options = {"budget": 3, "max_views": 160, "recipe": recipe}
    partial = run(model, out=tmp_path, progress=press_ctrl_c, **options)
    assert partial.interrupted and not partial.reached and partial.delta_e > 1
    assert (tmp_path / "adversarial.png").exists() and not (tmp_path / "result.json").exists()
    judged = anyview.evaluate(anyview.evaluate(partial, eval_views=2))
    assert any("was interrupted" in note for note in judged.summary["notes"])
    steps = []
    resumed = run(model, out=tmp_path, progress=steps.append, **options)
    assert min(now.done for now in steps if now.phase == "optimising") > 80
    assert torch.equal(resumed.adversarial, run(model, **options).adversarial)
    assert not {"checkpoint.pt", "interrupted.json"} & {file.name for file in tmp_path.iterdir()}


@pytest.mark.parametrize("phase", ["evaluating", "saving"])
def test_ctrl_c_after_the_search_keeps_its_result(model, tmp_path, phase):
    presses = [signal.SIGINT]

    def press_ctrl_c(now):
        if now.phase == phase and presses:
            signal.raise_signal(presses.pop())

    partial = run(model, out=tmp_path, max_views=10, progress=press_ctrl_c)
    assert partial.interrupted and (tmp_path / "adversarial.png").exists()
    assert not (tmp_path / "result.json").exists()
    resumed = run(model, out=tmp_path, max_views=10)
    assert not resumed.interrupted and torch.equal(resumed.adversarial, partial.adversarial)
    assert resumed.summary["trials"] == partial.summary["trials"]


def test_evaluating_in_inference_mode_leaves_later_runs_working(model):
    result = run(model, max_views=2)
    colour._matrix.cache_clear()
    with torch.inference_mode():
        anyview.evaluate(result)
    assert run(model, max_views=2, recipe="paper").delta_e > 0


def test_a_target_that_the_original_already_shows_is_pointed_out(model):
    [true] = run(model, max_views=2).summary["true"]
    assert "also the target" in repr(run(model, target=true["index"], max_views=2))


def test_a_folder_shows_its_own_run_again_and_refuses_others(model, tmp_path):
    first = run(model, out=tmp_path, max_views=10)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert run(model, out=tmp_path, max_views=10, progress=pytest.fail).delta_e == first.delta_e
    changes = {"seed": 1, "target": 3, "scene": STILL, "image": toy.picture(seed=1)}
    for name, value in changes.items():
        with pytest.raises(InputError, match="other settings"):
            run(model, out=tmp_path, max_views=10, **{name: value})
    with pytest.raises(InputError, match=r"other settings \(model\)"):
        run(toy.network(1), max_views=10).save(tmp_path)
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


@pytest.mark.parametrize("name", ["original.png", "checkpoint.pt", "views.jpg"])
def test_a_users_own_file_is_not_overwritten(model, tmp_path, name):
    (tmp_path / name).write_bytes(b"precious")
    with pytest.raises(InputError, match="would be overwritten"):
        run(model, out=tmp_path)


class Misleading(torch.nn.Module):
    def forward(self, x):
        return 2 * x.detach() - x


class Gamma(torch.nn.Module):
    """The identity, with no finite gradient once any value is as low as `floor`."""

    def __init__(self, floor):
        super().__init__()
        self.floor = floor

    def forward(self, x):
        return x + 0 * (x * (x.amin() > self.floor)).sqrt()


def test_a_root_at_black_does_not_stop_the_attack():
    shrinking = Scene(Affine(scale=0.95))
    plain, rooted = (
        run(torch.nn.Sequential(*first, toy.network()), scene=shrinking, max_views=20)
        for first in ([], [Gamma(0)])
    )
    torch.testing.assert_close(rooted.adversarial, plain.adversarial, atol=2 / 255, rtol=0)


def test_the_result_is_never_worse_than_the_original():
    result = run(torch.nn.Sequential(Misleading(), toy.network()), max_views=60)
    assert result.delta_e == 0 and result.shortfall["cause"] == "gradient"
    assert "none was kept" in repr(result)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": 0.5}, "budget"),
        ({"scene": Scene(Affine(), Noise(sigma=(1, 2)))}, "scene"),
        ({"wrap": Misleading(), "budget": 3}, "gradient"),
        ({"wrap": Gamma(0.1), "budget": 1}, "gradient"),
    ],
)
def test_a_shortfall_is_explained(options, cause):
    network = torch.nn.Sequential(options.pop("wrap", torch.nn.Identity()), toy.network())
    result = run(network, max_views=200, **options)
    assert not result.reached and result.shortfall["cause"] == cause
    assert result.shortfall["explanation"] in repr(result)


@pytest.mark.parametrize(
    ("margins", "levelled"), [([-3], False), ([-3, -1], False), ([-1, -1], True)]
)
def test_an_attack_has_levelled_off_once_a_round_gains_little(margins, levelled):
    trials = [SimpleNamespace(mean_margin=margin) for margin in margins]
    assert diagnosis._levelled_off(trials) == levelled


def test_the_original_is_judged_on_the_first_200_views(model):
    long, short = (run(model, eval_views=views) for views in (330, 200))
    assert long.summary["original"] == short.summary["original"]
    assert (long.summary["eval_views"], long.summary["original"]["views"]) == (330, 200)
    hits = round(long.adversariality * 330)
    assert long.adversariality_interval == pytest.approx(wilson(hits, 330), abs=1e-4)
    assert "original, first 200 views" in repr(long) and "first 200" not in repr(short)


def test_a_search_that_ran_out_of_views_blames_neither_budget_nor_scene(model):
    result = run(model, budget=None, max_views=60, eval_views=300, scene="paper-2d")
    assert not result.reached and result.shortfall["cause"] == "views"
    advised = float(re.search(r"--budget ([\d.]+\d)", result.shortfall["explanation"])[1])
    assert advised >= 1.9 * result.delta_e


def test_a_budget_that_was_not_spent_is_not_blamed(model):
    result = run(model, recipe="paper", max_views=40)
    assert result.delta_e < 4 and result.shortfall["cause"] == "views"
    assert "Try --budget" not in result.shortfall["explanation"]


@pytest.mark.parametrize("size", [(20, 20), (40, 56), (300, 200)])
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_photo_of_any_size_comes_back_whole_and_holds(model, tmp_path, size, suffix):
    result = run(model, toy.picture(*size), format=suffix, scene=STILL, budget=9, out=tmp_path)
    assert Image.open(tmp_path / f"adversarial.{suffix}").size == size[::-1]
    side = min(size)
    box = [(size[axis] + sign * side) // 2 for sign in (-1, 1) for axis in (1, 0)]
    original, adversarial = (
        np.asarray(Image.open(tmp_path / name).crop(box).resize((32, 32), Image.BILINEAR))
        for name in ("original.png", f"adversarial.{suffix}")
    )
    assert top_class(adversarial) == 2 != top_class(original)
    assert rms_cie76(original, adversarial) == pytest.approx(result.delta_e, rel=0.02)
    assert 3 < result.delta_e <= 9


@pytest.mark.parametrize("side", [32, 150])
def test_nothing_changes_outside_the_mask(model, side):
    mask = np.zeros((side, side), np.uint8)
    mask[side // 4 :, : side // 2] = 255
    file = io.BytesIO()
    Image.fromarray(mask).save(file, "PNG")
    result = run(model, toy.picture(side, side), mask=Image.open(file), max_views=40)
    changed = (result.exhibit.adversarial != result.exhibit.original).any(0).numpy()
    assert not changed[mask == 0].any() and changed[mask > 0].mean() > 0.8
    assert result.delta_e > 7


def test_an_ensemble_is_judged_by_its_least_fooled_member(model):
    other = anyview.load_classifier(toy.network(1), input_size=24)
    alone = anyview.evaluate(run(model, budget=12), model=other)
    together = run([model, other], budget=12, max_views=400)
    each = [member["adversariality"] for member in together.summary["models"]]
    assert together.adversariality == min(each) > alone.adversariality + 0.3


def test_an_object_run_can_be_reopened_and_gives_the_same_figures(model, tmp_path):
    options = {"target": 5, "budget": 15, "max_views": 100, "eval_views": 40}
    result = anyview.robust_object(baseball(), model=model, out=tmp_path, **options)
    assert result.adversariality > result.summary["original"]["adversariality"] + 0.2
    assert 14 < result.delta_e <= 15
    assert len(list(tmp_path.glob("*.png"))) == 1 and (tmp_path / "adversarial.obj").exists()
    again = anyview.evaluate(tmp_path, model=model)
    assert again.adversariality == result.adversariality
    assert again.delta_e == pytest.approx(result.delta_e, abs=0.01)

    pytest.importorskip("mitsuba")
    second_opinion = anyview.evaluate(tmp_path, model=model, renderer="mitsuba-unlit")
    assert second_opinion.delta_e == pytest.approx(result.delta_e, rel=0.05)
    assert second_opinion.adversariality == pytest.approx(result.adversariality, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "--budget"),
        ({"budget": float("nan")}, "--budget"),
        ({"goal": 99}, "--goal"),
        ({"max_views": 0}, "--max-views"),
        ({"eval_views": 2.5}, "--eval-views"),
        ({"true": "1-3"}, "also a --true"),
        ({"target": None, "true": "0-5"}, "every class"),
        ({"scene": "paper-3d"}, "does not suit this image"),
        ({"recipe": "best"}, "--recipe"),
        ({"image": torch.randn(3, 32, 32)}, r"\[0, 1\]"),
        ({"image": torch.rand(2, 3, 32, 32)}, "one picture"),
        ({"mask": torch.ones(8, 8)}, "same size"),
        ({"mask": torch.zeros(32, 32)}, "nothing to change"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(model, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run(model, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
