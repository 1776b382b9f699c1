"""Returning freed memory to the operating system, so that the stages' peaks do not add up."""

import ctypes


def release_free_memory() -> None:
    """Unmap the free pages of the C heap. Only glibc keeps them, and only it has `malloc_trim`."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
