"""Runs jobs: claims their folders, resumes them, keeps checkpoints, and survives Ctrl-C."""

import math
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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


@dataclass(eq=False)
class Attempt:
    """A started job, and the folder that keeps its checkpoints and its result."""

    job: Job
    folder: RunFolder | None
    saved_at: float  # in the job's own seconds
    in_mid_step: bool = False

    @classmethod
    def begin(cls, job: Job, folder: RunFolder | None, watch: Watcher) -> Attempt:
        watch(Progress("preparing"))
        job.start()
        if folder:
            folder.claim(job.identity, models=job.models.sources)
            job.resume(folder)
        return cls(job, folder, job.seconds)

    def checkpoint(self, if_older_than: float = 0) -> None:
        unsaved = self.job.seconds - self.saved_at
        if self.folder and unsaved > if_older_than and not self.in_mid_step:
            self.job.save_checkpoint(self.folder)
            self.saved_at = self.job.seconds

    def finish(self, watch: Watcher, interrupted: bool = False) -> Result:
        self.checkpoint()
        result = self.job.conclude(watch, interrupted)
        if self.folder:
            watch(Progress("saving"))
            result.save(self.folder.path)
            if not interrupted:
                (self.folder.path / CHECKPOINT).unlink(missing_ok=True)
        return result


def run(job: Job, out: Destination, watch: Watcher) -> Result:
    folder = run_folder(out, job.title, job.identity)
    if folder and folder.holds(job.identity) and folder.finished:
        return Result.load(folder.path, job.models.device)
    attempt = Attempt.begin(job, folder, watch)
    if not optimise_until_one_ends([attempt], watch):
        # The evaluation can take as long as the search, so Ctrl-C there keeps the result too.
        with suppress(KeyboardInterrupt):
            return attempt.finish(watch)
    if not folder:
        warnings.warn("Interrupted: this is only the best result so far.", stacklevel=3)
    return attempt.finish(watch, interrupted=True)


def optimise_until_one_ends(
    attempts: Sequence[Attempt], watch: Watcher, seconds: float = math.inf
) -> bool:
    """Or until `seconds` have passed. True if interrupted. The watcher hears of the first job."""
    jobs = [attempt.job for attempt in attempts]
    search, total = jobs[0].search, jobs[0].settings.max_views
    deadline = jobs[0].seconds + seconds
    with deferred_interrupt() as interrupt:
        while not (interrupt.is_set() or any(job.search.finished for job in jobs)):
            try:
                _step(attempts)
                watch(Progress("optimising", search.gradient_views, total, search.live_success))
            except KeyboardInterrupt:
                return True
            for attempt in attempts:
                attempt.checkpoint(if_older_than=CHECKPOINT_SECONDS)
            if jobs[0].seconds > deadline:
                break
    return interrupt.is_set()


def _step(attempts: Sequence[Attempt]) -> None:
    """If this is cut short, the last checkpoints stand."""
    for attempt in attempts:
        attempt.in_mid_step = True
    step_together([attempt.job for attempt in attempts])
    for attempt in attempts:
        attempt.in_mid_step = False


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
