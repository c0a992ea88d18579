"""Saving from a real GPU."""

import tempfile
from pathlib import Path

import pytest
import safetensors.torch
import torch
from save_support import DTYPES, assert_equal, facts, tensor_of

import headrace
import headrace.torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")
GPU = "cuda:0"


def on_gpu(tensor):
    return tensor.view(torch.uint8).to(GPU).view(tensor.dtype)


@pytest.mark.parametrize("folder", [None, "/dev/shm"], ids=["disk", "memory"])
def test_every_dtype_from_the_gpu_and_the_host_gives_the_references_bytes(folder):
    host = {str(dtype): tensor_of(dtype, [3, 100_003], seed) for seed, dtype in enumerate(DTYPES)}
    mixed = {name: on_gpu(tensor) if i % 4 else tensor for i, (name, tensor) in enumerate(host.items())}
    host["empty"], mixed["empty"] = torch.empty(0, 2), torch.empty(0, 2, device=GPU)
    expected = safetensors.torch.save(host, {"k": "v"})
    assert_equal(headrace.torch.save(mixed, {"k": "v"}), expected)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        headrace.torch.save_file(mixed, Path(scratch, "a"), {"k": "v"})
        assert_equal(Path(scratch, "a").read_bytes(), expected)


@pytest.mark.parametrize("side", [False, True], ids=["default", "side"])
def test_tensors_are_read_after_the_work_on_the_current_stream(side):
    tensor = torch.zeros(1 << 20, dtype=torch.int32, device=GPU)
    tensor.fill_(1)  # loads the kernel, which would otherwise wait for the device
    headrace.torch.save({"a": tensor})
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream(GPU) if side else torch.cuda.default_stream(GPU)):
        torch.cuda._sleep(200_000_000)
        tensor.fill_(7)
        content = headrace.torch.save({"a": tensor})
    assert safetensors.torch.load(content)["a"].unique().tolist() == [7]


def test_shards_from_the_gpu_replace_older_ones(tmp_path):
    for seed in (1, 2):
        saved = {f"t{i}": on_gpu(tensor_of(torch.bfloat16, [1000, 1001], seed + i)) for i in range(4)}
        saved["transposed"] = saved["t0"].T
        headrace.torch.save_sharded(saved, tmp_path, max_shard_size="5MB")
        assert_equal(facts(headrace.load(tmp_path, "cpu")), facts(saved))
        assert len(list(tmp_path.iterdir())) == 4


def test_a_tied_model_is_loaded_in_place_with_no_more_gpu_memory(tmp_path):
    def make():
        model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.Linear(1024, 1024)).to(GPU)
        model[1].weight = model[0].weight
        return model

    saved, loaded = make(), make()
    headrace.torch.save_model(saved, tmp_path / "a")
    torch.cuda.reset_peak_memory_stats(GPU)
    before = torch.cuda.memory_allocated(GPU)
    assert headrace.torch.load_model(loaded, tmp_path / "a", device=GPU) == (set(), [])
    assert torch.cuda.max_memory_allocated(GPU) <= before
    assert_equal(facts(loaded.state_dict()), facts(saved.state_dict()))
