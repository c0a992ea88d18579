"""NCCL's collectives with one rank."""

import os

import torch
import torch.distributed as dist
from digests import numbers, show

os.environ["NCCL_SOCKET_IFNAME"] = "lo"
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0"))
values = torch.from_numpy(numbers(4096, 1024)).cuda()
dist.all_reduce(values)
gathered = torch.empty_like(values)
dist.all_gather_into_tensor(gathered, values)
show("gathered", gathered.cpu().numpy())
dist.destroy_process_group()
