"""Views a second through the whole loop, beside ART, torchattacks and Foolbox.

    python benchmarks/throughput.py PHOTO MESH

Everyone gets the same model, threads and paper-2d views, and runs in turn. The peers get frozen
weights and four views in each batch.
"""

import argparse
import itertools
import math
import statistics
import time
from collections.abc import Callable

import torch
from peers import PEERS, Descent, Expectation, plain_model
from torch import Tensor, nn

from anyview.api.driver import step_together
from anyview.api.inputs import Input, image_input, mesh_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.classifier import surrogate
from anyview.files.images import read_image
from anyview.subject.picture import shrink

TARGET = 967
PEER_BATCH = 4
DESCENT = Descent(math.inf, levels=4, step_share=0.25)

Runner = Callable[[int], object]  # does about that many views


def peers(plain: nn.Module, picture: Tensor) -> dict[str, Runner]:
    task = Expectation(plain, PEER_BATCH), picture, torch.tensor([TARGET]), DESCENT
    return {
        name: lambda views, attack=attack: attack(*task, views // PEER_BATCH)
        for name, attack in PEERS.items()
    }


def ours(source: Input, models: Models) -> Runner:
    """Steps of a first round. Validation between rounds is extra: see `optimise_seconds`."""
    job = Job(source, models, {"target": TARGET})
    job.start()
    return lambda views: [step_together([job]) for _ in range(views // job.search.views_per_step)]


def compare(
    title: str, runners: dict[str, Runner], others: list[str], views: int, turns: int
) -> None:
    rates: dict[str, list[float]] = {name: [] for name in runners}
    for run in runners.values():
        run(PEER_BATCH)
    for _, (name, run) in itertools.product(range(turns), runners.items()):
        started = time.perf_counter()
        run(views)
        rates[name].append(views / (time.perf_counter() - started))
    best = max(others, key=lambda name: statistics.median(rates[name]))
    print(f"\n{title}: median (least to most), and the ratio to {best}")
    for name, own in rates.items():
        ratios = [mine / theirs for mine, theirs in zip(own, rates[best], strict=True)]
        cells = (
            f"{statistics.median(v):6.2f} ({min(v):.2f} to {max(v):.2f})" for v in (own, ratios)
        )
        print(f"{name:18}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("meshes", nargs="+")
    parser.add_argument("--model", default="inception_v3.tv_in1k", help="a timm name")
    parser.add_argument("--views", type=int, default=24)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="even where there is bfloat16")
    arguments = parser.parse_args()

    if arguments.float32:
        surrogate.has_bfloat16 = lambda device: False
    models = Models.load(model=arguments.model, device="cpu")
    plain = plain_model(arguments.model)
    picture = shrink(read_image(arguments.photo), models.size)
    print(f"{torch.get_num_threads()} threads; anyview uses {models.surrogate.rewrites[0]}")

    rivals = peers(plain, picture)
    runners = {"anyview, image": ours(image_input(arguments.photo), models)}
    for source in map(mesh_input, arguments.meshes):
        runners[source.name] = ours(source, models)
    sizes = arguments.views, arguments.turns
    compare("Gradient views a second", runners | rivals, list(rivals), *sizes)

    batch = picture.repeat(PEER_BATCH, 1, 1, 1)
    forward = {"anyview": models.classifiers[0].logits, "plain float32": plain}
    evaluators: dict[str, Runner] = {
        name: lambda views, call=call: [call(batch) for _ in range(views // PEER_BATCH)]
        for name, call in forward.items()
    }
    compare("Evaluation views a second", evaluators, ["plain float32"], *sizes)


if __name__ == "__main__":
    main()
