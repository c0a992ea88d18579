"""The built-in operations inside a graph that PyTorch captures."""

import torch
from ops_support import needs_gpu, opened, upsampling
from torch.nn.functional import interpolate


@needs_gpu
def test_a_first_use_inside_a_capture_of_pytorch_replays(tmp_path_factory):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    images = torch.zeros(2, 3, 20, 24, device="cuda:0")
    out = torch.zeros(2, 3, 30, 36, device="cuda:0")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), opened("cuda:0", tmp_path_factory, {}) as ops:
        with torch.cuda.graph(graph, stream=stream):
            ops.upsample(out, images, upsampling(images, "NCHW", size=(30, 36)))
            ops.scale(out, out, 0.3)
        for _ in range(2):
            images.normal_()
            graph.replay()
            assert torch.equal(out, interpolate(images, size=(30, 36)) * 0.3)
