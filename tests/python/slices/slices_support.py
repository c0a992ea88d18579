"""Tensors of random bits, and a comparison of bits."""

import math
import random

import torch

TARGETS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
F8 = [torch.float8_e5m2, torch.float8_e4m3fn, torch.float8_e8m0fnu, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]


def random_bits(shape, dtype, seed=0):
    content = bytearray(random.Random(seed).randbytes(math.prod(shape) * dtype.itemsize))
    return torch.frombuffer(content, dtype=dtype).reshape(shape) if content else torch.empty(shape, dtype=dtype)


ROUNDS_TWICE = torch.tensor(1 + 2**-11 + 2**-40, dtype=torch.float64).half() == 1


def round_to_odd(doubles):
    """F32 values that narrow as the F64 ones would if they were rounded once."""
    singles = doubles.float()
    inexact = (singles.double() != doubles) & ~doubles.isnan()
    toward_zero = singles.view(torch.int32) - (singles.double().abs() > doubles.abs()).int()
    return (toward_zero | inexact.int()).view(torch.float32)


def cast(tensor, dtype):
    """PyTorch's cast on the CPU. Its vector loops, which take whatever whole vectors a tensor has, give other NaNs than
    its scalar code in two cases, and those are set to the one that headrace gives."""
    if dtype is None or dtype == tensor.dtype or not tensor.is_floating_point():
        return tensor
    if ROUNDS_TWICE and (tensor.dtype, dtype.itemsize) == (torch.float64, 2):  # as older releases do
        tensor = round_to_odd(tensor)
    result = tensor.to(dtype)
    if dtype == torch.bfloat16:
        result.view(torch.int16)[result.isnan()] = 0x7FC0
    elif (tensor.dtype, dtype) == (torch.float16, torch.float32):
        result = tensor.double().float()
    return result


def bits(tensor):
    flat = tensor.detach().cpu().reshape(-1)
    return torch.empty(len(flat), dtype=flat.dtype).copy_(flat).view(torch.uint8)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert torch.equal(bits(actual), bits(expected))
