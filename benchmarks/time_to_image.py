"""Seconds to 95% adversariality under paper-2d at delta_e 2, beside the peers.

    python benchmarks/time_to_image.py labels.csv

The table's last photo tunes the peers, and those before it are timed. Our time includes our own
validation. A peer gets more: its pictures are scaled to exactly that delta_e and judged off the
clock, and its time is that of the first to pass.
"""

import argparse
import dataclasses
import itertools
import math
import statistics
import time
from contextlib import suppress
from pathlib import Path

import torch
from peers import PEERS, Descent, Expectation, plain_model
from torch import Tensor, nn

from anyview.api import driver
from anyview.api.inputs import image_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.colour import to_bytes
from anyview.evaluation.distance import delta_e
from anyview.files.images import read_image
from anyview.files.tables import read_table
from anyview.goal import Goal, class_mask
from anyview.progress import unwatched
from anyview.scene import PRESETS, PoseStream
from anyview.subject.picture import PictureExhibit, centre, shrink

SCENE, BUDGET, GOAL, EVAL_VIEWS = PRESETS["paper-2d"], 2.0, 0.95, 100
PEER_BATCH = 2
GRID = [Descent(*values) for values in itertools.product((2, math.inf), (3, 4.5), (0.1, 0.3))]
STEP_SHARES = (0.03, 0.1, 0.3)
SHORT_TUNING_VIEWS, LONG_TUNING_VIEWS, TUNING_EVAL_VIEWS = 100, 600, 16
FIRST_LOOK, LOOK_RATIO = 16, 1.2  # in steps


class Done(Exception):
    """Stops a peer, from inside its model."""


@dataclasses.dataclass
class Case:
    path: Path
    target: int
    models: Models

    def __post_init__(self) -> None:
        size = self.models.size
        self.picture = shrink(centre(read_image(self.path), size), size)

    def ours(self) -> tuple[float, int, float]:
        options = {"target": self.target, "budget": BUDGET, "goal": GOAL, "eval_views": EVAL_VIEWS}
        result = driver.run(Job(image_input(self.path), self.models, options), None, unwatched)
        return result.optimise_seconds, result.gradient_views, result.adversariality

    @torch.no_grad()
    def margins(self, picture: Tensor, views: int, most_losses: float = math.inf) -> Tensor:
        """Of `picture` at the budget, on the views that judge ours."""
        models, change = self.models, picture - self.picture
        for _ in range(3):
            pair = (to_bytes(p[0]) for p in (self.picture, self.picture + change))
            exhibit = PictureExhibit(*pair, models.device)
            change = change * BUDGET / max(delta_e(exhibit, SCENE, models.size, 0, 8), 0.1)
        mask = class_mask([self.target], len(models.labels), models.device)
        margins = torch.empty(0)
        for poses in PoseStream(SCENE, 0, "evaluation").batches(views, 4):
            logits = models.classifiers[0].logits(exhibit.views(poses, models.size)[1])
            margins = torch.cat([margins, Goal.of(mask, targeted=True).margin(logits)])
            if (margins <= 0).sum() > most_losses:
                break
        return margins

    def tuning_score(self, plain: nn.Module, descent: Descent, views: int) -> float:
        seen: list[Tensor] = []
        model = Expectation(plain, PEER_BATCH, lambda picture: seen.append(picture.detach()))
        steps = views // PEER_BATCH
        PEERS["torchattacks"](model, self.picture, torch.tensor([self.target]), descent, steps)
        margin = self.margins(seen[-1], TUNING_EVAL_VIEWS).mean().item()
        print(f"{descent}, {views} views: mean margin {margin:.1f}", flush=True)
        return margin

    def best_descent(self, plain: nn.Module) -> Descent:
        """Short runs favour long steps, which soon stop gaining, so the step is chosen again."""
        rough = max(GRID, key=lambda each: self.tuning_score(plain, each, SHORT_TUNING_VIEWS))
        paces = [dataclasses.replace(rough, step_share=share) for share in STEP_SHARES]
        return max(paces, key=lambda each: self.tuning_score(plain, each, LONG_TUNING_VIEWS))

    def peer(
        self, name: str, plain: nn.Module, descent: Descent, cap: float
    ) -> tuple[float, int, float]:
        """Seconds, gradient views and adversariality, once it arrives or its time is up."""
        seconds, steps, next_look, success = 0.0, 0, FIRST_LOOK, 0.0
        resumed, allowed = time.perf_counter(), round((1 - GOAL) * EVAL_VIEWS)

        def watch(picture: Tensor) -> None:
            nonlocal seconds, steps, next_look, success, resumed
            seconds += time.perf_counter() - resumed
            if steps >= next_look or seconds > cap:
                next_look = steps * LOOK_RATIO
                margins = self.margins(picture, EVAL_VIEWS, math.inf if seconds > cap else allowed)
                success = int((margins > 0).sum()) / len(margins)
            if success >= GOAL or seconds > cap:
                raise Done
            steps, resumed = steps + picture.requires_grad, time.perf_counter()

        model = Expectation(plain, PEER_BATCH, watch)
        with suppress(Done):
            PEERS[name](model, self.picture, torch.tensor([self.target]), descent, 10**6)
        return seconds, steps * PEER_BATCH, success


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="a CSV file with the columns file and target")
    parser.add_argument("--model", default="inception_v3.tv_in1k", help="a timm name")
    parser.add_argument("--photos", type=int, default=3)
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    parser.add_argument("--cap", type=float, default=20, help="on a peer, in multiples of our time")
    parser.add_argument(
        "--descent", type=float, nargs=3, help="norm, levels and step share from an earlier tuning"
    )
    given = parser.parse_args()

    models, plain = Models.load(model=given.model, device="cpu"), plain_model(given.model)
    print(f"{torch.get_num_threads()} threads; anyview uses {models.surrogate.rewrites[0]}")
    rows = read_table(given.table, ("file", "target"))[-given.photos - 1 :]
    *cases, tuning = (Case(given.table.parent / r["file"], int(r["target"]), models) for r in rows)
    descent = Descent(*given.descent) if given.descent else tuning.best_descent(plain)
    print(f"The peers use {descent}")

    ratios, capped = [], 0
    for case in cases:
        own, views, success = case.ours()
        print(f"{case.path.name}\n  anyview: {own:.1f} s, {views} views, {success:.0%}", flush=True)
        if success < GOAL:
            ratios.append(0.0)
            continue
        runs = []
        for name in given.peers:
            seconds, views, success = case.peer(name, plain, descent, given.cap * own)
            print(f"  {name}: {seconds:.1f} s, {views} views, {success:.0%}", flush=True)
            runs.append((seconds / own, success < GOAL))
        ratios.append(min(runs)[0])
        capped += min(runs)[1]
    print(
        f"The best peer's time over ours: median {statistics.median(ratios):.1f} "
        f"({min(ratios):.1f} to {max(ratios):.1f}). Lower bounds: {capped} of {len(ratios)}."
    )


if __name__ == "__main__":
    main()
