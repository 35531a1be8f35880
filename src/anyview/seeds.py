"""Seeds for separate purposes, and randomness that leaves the caller's generators alone."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed every global generator that a stochastic model might use, then put them all back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    cpu_state = torch.get_rng_state()
    backend = None if device.type == "cpu" else torch.get_device_module(device)
    device_state = backend.get_rng_state(device) if backend else None
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed % 2**63)
        if backend:
            generator = torch.Generator(device).manual_seed(seed % 2**63)
            backend.set_rng_state(generator.get_state(), device)
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(cpu_state)
        if backend:
            backend.set_rng_state(device_state, device)
