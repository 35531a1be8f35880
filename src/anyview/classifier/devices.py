"""Choosing where a classifier runs."""

import torch

from anyview.errors import InputError


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, checked; or the best one present."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps:0"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = present[0] if name in (None, "auto") else str(name).strip().lower()
    for candidate in (wanted, f"{wanted}:0", wanted.removesuffix(":0")):
        if candidate in present:
            return torch.device(candidate)
    raise InputError(f"--device {name} is not available here. Choose from: {', '.join(present)}.")
