import base64
import copy
import io
import re
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest
import torch
import toy

import anyview
from anyview.report.curves import Axis
from anyview.report.run import run_page
from anyview.report.words import headline, verdict
from anyview.subject.picture import PictureExhibit

HOSTILE = """</title></script><script>alert(1)</script><img src=x onerror="a('b')">{{ 7 * 7 }}"""
QUICK = {"input_size": toy.SIZE, "budget": 3, "max_views": 40, "eval_views": 30}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self._words = html, [], []
        self.feed(html)
        self.text = " ".join(self._words)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if self.cdata_elem not in ("script", "style"):
            self._words += text.split()

    def part(self, name):
        """From the element with this id to the end of its table or section."""
        return Page(re.search(f'(?s)<\\w+ id="{name}".*?(</table>|<h2>)', self.html)[0])

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]

    def pictures(self):
        files = (base64.b64decode(image["src"].partition(",")[2]) for image in self.all("img"))
        return [
            torch.tensor(np.array(PIL.Image.open(io.BytesIO(f)))).permute(2, 0, 1) for f in files
        ]


@pytest.fixture(scope="module")
def result():
    return anyview.robust_image(toy.picture(), model=toy.network(), target=2, **QUICK)


def page_of(result, exhibit=None, **changes):
    return Page(run_page(result.summary | changes, exhibit or result.exhibit, result.samples))


def cell(figures, name):
    low, high = figures[f"{name}_interval"]
    return f"{figures[name]:.1%} {low:.1%} to {high:.1%}"


def test_figures_are_the_summarys(result):
    summary = copy.deepcopy(result.summary)
    names = ("adversariality", "accuracy", "other")
    for side, figures in enumerate((summary["original"], summary)):  # no two alike
        for row, name in enumerate(names):
            value = 0.111 + 0.4 * side + 0.1 * row
            figures |= {name: value, f"{name}_interval": [value - 0.02, value + 0.03]}
    other = {"index": 4, "name": "teapot", "share": 0.25, "share_interval": [0.2, 0.31]}
    page = page_of(result, **summary | {"off_target": [other]})

    for label, name in zip(("adversariality", "accuracy", "any other"), names, strict=True):
        row = f"{label} {cell(summary['original'], name)} {cell(summary, name)}"
        assert row in page.part("shares").text
    assert page.part("off-target").text == "teapot 25.0% 20.0% to 31.0%"
    distances = page.part("distances").text
    assert f"delta_e {summary['delta_e']:.2f}" in distances
    assert f"CIEDE2000 {summary['ciede2000']:.2f}" in distances
    assert f"SSIM {summary['ssim']:.3f}" in distances
    lead = page.text.partition("Before and after")[0]
    assert summary["notes"]
    for sentence in (headline(summary), verdict(summary), *summary["notes"]):
        assert sentence in lead


def test_each_sample_is_beside_its_own_prediction(result):
    grid = page_of(result).part("samples")
    tops = [
        pair[side] for pair in result.summary["samples"] for side in ("original", "adversarial")
    ]
    assert grid.text == " ".join(f"{top['name']} {top['probability']:.0%}" for top in tops)
    assert [figure["class"] for figure in grid.all("figure")] == [top["outcome"] for top in tops]
    views = result.samples.transpose(0, 1).flatten(0, 1).flatten(1).float()
    shown = torch.stack(grid.pictures()).flatten(1).float()
    assert torch.cdist(shown, views).argmin(1).tolist() == list(range(len(tops)))


def test_names_stay_text(result):
    def renamed(name):
        def rename(value):
            if isinstance(value, dict):
                named = ("name", "input", "model", "scene_name", "explanation")
                return {k: name if k in named else rename(v) for k, v in value.items()}
            return list(map(rename, value)) if isinstance(value, list) else value

        summary = rename(result.summary)
        return page_of(
            result,
            **summary
            | {
                "notes": [name],
                "models": summary["models"] * 2,
                "made_with": {"models": [name], "scene": name},
                "by_parameter": {name: summary["by_parameter"]["affine scale"]},
            },
        )

    plain, hostile = renamed("PLAIN"), renamed(HOSTILE)
    assert [(t, list(a)) for t, a in hostile.tags] == [(t, list(a)) for t, a in plain.tags]
    body = plain.text.partition("anyview")[2]  # parsers differ over what a title may hold
    assert hostile.text.endswith(body.replace("PLAIN", HOSTILE))


