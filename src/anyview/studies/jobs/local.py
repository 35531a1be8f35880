"""Runs orders in this process: one at a time, or several in each classifier batch."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

from anyview.api.driver import Attempt, optimise_until_one_ends
from anyview.api.models import Models
from anyview.errors import InputError
from anyview.files.runs import CannotWrite, RunFolder
from anyview.progress import Watcher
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
    # The surrogate's batch fills half of the free memory, which leaves the rest to the jobs.
    return max(1, min(_MOST_JOBS, models.surrogate.batch_size // _VIEWS_PER_STEP))


def explain(error: BaseException) -> str:
    """Stops the study if the disk is full, since every later job would fail the same way."""
    if isinstance(error, CannotWrite):
        raise error
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def run_orders(
    orders: Iterable[Order], workshop: Workshop, width: int, watch: Watcher
) -> Iterator[Ending]:
    """A finished job's place goes to the next order. Ctrl-C keeps checkpoints, then raises."""
    running: dict[Order, Attempt] = {}
    try:
        yield from _run(deque(orders), running, workshop, width, watch)
    except (KeyboardInterrupt, GeneratorExit):
        for attempt in running.values():
            attempt.checkpoint()
        raise


def _run(
    waiting: deque[Order],
    running: dict[Order, Attempt],
    workshop: Workshop,
    width: int,
    watch: Watcher,
) -> Iterator[Ending]:
    while waiting or running:
        while waiting and len(running) < width:
            order = waiting.popleft()
            try:
                running[order] = Attempt.begin(workshop.job(order), RunFolder(order.folder), watch)
            except Exception as error:
                if running and isinstance(error, torch.OutOfMemoryError):
                    width = len(running)
                    waiting.appendleft(order)
                else:
                    yield Ending(order, explain(error))
        fault, out_of_memory = _optimise(list(running.values()), watch)
        if fault:
            # The step may be half done, so each job goes back to its checkpoint.
            suspects = list(running)
            running.clear()
            if len(suspects) == 1:
                yield Ending(suspects[0], fault)
            elif out_of_memory:
                width = len(suspects) // 2
                waiting.extendleft(reversed(suspects))
            else:
                yield from run_orders(suspects, workshop, 1, watch)
        for order in [order for order in running if running[order].job.search.finished]:
            yield _finish(order, running.pop(order), watch)


def _optimise(attempts: list[Attempt], watch: Watcher) -> tuple[str, bool]:
    """What went wrong, if anything, and whether that was a lack of memory."""
    try:
        if attempts and optimise_until_one_ends(attempts, watch):
            raise KeyboardInterrupt
    except Exception as error:
        return explain(error), isinstance(error, torch.OutOfMemoryError)
    return "", False


def _finish(order: Order, attempt: Attempt, watch: Watcher) -> Ending:
    try:
        attempt.finish(watch)
    except Exception as error:
        return Ending(order, explain(error))
    return Ending(order)
