import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import toy

from anyview.cli import main
from anyview.errors import InputError, import_extra
from anyview.files.images import encode_png

TOY = ["--model", "toy_model.py:network", "--input-size", "32"]
QUICK = ["--budget", "8", "--max-views", "20", "--eval-views", "10"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(toy.__file__, "toy_model.py")
    Path("my photo.png").write_bytes(encode_png(toy.picture(40, 50)))


@pytest.fixture
def anyview(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return call


def summary(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_help_does_not_load_torch():
    code = "import sys, anyview.cli; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "command",
    ["demo", "image", "object", "patch", "attack", "evaluate", "print", "photos", "study"],
)
def test_every_command_is_there(anyview, command):
    assert anyview(command, "--help")[0] == 0


def test_version(anyview):
    assert anyview("--version")[:2] == (0, f"anyview {version('anyview')}\n")


def test_a_missing_extra_names_its_packages():
    with pytest.raises(
        InputError, match=r'anyview\[mitsuba\]. Run: pip install "mitsuba>'
    ) as raised:
        import_extra("not_installed", "mitsuba")
    assert "transformers" not in str(raised.value)


def test_image_then_evaluate_from_another_folder(anyview, monkeypatch, tmp_path):
    status, out, _ = anyview("image", "my photo.png", "--target", "CLASS 2", *TOY, *QUICK)
    [run] = Path("runs").resolve().iterdir()
    assert status == 0 and run.name.startswith("my-photo-class-2-") and run.name in out
    assert anyview("image", "my photo.png", "--target", "2", *TOY, *QUICK)[1] == out
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert anyview("evaluate", run, "--out", "again")[0] == 0
    for figure in "adversariality", "accuracy", "delta_e":
        assert summary("again")[figure] == summary(run)[figure]
    assert anyview("evaluate", run, "--seed", "1", "--out", run)[0] == 2


def test_evaluate_does_not_run_code_that_came_with_the_run(anyview):
    anyview("image", "my photo.png", *TOY, *QUICK, "--out", "run")
    Path("run/planted.py").write_text("open('ran', 'w')")
    settings = json.loads(Path("run/settings.json").read_text())
    settings["remarks"]["models"]["model"] = ["run/planted.py:network"]
    Path("run/settings.json").write_text(json.dumps(settings))
    status, _, error = anyview("evaluate", "run")
    assert status == 2 and "If you trust it" in error and not Path("ran").exists()


def test_demo_writes_to_runs_demo(anyview):
    assert anyview("demo", "--target", "2", "--mean", "0", "--std", "1", *TOY, *QUICK)[0] == 0
    assert summary("runs/demo")["true_assumed"]
    assert summary("runs/demo")["gradient_views"] == 20
    assert Path("runs/demo/adversarial.glb").exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["image", "absent.jpg"], "absent.jpg"),
        (["image", "toy_model.py"], "toy_model.py"),
        (["object", "absent.obj"], "absent.obj"),
        (["image", "my photo.png", "--model", "resnet5O"], "resnet50"),
        (["image", "my photo.png", *TOY[:2]], "--input-size"),
        (["image", "my photo.png", *TOY, "--target", "clas 2"], "class 2"),
        (["image", "my photo.png", *TOY, "--scene", "paper2d"], "paper-2d"),
        (["image", "my photo.png", *TOY, "--mean", "red"], "--mean"),
        (["image", "my photo.png", *TOY, "--out", "toy_model.py"], "--out"),
        (["evaluate", "."], "result.json"),
        (["evaluate", "long" * 80], "longlong"),
        (["image", "my photo.png", *TOY, "--out", "long" * 80], "longlong"),
    ],
)
def test_bad_input_is_one_message_and_status_2(anyview, arguments, named):
    status, out, error = anyview(*arguments)
    assert (status, out, error.count("\n")) == (2, "", 1) and named in error
    assert not Path("runs").exists()
