"""Stopping the loads of daemon threads before the interpreter ends."""

import atexit
import sys
import threading
import time

from headrace import _native

_PATIENCE_SECONDS = 2

# An entry for each load that is under way.
loading_threads: list[int] = []


@atexit.register
def _stop_loads() -> None:
    """A stopped thread frees tensors as it unwinds, and PyTorch aborts if the interpreter ends meanwhile.

    A load that is stuck must not hold up the exit, so its device stays open.
    """
    stopped = set(loading_threads) - {threading.get_ident()}
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (_native.close_devices() or not stopped.isdisjoint(sys._current_frames())) and time.monotonic() < deadline:
        time.sleep(0.001)
