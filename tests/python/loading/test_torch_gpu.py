"""PyTorch on a real GPU, which the simulator cannot carry."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch

import headrace.torch
from python_support import MIB, TORCH_DTYPES, Allocations, assert_same, run_python, write, write_many

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU that PyTorch can use")

COUNT, SIZE = 8, 12 * MIB
BUSY_CYCLES = 600_000_000  # about 0.3 s, many times as long as a load of the test file


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_many(tmp_path_factory.mktemp("gpu") / "model.safetensors", COUNT, SIZE)


@pytest.fixture(scope="module")
def expected(path):
    return safetensors.torch.load_file(path)


@pytest.fixture
def allocated():
    """Gives the bytes that PyTorch has allocated since the test began, with its cache empty."""
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return lambda peak=False: (torch.cuda.max_memory_allocated() if peak else torch.cuda.memory_allocated()) - before


@pytest.mark.parametrize("deterministic", [False, True], ids=["plain", "filled"])
def test_every_dtype_arrives_bit_for_bit(tmp_path, deterministic):
    entries = {f"{dtype} {shape}": (dtype, shape) for dtype in TORCH_DTYPES for shape in ([3, 1026], [0, 2])}
    path = write(tmp_path / "model.safetensors", entries | {"scalar": ("F32", [])})
    torch.use_deterministic_algorithms(deterministic)
    try:
        tensors = headrace.torch.load_file(path, "cuda")
    finally:
        torch.use_deterministic_algorithms(False)
    assert {tensor.device for tensor in tensors.values()} == {torch.device("cuda", 0)}
    assert_same(tensors, safetensors.torch.load_file(path))


@pytest.mark.parametrize("device", ["cuda:0", 0, torch.device("cuda"), "auto"], ids=repr)
def test_the_gpu_can_be_named_in_each_way_and_is_staged(path, expected, device):
    headrace.trim()
    tensors = headrace.load(path.parent, device)
    assert headrace.memory_usage()["cuda:0"]["staging"] > 0
    assert tensors["t0"].device == torch.device("cuda", 0)
    assert_same(tensors, expected)


def test_small_tensors_that_meet_across_allocations_arrive_with_each_allocator(tmp_path):
    """Tensors that fill PyTorch's 2 MiB segments exactly can be neighbours and yet lie in two allocations."""
    path = write_many(tmp_path / "model.safetensors", 500, 128 << 10)
    script = """
        import sys, torch, safetensors.torch, headrace.torch
        first = torch.empty(128 << 10, dtype=torch.uint8, device="cuda")  # puts the segments' ends inside our chunks
        tensors = headrace.torch.load_file(sys.argv[1], "cuda")
        print(sum(torch.equal(tensors[name].cpu(), t) for name, t in safetensors.torch.load_file(sys.argv[1]).items()))
    """

    def load_with(setting):
        return run_python(script, path, PYTORCH_CUDA_ALLOC_CONF=setting, quiet=False)

    settings = ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]
    with ThreadPoolExecutor() as pool:  # most of the time goes on starting PyTorch
        assert list(pool.map(load_with, settings)) == ["500\n"] * len(settings)


def test_an_absent_gpu_is_an_error(path):
    for index in (torch.cuda.device_count(), 256):  # PyTorch keeps an index in 8 bits
        with pytest.raises(RuntimeError, match=str(index)):
            headrace.torch.load_file(path, index)


def test_a_default_device_does_not_move_the_tensors(path, expected):
    with torch.device("cuda"):
        tensors = headrace.torch.load_file(path)
    assert not tensors["t0"].is_cuda
    assert_same(tensors, expected)


def test_tensors_show_in_torchs_statistics_and_are_freed_one_by_one(path, allocated):
    tensors = headrace.torch.load_file(path, "cuda")
    assert allocated(peak=True) == COUNT * SIZE
    while tensors:
        assert allocated() == len(tensors) * SIZE
        tensors.popitem()
    assert allocated() == 0


def test_tensors_share_a_segment_and_a_second_load_adds_none(path, allocated):
    def segments():
        return torch.cuda.memory_stats()["segment.large_pool.allocated"]

    before = segments()
    for _ in range(2):
        headrace.torch.load_file(path, "cuda")
        assert segments() == before + 1


def test_an_allocator_that_splits_no_large_segment_is_not_stocked(path):
    script = """
        import sys, torch, headrace.torch
        tensors = headrace.torch.load_file(sys.argv[1], "cuda")
        print(torch.cuda.memory_reserved())
    """
    reserved = run_python(script, path, PYTORCH_CUDA_ALLOC_CONF="max_split_size_mb:32", quiet=False)
    assert int(reserved) == COUNT * SIZE


def test_trim_gives_the_pinned_memory_back(path, expected):
    def usage():
        return headrace.memory_usage()["hip:0" if torch.version.hip else "cuda:0"]

    headrace.torch.load_file(path, "cuda")
    assert 0 < usage()["pinned"] <= 128 * MIB
    headrace.trim()
    assert usage()["pinned"] == 0
    assert_same(headrace.torch.load_file(path, "cuda"), expected)


@pytest.mark.parametrize("side", [False, True], ids=["default stream", "side stream"])
def test_a_reused_block_is_written_after_the_work_that_still_uses_it(path, expected, allocated, side):
    stream = torch.cuda.Stream() if side else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        # Pinning, allocating and loading a kernel can each wait for the device, which would hide a missing wait.
        blocks = list(headrace.torch.load_file(path, "cuda").values())
        torch.cuda._sleep(1)
        blocks[0].fill_(7)
        stream.synchronize()

        addresses = {block.data_ptr() for block in blocks}
        torch.cuda._sleep(BUSY_CYCLES)
        while blocks:
            blocks.pop().fill_(7)
        assert not stream.query()
        tensors = headrace.torch.load_file(path, "cuda")
    torch.cuda.synchronize()
    assert addresses & {tensor.data_ptr() for tensor in tensors.values()}
    assert_same(tensors, expected)


def test_a_model_too_large_raises_torchs_error_and_holds_nothing(path, expected, allocated):
    limit = torch.cuda.memory_reserved() + COUNT * SIZE // 2
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.get_device_properties(0).total_memory)
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError, match=path.name) as held:
            headrace.torch.load_file(path, "cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert held.tb and allocated() == 0 < allocated(peak=True)
    assert_same(headrace.torch.load_file(path, "cuda"), expected)


@pytest.mark.parametrize("when", ["half way", "at the end"])
def test_a_cancelled_load_holds_nothing_and_writes_nothing_more(path, expected, allocated, when):
    def at_an_allocation(count, allocate):
        if when == "half way" and count == COUNT - 1:
            raise KeyboardInterrupt
        return allocate()

    def at_the_end(done, total):
        if done == total:
            raise KeyboardInterrupt

    with Allocations(at_an_allocation), pytest.raises(KeyboardInterrupt) as held:
        headrace.load(path, "cuda", progress=at_the_end)
    assert held.tb and allocated() == 0 < allocated(peak=True)

    reused = [torch.zeros(SIZE, dtype=torch.uint8, device="cuda") for _ in range(COUNT)]
    assert_same(headrace.torch.load_file(path, "cuda"), expected)
    assert not any(block.any() for block in reused)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_load_onto_another_gpu_leaves_the_current_one_current(path, expected):
    tensors = headrace.torch.load_file(path, "cuda:1")
    assert (torch.cuda.current_device(), tensors["t0"].device.index) == (0, 1)
    assert_same(tensors, expected)
