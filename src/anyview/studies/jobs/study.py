"""`anyview.study`: check the rows, do the jobs that are not done, and write the tables."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from anyview.api.models import ModelOptions, Models
from anyview.api.result import versions
from anyview.api.robust import Options, pick, refuse_unknown
from anyview.api.settings import count
from anyview.errors import InputError
from anyview.files.runs import RESULT, RunFolder, default_folder
from anyview.files.tables import format_table
from anyview.progress import Progress, Watcher, unwatched
from anyview.report.study_words import summary_lines
from anyview.studies.jobs.ledger import BAD, Ledger
from anyview.studies.jobs.listing import Listing, read_requests
from anyview.studies.jobs.local import Ending, batch_width, run_orders
from anyview.studies.jobs.order import Workshop
from anyview.studies.jobs.plan import Planner
from anyview.studies.jobs.summary import summarise, table_rows

Row = dict[str, Any]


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


def study(
    jobs: Listing,
    *,
    limit: int | None = None,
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
    models = Models.load(None, **pick(options, ModelOptions))
    planner = Planner(models, options, {request.kind for request in requests})
    folder = _folder(options.get("out"), jobs, planner.identity)
    folder.holds(planner.identity)
    ledger = Ledger(planner.plan(requests, folder.path, watch), models.labels, folder.path)
    if not ledger.job_count:
        first = ledger.rows[0]
        raise InputError(f"No row of {_name(jobs)} can run. {first['place']}: {first['message']}")
    for row in ledger.rows:
        if row["status"] == BAD:
            on_row(row)
    for classifier in models.classifiers:
        classifier.require_gradient()
    folder.claim(planner.identity, models=models.sources)

    def work(watch: Watcher) -> Generator[Ending, None, None]:
        width = batch_width(models, batch_jobs)
        yield from run_orders(ledger.waiting(), Workshop(models, options), width, watch)

    if ledger.waiting():
        _follow(work, ledger, folder, watch, on_row)
    about = {"input": _name(jobs), "models": models.names, "settings": planner.identity}
    notes = [note for classifier in models.classifiers for note in classifier.notes]
    summary = summarise(ledger.rows) | about | {"notes": notes, "versions": versions()}
    return _save(Study(folder.path, ledger.rows, summary), folder)


def _follow(
    work: Callable[[Watcher], Generator[Ending, None, None]],
    ledger: Ledger,
    folder: RunFolder,
    watch: Watcher,
    on_row: Callable[[Row], None],
) -> None:
    """Keep the ledger as jobs end, until all have or the user interrupts."""
    ended = ledger.job_count - len(ledger.waiting())

    def watch_job(now: Progress) -> None:
        phase = f"job {ended + 1} of {ledger.job_count}: {now.phase}"
        watch(Progress(phase, now.done, now.total, now.success))

    folder.write("results.csv", format_table(ledger.rows))
    for outdated in (RESULT, "summary.csv", "report.html"):
        (folder.path / outdated).unlink(missing_ok=True)
    try:
        with closing(work(watch_job)) as endings:
            for ending in endings:
                row = ledger.record(ending.order, ending.error)
                folder.write("results.csv", format_table(ledger.rows))
                ended += 1
                on_row(row)
    except KeyboardInterrupt:
        pass


def _save(outcome: Study, folder: RunFolder) -> Study:
    folder.write("results.csv", format_table(outcome.rows))
    folder.write("summary.csv", format_table(table_rows(outcome.summary)))
    if not outcome.interrupted:
        folder.write_json(RESULT, outcome.summary)
    return outcome


def _name(jobs: Listing) -> str:
    return Path(jobs).resolve().name if isinstance(jobs, str | Path) else "the list"


def _folder(out: Any, jobs: Listing, identity: Mapping[str, Any]) -> RunFolder:
    if isinstance(out, str | Path):
        return RunFolder(Path(out))
    where = str(Path(jobs).resolve()) if isinstance(jobs, str | Path) else ""
    return RunFolder(default_folder(["study", Path(where).stem], {**identity, "jobs": where}))
