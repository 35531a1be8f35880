"""Seconds to 90% adversariality on an object, for the tuned recipe and the paper's.

    python benchmarks/time_to_object.py MESH --target 130 --budget 8

Our time includes our own validation. The paper's recipe gets more: it is judged off the clock, and
its time is the best of several first steps and lambdas on this very job. Each has the whole time,
since a short trial would favour long steps.
"""

import argparse
import itertools
import math

from anyview.api import driver
from anyview.api.inputs import mesh_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.progress import unwatched
from anyview.recipes.rounds import Round

GOAL = 0.9
LOOK_EVERY = 5  # steps
ENDLESS = 10**6


def paper_seconds(job: Job, levels: float, strength: float, cap: float) -> float:
    """Infinite if it has not arrived by `cap`."""
    job.start()
    job.search.step_size = levels / 255
    job.search.record.round = Round(strength, ENDLESS)
    while job.seconds < cap:
        for _ in range(LOOK_EVERY):
            driver.step_together([job])
        job.search.judge(thoroughly=False)
        trial = job.search.record.trials[-1]
        print(
            f"paper, step {levels}/255, lambda {strength}: {job.seconds:.0f} s, "
            f"{trial.gradient_views} views, {trial.wins} of {trial.views} at delta_e "
            f"{trial.delta_e:.2f}, margin {trial.mean_margin:.1f}",
            flush=True,
        )
        if trial.wins >= GOAL * trial.views:
            return job.seconds
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mesh")
    parser.add_argument("--target", required=True)
    parser.add_argument("--budget", type=float, default=8)
    parser.add_argument("--model")
    parser.add_argument("--input-size", type=int)
    parser.add_argument("--cap", type=float, default=10, help="in multiples of our time")
    parser.add_argument("--steps", type=float, nargs="+", default=(3, 6), help="in 255ths")
    parser.add_argument("--lambdas", type=float, nargs="+", default=(0.03, 0.1))
    given = parser.parse_args()

    models = Models.load(model=given.model, input_size=given.input_size)
    source = mesh_input(given.mesh)
    options = {"target": given.target, "budget": given.budget, "goal": GOAL, "eval_views": 100}
    ours = driver.run(Job(source, models, options), None, unwatched)
    print(
        f"tuned: {ours.optimise_seconds:.0f} s, {ours.gradient_views} views, "
        f"{ours.adversariality:.0%} at delta_e {ours.delta_e:.2f}",
        flush=True,
    )

    if not ours.reached:
        raise SystemExit("The tuned recipe fell short, so there is no time to compare with.")

    options |= {"recipe": "paper", "max_views": ENDLESS}
    best, cap = math.inf, given.cap * ours.optimise_seconds
    for levels, strength in itertools.product(given.steps, given.lambdas):
        job = Job(source, models, options)
        best = min(best, paper_seconds(job, levels, strength, min(best, cap)))
    ratio = f"{best / ours.optimise_seconds:.1f}" if best <= cap else f"over {given.cap:g}"
    print(f"The paper's time over ours: {ratio}")


if __name__ == "__main__":
    main()
