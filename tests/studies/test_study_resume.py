import json
import signal
import subprocess
import sys
import weakref

import pytest
import torch
import toy
from study_jobs import QUICK, pictures, read_csv, same_pictures, statuses, write_jobs

import anyview
from anyview.api import driver, inputs
from anyview.api.job import Job
from anyview.classifier import surrogate
from anyview.files.images import encode_png
from anyview.recipes.tuned import Tuned

ROWS = "0.png,1", "1.png,3", "2.png,2"
STEPS = QUICK["max_views"] // 2


def study(jobs, out, **options):
    return anyview.study(jobs, out=out, **QUICK | options)


@pytest.fixture
def jobs(tmp_path):
    return write_jobs(tmp_path, *ROWS)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return study(write_jobs(folder, *ROWS), folder / "out")


@pytest.fixture
def widths(monkeypatch):
    """How many jobs took part in each step."""
    seen, descend = [], driver.descend

    def counted(network, tasks):
        descend(network, tasks)
        seen.append(len(tasks))

    monkeypatch.setattr(driver, "descend", counted)
    return seen


def test_a_larger_limit_carries_on(jobs, tmp_path, widths, undisturbed):
    assert statuses(study(jobs, tmp_path / "out", limit=2)) == ["done"] * 2
    assert same_pictures(study(jobs, tmp_path / "out", seed=0), undisturbed)
    assert sum(widths) == 3 * STEPS


def test_other_settings_or_weights_are_refused(jobs, tmp_path):
    study(jobs, tmp_path / "out", limit=1, model=toy.network())
    with pytest.raises(anyview.InputError, match=r"other settings \(budget\)"):
        study(jobs, tmp_path / "out", model=toy.network(), budget=5)
    with pytest.raises(anyview.InputError, match=r"other settings \(model\)"):
        study(jobs, tmp_path / "out", model=toy.network(seed=1))


def test_a_changed_file_is_done_again_and_a_renamed_one_is_not(jobs, tmp_path):
    study(jobs, tmp_path / "out", limit=2)
    (tmp_path / "0.png").write_bytes(encode_png(toy.picture(seed=9)))
    (tmp_path / "1.png").rename(tmp_path / "moved.png")
    jobs.write_text(jobs.read_text().replace("1.png", "moved.png"))
    ran = []
    outcome = study(jobs, tmp_path / "out", limit=2, on_row=ran.append)
    assert [row["file"] for row in ran] == ["0.png"]
    assert statuses(outcome) == ["done"] * 2
    assert "Left out: 1 finished job" in repr(outcome)


def test_a_file_that_changes_after_the_check_fails(jobs, tmp_path):
    def edit(row):
        (tmp_path / "1.png").write_bytes(encode_png(toy.picture(seed=9)))

    outcome = study(jobs, tmp_path / "out", limit=2, on_row=edit)
    assert "changed during the study" in outcome.rows[1]["message"]


@pytest.mark.parametrize("width", [1, 3])
def test_a_failed_job_is_left_out_and_tried_again(jobs, tmp_path, undisturbed, width):
    def review(search, *arguments):
        if search.brief.seed == undisturbed.rows[1]["seed"] and search.record.steps == 2:
            raise RuntimeError("the lamp blew")
        working(search, *arguments)

    working = Tuned.review
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tuned, "review", review)
        outcome = study(jobs, tmp_path / "out", batch_jobs=width)
    assert statuses(outcome) == ["done", "failed", "done"]
    assert not outcome.complete
    assert "the lamp blew" in read_csv(tmp_path / "out" / "results.csv")[1]["message"]
    total = sum(undisturbed.rows[index]["adversariality"] for index in (0, 2))
    table = outcome.tables["image"]
    assert table["adversarial"]["adversariality_mean"] == pytest.approx(total / 2)
    assert table["adversariality_with_failures_as_zero"] == pytest.approx(total / 3)
    assert total > 0
    assert same_pictures(study(jobs, tmp_path / "out"), undisturbed)


