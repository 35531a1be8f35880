"""What the terminal shows while a command runs, and when it ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from anyview.progress import Progress, Watcher


@contextmanager
def progress_bar() -> Iterator[Watcher]:
    """On standard error, and only on a terminal. It leaves nothing behind."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        progress.TimeRemainingColumn(compact=True),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )

    def watch(now: Progress) -> None:
        if bar.tasks[0].description != now.phase:
            bar.remove_task(bar.task_ids[0])
            bar.add_task(now.phase, total=now.total, completed=now.done, detail="")
        detail = f"{now.done}/{now.total}" if now.total else ""
        if now.success is not None:
            detail += f" views, {now.success:.0%} success, at most"
        bar.update(bar.task_ids[0], completed=now.done, detail=detail)

    bar.add_task("loading", total=None, detail="")
    with bar:
        yield watch
