"""Seconds to 90% adversariality on an object, for the tuned recipe and the paper's.

    python benchmarks/time_to_object.py MESH --target 130 --budget 8

Our time includes our own validation. The paper's recipe gets more: its first step and its lambda
are tuned on this very job, and it is judged off the clock.
"""

import argparse
import itertools

from anyview.api import driver
from anyview.api.inputs import mesh_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.progress import unwatched
from anyview.recipes.rounds import Round, Trial

GOAL = 0.9
GRID = list(itertools.product((2, 6), (0.03, 0.3)))  # the first step in 255ths, and lambda
LOOK_EVERY = 10  # steps
ENDLESS = 10**6


def paper_job(job: Job, levels: float, strength: float) -> Job:
    job.start()
    job.search.step_size = levels / 255
    job.search.record.round = Round(strength, ENDLESS)
    return job


def advance(job: Job, steps: int) -> Trial:
    for _ in range(steps):
        driver.step_together([job])
    job.search.judge(thoroughly=False)
    return job.search.record.trials[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mesh")
    parser.add_argument("--target", required=True)
    parser.add_argument("--budget", type=float, default=8)
    parser.add_argument("--model")
    parser.add_argument("--input-size", type=int)
    parser.add_argument("--cap", type=float, default=10, help="in multiples of our time")
    parser.add_argument("--tuning-steps", type=int, default=5)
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
    tried = []
    for levels, strength in GRID:
        job = paper_job(Job(source, models, options), levels, strength)
        trial = advance(job, given.tuning_steps)
        tried.append((trial, job))
        print(f"step {levels}/255, lambda {strength}: margin {trial.mean_margin:.1f}", flush=True)
    trial, job = max(tried, key=lambda pair: pair[0].mean_margin)
    while trial.wins < GOAL * trial.views and job.seconds < given.cap * ours.optimise_seconds:
        trial = advance(job, LOOK_EVERY)
        print(
            f"paper: {job.seconds:.0f} s, {trial.gradient_views} views, {trial.wins} of "
            f"{trial.views} at delta_e {trial.delta_e:.2f}, margin {trial.mean_margin:.1f}",
            flush=True,
        )
    bound = "" if trial.wins >= GOAL * trial.views else "over "
    print(f"The paper's time over ours: {bound}{job.seconds / ours.optimise_seconds:.1f}")


if __name__ == "__main__":
    main()
