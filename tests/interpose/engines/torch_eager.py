"""Copies of many sizes, on streams and threads, with products between them."""

from concurrent.futures import ThreadPoolExecutor

import torch
from digests import numbers, show

for rows in (1, 100, 1024, 5000, 30_000):
    weights = torch.from_numpy(numbers(1024, 1024, seed=rows)).cuda()
    show("product", (torch.from_numpy(numbers(rows, 1024)).cuda() @ weights).cpu().numpy())


def on_own_stream(seed):
    with torch.cuda.stream(torch.cuda.Stream()):
        target = torch.empty(4096, 1024, device="cuda")
        torch.cuda._sleep(20_000_000)
        target.fill_(9)  # which would spoil an upload that overtook it
        target.copy_(torch.from_numpy(numbers(4096, 1024, seed=seed)), non_blocking=True)
        torch.cuda._sleep(20_000_000)
        return target.mul_(2).cpu().numpy()


with ThreadPoolExecutor(4) as pool:
    for result in pool.map(on_own_stream, range(8)):
        show("thread", result)

# Earlier work on the stream fills the pinned buffer that the upload reads.
pinned = torch.empty(1024, 1024, pin_memory=True)
value = torch.from_numpy(numbers(1024, 1024)).cuda()
for _ in range(20):
    pinned.copy_(value + 1, non_blocking=True)
    value = pinned.cuda(non_blocking=True)
show("through pinned", value.cpu().numpy())
