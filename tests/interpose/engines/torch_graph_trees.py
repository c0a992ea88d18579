"""Many graphs that stay, in a shared pool and in pools of their own, each with a BLASLt product."""

import torch
from digests import numbers, show

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 512))
model = model.cuda().half().requires_grad_(False)

in_trees = torch.compile(model, backend="cudagraphs", dynamic=False)
for rows in (8, 64, 512, 2048, 4096, 8192):
    given = torch.from_numpy(numbers(rows, 512)).cuda().half()
    for _ in range(3):
        torch.compiler.cudagraph_mark_step_begin()
        result = in_trees(given).cpu()
    show("tree", result.numpy())

graphs = [torch.cuda.CUDAGraph() for _ in range(6)]
for graph in graphs:
    with torch.cuda.graph(graph):
        result = model(given)
    graph.replay()
    show("own pool", result.cpu().numpy())
