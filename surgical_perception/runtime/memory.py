"""Keeps the memory of large buffers for reuse. Importing this loads no torch."""

import ctypes
import platform

_MB = 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def reuse_freed_memory() -> None:
    """Otherwise each frame's buffers go back to the kernel, and are faulted in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MB)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * _MB)


def share_one_heap() -> None:
    """Otherwise each thread's heap creeps up to a peak of its own, which no other thread can use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
