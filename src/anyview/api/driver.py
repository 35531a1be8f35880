"""Runs a job: claims its folder, resumes it, keeps checkpoints, and survives Ctrl-C."""

import signal
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from anyview import seeds
from anyview.api.job import CHECKPOINT, Job
from anyview.api.result import Result
from anyview.files.runs import RunFolder, default_folder
from anyview.loop import descend
from anyview.progress import Progress, Watcher

CHECKPOINT_SECONDS = 20

# Where to save: a folder, True for one under runs/ named from the settings, or None for nowhere.
Destination = str | Path | bool | None


def run_folder(out: Destination, title: Sequence[str], identity: dict) -> RunFolder | None:
    if out is None or out is False:
        return None
    return RunFolder(default_folder(title, identity) if out is True else Path(out))


def step_together(jobs: Sequence[Job]) -> None:
    """One step of started, unfinished jobs that share their models."""
    started, first = time.perf_counter(), jobs[0]
    seed = seeds.derive(first.settings.seed, first.search.record.steps)
    with seeds.seeded(seed, first.models.device):
        descend(first.models.surrogate, [job.search for job in jobs])
    for job in jobs:
        job.seconds += time.perf_counter() - started


def run(job: Job, out: Destination, watch: Watcher) -> Result:
    folder = run_folder(out, job.title, job.identity)
    if folder and folder.holds(job.identity) and folder.finished:
        return Result.load(folder.path, job.models.device)
    watch(Progress("preparing"))
    job.start()
    if folder:
        folder.claim(job.identity, models=job.models.sources)
        job.resume(folder)
    interrupted = _optimise(job, folder, watch)
    result = job.conclude(watch, interrupted)
    if folder:
        watch(Progress("saving"))
        result.save(folder.path)
        if not interrupted:
            (folder.path / CHECKPOINT).unlink(missing_ok=True)
    elif interrupted:
        warnings.warn("Interrupted: this is only the best result so far.", stacklevel=3)
    return result


def _optimise(job: Job, folder: RunFolder | None, watch: Watcher) -> bool:
    """True if it was interrupted."""
    search, saved_at = job.search, job.seconds
    with deferred_interrupt() as interrupt:
        while not (search.finished or interrupt.is_set()):
            try:
                step_together([job])
                total = job.settings.max_views
                watch(Progress("optimising", search.gradient_views, total, search.live_success))
            except KeyboardInterrupt:  # in mid-step, so the last checkpoint stands
                return True
            if folder and job.seconds - saved_at > CHECKPOINT_SECONDS:
                job.save_checkpoint(folder)
                saved_at = job.seconds
        if folder:
            job.save_checkpoint(folder)
    return interrupt.is_set()


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that a step is never left half done."""
    interrupt = threading.Event()
    in_charge = threading.current_thread() is threading.main_thread()
    if not in_charge or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupt
        return

    def note(*_: object) -> None:
        interrupt.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
