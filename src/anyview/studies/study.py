"""`anyview.study`: check the rows, do the jobs that are not done, and write the tables."""

import shutil
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import filelock
import torch
from torch import Tensor

from anyview.api.models import ModelOptions, Models
from anyview.api.result import versions
from anyview.api.robust import Options, pick, refuse_unknown
from anyview.api.settings import count
from anyview.errors import InputError
from anyview.files.exhibits import read_samples
from anyview.files.runs import RESULT, CannotWrite, RunFolder, default_folder
from anyview.files.tables import format_table
from anyview.progress import Progress, Watcher, unwatched
from anyview.report.study import study_page
from anyview.report.study_words import counted, summary_lines
from anyview.studies.cluster.dispatch import Cluster
from anyview.studies.jobs.batch import Batch, Ending
from anyview.studies.jobs.ledger import BAD, FAILED, Ledger
from anyview.studies.jobs.listing import Listing, read_requests
from anyview.studies.jobs.order import Order, Workshop
from anyview.studies.jobs.plan import JOBS_FOLDER, Entry, Planner
from anyview.studies.jobs.summary import summarise, table_rows

Row = dict[str, Any]
Endings = Generator[Ending]
_JOB_RESULTS = f"{JOBS_FOLDER}/*/{RESULT}"


@dataclass(repr=False)
class Study:
    folder: Path
    rows: list[Row]  # what results.csv holds
    summary: dict[str, Any]  # what result.json holds

    @property
    def tables(self) -> dict[str, Any]:
        """For "image" and "object": means and standard deviations, original and adversarial."""
        return self.summary["tables"]

    @property
    def interrupted(self) -> bool:
        return self.summary["waiting"] > 0

    @property
    def complete(self) -> bool:
        """Whether every row has a result."""
        return not any(self.summary[name] for name in ("failed", "waiting", "bad_rows"))

    def __repr__(self) -> str:
        return "\n".join(summary_lines(self.summary))


@torch.inference_mode(False)
def study(
    jobs: Listing,
    *,
    limit: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    batch_jobs: int | None = None,
    on_row: Callable[[Row], None] = lambda row: None,
    **options: Unpack[Options],
) -> Study:
    """Run the jobs of a CSV file, a folder, or dicts with `file`, `target` and `true`.

    `on_row` gets each bad row before work starts, and each job's row as it ends. A study always
    saves, by default under runs/. docs/studies.md describes the rest.
    """
    refuse_unknown(options, Options)
    for option, value in {"--limit": limit, "--batch-jobs": batch_jobs}.items():
        if value is not None:
            count(value, option)
    watch = options.get("progress") or unwatched
    requests = read_requests(jobs, needs_target=options.get("target") is None)[:limit]
    cluster = None
    if workers is not None or ray is not None:
        device = str(options.get("device") or "auto").lower()
        cluster = Cluster(ray, workers, None if device == "auto" else device, batch_jobs)
        options["device"] = "cpu"  # here the models only check rows; GPUs are for the workers
    models = Models.load(None, **pick(options, ModelOptions))
    for classifier in models.classifiers:
        classifier.require_gradient()
    planner = Planner(models, options, {request.kind for request in requests})
    folder = _folder(options.get("out"), jobs, planner.identity)
    folder.holds(planner.identity)
    entries = planner.plan(requests, folder.path, watch)
    if not any(entry.order for entry in entries):
        raise InputError(f"No row of {_name(jobs)} can run.{_faults(entries)}")

    def work(orders: list[Order], watch: Watcher) -> Endings:
        if cluster:
            return cluster.run(orders, models, planner.settings, watch)
        return Batch(Workshop(models, planner.settings), batch_jobs, watch).run(orders)

    folder.claim(planner.identity, models=models.sources)
    with _sole_use(folder):
        ledger = Ledger(entries, models.labels, folder.path)
        for row in ledger.rows:
            if row["status"] in (BAD, FAILED):
                on_row(row)
        if ledger.waiting():
            _follow(work, ledger, folder, watch, on_row)
        summary = summarise(ledger.rows) | {
            "input": _name(jobs),
            "models": models.names,
            "notes": _notes(models, ledger, folder),
            "settings": planner.identity,
            "versions": versions(),
        }
        return _save(Study(folder.path, ledger.rows, summary), folder)


def _follow(
    work: Callable[[list[Order], Watcher], Endings],
    ledger: Ledger,
    folder: RunFolder,
    watch: Watcher,
    on_row: Callable[[Row], None],
) -> None:
    """Keep the ledger as jobs end, until all have or the user interrupts."""
    orders = ledger.waiting()
    ended = ledger.job_count - len(orders)

    def watch_job(now: Progress) -> None:
        watch(replace(now, phase=f"{ended}/{ledger.job_count} jobs, {now.phase}"))

    folder.write("results.csv", format_table(ledger.rows))
    (folder.path / RESULT).unlink(missing_ok=True)
    with suppress(KeyboardInterrupt), closing(work(orders, watch_job)) as endings:
        for ending in endings:
            row = ledger.record(ending.order, ending.error)
            folder.write("results.csv", format_table(ledger.rows))
            ended += 1
            on_row(row)


@contextmanager
def _sole_use(folder: RunFolder) -> Iterator[None]:
    """The system frees the lock however the process ends."""
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder.path / ".lock", timeout=0))
        except filelock.Timeout:
            raise InputError(
                f"A study is running in {folder.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise CannotWrite(
                f"Cannot write to {folder.path}: {error.strerror}. Choose another --out."
            ) from error
        for pattern in (".partial-*", f"{JOBS_FOLDER}/*/.partial-*"):
            for left_by_a_kill in folder.path.glob(pattern):
                shutil.rmtree(left_by_a_kill)
        yield


def _notes(models: Models, ledger: Ledger, folder: RunFolder) -> list[str]:
    notes = [note for classifier in models.classifiers for note in classifier.notes]
    finished = {f"{JOBS_FOLDER}/{path.parent.name}" for path in folder.path.glob(_JOB_RESULTS)}
    if others := finished - {row["folder"] for row in ledger.rows}:
        notes.append(
            f"Left out: {counted(len(others), 'finished job')} in {JOBS_FOLDER}/ whose row is "
            "gone, is beyond --limit, or has a changed file or classes."
        )
    return notes


def _save(outcome: Study, folder: RunFolder) -> Study:
    def samples(row: Mapping[str, Any]) -> Tensor | None:
        with suppress(InputError):  # pictures may have been deleted to make room
            return read_samples(folder.path / row["folder"])
        return None

    folder.write("results.csv", format_table(outcome.rows))
    folder.write("summary.csv", format_table(table_rows(outcome.summary)))
    folder.write("report.html", study_page(outcome.summary, outcome.rows, samples))
    if not outcome.interrupted:
        folder.write_json(RESULT, outcome.summary)
    return outcome


def _faults(entries: Sequence[Entry], most: int = 5) -> str:
    lines = [f"\n{entry.request.place}: {entry.fault}" for entry in entries[:most]]
    return "".join(lines) + (f"\nand {len(entries) - most} more." if len(entries) > most else "")


def _name(jobs: Listing) -> str:
    return Path(jobs).resolve().name if isinstance(jobs, str | Path) else "the list"


def _folder(out: Any, jobs: Listing, identity: Mapping[str, Any]) -> RunFolder:
    if isinstance(out, str | Path):
        return RunFolder(Path(out))
    where = str(Path(jobs).resolve()) if isinstance(jobs, str | Path) else ""
    return RunFolder(default_folder(["study", Path(where).stem], {**identity, "jobs": where}))
