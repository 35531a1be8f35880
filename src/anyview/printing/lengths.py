"""Lengths as people write them."""

import re

from anyview.errors import InputError

_MILLIMETRES_IN = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
_LENGTH = re.compile(r"(\d{1,9}\.?\d*|\.\d+)\s*(mm|cm|m|in)?")


def millimetres(length: str | float, option: str) -> float:
    """A bare number is in millimetres."""
    match = _LENGTH.fullmatch(str(length).strip().lower())
    if not match or float(match[1]) == 0:
        raise InputError(
            f"{option} is {length!r}: give a length above 0 in mm, cm, m or in, such as 70mm."
        )
    return float(match[1]) * _MILLIMETRES_IN[match[2] or "mm"]
