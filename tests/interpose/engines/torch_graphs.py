"""Captured graphs, with large copies between their replays."""

import torch
from digests import numbers, show

weights = torch.from_numpy(numbers(1024, 1024)).cuda()
given = torch.zeros(2048, 1024, device="cuda")
warm_up = torch.cuda.Stream()
warm_up.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(warm_up):
    torch.nn.functional.linear(given, weights, weights[0])
torch.cuda.synchronize()

for number in range(4):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = torch.nn.functional.linear(given, weights, weights[number]).relu()
    for seed in range(3):
        given.copy_(torch.from_numpy(numbers(2048, 1024, seed=seed)))
        graph.replay()
        show("replay", result.cpu().numpy())
