import json
import statistics

import pytest
import toy
from study_jobs import QUICK, TOY, read_csv, same_pictures, statuses, write_jobs

import anyview
from anyview.cli import main
from anyview.studies.jobs.listing import read_requests


def study(jobs, out, **options):
    return anyview.study(jobs, out=out, **QUICK | options)


def test_each_kind_gets_a_table_of_its_own_jobs(tmp_path):
    rows = "0.png,1,0", "solid.obj,2,0 3-4", "1.png,2,5", "2.png,4,", "0.png,1,0"
    outcome = study(write_jobs(tmp_path, *rows), tmp_path / "out")
    assert statuses(outcome) == ["done"] * 4 + ["repeat"]
    assert outcome.complete

    saved = [json.loads(path.read_text()) for path in outcome.folder.glob("jobs/*/result.json")]
    images = [run for run in saved if run["kind"] == "image"]
    lines = {(r["kind"], r["version"]): r for r in read_csv(outcome.folder / "summary.csv")}
    for version, figures in ("adversarial", images), ("original", [r["original"] for r in images]):
        for name in "accuracy", "adversariality":
            values, line = [figure[name] for figure in figures], lines["image", version]
            assert float(line[f"{name}_mean"]) == pytest.approx(statistics.mean(values))
            assert float(line[f"{name}_sd"]) == pytest.approx(statistics.stdev(values))
    assert lines["image", "adversarial"]["jobs"] == "3"
    assert lines["object", "adversarial"]["jobs"] == "1"
    assert lines["object", "adversarial"]["accuracy_sd"] == ""
    assert read_csv(outcome.folder / "results.csv")[1]["true"] == "0 3-4"
    page = (outcome.folder / "report.html").read_text()
    assert "3 image jobs" in page
    assert page.count("data:image/jpeg") == 4


def test_bad_rows_are_named_first_and_the_rest_run(tmp_path, capsys):
    bad = "gone.png,1", "0.png,99", "0.png,", "0.png,2,2", "0.png,1,0,extra", "=<b>x</b>.png,1"
    jobs, out = write_jobs(tmp_path, "1.png,1", *bad), tmp_path / "out"
    options = "--input-size 32 --max-views 4 --eval-views 4 --budget 3".split()  # noqa: SIM905
    with pytest.raises(SystemExit) as stop:
        main(["study", str(jobs), "--model", TOY, "--out", str(out), *options])
    assert stop.value.code == 1
    said = [line for line in capsys.readouterr().err.splitlines() if line.startswith("line ")]
    assert [line.split(",")[0] for line in said] == [f"line {n}" for n in (3, 4, 5, 6, 7, 8, 2)]
    rows = read_csv(out / "results.csv")
    assert [row["status"] for row in rows] == ["done"] + ["bad row"] * 6
    assert rows[-1]["file"] == "'=<b>x</b>.png"
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("gone.png,1", {}, "line 2.*gone.png"),
        ("0.png,", {}, "gives no targets"),
        ("0.png,1", {"limit": 0}, "--limit"),
        ("0.png,1", {"budget": -1}, "^--budget"),
        ("0.png,1", {"target": "unicorn"}, "^--target"),
        ("0.png,1", {"scene": "paper-3d"}, "^--scene"),
    ],
)
def test_a_study_that_cannot_run_writes_nothing(tmp_path, row, options, message):
    with pytest.raises(anyview.InputError, match=f"(?s){message}"):
        study(write_jobs(tmp_path, row), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_jobs_result_does_not_depend_on_its_place(tmp_path):
    rows = ["0.png,1", "1.png,2", "0.png,3"]
    forwards = study(write_jobs(tmp_path, *rows), tmp_path / "a")
    backwards = study(write_jobs(tmp_path, *rows[::-1]), tmp_path / "b")
    assert same_pictures(forwards, backwards)
    assert len({row["seed"] for row in forwards.rows}) == 3

    row = forwards.rows[2]
    alone = anyview.robust_image(tmp_path / "0.png", target=3, seed=row["seed"], **QUICK)
    assert (alone.delta_e, alone.adversariality) == (row["delta_e"], row["adversariality"])


def test_a_spreadsheets_csv_gives_the_same_jobs(tmp_path):
    clean = write_jobs(tmp_path, "0.png,1,2 3", "solid.obj,4,")
    saved = tmp_path / "saved.csv"
    text = "My jobs;;;\r\n\r\nNote;Label;FILE;Target\r\nx;2 3;0.png;1.0\r\n;;;\r\n;;solid.obj;4\r\n"
    saved.write_text(text, encoding="utf-8-sig", newline="")
    ours, theirs = (
        [(r.path, r.kind, r.target, r.true, r.fault) for r in read_requests(path, True)]
        for path in (clean, saved)
    )
    assert ours == theirs
    assert ours[0][2:4] == ("1", "2 3")


def test_a_folder_leaves_out_textures_and_earlier_results(tmp_path):
    for name in "a.JPG", "m/scene.gltf", "m/textures/t.png", "run/original.png", ".b.png", "c.txt":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "run" / "settings.json").touch()
    assert [r.file for r in read_requests(tmp_path, False)] == ["a.JPG", "m/scene.gltf"]


def test_random_targets_avoid_what_the_model_sees_already(tmp_path):
    def prefers_class_0(images):
        return toy_network(images)[:, :2] * 0.01 + images.new_tensor([5, 0])

    toy_network = toy.network()
    write_jobs(tmp_path)
    (tmp_path / "solid.obj").unlink()
    outcome = study(tmp_path, tmp_path / "out", target="random", model=prefers_class_0, max_views=2)
    assert [row["target"] for row in outcome.rows] == [1] * 4


@pytest.mark.parametrize(("name", "count"), [("photos/labels.csv", 100), ("meshes/pairs.csv", 200)])
def test_the_evaluation_lists_read_as_they_are(data, name, count):
    requests = read_requests(data / name, True)
    assert len(requests) == count
    assert all(r.path.is_file() and r.target and r.true and not r.fault for r in requests)


@pytest.mark.parametrize("title", ["Mesh;;", "Jobs, file, first try;;"])
def test_a_title_that_names_a_column_and_decimal_commas(tmp_path, title):
    (tmp_path / "jobs.csv").write_text(f"{title}\nfile;target;true\na.png;1,00;2,00\nb.png;3,0;2,0")
    requests = read_requests(tmp_path / "jobs.csv", needs_target=True)
    assert [(r.file, r.target, r.true) for r in requests] == [
        ("a.png", "1", "2"),
        ("b.png", "3", "2,0"),
    ]