@pytest.fixture(scope="module")
def object_result(tmp_path_factory):
    path = tmp_path_factory.mktemp("mesh") / "wedge.obj"
    path.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    return anyview.robust_object(path, model=toy.network(), target=2, **QUICK)


@pytest.mark.parametrize("run", ["result", "object_result"])
def test_page_is_self_contained(run, request):
    page = page_of(request.getfixturevalue(run))
    links = [v for _, a in page.tags for k, v in a.items() if k in ("src", "href", "srcset")]
    assert len(links) > 24
    assert all(link.startswith("data:") for link in links)
    assert not re.search(r"https?:|url\(|@import|fetch\(", page.html)
    assert ('id="turntable"' in page.html) == (run == "object_result")


def test_difference_is_amplified_by_the_stated_factor(result):
    original = toy.picture(40, 60)
    adversarial = original.clone()
    adversarial[0, :3, :3] += 6  # a small region must still set the factor
    adversarial[1, :3, :3] -= 2
    part = page_of(result, PictureExhibit(original, adversarial, "cpu")).part("pictures")
    before, after, difference = part.pictures()
    assert "amplified 20 times" in part.text
    assert before.equal(original) and after.equal(adversarial)
    assert (difference - 127.5 - 20 * (adversarial.int() - original)).abs().max() <= 0.5


def test_a_large_noisy_photo_makes_a_small_page(result):
    noise = torch.randint(256, (2, 3, 1500, 2000), generator=torch.Generator().manual_seed(0))
    page = page_of(result, PictureExhibit(*noise.byte(), "cpu"))
    assert len(page.html) < 5e6
    assert "Shrunk from 2000 × 1500" in page.text  # noqa: RUF001
    assert page.part("pictures").pictures()[0].shape == (3, 768, 1024)


def test_untargeted_ensemble_has_a_row_for_each_model():
    both = anyview.robust_image(toy.picture(), model=[toy.network(), toy.network(1)], **QUICK)
    page = page_of(both)
    for model in both.summary["models"]:
        cells = cell(model, "adversariality"), cell(model, "accuracy")
        assert " ".join([model["name"], *cells]) in page.part("models").text
    assert "anything but" in page.part("shares").text


def test_evaluation_says_that_the_run_is_an_earlier_one(result):
    again = anyview.evaluate(result, model=toy.network(1), input_size=toy.SIZE, eval_views=1)
    assert "earlier run" in page_of(again).text
    assert "earlier run" not in page_of(result).text


def test_run_interrupted_before_its_first_step(result):
    page = page_of(result, interrupted=True, reached=False, shortfall=None, curve=[], trials=[])
    assert "Interrupted" in page.text
    assert 'id="search"' not in page.html


def test_curves_put_values_on_their_gridlines(result):
    steps = [(10, 0.0, None), (20, 0.5, float("nan")), (40, 1.0, 3.0)]
    curve = [dict(zip(("gradient_views", "success", "margin"), s, strict=True)) for s in steps]
    charts = page_of(result, curve=curve).part("search")
    success, margin, _ = (line["points"].split() for line in charts.all("polyline"))
    gridlines = [re.search(" (.*)H", path["d"])[1] for path in charts.all("path")[:5]]
    assert [point.split(",")[1] for point in success] == gridlines[::2]
    assert len(margin) == 1


@pytest.mark.parametrize("ends", [(0, 0), (3, 3), (-22.2, 22.4), (0.9, 1.4), (-4e5, 1), (0, 1e-4)])
def test_axes_have_a_few_distinct_ticks(ends):
    axis = Axis.spanning(*ends)
    assert 1 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 5
    assert all(0 <= axis.place(value, 0, 100) <= 100 for value in (*ends, *dict(axis.ticks)))
