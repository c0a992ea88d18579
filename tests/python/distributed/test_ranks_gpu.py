"""A group of one rank on a real GPU: NCCL refuses two ranks on one."""

import gc
from datetime import timedelta

import pytest
import safetensors.torch
import torch
import torch.distributed as dist

from headrace import HeadraceError, distributed
from ranks_support import MIB, TORCH_DTYPES, assert_same, write

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU that PyTorch can use")

BUDGET = 8 * MIB


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCCL_SOCKET_IFNAME", "lo")
        patch.setenv("NCCL_IB_DISABLE", "1")
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        store = dist.FileStore(str(tmp_path_factory.mktemp("group") / "store"), 1)
        dist.init_process_group("nccl", store=store, rank=0, world_size=1, timeout=timedelta(seconds=30))
        try:
            yield {"nccl": None} | {name: dist.new_group(backend=name) for name in ("gloo", "cpu:gloo,cuda:nccl")}
        finally:
            dist.destroy_process_group()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    entries = {f"{dtype} {shape}": (dtype, shape) for dtype in TORCH_DTYPES for shape in ([3, 1026], [0, 2])}
    return write(tmp_path_factory.mktemp("gpu") / "model.safetensors", entries | {"large": ("I16", [15 * MIB + 1])})


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("backend", ["nccl", "gloo", "cpu:gloo,cuda:nccl"])
def test_every_backend_fills_every_device_bit_for_bit(groups, path, backend, device):
    tensors = distributed.load(path, device, group=groups[backend], budget=BUDGET)
    assert {tensor.device.type for tensor in tensors.values()} == {device}
    assert_same(tensors, safetensors.torch.load_file(path))


def test_a_load_on_a_busy_stream_is_complete_on_return_and_keeps_to_its_budget(groups, path):
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors = distributed.load(path, budget=BUDGET, progress=lambda *_: torch.cuda._sleep(20_000_000))
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= BUDGET + 3 * MIB  # blocks round up
    assert_same(tensors, safetensors.torch.load_file(path))


def test_a_cast_equals_pytorchs(groups, tmp_path):
    values = torch.randn(1000, 333)
    safetensors.torch.save_file({"w": values}, tmp_path / "model.safetensors")
    assert_same(distributed.load(tmp_path, dtype=torch.bfloat16, budget=MIB), {"w": values.bfloat16()})


def test_nccl_carries_a_failure_and_stays_usable(groups, path):
    def stop(done, total):
        raise KeyError("stop")

    with pytest.raises(HeadraceError, match="on rank 0"):
        distributed.load(path, "tpu")
    with pytest.raises(KeyError, match="on rank 0"):
        distributed.load(path, budget=BUDGET, progress=stop)
    assert_same(distributed.load(path), safetensors.torch.load_file(path))
