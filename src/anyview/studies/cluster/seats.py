"""Divides a cluster's processors and GPUs among the workers."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from anyview.errors import InputError


@dataclass(frozen=True)
class Seat:
    node: str
    cpus: int  # 0 where there are more workers than processors
    gpus: float


def divide(
    nodes: Mapping[str, Mapping[str, float]], workers: int | None, device: str | None
) -> list[Seat]:
    """By default one worker for each GPU, or without GPUs one for each node."""
    gpus = {node: int(has.get("GPU", 0)) for node, has in nodes.items() if has.get("GPU")}
    if device == "cuda" and not gpus:
        raise InputError("--device cuda: no node has a GPU. Leave it out.")
    if device not in (None, "cuda"):
        gpus = {}
    places = gpus or {node: 1 for node, has in nodes.items() if has.get("CPU")}
    if not places:
        raise InputError("--ray: the cluster has no processors to offer. Add a node.")
    turns = [node for turn in range(max(places.values())) for node in places if turn < places[node]]
    chosen = list(itertools.islice(itertools.cycle(turns), workers or len(turns)))
    sharing = Counter(chosen)
    return [
        Seat(
            node,
            cpus=int(nodes[node].get("CPU", 0)) // sharing[node],
            gpus=1 / math.ceil(sharing[node] / gpus[node]) if gpus else 0,
        )
        for node in chosen
    ]
