"""The smoothed backward pass against the exact gradient, with everything else the same.

    python benchmarks/smoothing.py labels.csv --model resnet18 --photos 10 --views 40

Both get one round of the same training views, and are judged on the same validation views.
"""

import argparse
import statistics
from pathlib import Path

from anyview.api.driver import step_together
from anyview.api.inputs import image_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.files.tables import read_table
from anyview.recipes.rounds import Trial
from anyview.recipes.tuned import Tuned


def attempt(photo: Path, models: Models, options: dict, exact: bool) -> Trial:
    job = Job(image_input(photo), models, options)
    job.start()
    assert isinstance(job.search, Tuned)
    if exact:
        job.search.first_softness = 0
    while not job.search.record.trials:
        step_together([job])
    return job.search.record.trials[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=Path, help="a CSV file with the columns file and target")
    parser.add_argument("--model", default="inception_v3.tv_in1k")
    parser.add_argument("--photos", type=int, default=10)
    parser.add_argument("--views", type=int, default=40)
    parser.add_argument("--budget", type=float, default=3)
    arguments = parser.parse_args()

    models = Models.load(model=arguments.model)
    pairs = []
    print("photo: success and mean margin, smoothed | exact")
    for row in read_table(arguments.jobs, ("file", "target"))[: arguments.photos]:
        options = {
            "target": row["target"],
            "budget": arguments.budget,
            "max_views": arguments.views,
        }
        photo = arguments.jobs.parent / row["file"]
        pairs.append([attempt(photo, models, options, exact) for exact in (False, True)])
        cells = (f"{t.wins / t.views:4.0%} {t.mean_margin:5.1f}" for t in pairs[-1])
        print(f"{row['file']}: {' | '.join(cells)}", flush=True)
    for name, trials in zip(("smoothed", "exact"), zip(*pairs, strict=True), strict=True):
        success = statistics.mean(trial.wins / trial.views for trial in trials)
        margin = statistics.mean(trial.mean_margin for trial in trials)
        print(f"{name}: {success:.1%} of views, mean margin {margin:.1f}")


if __name__ == "__main__":
    main()
