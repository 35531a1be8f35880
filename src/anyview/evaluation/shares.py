"""Counts with their uncertainty."""

import math
from typing import Any

_Z_95 = 1.959963984540054


def wilson(count: int, total: int) -> tuple[float, float]:
    """The Wilson 95% interval of count / total."""
    if total == 0:
        return 0.0, 1.0
    middle = count + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4)
    low, high = ((middle + side * reach) / (total + _Z_95**2) for side in (-1, 1))
    return 0.0 if count == 0 else low, 1.0 if count == total else high


def share(name: str, count: int, total: int) -> dict[str, Any]:
    return {name: count / total, f"{name}_interval": list(wilson(count, total))}
