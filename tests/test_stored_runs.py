"""Run folders written by released formats. They are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import toy

import anyview

STORED = sorted((Path(__file__).parent / "stored").glob("format-*/*"))


@pytest.mark.parametrize("folder", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_opens_whole(folder, tmp_path):
    stored = json.loads((folder / "result.json").read_text())
    anyview.Result.load(folder).save(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text()) == stored
    again = anyview.evaluate(tmp_path, model=toy.network(), input_size=toy.SIZE)
    assert again.delta_e == pytest.approx(stored["delta_e"], rel=0.02)


def test_a_later_format_is_refused_by_name(tmp_path):
    shutil.copytree(STORED[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "result.json").write_text('{"format": 999}')
    with pytest.raises(anyview.InputError, match="newer anyview"):
        anyview.Result.load(tmp_path)
