"""from_pretrained through headrace on a real GPU: the same model in no more device memory."""

import gc
from unittest import mock

import pytest
import torch
from hook_support import assert_same, assert_swaps_are_flat, enabled, hooked, logits, save, stock

from headrace import _native

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error:headrace"),
]
GPU = "cuda:0"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        "llama": save(tmp_path_factory.mktemp("llama"), shard="80KB"),
        "mixtral": save(tmp_path_factory.mktemp("mixtral"), "Mixtral", num_local_experts=4),
    }


def with_peak(load, folder, options):
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return load(folder, **options), torch.cuda.max_memory_allocated() - before


@pytest.fixture
def no_collection():
    """A collection in the middle of one load would lower its peak."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collection")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama", {"device_map": "cuda"}),
        ("llama", {"device_map": "auto", "dtype": torch.float32}),
        ("llama", {"device_map": GPU, "dtype": torch.float16}),
        ("llama", {"device_map": {"model": 0, "lm_head": "cpu"}}),
        ("llama", {"device_map": {"model": 0, "lm_head": "disk"}}),
        ("mixtral", {"device_map": GPU}),
    ],
)
def test_the_model_is_the_same_and_needs_no_more_device_memory(folders, kind, options, tmp_path):
    options = {**options, "offload_folder": tmp_path}
    expected, allowed = with_peak(stock, folders[kind], options)
    (model, moved), peak = with_peak(hooked, folders[kind], options)
    assert "model.embed_tokens.weight" in moved
    assert ("lm_head.weight" in moved) == isinstance(options["device_map"], str)
    assert peak <= allowed
    assert_same(model, expected)
    if kind == "llama":  # the experts' sums are not deterministic
        assert torch.equal(logits(model, GPU), logits(expected, GPU))


def test_a_load_waits_for_earlier_work_on_the_callers_stream(folders):
    expected = stock(folders["llama"], device_map=GPU)
    with torch.cuda.stream(torch.cuda.Stream()):
        scratch = torch.empty(1 << 20, dtype=torch.uint8, device=GPU)
        scratch.fill_(0)  # loading a kernel for the first time may wait for the device
        torch.cuda._sleep(500_000_000)
        scratch.fill_(255)
        del scratch  # the model gets this block while the fill is still to come
        model, moved = hooked(folders["llama"], device_map=GPU)
    torch.cuda.synchronize()
    assert moved
    assert_same(model, expected)


def test_a_hundred_swaps_leave_memory_descriptors_and_threads_flat_on_the_gpu(tmp_path):
    save(tmp_path, num_hidden_layers=1, vocab_size=16384)
    assert_swaps_are_flat(tmp_path, GPU, 4 << 20)


@pytest.mark.parametrize("move", [lambda model: model.to("cuda"), lambda model: model.cuda()])
def test_a_model_that_was_loaded_on_the_cpu_moves_through_headrace(folders, move):
    with enabled(), mock.patch.object(_native, "copy", wraps=_native.copy) as copy:
        model = move(stock(folders["llama"]))
    assert copy.call_count == 1 and len(copy.call_args.args[-1]) >= len(model.state_dict())
    assert_same(model, stock(folders["llama"]).to("cuda"))
