import struct

import numpy as np
import pypdfium2
import pytest
import torch
import toy
from PIL import Image, ImageCms
from scipy.spatial import KDTree
from skimage.color import rgb2lab

import anyview
from anyview.budget import PrintableBall
from anyview.cli import main
from anyview.files.printers import read_printer

# The simulated printer mixes some of every ink into the others, in linear RGB.
MIX = 0.7 * np.eye(3) + 0.1
BLACK = 0.03
CUBE = np.stack(np.meshgrid(*[np.linspace(0, 1, 90)] * 3), -1).reshape(-1, 3)
VIVID = (toy.picture().float() - 128).mul(4).add(128).clamp(0, 255).byte()


def linear(srgb):
    return np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)


def encoded(light):
    return np.where(light > 0.0031308, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055, 12.92 * light)


def printed(srgb, black=0.0):
    return encoded(black + (1 - black) * linear(srgb) @ MIX)


def lab(pixels):
    return rgb2lab(pixels.flatten(1).T.numpy())


@pytest.fixture(scope="module")
def outside():
    """How far each of some pixels is from the nearest colour that the profile's printer makes."""
    tree = KDTree(rgb2lab(printed(CUBE)), balanced_tree=False, compact_nodes=False)
    return lambda pixels: tree.query(lab(pixels))[0]


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    """sRGB's profile, with the simulated printer's primaries."""
    content = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    tags = (b"rXYZ", b"gXYZ", b"bXYZ")
    starts = [struct.unpack_from(">I", content, content.index(tag) + 4)[0] + 8 for tag in tags]
    primaries = MIX @ [struct.unpack_from(">3i", content, start) for start in starts]
    for start, primary in zip(starts, primaries.round().astype(int), strict=True):
        struct.pack_into(">3i", content, start, *primary)
    path = tmp_path_factory.mktemp("profile") / "dull.icc"
    path.write_bytes(content)
    return path


@pytest.fixture(scope="module")
def gamut(profile):
    return read_printer(profile)


def test_colours_move_to_the_nearest_printable_one_and_no_others_move(gamut, outside):
    colours = torch.randint(256, (3, 20, 20), generator=torch.Generator().manual_seed(0)).byte()
    moved = gamut.nearest_pixels(colours)
    distance = np.linalg.norm(lab(moved) - lab(colours), axis=1)
    assert outside(moved).max() < 2 < 20 < outside(colours).max()
    assert (distance < outside(colours) + 1).all()
    inside = torch.from_numpy(255 * printed(0.05 + 0.9 * CUBE[::97]).T[:, None]).round().byte()
    assert torch.equal(gamut.nearest_pixels(inside), inside)


def test_every_step_is_printable_and_within_the_distance_from_the_users_picture(gamut, outside):
    given = VIVID[None] / 255
    ball = PrintableBall(gamut.nearest(given), 5, torch.ones(1, 1, 32, 32) / 1024, given, gamut)
    step = 20 * torch.randn(given.shape, generator=torch.Generator().manual_seed(0))
    start, end = (
        (255 * ball.apply(delta)[0]).round().clamp(0, 255).byte()
        for delta in (0 * step, ball.project(step))
    )
    before, after = (np.square(lab(each) - lab(VIVID)).sum(1).mean() for each in (start, end))
    assert outside(end).max() < 2
    assert (after - before) ** 0.5 == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_the_saved_picture_is_printable_and_delta_e_counts_the_move(gamut, outside, model, recipe):
    still = anyview.Scene(anyview.scene.Affine(scale=(1, 1), rotation=(0, 0)))
    options = {"target": 2, "scene": still, "max_views": 80, "eval_views": 4, "recipe": recipe}
    result = anyview.robust_image(VIVID, printer=gamut, budget=25, **options, **model)
    saved = result.exhibit.adversarial
    assert outside(saved).max() < 2
    assert torch.equal(result.exhibit.original, VIVID)
    true_distance = np.square(lab(saved) - lab(VIVID)).sum(1).mean() ** 0.5
    assert result.delta_e == pytest.approx(true_distance, abs=0.05) and result.delta_e <= 25
    least = np.square(outside(VIVID)).mean() ** 0.5
    assert result.summary["printer"]["delta_e"] == pytest.approx(least, abs=1)
    assert result.delta_e > result.summary["printer"]["delta_e"]
    if recipe == "tuned":
        assert result.adversariality == 1
        with pytest.raises(anyview.InputError, match=r"--printer.*already costs"):
            anyview.robust_image(VIVID, printer=gamut, budget=2, **options, **model)


def test_a_whole_texture_is_printable(gamut, outside, make_object):
    texture = make_object(printer=gamut, budget=40, max_views=20).adversarial.materials[0].texture
    assert outside(texture.flatten(1)[:, ::7]).max() < 2


def test_bad_printers_are_refused(model, profile, tmp_path):
    (tmp_path / "a.icc").write_text("no profile")
    (tmp_path / "b.json").write_text('{"format": 1, "colours": ["00ff00"]}')
    (tmp_path / "c.json").write_text('{"mine": 1}')
    with pytest.raises(anyview.InputError, match=r"c\.json .* would be overwritten"):
        anyview.calibrate(tmp_path, tmp_path / "c.json")
    for name in ("a.icc", "b.json", "c.json", "missing.icc"):
        with pytest.raises(anyview.InputError, match=f"--printer .*{name}"):
            read_printer(tmp_path / name)
    with pytest.raises(anyview.InputError, match="--format png"):
        anyview.robust_image(VIVID, printer=profile, format="jpeg", **model)


def test_a_calibration_makes_the_print_come_out_as_the_run_saved_it(simulation, model, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["chart", "--out", str(tmp_path / "chart.pdf")])
    page = simulation.rasterise(tmp_path / "chart.pdf", dpi=110) / 255
    paper = np.float32(0.85 * printed(page, BLACK) ** simulation.GAMMA)
    random, folder = np.random.default_rng(0), tmp_path / "shots"
    folder.mkdir()
    for turn in (1, 3):
        (folder / f"{turn}.jpg").write_bytes(simulation.photograph(paper, random, turn, 1600))
    Image.fromarray(np.uint8(255 * page)).save(folder / "burnt.png")
    fit = anyview.calibrate(folder, tmp_path / "printer.json")
    assert fit.photographs == 2 and "lower the exposure" in fit.unusable["burnt.png"]

    options = {"target": 2, "budget": 40, "max_views": 4, "eval_views": 2, "out": tmp_path / "run"}
    result = anyview.robust_image(VIVID, printer=fit.file, **options, **model)
    fit.file.unlink()
    document = pypdfium2.PdfDocument(anyview.print_run(tmp_path / "run").files[0])
    _, sent = document[0].get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
    sent = np.array(sent.get_bitmap().to_pil().convert("RGB")).reshape(-1, 3)
    saved = result.exhibit.adversarial

    def error(pixels):
        return np.linalg.norm(rgb2lab(printed(pixels / 255, BLACK)) - lab(saved), axis=1).mean()

    assert error(sent) < 2 < 10 < error(saved.flatten(1).T.numpy())
