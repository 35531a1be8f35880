"""Array operations that keep Python loops out of the readers and writers."""

import numpy as np


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each run begins when runs of these sizes are laid end to end."""
    return np.cumsum(sizes) - sizes


def places_in_runs(sizes: np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - np.repeat(starts_of(sizes), sizes)


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each distinct row, in order of appearance, and every row's place among those."""
    order = np.lexsort(columns)
    is_new = np.zeros(len(order), bool)
    is_new[:1] = True
    for column in columns:
        ordered = column[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    firsts = order[is_new]
    is_first = np.zeros(len(order), bool)
    is_first[firsts] = True
    places = np.empty(len(order), np.int64)
    places[order] = (is_first.cumsum() - 1)[firsts][is_new.cumsum() - 1]
    return np.flatnonzero(is_first), places


def parse_numbers(text: bytes, dtype: type = np.float64) -> np.ndarray:
    if text.isspace():  # which NumPy reads as one number
        return np.empty(0, dtype)
    try:
        return np.fromstring(text, dtype, sep=" ")
    except ValueError:
        raise ValueError("there is other text where numbers should be") from None
