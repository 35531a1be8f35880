"""How a run tells whoever is watching how far it has come."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    phase: str  # preparing, optimising, evaluating or saving
    done: int = 0
    total: int | None = None  # the most that the phase may take
    success: float | None = None  # on the latest views


Watcher = Callable[[Progress], None]


def unwatched(progress: Progress) -> None:
    pass


def counter(watch: Watcher, phase: str, total: int) -> Callable[[int], None]:
    """A function that adds to the phase's count."""
    done = 0
    watch(Progress(phase, done, total))

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        watch(Progress(phase, done, total))

    return advance
