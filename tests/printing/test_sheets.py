import csv
import json
import os
import re
import shutil
import struct

import cv2
import numpy as np
import pypdfium2
import pytest
import torch
import toy
from PIL import Image

import anyview
from anyview.cli import main
from anyview.files.pdf import write_pdf
from anyview.files.photo_sets import photo_files
from anyview.files.shots import Shots
from anyview.printing.grain import picture_grain
from anyview.printing.markers import cut_out, find_markers
from anyview.printing.scores import ADVERSARIAL, CLEAN, Sighting, Verdict, score
from anyview.printing.sheets import Print, lay_out

MM = 72 / 25.4
SMALL = {"dpi": 120, "width": 1000}


def pictures_in(pdf):
    """Each picture's pixels and its box in millimetres, page by page."""
    return [
        [
            (
                np.array(found.get_bitmap().to_pil().convert("RGB")),
                np.divide(found.get_bounds(), MM),
            )
            for found in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
        ]
        for page in pypdfium2.PdfDocument(pdf)
    ]


def rows_of(folder):
    return list(csv.DictReader((folder / "results.csv").read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def pdf(image_run, tmp_path_factory):
    return anyview.print_run(image_run, "3in", out=tmp_path_factory.mktemp("pdf")).files[0]


@pytest.fixture(scope="module")
def shots(pdf, simulation, tmp_path_factory):
    return simulation.photograph_pdf(pdf, tmp_path_factory.mktemp("shots"), 4, **SMALL)


def test_the_pdf_has_both_pictures_side_by_side_exactly_and_at_true_size(image_run, pdf):
    (((clean, left), (adversarial, right)),) = pictures_in(pdf)
    assert np.array_equal(clean, Image.open(image_run / "original.png"))
    assert np.array_equal(adversarial, Image.open(image_run / "adversarial.png"))
    for box in (left, right):
        assert box[2:] - box[:2] == pytest.approx((76.2, 50.8), abs=0.01)
    assert left[1] == right[1] and left[2] < right[0]


def test_large_pictures_get_a_page_each_and_the_error_names_a_size_that_fits(image_run, tmp_path):
    with pytest.raises(anyview.InputError, match="larger --paper") as error:
        anyview.print_run(image_run, "1m", out=tmp_path)
    largest = int(re.search(r"at most (\d+)mm", str(error.value))[1])
    with pytest.raises(anyview.InputError, match="does not fit"):
        anyview.print_run(image_run, largest + 2, out=tmp_path)
    pages = pictures_in(anyview.print_run(image_run, largest, out=tmp_path).files[0])
    assert [len(page) for page in pages] == [1, 1]
    assert (pages[0][0][1] > 9.99).all() and (pages[0][0][1][2:] < (200.01, 287.01)).all()


@pytest.mark.parametrize("size", ["0mm", "big", "-3mm", "nan", "70 furlongs", "0.07mm"])
def test_bad_sizes_are_refused(image_run, size):
    with pytest.raises(anyview.InputError, match="--size"):
        anyview.print_run(image_run, size)


def test_grain_is_the_width_of_the_patterns_stripes():
    grey = torch.full((3, 120, 240), 128, dtype=torch.uint8)
    striped = (grey + 20 * torch.sin(torch.arange(240) * torch.pi / 3)).round().byte()
    assert picture_grain(grey, striped, longest=24) == pytest.approx(0.3, rel=0.01)


def test_a_photographed_picture_is_cut_out_upright_and_in_register(simulation, tmp_path):
    noise = torch.rand(3, 40, 30, generator=torch.Generator().manual_seed(0))
    pixels = (toy.picture(40, 30) + 100 * (noise[:1] - 0.5)).byte()
    write_pdf(lay_out([Print(7, pixels, "Ünï (ж) \\")], 90, "a4"), "<b>", tmp_path / "a.pdf")
    assert (
        "Ünï (ж) \\" in pypdfium2.PdfDocument(tmp_path / "a.pdf")[0].get_textpage().get_text_range()
    )
    for file in simulation.photograph_pdf(tmp_path / "a.pdf", tmp_path / "b", 4, **SMALL).iterdir():
        photo = np.array(Image.open(file))
        crop = cut_out(photo, find_markers(photo)[7], pixels)
        # Half a pixel of misalignment would bring this below 0.85.
        assert np.corrcoef(crop[1].flatten(), pixels[1].flatten())[0, 1] > 0.95


def test_round_trip_scores_every_photograph_and_lists_the_rest(
    image_run, pdf, shots, simulation, tmp_path, capsys
):
    folder, out = shutil.copytree(shots, tmp_path / "shots"), tmp_path / "out"
    (folder / "=<b>.jpg").write_text("not a picture")
    Image.new("RGB", (300, 200), "grey").save(folder / "table.png")
    flat = simulation.rasterise(pdf, dpi=127)  # 5 pixels to a millimetre
    left, bottom, right, top = (5 * pictures_in(pdf)[0][1][1]).astype(int)
    Image.fromarray(flat[:, : (left + right) // 2]).save(folder / "half.png")
    flat[len(flat) - top : len(flat) - bottom, left:right] = (200, 150, 130)
    Image.fromarray(flat).save(folder / "hand.png")
    with pytest.raises(SystemExit, match="0"):
        main(["photos", str(folder), "--run", str(image_run), "--out", str(out)])

    summary, rows = json.loads((out / "result.json").read_text()), rows_of(out)
    assert (summary["pictures"], summary["adversariality"], summary["accuracy"]) == (4, 1, 0)
    assert summary["adversariality_interval"] == pytest.approx([0.5101, 1], abs=1e-4)
    assert summary["original"]["pictures"] == 6 and summary["original"]["adversariality"] == 0
    assert len(rows) == summary["photographs"] == 8
    problems = {row["photo"]: row["problem"] for row in rows if row["problem"]}
    reasons = {
        "'=<b>.jpg": "not a picture",
        "half.png": "only 2 of its 4 markers",
        "hand.png": "covered",
        "table.png": "no markers",
    }
    assert problems.keys() == reasons.keys()
    assert all(reason in problems[name] for name, reason in reasons.items())
    assert capsys.readouterr().out.count("Not used") == 4
    assert "=&lt;b&gt;.jpg" in (out / "report.html").read_text("utf-8")
    assert Image.open(out / "contact-sheet.jpg").format == "JPEG"


def test_the_runs_own_folder_is_not_overwritten(image_run, shots):
    with pytest.raises(anyview.InputError, match="other settings"):
        anyview.photos(shots, image_run, out=image_run)


def test_another_runs_sheet_is_not_scored(shots, model):
    other = anyview.robust_image(toy.picture(32, 48, seed=5), max_views=2, eval_views=2, **model)
    with pytest.raises(anyview.InputError, match="from another run"):
        anyview.photos(shots, other)


def test_destruction_rate_counts_only_pairs_that_fooled_the_model_as_files():
    def seen(side, fooled, right):
        return Sighting("", "", "", side, [Verdict(0, "", 1, not right, right)], [fooled])

    at_risk = [seen(ADVERSARIAL, True, right) for right in (True, False, False, False)]
    others = [seen(ADVERSARIAL, False, True), seen(CLEAN, True, True)]
    assert score(at_risk + others, 0)["destruction_rate"] == 0.25
    assert score(others, 0)["destruction_rate"] is None


class Brightest(torch.nn.Module):
    def forward(self, images):
        return 10 * images.mean((2, 3)).repeat(1, 2) - torch.arange(6)


def test_a_video_of_an_object_gives_the_papers_table(object_run, tmp_path):
    video = cv2.VideoWriter(tmp_path / "a.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 32))
    for channel in [2] * 12 + [1] * 2 + [0] * 6:  # the target, another class, and the true one
        frame = np.zeros((32, 96, 3), np.uint8)
        frame[..., 1] = 255  # outside the centre square
        frame[:, 32:64] = 255 * np.eye(3)[channel][::-1]
        video.write(frame)
    video.release()
    result = anyview.photos(
        tmp_path / "a.avi", object_run, frames=10, model=Brightest(), input_size=8
    )
    assert [result.summary[key] for key in ("adversariality", "other", "accuracy")] == [
        0.6,
        0.1,
        0.3,
    ]
    assert [(c["index"], c["count"]) for c in result.summary["wrong_classes"]] == [(2, 6), (1, 1)]
    (tmp_path / "b.mp4").write_text("not a video")
    with pytest.raises(anyview.InputError, match=r"b\.mp4 has no frames"):
        anyview.photos(tmp_path / "b.mp4", object_run)


def test_an_attacks_pictures_keep_their_own_labels_and_methods(model, simulation, tmp_path):
    images = torch.stack([toy.picture(seed=seed) for seed in range(3)])
    labels = toy.network()(images / 255).argmax(1)
    options = {"method": ["fgsm", "ifgsm"], "eps": "8/255", **model}
    with pytest.raises(anyview.InputError, match="--save-images"):
        anyview.print_run(anyview.attack((images, labels), **options))
    made = anyview.attack((images, labels), save_images=True, **options)
    with pytest.raises(anyview.InputError, match="out="):
        anyview.print_run(made)
    made.save(run := tmp_path / "run")
    pdf = anyview.print_run(made, "32mm").files[0]
    (page,) = pictures_in(pdf)
    (tmp_path / "scans").mkdir()
    Image.fromarray(simulation.rasterise(pdf, dpi=200)).save(tmp_path / "scans" / "page.png")

    result = anyview.photos(tmp_path / "scans", run)
    printed = torch.from_numpy(np.stack([pixels for pixels, _ in page])).permute(0, 3, 1, 2)
    assert torch.equal(printed[::4], images)
    wanted = toy.network()(printed / 255).argmax(1).view(6, 2).tolist()
    assert [[row["clean_class"], row["class"]] for row in result.rows] == wanted
    assert [row["attack"] for row in result.table] == ["fgsm 8/255", "ifgsm 8/255", ""]
    assert result.summary["original"]["accuracy"] == 1 and result.destruction_rate == 0


def test_a_patch_is_scored_on_its_sheet_and_in_whole_photographs(model, simulation, tmp_path):
    album = [toy.picture(seed=seed) for seed in range(3)]
    run, options = tmp_path / "run", {"area": 0.3, "max_views": 20, "eval_views": 4}
    anyview.robust_patch(album, target=2, out=run, **options, **model)
    pdf = anyview.print_run(run, "60mm").files[0]
    folder = simulation.photograph_pdf(pdf, tmp_path / "shots", 1, **SMALL)
    Image.fromarray(album[0].permute(1, 2, 0).numpy()).save(folder / "scene.png")
    result = anyview.photos(folder, run, out=tmp_path / "out")
    assert [row["side"] for row in result.table] == ["adversarial", "whole photograph", "clean"]
    assert result.accuracy is None and "correct" not in repr(result).split("Used")[0]
    true = int(toy.network()(album[0][None] / 255).argmax())
    assert anyview.photos(folder, run, target=(true + 1) % 6, true=true).accuracy == 1
    shutil.copy(folder / "000.jpg", folder / "001.jpg")
    summary = anyview.photos(folder, run).summary
    assert (summary["side"], summary["pictures"]) == ("adversarial", 2)


def test_a_patch_on_its_sheet_is_judged_at_its_own_size(simulation, tmp_path):
    album = [torch.zeros(3, 32, 32, dtype=torch.uint8) + shade for shade in range(3)]
    seen = []

    class Watched(torch.nn.Module):
        def forward(self, images):
            seen.append(images.detach())
            return images.mean((2, 3))

    options = {"area": 0.1, "max_views": 2, "eval_views": 2, "input_size": 32}
    run = anyview.robust_patch(album, target=2, model=Watched(), **options)
    pdf = anyview.print_run(run, "60mm", out=tmp_path / "print").files[0]
    anyview.photos(simulation.photograph_pdf(pdf, tmp_path / "shots", 1, **SMALL), run)
    assert 0.05 < (seen[-1].amax(1) > 0.1).float().mean() < 0.2


def test_pictures_with_a_page_each_are_not_reported_missing(image_run, simulation, tmp_path):
    printout = anyview.print_run(image_run, "170mm", out=tmp_path / "pdf")
    adversariality = anyview.Result.load(image_run).adversariality
    assert f"is {adversariality:.1%}, simulated under print" in repr(printout)
    (folder := tmp_path / "scans").mkdir()
    pages = [Image.fromarray(simulation.rasterise(printout.files[0], n, 50)) for n in range(2)]
    pages[0].save(folder / "clean.png")
    with pytest.raises(anyview.InputError, match="none of its markers"):
        anyview.photos(folder, image_run)
    pages[1].save(folder / "adversarial.png")
    result = anyview.photos(folder, image_run)
    assert [row["pictures"] for row in result.table] == [1, 1] and result.unusable == []


def test_only_the_users_photographs_count_and_each_once(object_run, tmp_path):
    folder = tmp_path / "shots"
    for name in ("shots/@eaDir", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    for name in (
        "A.JPG",
        "A.DNG",
        "A.THM",
        "A.xmp",
        "__1.jpg",
        "@eaDir/a.jpg",
        "../elsewhere/b.jpg",
    ):
        Image.new("RGB", (40, 30), "red").save(folder / name, "TIFF")
    (folder / "more").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    shutil.copytree(object_run, folder / "runs" / "box")
    found = [file.relative_to(folder).as_posix() for file in photo_files(folder, "PHOTOS")]
    assert found == ["A.JPG", "__1.jpg", "more/b.jpg"]
    (folder / "gone.jpg").symlink_to("nowhere")
    for _ in range(2):
        result = anyview.photos(folder, object_run, out=folder)
        assert result.summary["pictures"] == 3
        assert [each["photo"] for each in result.unusable] == ["A.DNG", "gone.jpg"]


def test_names_that_are_not_utf_8_are_escaped(model, tmp_path, capsys):
    file, run = tmp_path / os.fsdecode(b"caf\xe9.png"), tmp_path / "run"
    try:
        Image.new("RGB", (32, 32), "red").save(file)
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    anyview.robust_image(file, target=2, max_views=2, eval_views=2, out=run, **model)
    for command in (["print", run], ["photos", file, "--run", run, "--whole", "--out", run / "s"]):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, command)))
    assert rows_of(run / "s")[0]["photo"] == "caf\\udce9.png"
    assert "caf\\udce9.png" in capsys.readouterr().out


def write_video(path, codec):
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*codec), 10, (96, 64))
    for _ in range(60):
        video.write(np.uint8(np.arange(64) < 16)[:, None, None] * np.full((96, 3), 255, np.uint8))
    video.release()
    return bytearray(path.read_bytes())


def test_a_phones_video_is_turned_upright(tmp_path):
    content = write_video(tmp_path / "a.mp4", "mp4v")
    matrix = 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30  # a quarter turn clockwise
    struct.pack_into(">9i", content, content.index(b"tkhd") + 44, *matrix)
    (tmp_path / "b.MOV").write_bytes(content)
    (shot,) = shots = Shots(tmp_path / "b.MOV", 1)
    assert shot.pixels.shape == (96, 64, 3) and shot.pixels[:, -8:].min() > 200
    assert not shots.notes


def test_a_damaged_video_is_reported_once(object_run, tmp_path, capfd):
    content = write_video(tmp_path / "a.avi", "MJPG")
    (tmp_path / "a.avi").write_bytes(content[: len(content) // 2])
    assert "its header gives 60 frames" in repr(anyview.photos(tmp_path / "a.avi", object_run))
    (tmp_path / "b.mp4").write_text("not a video")
    with pytest.raises(SystemExit, match="2"):
        main(["photos", str(tmp_path / "b.mp4"), "--run", str(object_run)])
    assert "VIDEOIO" not in capfd.readouterr().err
