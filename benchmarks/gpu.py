"""What a GPU gives: gradient views a second in a study, and seconds for one image or object.

    python benchmarks/gpu.py DATA

Seconds are those of the whole API call, with reading, baking and evaluation, once the model is
loaded. The first call of each kind also starts cuDNN, and is shown apart.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from anyview.api.driver import step_together
from anyview.api.inputs import Input, image_input, mesh_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.api.robust import make
from anyview.files.tables import read_table
from anyview.studies.jobs.batch import batch_width

WARM_STEPS, TIMED_STEPS = 4, 20  # they end before the first validation
KINDS = {
    "image": ("photos/labels.csv", image_input, {"budget": 2, "max_views": 600}),
    "object": ("meshes/pairs.csv", mesh_input, {"budget": 8, "max_views": 6000}),
}


def views_a_second(sources: Sequence[Input], models: Models, width: int) -> float:
    jobs = [Job(sources[n % len(sources)], models, {"target": n}) for n in range(width)]
    for job in jobs:
        job.start()
    for _ in range(WARM_STEPS):
        step_together(jobs)
    before, started = sum(job.search.gradient_views for job in jobs), time.perf_counter()
    for _ in range(TIMED_STEPS):
        step_together(jobs)
    views = sum(job.search.gradient_views for job in jobs) - before
    return views / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    parser.add_argument("--jobs", type=int, default=6, help="the first rows of each table")
    given = parser.parse_args()

    models = Models.load()
    print(f"{models.device}: {models.surrogate.rewrites[0]}")
    for kind in given.kinds:
        table, read, options = KINDS[kind]
        rows = read_table(given.data / table, ("file", "target"))[: given.jobs]
        paths = [(given.data / table).parent / row["file"] for row in rows]
        seconds = []
        for path, row in zip(paths, rows, strict=True):
            started = time.perf_counter()
            result = make(read(path), {"target": int(row["target"]), **options}, models)
            seconds.append(time.perf_counter() - started)
            print(
                f"{row['file']}: {seconds[-1]:.1f} s, {result.optimise_seconds:.1f} optimising, "
                f"{result.gradient_views} views, {result.adversariality:.1%}",
                flush=True,
            )
        first, *later = seconds
        print(f"One {kind}: first {first:.1f} s, then a median of {statistics.median(later):.1f} s")
        for width in 1, batch_width(models, None):
            rate = views_a_second([read(paths[1])], models, width)
            print(f"{width} {kind} jobs together: {rate:.0f} gradient views a second", flush=True)


if __name__ == "__main__":
    main()
