"""GGUF on a real GPU."""

import random

import pytest
import torch
from gguf_support import mixed_parts, write_split

import headrace

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU that PyTorch can use")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=NEEDS_GPU)])
def test_a_split_model_of_mixed_types_arrives_bit_for_bit(tmp_path, device):
    parts = mixed_parts(random.Random(0))
    loaded = headrace.load(write_split(tmp_path, parts, [4096, 8]), device)
    assert sorted(loaded) == sorted(name for part in parts for name, *_ in part)
    for name, number, shape, content in parts[0] + parts[1]:
        tensor = loaded[name]
        dtype = {0: torch.float32, 30: torch.bfloat16}.get(number, torch.uint8)
        assert (tensor.device, tensor.dtype) == (torch.device(device), dtype)
        assert tensor.shape == ((shape[0], len(content) // shape[0]) if dtype == torch.uint8 else shape)
        assert tensor.cpu().view(torch.uint8).numpy().tobytes() == content
