"""Recording a pass through the networks as a CUDA graph.

A step has so few views that the GPU would mostly wait for Python to launch thousands of small
kernels. A recording launches them all at once.
"""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

Pass = Callable[..., tuple[Tensor, ...]]  # from and to tensors with one row for each view

_PLAIN_CALLS = 2  # a single step, as in FGSM, would not repay a recording
_COARSEST_ROWS = 16
_TOLERANCE = 0.05


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        for slot, given in zip(self.inputs, inputs, strict=True):
            slot.copy_(given)
        self.graph.replay()
        return tuple(output.clone() for output in self.outputs)


class Replay:
    """Calls with more than `most_rows`, and any that cannot be recorded, simply run."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows = most_rows
        self._calls: dict[Hashable, int] = {}
        self._recordings: dict[Hashable, _Recording | None] = {}

    @property
    def recorded(self) -> int:
        return sum(recording is not None for recording in self._recordings.values())

    def __call__(self, run: Pass, kind: tuple[object, ...], *inputs: Tensor) -> tuple[Tensor, ...]:
        """Passes of one `kind` must do the same thing to inputs of the same shapes."""
        rows = len(inputs[0])
        padded = padded_rows(rows)
        if padded > self._most_rows:
            return run(*inputs)
        if padded > rows:
            repeated = torch.arange(padded, device=inputs[0].device) % rows
            inputs = tuple(tensor[repeated] for tensor in inputs)
        key = kind, *(tensor.shape for tensor in inputs)
        self._calls[key] = self._calls.get(key, 0) + 1
        with torch.cuda.device(inputs[0].device):
            if self._calls[key] == _PLAIN_CALLS + 1:
                self._recordings[key] = self._record(run, inputs)
            outputs = (self._recordings.get(key) or run)(*inputs)
        return tuple(output[:rows] for output in outputs)

    def _record(self, run: Pass, inputs: Sequence[Tensor]) -> _Recording | None:
        # Recordings run one at a time, so they can share their working memory.
        pool = next((r.graph.pool() for r in self._recordings.values() if r), None)
        # A stale recording would be a broken attack, so it is made on one picture and tried on
        # another.
        slots = [1 - inputs[0], *(tensor.clone() for tensor in inputs[1:])]
        graph = torch.cuda.CUDAGraph()
        try:
            with _never_waiting():
                expected = run(*inputs)
            with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
                recording = _Recording(graph, slots, run(*slots))
        except Exception:  # a user's model may fail in any way
            return None
        return recording if all(map(_alike, recording(*inputs), expected, strict=True)) else None


def padded_rows(rows: int) -> int:
    """Few sizes, since each costs a recording and cuDNN's choice of kernels."""
    step = min(1 << (rows - 1).bit_length(), _COARSEST_ROWS)
    return -(-rows // step) * step


@contextmanager
def _never_waiting() -> Iterator[None]:
    """Raises where Python reads a value from the GPU, as a model that branches on one does."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def _alike(got: Tensor, expected: Tensor) -> bool:
    """Some kernels add in no fixed order, so the two need not be equal."""
    return bool((got - expected).double().norm() <= _TOLERANCE * expected.double().norm())
