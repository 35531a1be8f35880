"""The jobs that one process has in hand: one at a time, or several in each classifier batch."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

import torch

from anyview.api.driver import Attempt, optimise_until_one_ends
from anyview.api.models import Models
from anyview.errors import InputError
from anyview.files.runs import CannotWrite, RunFolder
from anyview.progress import Watcher, unwatched
from anyview.studies.jobs.order import Order, Workshop

_MOST_JOBS = 32
_VIEWS_PER_STEP = 2


@dataclass(frozen=True)
class Ending:
    order: Order
    error: str = ""  # empty if its run folder is finished


def batch_width(models: Models, wanted: int | None) -> int:
    """How many jobs share a classifier batch."""
    if any(classifier.stochastic for classifier in models.classifiers):
        return 1  # its noise would depend on which jobs happened to run together
    if wanted or models.device.type == "cpu":
        return wanted or 1
    # The surrogate's batch is sized to leave a third of the free memory to the jobs.
    return max(1, min(_MOST_JOBS, models.surrogate.batch_size // _VIEWS_PER_STEP))


class Batch:
    """A finished job's place goes to the next order, and a failure ends only the job at fault."""

    def __init__(self, workshop: Workshop, width: int | None, watch: Watcher = unwatched) -> None:
        self.width = batch_width(workshop.models, width)
        self.waiting: deque[Order] = deque()
        self._workshop, self._watch = workshop, watch
        self._running: dict[Order, Attempt] = {}
        self._suspects = 0  # so many of the first orders must run alone

    def __len__(self) -> int:
        return len(self.waiting) + len(self._running)

    def run(self, orders: Iterable[Order]) -> Generator[Ending]:
        """Ctrl-C keeps checkpoints, then raises as usual."""
        self.waiting += orders
        try:
            while len(self):
                yield from self.advance()
        except KeyboardInterrupt, GeneratorExit:
            for attempt in self._running.values():
                attempt.checkpoint()
            raise

    def advance(self, seconds: float = math.inf) -> Iterator[Ending]:
        """Fill the batch, and optimise until a job ends or the time is up."""
        for ending in self._work(seconds):
            self._suspects = max(0, self._suspects - 1)
            yield ending

    def _work(self, seconds: float) -> Iterator[Ending]:
        while self.waiting and len(self._running) < (1 if self._suspects else self.width):
            yield from self._begin(self.waiting.popleft())
        if self._running:
            yield from self._optimise(seconds)
        for order in [o for o, attempt in self._running.items() if attempt.job.search.finished]:
            yield from self._finish(order)

    def _begin(self, order: Order) -> Iterator[Ending]:
        try:
            job = self._workshop.job(order)
            self._running[order] = Attempt.begin(job, RunFolder(order.folder), self._watch)
        except Exception as error:
            yield from self._blame(order, error)

    def _optimise(self, seconds: float) -> Iterator[Ending]:
        try:
            if optimise_until_one_ends(list(self._running.values()), self._watch, seconds):
                raise KeyboardInterrupt
        except Exception as error:
            reason = _explain(error)
            # The step may be half done, so each job goes back to its checkpoint.
            orders, self._running = list(self._running), {}
            if len(orders) == 1:
                yield Ending(orders[0], reason)
                return
            self.waiting.extendleft(reversed(orders))
            if isinstance(error, torch.OutOfMemoryError):
                self.width = len(orders) // 2
            else:
                self._suspects = len(orders)

    def _finish(self, order: Order) -> Iterator[Ending]:
        try:
            self._running[order].finish(self._watch)
        except Exception as error:
            del self._running[order]
            yield from self._blame(order, error)
        else:
            del self._running[order]
            yield Ending(order)

    def _blame(self, order: Order, error: Exception) -> Iterator[Ending]:
        """A job that only lacked memory waits until there are fewer beside it."""
        if self._running and isinstance(error, torch.OutOfMemoryError):
            self.width = len(self._running)
            self.waiting.appendleft(order)
        else:
            yield Ending(order, _explain(error))


def _explain(error: Exception) -> str:
    """Stops the study if the disk is full, since every later job would fail the same way."""
    if isinstance(error, CannotWrite):
        raise error
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
