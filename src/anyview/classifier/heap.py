"""Keeping one step's memory for the next.

glibc hands large blocks back to the kernel as soon as they are freed, so every step would fault
its activations in again, page by page.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MOST_KEPT_BYTES = 2**30
_LARGEST_REUSED_BLOCK = 2**25  # the most that glibc allows


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BLOCK)
