"""Small inputs for the tests of studies."""

import csv
from pathlib import Path

import toy

from anyview.files.images import encode_png, read_image

TOY = f"{Path(toy.__file__)}:network"
QUICK = {"model": TOY, "input_size": toy.SIZE, "budget": 4, "max_views": 8, "eval_views": 8}
TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def write_jobs(folder, *rows):
    """jobs.csv, beside the photos 0.png to 3.png and the mesh solid.obj."""
    for number in range(4):
        (folder / f"{number}.png").write_bytes(encode_png(toy.picture(seed=number)))
    (folder / "solid.obj").write_text(TETRAHEDRON)
    (folder / "jobs.csv").write_text("\n".join(["file,target,true", *rows]))
    return folder / "jobs.csv"


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def statuses(outcome):
    return [row["status"] for row in outcome.rows]


def pictures(outcome):
    """The saved adversarial photos, by file and target."""
    return {
        (row["file"], row["target"]): read_image(outcome.folder / row["folder"] / "adversarial.png")
        for row in outcome.rows
        if row["status"] == "done" and row["kind"] == "image"
    }


def same_pictures(outcome, other):
    ours, theirs = pictures(outcome), pictures(other)
    return ours and ours.keys() == theirs.keys() and all(ours[k].equal(theirs[k]) for k in ours)
