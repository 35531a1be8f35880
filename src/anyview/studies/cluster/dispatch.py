"""The near end: hands out orders, stores what comes back, and replaces workers that die."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from anyview.api.job import CHECKPOINT
from anyview.api.models import Models
from anyview.api.result import versions
from anyview.api.settings import Settings, count
from anyview.errors import InputError, import_extra
from anyview.files.runs import RESULT, SETTINGS, RunFolder
from anyview.progress import Progress, Watcher
from anyview.studies.cluster import kit
from anyview.studies.cluster.connection import check_reachable, connected
from anyview.studies.cluster.seats import Seat, divide
from anyview.studies.cluster.worker import Files, News, Parcel, Worker
from anyview.studies.jobs.batch import Ending
from anyview.studies.jobs.order import Order

_MOST_DEATHS = 3


@dataclass(frozen=True)
class Cluster:
    """Creating one only checks the options."""

    address: str | None
    workers: int | None
    device: str | None
    width: int | None

    def __post_init__(self) -> None:
        if self.workers is not None:
            count(self.workers, "--workers")
        if self.device not in (None, "cpu", "cuda", "mps"):
            raise InputError(
                f"--device {self.device}: with workers give cpu, cuda or mps. "
                "CUDA_VISIBLE_DEVICES chooses among GPUs."
            )
        import_extra("ray", "ray")
        if self.address is not None:
            check_reachable(self.address)

    def run(
        self,
        orders: Sequence[Order],
        models: Models,
        settings: Mapping[str, Settings],
        watch: Watcher,
    ) -> Generator[Ending]:
        packed = kit.pack(models, settings)
        watch(Progress("starting workers"))
        with connected(self.address, torch.get_num_threads()) as ray:
            nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
            wanted = self.workers or len(divide(nodes, None, self.device))
            dispatch = _Dispatch(ray, self, ray.put(packed), list(orders))
            try:
                for seat in divide(nodes, min(wanted, len(orders)), self.device):
                    dispatch.hire(seat)
                yield from dispatch.run(watch)
            finally:
                for hand in dispatch.hands:
                    ray.kill(hand.actor)


@dataclass(eq=False)
class _Hand:
    """A worker, as the command knows it."""

    seat: Seat
    actor: Any
    call: Any  # the reply that is awaited, or None when it is idle
    false_starts: int
    width: int = 0  # 0 until it has loaded the models, so no job waits for one that never starts
    orders: dict[str, Order] = field(default_factory=dict)
    content: str = ""  # of the input that it prepared last


class _Dispatch:
    def __init__(self, ray: Any, cluster: Cluster, kit: Any, waiting: list[Order]) -> None:
        self._ray, self._cluster, self._kit, self._waiting = ray, cluster, kit, waiting
        self._deaths: Counter[str] = Counter()
        self.hands: list[_Hand] = []

    def hire(self, seat: Seat, false_starts: int = 0) -> None:
        ray, cluster = self._ray, self._cluster
        near = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(seat.node, soft=True)
        needs = {"num_cpus": seat.cpus, "num_gpus": seat.gpus, "scheduling_strategy": near}
        actor = ray.remote(Worker).options(**needs).remote()
        device = "cuda" if seat.gpus else cluster.device
        version, threads = versions()["anyview"], max(1, seat.cpus)
        call = actor.load.remote(self._kit, version, device, threads, cluster.width)
        self.hands.append(_Hand(seat, actor, call, false_starts))

    def run(self, watch: Watcher) -> Iterator[Ending]:
        while True:
            for hand in self.hands:
                if hand.call is None:
                    yield from self._supply(hand)
            busy = sum(bool(hand.orders) for hand in self.hands)
            if not (busy or self._waiting):
                return
            watch(Progress(f"{busy} of {len(self.hands)} workers busy"))
            calls = {hand.call: hand for hand in self.hands if hand.call is not None}
            for call in self._ray.wait(list(calls), timeout=1)[0]:
                yield from self._hear(calls[call])

    def _supply(self, hand: _Hand) -> Iterator[Ending]:
        parcels = []
        while len(hand.orders) < hand.width and (order := self._choose(hand)):
            self._waiting.remove(order)
            paths = order.folder / SETTINGS, order.folder / CHECKPOINT
            try:
                saved = {path.name: path.read_bytes() for path in paths if path.is_file()}
                parcels.append(Parcel(order, order.read(), saved))
            except InputError as error:
                yield Ending(order, str(error))
                continue
            hand.orders[order.key], hand.content = order, order.content
        if hand.orders:
            hand.call = hand.actor.advance.remote(parcels)

    def _choose(self, hand: _Hand) -> Order | None:
        """An input that this worker has baked, or else one that no other has."""

        def on_last_try(order: Order) -> bool:  # then it runs alone, so a death is its own doing
            return self._deaths[order.key] == _MOST_DEATHS - 1

        if any(map(on_last_try, hand.orders.values())):
            return None
        taken = {other.content for other in self.hands}
        return min(
            (order for order in self._waiting if not (hand.orders and on_last_try(order))),
            key=lambda order: (order.content != hand.content, order.content in taken),
            default=None,
        )

    def _hear(self, hand: _Hand) -> Iterator[Ending]:
        try:
            news: News = self._ray.get(hand.call)
        except self._ray.exceptions.RayError as error:
            yield from self._replace(hand, error)
            return
        hand.call, hand.width = None, news.width
        for key, files in news.files.items():
            _store(RunFolder(hand.orders[key].folder), files)
        for key, reason in news.ended.items():
            yield Ending(hand.orders.pop(key), reason)

    def _replace(self, hand: _Hand, error: Exception) -> Iterator[Ending]:
        raised = isinstance(error, self._ray.exceptions.RayTaskError)
        reason = str(getattr(error, "cause", None) or error).strip()
        false_starts = 0 if hand.width else hand.false_starts + 1
        if false_starts >= (1 if raised else _MOST_DEATHS):
            raise InputError(
                f"A worker could not start: {reason}\n"
                "Every node needs anyview, and the packages that the model imports."
            )
        self._ray.kill(hand.actor)
        self.hands.remove(hand)
        self.hire(hand.seat, false_starts)
        for order in hand.orders.values():
            self._deaths[order.key] += 1
            if self._deaths[order.key] < _MOST_DEATHS:
                self._waiting.insert(0, order)
            else:
                first_line = reason.partition("\n")[0]
                yield Ending(order, f"Its worker was lost {_MOST_DEATHS} times. {first_line}")


def _store(folder: RunFolder, files: Files) -> None:
    with folder.staging() as scratch:
        for name in files.keys() - {RESULT}:
            (scratch / name).write_bytes(files[name])
    if RESULT in files:
        folder.write(RESULT, files[RESULT])
        (folder.path / CHECKPOINT).unlink(missing_ok=True)
