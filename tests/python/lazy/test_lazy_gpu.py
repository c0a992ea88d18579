"""Lazy tensors on a real GPU: their order on its streams, its memory, and graphs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from lazy_support import assert_same, count_traffic, load_rank, save_layers

import headrace

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = "cuda:0"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("layers") / "model.safetensors"
    return path, save_layers(path, layers=24, width=512, experts=4)


@pytest.mark.parametrize(("ranks", "dtype"), [(1, torch.float32), (2, torch.bfloat16), (4, torch.float32)])
def test_a_rank_gets_its_shares_while_the_ring_is_reused(model, ranks, dtype, monkeypatch):
    traffic = count_traffic(monkeypatch)
    kept, counted = load_rank(*model, ranks - 1, ranks, GPU, dtype)
    assert kept == counted and traffic["late"] < traffic["all"]


def test_a_busy_stream_orders_each_copy_after_its_earlier_work_and_before_its_later(model):
    path, stored = model
    targets = {name: torch.empty_like(tensor, device=GPU) for name, tensor in stored.items()}
    later = {}
    with torch.cuda.stream(torch.cuda.Stream()), headrace.lazy(path) as tensors:
        for name, tensor in tensors.items():
            torch.cuda._sleep(500_000)
            targets[name].fill_(7)
            later[name] = targets[name].copy_(tensor).clone()
    torch.cuda.synchronize()
    for name, tensor in stored.items():
        assert_same(later[name], tensor)


def test_threads_with_streams_of_their_own_copy_at_once(model):
    def load(tensor):
        with torch.cuda.stream(torch.cuda.Stream()):
            return tensor.to(GPU).cpu()

    path, stored = model
    with headrace.lazy(path) as tensors, ThreadPoolExecutor(4) as pool:
        for name, tensor in zip(tensors, pool.map(load, tensors.values()), strict=True):
            assert_same(tensor, stored[name])


def test_a_refill_reaches_a_captured_graph_within_two_percent_of_the_memory(model):
    path, stored = model
    parameters = {name: torch.zeros_like(tensor, device=GPU) for name, tensor in stored.items()}
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = torch.stack([parameter.max() for parameter in parameters.values()])
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with headrace.lazy(path) as tensors:
        for name, tensor in tensors.items():
            parameters[name].copy_(tensor)
    graph.replay()
    assert before == torch.cuda.memory_allocated() < torch.cuda.max_memory_allocated() <= 1.02 * before
    assert output.tolist() == [tensor.max().item() for tensor in stored.values()]


def test_a_copy_within_a_capture_is_refused_and_the_next_one_works(model):
    path, stored = model
    target = torch.zeros(512, device=GPU)
    with headrace.lazy(path) as tensors:
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            target.add_(1)
            with pytest.raises(Exception, match="captur"):
                target.copy_(tensors["layers.0.norm"])
        assert_same(target.copy_(tensors["layers.0.norm"]), stored["layers.0.norm"])
