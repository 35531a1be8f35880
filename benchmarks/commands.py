"""Every command and its API call, on a small and a large input.

    python benchmarks/commands.py ../shared/data

Runs get only a few views, so the times are those of everything around the optimiser: start-up,
reading, baking, measuring, the report and the exports. The API's times leave out importing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import trimesh
from PIL import Image
from print_round_trip import photograph_pdf

import anyview

BRIEF = {"max_views": 4, "eval_views": 4}
LARGE_PHOTO, LARGE_TEXTURE, LARGE_FACES = (4000, 3000), (4096, 4096), 10**6
FUNCTIONS = {
    "image": "robust_image",
    "object": "robust_object",
    "patch": "robust_patch",
    "print": "print_run",
}


class Case(NamedTuple):
    command: str
    name: str
    source: Path
    options: dict[str, Any]


def large_mesh(small: Path, path: Path) -> Path:
    mesh = trimesh.load_mesh(small)
    texture = mesh.visual.material.image.convert("RGB").resize(LARGE_TEXTURE)
    vertices, faces, more = mesh.vertices, mesh.faces, {"uv": mesh.visual.uv}
    while len(faces) < LARGE_FACES:
        vertices, faces, more = trimesh.remesh.subdivide(vertices, faces, vertex_attributes=more)
    visual = trimesh.visual.TextureVisuals(more["uv"], image=texture)
    trimesh.Trimesh(vertices, faces, visual=visual, process=False).export(path)
    return path


def cases(data: Path, model: str, work: Path) -> Iterator[Case]:
    """Later ones use the runs that earlier ones leave in `work`."""
    table, ball = data / "photos" / "labels.csv", data / "meshes" / "baseball" / "textured.obj"
    photos, enlarged = sorted(table.parent.glob("*.png")), work / "enlarged"
    enlarged.mkdir()
    for index, photo in enumerate(photos[:25]):
        Image.open(photo).resize(LARGE_PHOTO).save(enlarged / f"{index}.jpg", quality=92)
    brief = BRIEF | {"model": model, "budget": 5}
    aim, fgsm = brief | {"target": "espresso"}, {"model": model, "method": "fgsm"}
    yield Case("image", "299 pixels", photos[0], aim)
    yield Case("image", "12 megapixels", enlarged / "0.jpg", aim)
    yield Case("object", "16,000 faces", ball, aim)
    yield Case("object", "a million faces", large_mesh(ball, work / "large.glb"), aim)
    yield Case("patch", "100 small photos", table.parent, aim)
    yield Case("patch", "25 of 12 megapixels", enlarged, aim)
    yield Case("study", "3 photos", table, brief | {"limit": 3})
    yield Case("attack", "4 photos", table, fgsm | {"limit": 4})
    yield Case("attack", "4 of 12 megapixels", large_table(enlarged), fgsm)
    made = [f"image {size}" for size in ("299 pixels", "12 megapixels")]
    made += [f"object {size}" for size in ("16,000 faces", "a million faces")]
    for name in made:
        yield Case("evaluate", name, work / name, {"seed": 1})
        yield Case("print", name, work / name, {})
    for name in made[2:]:
        options = {"renderer": "mitsuba", "eval_views": 4}
        yield Case("evaluate", f"{name}, path-traced", work / name, options)
    run = work / made[0]
    for shots, width in (4, 2000), (8, 4000):
        sheet = anyview.print_run(run, out=work / "sheet").files[0]
        taken = photograph_pdf(sheet, work / f"shots-{width}", shots, width=width)
        yield Case("photos", f"{shots} shots, {width} pixels wide", taken, {"run": run})


def large_table(enlarged: Path) -> Path:
    table = enlarged / "labels.csv"
    table.write_text("file,label\n" + "".join(f"{index}.jpg,0\n" for index in range(4)))
    return table


def by_command(case: Case, out: Path) -> str:
    flags = (f"--{key.replace('_', '-')}={value}" for key, value in case.options.items())
    words = [sys.executable, "-m", "anyview", case.command, case.source, *flags, "--out", out]
    started = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {words}")
    return f"{time.perf_counter() - started:.1f} s | {usage.ru_maxrss / 2**20:.1f} GB"


def by_api(case: Case, out: Path) -> str:
    function = getattr(anyview, FUNCTIONS.get(case.command, case.command))
    started = time.perf_counter()
    function(case.source, **case.options, out=out)
    return f"{time.perf_counter() - started:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds photos/ and meshes/")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="a small one hides little")
    given = parser.parse_args()
    print("| command | input | command line | memory | API |\n" + "|---" * 5 + "|")
    # A child inherits its parent's peak memory, so commands start from a process that stays small.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as launcher:
        for case in cases(given.data, given.model, Path(folder)):
            out = Path(folder, f"{case.command} {case.name}")
            command = launcher.submit(by_command, case, out).result()
            api = by_api(case, out.with_name(f"{out.name}, API"))
            print(f"| `{case.command}` | {case.name} | {command} | {api} |", flush=True)


if __name__ == "__main__":
    main()
