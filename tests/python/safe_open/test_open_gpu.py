"""safe_open, the iterator and DLPack on a real GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from open_support import common, same

import headrace

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
DEVICE = "cuda:0"
COUNT, SIZE = 24, 2 * common.MIB


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    layout = {f"t{i}": ("I32", [512, 1024]) for i in range(COUNT)}
    return common.write(tmp_path_factory.mktemp("open") / "model.safetensors", layout)


@pytest.fixture(scope="module")
def expected(path):
    return headrace.load(path, "cpu")


@pytest.fixture
def mixed(tmp_path):
    layout = {f"{t}{s}": (t, s) for t in ("F32", "BF16", "F16", "U8") for s in ([], [64, 33], [0, 2])}
    return common.write(tmp_path / "mixed.safetensors", layout)


def test_safe_open_gives_tensors_and_slices_and_frees_what_is_not_taken(path, expected):
    gc.collect()
    before = torch.cuda.memory_allocated()
    with headrace.safe_open(path, "pt", DEVICE) as file:
        for name in file.keys()[:10]:
            assert file.get_tensor(name).device == torch.device(DEVICE)
        assert torch.cuda.memory_allocated() > before
    assert torch.cuda.memory_allocated() == before

    file = headrace.safe_open(path, "pt", DEVICE)
    for name in sorted(expected):
        same(file.get_tensor(name), expected[name])
    for index in (np.s_[100:200], np.s_[:, 256:512], np.s_[::3, -1], np.s_[[7, 3]], np.s_[:, torch.tensor([5, 2])]):
        assert torch.equal(file.get_slice("t3")[index].cpu(), expected["t3"][index])


def test_the_iterator_keeps_to_its_budget(path):
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert sum(1 for _ in headrace.iterate(path, DEVICE, budget=4 * SIZE)) == COUNT
    assert torch.cuda.max_memory_allocated() - before < 7 * SIZE  # the loop holds the last one while it gets the next
    assert torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("stream_count", [1, 2])
def test_a_dropped_tensor_is_not_overwritten_while_the_callers_stream_reads_it(path, expected, stream_count):
    streams = [torch.cuda.Stream() for _ in range(stream_count)]
    copies = {name: torch.empty_like(tensor, device=DEVICE) for name, tensor in expected.items()}
    torch.cuda.synchronize()
    pairs = headrace.iterate(path, DEVICE, budget=3 * SIZE)
    for step in range(COUNT):
        with torch.cuda.stream(streams[step // 4 % stream_count]):
            name, tensor = next(pairs)
            torch.cuda._sleep(10_000_000)
            copies[name].copy_(tensor)
            del tensor
    torch.cuda.synchronize()
    common.assert_same(copies, expected)


def test_loading_ahead_does_not_wait_for_work_that_was_queued_later(path):
    headrace.load(path, DEVICE)  # pins the slots, which may wait for the whole device
    torch.cuda._sleep(50_000_000)
    pairs = headrace.iterate(path, DEVICE, budget=COUNT * SIZE)
    held = [next(pairs)]  # both halves are now planned
    torch.cuda._sleep(1_000_000_000)
    later = torch.cuda.current_stream().record_event()
    held += pairs
    assert (len(held), later.query()) == (COUNT, False)
    torch.cuda.synchronize()


def test_loading_ahead_spoils_no_capture_of_another_thread(path, expected):
    graph, counter = torch.cuda.CUDAGraph(), torch.zeros(1, device=DEVICE)
    with (
        ThreadPoolExecutor(1) as pool,
        torch.cuda.graph(graph),
    ):  # which empties the cache, so each tensor is new memory
        counter += 1
        loaded = pool.submit(lambda: dict(headrace.iterate(path, DEVICE, budget=4 * SIZE))).result()
    graph.replay()
    assert counter.item() == 1
    common.assert_same(loaded, expected)


def check_consumer(path, framework, to_numpy):
    def held():
        return headrace.memory_usage().get(DEVICE, {"device": 0})["device"]

    before, wanted = held(), headrace.load(path, framework="numpy")
    with headrace.safe_open(path, framework) as file:
        walked = {name: file.get_tensor(name) for name in file.offset_keys()}
        same(to_numpy(file.get_slice("U8[64, 33]")[3:9, ::-2]), wanted["U8[64, 33]"][3:9, ::-2])
    for arrays in (walked, headrace.load(path, DEVICE, framework), dict(headrace.iterate(path, framework=framework))):
        common.assert_same({name: to_numpy(array) for name, array in arrays.items()}, wanted)
    assert held() > before
    return held, before


def test_cupy_takes_the_memory_over_and_gives_it_back(mixed):
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")

    def to_numpy(array):
        assert isinstance(array, cupy.ndarray)
        return array.get()

    held, before = check_consumer(mixed, "cupy", to_numpy)
    assert held() == before


def test_jax_takes_the_memory_over(mixed, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    if jax.default_backend() == "cpu":
        pytest.skip("JAX has no GPU")

    def to_numpy(array):
        assert array.devices() == {jax.devices()[0]}
        return np.array(array)

    check_consumer(mixed, "jax", to_numpy)
