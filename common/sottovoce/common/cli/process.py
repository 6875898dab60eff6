"""Settings that speed up a whole process. The command line makes them; the library never does."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each freed array goes back to the kernel, which must then zero it again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
