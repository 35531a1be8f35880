import os
import signal
from pathlib import Path

import pytest
import torch

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

torch.set_num_threads(1)  # the suite runs one process for each core
os.environ["OMP_NUM_THREADS"] = "1"  # or a subprocess would build the toy model a rounding apart


@pytest.fixture(scope="session")
def data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the evaluation data is not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A suite that is started in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
