"""Stocking PyTorch's cache of GPU memory, so that many tensors cost one call of the driver.

While the driver allocates, it queues no copy: a call for each tensor takes a tenth of a load's time.
"""

import contextlib
from collections.abc import Sequence

import torch

# PyTorch returns a segment to the driver only when all of its tensors are gone, so segments stay modest.
LARGEST_SEGMENT = 512 << 20

# Free memory is used up before any is added, but for this much, and what rounding leaves at the end of each segment.
_CRUMBS = 32 << 20
_TAIL = 2 << 20

# PyTorch's own: it rounds sizes up to the first, and keeps tensors of up to the second in a pool of their own.
_GRAIN = 512
_SMALL = 1 << 20


def stock(device: torch.device, sizes: Sequence[int]) -> None:
    """Leaves one free segment that tensors of these sizes will fill."""
    large = [-(-size // _GRAIN) * _GRAIN for size in sizes if size > _SMALL]
    if len(large) < 2 or torch.cuda.get_allocator_backend() != "native":
        return
    # Memory may be short, and an allocator that was plugged in has no statistics. Each tensor then asks for itself.
    with contextlib.suppress(RuntimeError, KeyError):
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        free = stats["reserved_bytes"]["large_pool"]["current"] - stats["allocated_bytes"]["large_pool"]["current"]
        crumbs = _CRUMBS + _TAIL * stats["segment"]["large_pool"]["current"]
        splits_any_segment = stats["max_split_size"] < 0
        if free <= crumbs and splits_any_segment:
            torch.empty(sum(large), dtype=torch.uint8, device=device)
