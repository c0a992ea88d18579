"""Process groups on loopback, forked from this process so that none has to import PyTorch."""

import multiprocessing
import os
import signal
import tempfile
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from python_support import MIB, TORCH_DTYPES, Allocations, assert_same, write, write_many

__all__ = ["MIB", "TORCH_DTYPES", "Allocations", "assert_same", "counter", "on_ranks", "write", "write_many"]

PATIENCE = 60  # seconds, after which a rank counts as hung


def _be_rank(body, rank, count, folder, pipe):
    try:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        store = dist.FileStore(f"{folder}/store", count)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=count, timeout=timedelta(seconds=PATIENCE))
        pipe.send((True, body(rank)))
    except BaseException:
        pipe.send((False, traceback.format_exc()))
    signal.pause()  # an exit would close its sockets, and so free a rank that hangs


def on_ranks(count, body):
    """Runs `body(rank)` on each rank of a new gloo group, and returns the results. One that dies gives "died"."""
    context = multiprocessing.get_context("fork")
    processes, pipes, results = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(count):
                ours, theirs = context.Pipe(duplex=False)
                process = context.Process(target=_be_rank, args=(body, rank, count, folder, theirs))
                process.start()
                theirs.close()
                processes.append(process)
                pipes.append(ours)
            for rank, pipe in enumerate(pipes):
                assert pipe.poll(PATIENCE), f"rank {rank} hangs"
                try:
                    passed, result = pipe.recv()
                except EOFError:
                    passed, result = True, "died"
                assert passed, f"rank {rank}: {result}"
                results.append(result)
        finally:
            for process in processes:
                process.kill()
                process.join()
    return results


def counter(file, key):
    """A number that the kernel keeps for this process."""
    return next(int(line.split()[1]) for line in Path("/proc/self", file).read_text().splitlines() if key in line)