@pytest.mark.parametrize("width", [1, 2])
def test_ctrl_c_loses_no_step(jobs, tmp_path, widths, undisturbed, width):
    def interrupt(now):
        if now.phase.endswith("optimising") and sum(widths) == 6:
            signal.raise_signal(signal.SIGINT)

    stopped = study(jobs, tmp_path / "out", progress=interrupt, batch_jobs=width)
    assert stopped.interrupted
    assert (tmp_path / "out" / "report.html").is_file()
    assert not (tmp_path / "out" / "result.json").exists()
    finished = study(jobs, tmp_path / "out")
    assert finished.complete
    assert sum(widths) == 3 * STEPS
    assert width > 1 or same_pictures(finished, undisturbed)


KILLED_WHILE_SAVING = """
import json, os, signal, sys
import anyview
from anyview.files import exhibits

write_samples, calls = exhibits.write_samples, []
def die_the_second_time(*arguments):
    calls.append(1)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    write_samples(*arguments)
exhibits.write_samples = die_the_second_time
anyview.study(sys.argv[1], out=sys.argv[2], **json.loads(sys.argv[3]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_repeats_no_work(jobs, tmp_path, widths, undisturbed):
    out = tmp_path / "out"
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, jobs, out, json.dumps(QUICK)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert [row["status"] for row in read_csv(out / "results.csv")] == ["done", *["waiting"] * 2]
    assert list(out.rglob(".partial-*"))
    assert same_pictures(study(jobs, out), undisturbed)
    assert sum(widths) == STEPS
    assert not list(out.rglob(".partial-*"))


@pytest.mark.parametrize("room", [100, 5000])  # too little for results.csv; for a checkpoint
def test_a_full_disk_damages_nothing(jobs, tmp_path, undisturbed, room):
    resource, out = pytest.importorskip("resource"), tmp_path / "out"
    study(jobs, out, limit=1)
    before = {path: path.read_bytes() for path in out.glob("jobs/*/*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(anyview.InputError, match="Make room"):
            study(jobs, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert read_csv(out / "results.csv")[0]["status"] == "done"
    assert same_pictures(study(jobs, out), undisturbed)


def test_two_studies_cannot_share_a_folder(jobs, tmp_path):
    with pytest.raises(anyview.InputError, match="is running"):
        study(jobs, tmp_path / "out", on_row=lambda row: study(jobs, tmp_path / "out"))


def test_jobs_in_one_batch_match_jobs_alone(tmp_path, widths, monkeypatch):
    monkeypatch.setattr(surrogate, "has_bfloat16", lambda device: False)
    jobs = write_jobs(tmp_path, "0.png,1", "solid.obj,2", "1.png,untargeted", "0.png,4")
    together = study(jobs, tmp_path / "together", batch_jobs=3)
    assert widths == [3] * STEPS + [1] * STEPS
    alone = study(jobs, tmp_path / "alone")
    for ours, theirs in zip(together.rows, alone.rows, strict=True):
        assert ours["delta_e"] == pytest.approx(theirs["delta_e"], abs=0.01)
        assert ours["adversariality"] == theirs["adversariality"]
    for key, picture in pictures(together).items():
        difference = (picture.float() - pictures(alone)[key]).abs()
        assert difference.max() <= 1
        assert difference.mean() < 0.01


def test_the_batch_narrows_when_memory_runs_out(tmp_path, widths, monkeypatch):
    def within_memory(network, tasks):
        if len(tasks) > 2:
            raise torch.OutOfMemoryError
        descend(network, tasks)

    descend = driver.descend
    monkeypatch.setattr(driver, "descend", within_memory)
    assert study(write_jobs(tmp_path, *ROWS, "3.png,1"), tmp_path / "out", batch_jobs=4).complete
    assert set(widths) == {2}


def test_a_mesh_is_baked_once_and_finished_jobs_are_let_go(tmp_path, monkeypatch):
    class CountedSolid(inputs.Solid):
        def __init__(self, *arguments):
            baked.append(1)
            super().__init__(*arguments)

    def start(job):
        working(job)
        alive.add(job.search)
        held.append(len(alive))

    baked, held, alive, working = [], [], weakref.WeakSet(), Job.start
    monkeypatch.setattr(inputs, "Solid", CountedSolid)
    monkeypatch.setattr(Job, "start", start)
    jobs = write_jobs(tmp_path, "solid.obj,1", "0.png,1", "solid.obj,2", "1.png,1")
    assert study(jobs, tmp_path / "out").complete
    assert len(baked) == 1
    assert held == [1] * 4
