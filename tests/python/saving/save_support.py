"""Seeded tensors, and files as safetensors writes them."""

import json
import math
import random

import torch

from headrace._loading.catalogue import STORED_NAMES

DTYPES = [getattr(torch, name) for name in STORED_NAMES]


def tensor_of(dtype, shape, seed=0):
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return torch.empty(shape, dtype=dtype)
    data = torch.frombuffer(bytearray(random.Random(seed).randbytes(size)), dtype=torch.uint8).clone()
    return (data & 1 if dtype == torch.bool else data).view(dtype).reshape(shape)


def facts(tensors):
    def data(tensor):
        return tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes() if tensor.numel() else b""

    return {name: (tensor.dtype, tensor.shape, data(tensor)) for name, tensor in tensors.items()}


def with_sorted_metadata(content):
    """safetensors orders the keys at random. Nothing else changes, the length included."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])

    def text(pairs):
        return json.dumps({"__metadata__": dict(pairs)}, ensure_ascii=False, separators=(",", ":"))[:-1].encode()

    if "__metadata__" not in header:
        return content
    found = text(header["__metadata__"].items())
    assert content[8:].startswith(found)
    return content[:8] + text(sorted(header["__metadata__"].items())) + content[8 + len(found) :]


def assert_equal(actual, expected):
    same = actual == expected  # kept from pytest, which would diff megabytes
    assert same
