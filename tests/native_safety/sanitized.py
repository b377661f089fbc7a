"""A pytest plugin for `make sanitize` and `make fuzz`: native modules come from SANITIZED_BUILD."""

import ctypes
import os
import sys
import weakref
from importlib.machinery import PathFinder

import numpy as np

_libc = ctypes.CDLL(None)
_libc.memalign.restype = ctypes.c_void_p
_libc.memalign.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
_libc.free.argtypes = [ctypes.c_void_p]


class SanitizedModules:
    """It comes before the finder of an editable install."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if not name.startswith("maybeset._native."):
            return None
        if spec := PathFinder.find_spec(name, [os.environ["SANITIZED_BUILD"]]):
            return spec
        raise ModuleNotFoundError(f"the sanitized build lacks {name}")


def _with_red_zones(allocate):
    """`allocate` leaves slack round a section, where an overrun would go unseen."""

    def exactly(size_bytes):
        if not 0 < size_bytes < 1 << 20:
            return allocate(size_bytes)
        address = _libc.memalign(64, size_bytes)
        ctypes.memset(address, 0, size_bytes)
        section = np.asarray(owner := _Memory(address, size_bytes))
        weakref.finalize(owner, _libc.free, address).atexit = False
        return section

    return exactly


class _Memory:
    def __init__(self, address, size_bytes):
        self.__array_interface__ = {
            "data": (address, False),
            "shape": (size_bytes,),
            "typestr": "|u1",
            "version": 3,
        }


sys.meta_path.insert(0, SanitizedModules)

from maybeset.storage import memory  # noqa: E402

memory.allocate = _with_red_zones(memory.allocate)


def pytest_runtest_setup():
    """Programs that the tests start use the ordinary build. Any workers have started by now."""
    os.environ.pop("LD_PRELOAD", None)
