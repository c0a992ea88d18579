"""What engines do with lazy tensors, and how many bytes that takes."""

import copy
import gc
import io
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import gguf
import numpy as np
import pytest
import torch
from lazy_support import assert_same, count_traffic, load_rank, save_layers
from safetensors.torch import save_file

import headrace
from headrace._lazy import ahead
from headrace._lazy.link import Link

pytestmark = pytest.mark.usefixtures("both_ways")
torch.manual_seed(0)
STORED = {"w": torch.randn(8, 12), "b": torch.randn(12).half(), "scale": torch.tensor(0.5), "none": torch.ones(0, 3)}


@pytest.fixture
def path(tmp_path):
    save_file(STORED, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_the_mapping_and_its_views_read_nothing(path):
    with headrace.lazy(path) as tensors:
        assert tensors.keys() == STORED.keys() and "w" in tensors and tensors.get("x") is None
        for name, tensor in tensors.items():
            assert (tensor.shape, tensor.dtype, tensor.device) == (
                STORED[name].shape,
                STORED[name].dtype,
                STORED[name].device,
            )
        w = tensors["w"]
        assert w is tensors["w"]
        w.narrow(0, 1, 4).t()[2:].split(2)[1].unsqueeze(0).contiguous().half().view(-1)
        torch.empty(8, 12, device="meta").copy_(w), w.to("meta"), torch.zeros_like(w), w.new_zeros(2)
        assert not w.is_pinned() and w.is_same_size(torch.full_like(w, 2))
        assert tensors.bytes_read == 0


LOADERS = {
    "narrow": (lambda p, t: p.data.narrow(1, 2, 3).copy_(t["w"].narrow(1, 6, 3)), 8 * 3 * 4),
    "index": (lambda p, t: p.data[3].copy_(t["w"][5]), 12 * 4),
    "assign": (lambda p, t: p.data.__setitem__(..., t["w"]), 96 * 4),
    "scalar": (lambda p, t: p.data.__setitem__((1, 1), t["scale"]), 4),
    "item": (lambda p, t: p.data.fill_(t["w"][2, 3].item()), 4),
    "broadcast": (lambda p, t: p.data.copy_(t["b"]), 12 * 2),
    "expand": (lambda p, t: p.data.copy_(t["b"].expand(8, 12)), 12 * 2),
    "contiguous": (lambda p, t: p.data[:2, :8].copy_(t["w"].t().contiguous()[4:6]), 16 * 4),
    "heads": (lambda p, t: p.data[:4].copy_(t["w"].view(2, 2, 2, 12).transpose(0, 1).reshape(8, 12)[4:]), 48 * 4),
    "two casts": (lambda p, t: p.data[:2].copy_(t["w"].to(torch.float16)[:2]), 24 * 4),
    "to": (lambda p, t: p.data[0].copy_(t["w"][1].to("cpu", torch.bfloat16, copy=True)), 12 * 4),
    "arithmetic": (lambda p, t: p.data[:, 0].copy_(t["w"][:, 7] * 2), 8 * 4),
    "empty": (lambda p, t: p.data[:0, :3].copy_(t["none"]), 0),
}


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("loader", LOADERS)
def test_a_loader_gets_its_values_and_reads_only_their_bytes(path, loader, inference):
    load, size = LOADERS[loader]
    ours, theirs = (torch.nn.Parameter(torch.zeros(8, 12, dtype=torch.bfloat16)) for _ in range(2))
    load(theirs, STORED)
    with torch.inference_mode(inference), torch.device("meta"), headrace.lazy(path) as tensors:
        load(ours, tensors)
        assert_same(ours, theirs)
    assert tensors.bytes_read == size


def test_mistakes_raise_what_they_raise_for_plain_tensors(path):
    with headrace.lazy(path) as tensors:
        for target in (torch.zeros(8, 11), torch.zeros(12).expand(8, 12), torch.zeros(8, 12, requires_grad=True)):
            with pytest.raises(RuntimeError) as expected:
                target.copy_(STORED["w"])
            with pytest.raises(RuntimeError) as caught:
                target.copy_(tensors["w"])
            assert str(caught.value) == str(expected.value)
        with pytest.raises(KeyError):
            tensors["x"]


def test_ways_out_of_pytorch_give_the_bytes(path):
    def saved(tensor):
        torch.save(tensor, file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()))

    for way in (saved, copy.deepcopy, torch.from_dlpack, lambda t: torch.from_numpy(np.asarray(t))):
        with headrace.lazy(path) as tensors:
            result = way(tensors["w"][2:])
        assert type(result) is torch.Tensor
        assert_same(result, STORED["w"][2:])
    with headrace.lazy(path) as tensors:
        assert repr(tensors["b"]) == repr(STORED["b"]) and f"{tensors['scale']:.2f}" == "0.50"
        with pytest.raises(RuntimeError, match="data pointer"):
            torch.utils.dlpack.to_dlpack(tensors["w"])


