"""Slices, casts, a device for each tensor and filling in place, on a real GPU."""

import math

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from slices_support import TARGETS, assert_same, cast, random_bits

import headrace

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICE = "cuda:0"
BUSY_CYCLES = 200_000_000


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("slices") / "model.safetensors"
    tensors = {
        "big": random_bits((3001, 1536), torch.float32),
        "cube": random_bits((5, 33, 7), torch.bfloat16),
        "ids": random_bits((9, 9), torch.int64),
    }
    for name in ("big", "cube"):  # the bits of PyTorch's NaNs depend on its release and its device
        tensors[name].nan_to_num_(0, math.inf, -math.inf)
    save_file(tensors, path)
    return path, tensors


@pytest.mark.parametrize("dtype", [None, *TARGETS])
def test_slices_and_casts_arrive(saved, dtype):
    path, tensors = saved
    slices = {"big": np.s_[1:, 384:768], "cube": np.s_[::2, 3:, -1], "ids": np.s_[2:5]}
    loaded = headrace.load(path, DEVICE, slices=slices, dtype=dtype)
    for name, index in slices.items():
        assert loaded[name].device == torch.device(DEVICE)
        assert_same(loaded[name], cast(tensors[name][index], dtype))


@pytest.mark.parametrize("dtype", TARGETS)
def test_a_cast_equals_the_gpus_own(saved, dtype):
    path, tensors = saved
    assert_same(headrace.load(path, DEVICE, dtype=dtype)["big"], tensors["big"].to(DEVICE).to(dtype))


def test_each_tensor_goes_to_its_device_and_belongs_to_the_current_stream(saved):
    path, tensors = saved
    stream = torch.cuda.Stream(DEVICE)
    with torch.cuda.stream(stream):
        loaded = headrace.load(path, {"": "cpu", "big": DEVICE})
    assert {name: tensor.is_cuda for name, tensor in loaded.items()} == {"big": True, "cube": False, "ids": False}
    for name, tensor in tensors.items():
        assert_same(loaded[name], tensor)
    address = loaded["big"].data_ptr()
    segments = torch.cuda.memory_snapshot()
    assert [s["stream"] for s in segments if 0 <= address - s["address"] < s["total_size"]] == [stream.cuda_stream]


@pytest.mark.parametrize("ids_device", [DEVICE, "cpu"])
def test_filling_waits_for_the_current_stream_and_is_done_on_return(saved, ids_device):
    path, tensors = saved
    model = {
        "big": torch.empty(3001, 1536, dtype=torch.bfloat16, device=DEVICE),
        "cube": torch.empty(7, 33, 5, device=DEVICE).permute(2, 1, 0),
        "ids": torch.empty(9, 9, dtype=torch.int64, device=ids_device),
    }
    model["big"].zero_()  # loading a kernel waits for the device, which would hide a missing wait below
    torch.cuda.synchronize(DEVICE)
    with torch.cuda.stream(torch.cuda.Stream(DEVICE)):
        torch.cuda._sleep(BUSY_CYCLES)
        model["big"].zero_()
        assert headrace.load_into(model, path) == ([], [])
    assert_same(model["cube"], cast(tensors["cube"], torch.float32))
    torch.cuda.synchronize(DEVICE)
    for name, tensor in tensors.items():
        assert_same(model[name], cast(tensor, model[name].dtype))
