"""What a load costs in host, pinned and device memory."""

import mmap
import os
import re
from multiprocessing.connection import Connection
from pathlib import Path

import torch


def _status(field: str, pid: int | str = "self") -> int:
    match = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return int(match[1]) << 10 if match else 0


def reset_host_peak() -> int:
    """Restarts the kernel's record of this process's peak, and returns the level that it starts from."""
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def host_peak() -> int:
    return _status("VmHWM")


def kernel_pinned() -> int:
    """Bytes that the kernel holds pinned for devices, over the whole system."""
    pages = dict(re.findall(r"nr_foll_pin_(\w+) (\d+)", Path("/proc/vmstat").read_text()))
    return (int(pages.get("acquired", 0)) - int(pages.get("released", 0))) * mmap.PAGESIZE


def _levels(device: str, pid: int) -> dict[str, int]:
    levels = {"mapped_peak": _status("RssFile", pid), "kernel_pinned_peak": kernel_pinned()}
    if device != "cpu":
        free, total = torch.cuda.mem_get_info(device)
        levels["device_peak"] = total - free
    return levels


def sample_parent(device: str, pipe: Connection) -> None:
    """Between two messages, samples the levels of which nobody records a peak, and then sends how far they rose.

    It runs in its own process because a loader may hold the GIL throughout, and never beside a timed load.
    """
    loader = os.getppid()
    _levels(device, loader)  # makes this process's context, which must not count
    pipe.recv()
    before = peaks = _levels(device, loader)
    pipe.send("sampling")
    stopped = False
    while not stopped:
        stopped = pipe.poll(0.002)
        peaks = {name: max(level, peaks[name]) for name, level in _levels(device, loader).items()}
    pipe.send({name: peaks[name] - before[name] for name in peaks})