def test_a_parameter_made_of_a_lazy_tensor_trains_and_is_not_read_again_and_again(path):
    with headrace.lazy(path) as tensors:
        ours, theirs = torch.nn.Parameter(tensors["w"]), torch.nn.Parameter(STORED["w"].clone())
        for weight in (ours, theirs):
            for _ in range(10):
                (weight * weight).sum().backward()
            torch.optim.SGD([weight], 0.1).step()
        assert_same(ours, theirs)
        assert tensors.bytes_read <= 3 * theirs.nbytes


def test_kept_tensors_give_the_version_that_was_opened_and_then_let_go_of_the_file(path):
    def is_open():
        gc.collect()
        return any(str(path) in os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))

    with headrace.lazy(path) as tensors:
        kept = dict(tensors)
    save_file({"w": torch.zeros(8, 12)}, path.with_name("new"))
    path.with_name("new").replace(path)
    assert_same(kept["w"][1:3].clone(), STORED["w"][1:3])
    with pytest.raises(headrace.HeadraceError, match="closed"):
        tensors["w"]
    assert is_open()
    del kept
    assert not is_open()


def test_a_file_that_is_cut_short_fails_each_read_but_spares_a_copy_made_in_the_block(path):
    with headrace.lazy(path) as tensors:
        kept, cast = tensors["w"], tensors["w"].half()
    with headrace.lazy(path) as tensors:
        os.truncate(path, 16)
        for tensor in (tensors["w"], tensors["b"], kept):
            with pytest.raises((headrace.HeadraceError, OSError), match=r"model\.safetensors"):
                tensor.clone()
    assert_same(cast, STORED["w"].half())


