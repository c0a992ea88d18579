"""A DataLoader that pins its batches, with workers forked after the GPU has been used."""

import torch
from digests import numbers, show

total = torch.from_numpy(numbers(16, 65536)).cuda()
rows = torch.utils.data.TensorDataset(torch.from_numpy(numbers(256, 65536, seed=1)))
loader = torch.utils.data.DataLoader(rows, 16, num_workers=2, pin_memory=True, multiprocessing_context="fork")
for _ in range(2):
    for (batch,) in loader:
        total += batch.cuda(non_blocking=True)
    show("epoch", total.cpu().numpy())
