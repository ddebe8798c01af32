"""Keeps all threads on one heap. glibc gives each its own, and what a conversation leaves behind
in one is of no use to the others, so memory would creep up. Under the GIL, one is as fast."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8  # from malloc.h


def share_one_heap() -> None:
    """Call before any thread starts."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