def test_quantized_tensors_are_bytes_that_can_be_sliced_anywhere(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    blocks = gguf.quantize(np.random.default_rng(0).random((4, 64), np.float32), gguf.GGMLQuantizationType.Q8_0)
    writer.add_tensor("w", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    with headrace.lazy(tmp_path / "model.gguf") as tensors:
        assert_same(tensors["w"][1:, 3:40].clone(), torch.from_numpy(blocks)[1:, 3:40])


def test_nothing_is_written_after_ctrl_c_and_the_next_copy_works(tmp_path):
    save_file({"w": (stored := torch.ones(32 << 20, dtype=torch.uint8))}, tmp_path / "model.safetensors")
    target = torch.zeros_like(stored)
    with headrace.lazy(tmp_path) as tensors:
        with mock.patch.object(Link, "settle", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
            target.view(-1, 2).t().copy_(tensors["w"].view(2, -1))  # a transposition takes its time
        target.zero_()
        time.sleep(0.05)
        assert not target.any()
        assert torch.equal(target.copy_(tensors["w"]), stored)


def test_a_forked_child_reads_on_its_own(path):
    with headrace.lazy(path) as tensors:
        tensors["b"].clone()
        if (child := os.fork()) == 0:
            try:
                signal.alarm(20)
                os._exit(int(tensors["w"].tolist() != STORED["w"].tolist()))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def traffic(monkeypatch):
    """The CPU reads ahead as a GPU does."""

    def create(load, entries, device, stream):
        return ahead.ReadAhead(load, entries, device, stream, sent.get("ring", 48 << 10) * ahead._SHARE)

    sent = count_traffic(monkeypatch)
    monkeypatch.setattr(ahead, "_SMALLEST_RING", 1)
    monkeypatch.setattr(ahead.ReadAhead, "create", create)
    monkeypatch.setattr(Link, "_stream", lambda _: 0)
    return sent


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("ring", [3 << 10, 20 << 10, 200 << 10])
def test_reading_ahead_guesses_a_ranks_shares_and_sends_no_others(tmp_path, traffic, ranks, ring):
    traffic["ring"] = ring
    stored = save_layers(tmp_path / "model.safetensors", experts=4)
    kept, counted = load_rank(tmp_path, stored, ranks - 1, ranks, "cpu")
    assert kept == counted <= traffic["all"] <= kept + (ring if ranks == 1 else 0)  # it first guesses whole tensors
    assert traffic["late"] <= (kept // 8 if ring > 3 * 64 << 10 else kept - ring)


TARGETS = {
    "columns": lambda x: torch.zeros(len(x), 3 * x.shape[1], dtype=x.dtype)[:, 5 : 5 + x.shape[1]],
    "turned": lambda x: torch.zeros(x.shape[::-1], dtype=x.dtype).t(),
    "cast": lambda x: torch.zeros(x.shape, dtype=torch.float64),
}
VIEWS = (lambda x: x[3:], lambda x: x.t()[1::2], lambda x: x.view(torch.int16)[:, 7:], lambda x: x[1].expand(40, 50))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("ring", [3 << 10, 40 << 10])
def test_any_view_reaches_any_target_while_reading_ahead(tmp_path, traffic, target, ring):
    traffic["ring"] = ring
    stored = {f"{layer}.{kind}": torch.randn(37, 50) for layer in range(6) for kind in "abcd"}
    save_file(stored, tmp_path / "model.safetensors")
    with headrace.lazy(tmp_path) as tensors:
        for name, view in zip(tensors, VIEWS * 6, strict=True):
            expected = TARGETS[target](view(stored[name])).copy_(view(stored[name]))
            assert_same(TARGETS[target](expected).copy_(view(tensors[name])), expected)


def test_a_tensor_that_cannot_be_loaded_is_not_read_ahead(tmp_path, traffic):
    stored = {f"{layer}.w": torch.randn(8, 8, dtype=torch.complex64) for layer in range(4)}
    torch.save(stored | {"2.w": stored["2.w"].conj()}, tmp_path / "model.pt")
    with headrace.lazy(tmp_path / "model.pt") as tensors:
        for name in ("0.w", "1.w", "3.w"):
            assert_same(torch.empty_like(stored[name]).copy_(tensors[name]), stored[name])


ORDERS = {
    "backwards": lambda names: list(names)[::-1],
    "shuffled": lambda names: [list(names)[i] for i in torch.randperm(len(names))],
    "a pipeline's stage": lambda names: [name for name in names if 8 <= int(name.split(".")[1]) < 24],
    "twice": lambda names: [*names, *names],
}


@pytest.mark.parametrize("order", ORDERS)
def test_wrong_guesses_change_no_result_and_cost_at_most_a_tenth(tmp_path, traffic, order):
    stored = save_layers(tmp_path / "model.safetensors", layers=32)
    traffic["ring"] = 24 << 10
    kept, counted = load_rank(tmp_path, stored, 1, 2, "cpu", order=ORDERS[order])
    assert kept == counted <= traffic["all"] <= 1.1 * kept


def test_threads_copy_at_once(tmp_path, traffic):
    stored = save_layers(tmp_path / "model.safetensors", layers=16)
    with headrace.lazy(tmp_path) as tensors, ThreadPoolExecutor(4) as pool:
        copies = {name: pool.submit(torch.empty_like(stored[name]).copy_, tensor) for name, tensor in tensors.items()}
    for name, tensor in stored.items():
        assert_same(copies[name].result(), tensor)
    assert tensors.bytes_read == sum(tensor.nbytes for tensor in stored.values())
