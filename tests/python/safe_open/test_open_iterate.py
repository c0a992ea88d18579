"""headrace.iterate: its order, its budget, and how it ends."""

import gc
import json
import os

import pytest
import torch
from open_support import KIB, Ledger, common, count_batches

import headrace
from headrace._frameworks import numpy as _numpy
from headrace._loading.catalogue import Catalogue
from headrace._loading.iterate import iterate_catalogue
from headrace._loading.read_ahead import ReadAhead

SIZE, COUNT = 4 * KIB, 40


@pytest.fixture
def path(tmp_path):
    return common.write_many(tmp_path / "model.safetensors", COUNT, SIZE)


@pytest.fixture
def ledger(monkeypatch):
    return Ledger(monkeypatch)


def arrays(path, **options):
    return headrace.iterate(path, framework="numpy", **options)


def contents(pairs):
    return [(name, common.bytes_of(tensor)) for name, tensor in pairs]


@pytest.mark.parametrize("framework", ["torch", "numpy"])
@pytest.mark.parametrize("budget", [0, 1, 100, 5000, 1 << 70])
def test_it_yields_what_load_returns_and_held_tensors_stay_valid(tmp_path, framework, budget):
    shapes = [[3, 5], [], [0, 2], [700], [1], [0], [64, 9]]
    tensors = {f"{dtype}{i}": (dtype, shape) for dtype in ("F32", "BF16", "U8") for i, shape in enumerate(shapes)}
    path = common.write(tmp_path / "model.safetensors", tensors)
    held = dict(headrace.iterate(path, "cpu", framework, budget=budget))
    common.assert_same(held, headrace.load(path, "cpu", framework))
    assert dict(contents(held.items())) == common.stored_bytes(path)


class Streamed(_numpy.NumPy):
    """Stands in for PyTorch on a GPU, as far as loading ahead can tell."""

    def __init__(self):
        self.current, self.adopted = 0, 0

    def stream(self):
        return self.current

    def adopt(self, tensor, stream):
        self.adopted += stream != self.current
        return tensor


def test_a_tensor_that_was_allocated_for_another_stream_is_adopted(path, monkeypatch):
    framework, catalogue, batches = Streamed(), Catalogue(path), count_batches(monkeypatch)
    pairs = iterate_catalogue(catalogue, framework, catalogue.tensors, 8 * SIZE)
    first = [next(pairs) for _ in range(4)]
    assert framework.adopted == 0

    framework.current = 1
    assert contents([*first, *pairs]) == list(common.stored_bytes(path).items())
    assert (len(batches), framework.adopted) == (COUNT // 4, 8)


@pytest.mark.parametrize("first_mode", [False, True])
def test_every_type_and_shape_is_loaded_ahead_and_has_the_mode_in_which_it_is_taken(tmp_path, monkeypatch, first_mode):
    layout = {f"{dtype}{shape}": (dtype, shape) for dtype in common.TORCH_DTYPES for shape in ([3, 4], [0, 2])}
    path = common.write(tmp_path / "m.safetensors", {"first": ("U8", [1])} | layout | {"scalar": ("F32", [])})
    batches, pairs = count_batches(monkeypatch), headrace.iterate(path, "cpu")
    with torch.inference_mode(first_mode):
        held = dict([next(pairs)])
    with torch.inference_mode(not first_mode):
        held |= pairs
    assert len(batches) == 1
    assert [name for name, tensor in held.items() if tensor.is_inference() == first_mode] == ["first"]
    common.assert_same(held, headrace.load(path, "cpu"))


def test_names_come_once_each_in_the_order_given(path):
    stored = common.stored_bytes(path)
    assert contents(arrays(path, names=["t9", "t2", "t9", "t30"])) == [(n, stored[n]) for n in ("t9", "t2", "t30")]
    assert list(arrays(path, names=[])) == []


def test_it_crosses_shards_and_gives_unlisted_tensors_on_request(tmp_path):
    common.write(tmp_path / "1.safetensors", {"a": ("U8", [3]), "extra": ("U8", [2])})
    common.write(tmp_path / "2.safetensors", {"b": ("U8", [3])})
    index = {"metadata": {}, "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.warns(headrace.CheckpointWarning) as caught:
        assert list(dict(arrays(tmp_path))) == ["a", "b"]
        assert list(dict(arrays(tmp_path, include_unlisted=True))) == ["a", "extra", "b"]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"budget": -1}, ValueError),
        ({"budget": 1.5}, TypeError),
        ({"names": "t1"}, TypeError),
        ({"names": ["t1", "absent"]}, headrace.HeadraceError),
        ({"device": "cuda:0"}, headrace.HeadraceError),
    ],
)
def test_the_call_itself_refuses_bad_arguments(path, options, error):
    with pytest.raises(error):
        arrays(path, **options)


@pytest.mark.parametrize("tensors_ahead", [0, 1, 3, 16])
def test_it_loads_ahead_up_to_the_budget_and_no_further(path, ledger, tensors_ahead):
    pairs = arrays(path, budget=tensors_ahead * SIZE)
    assert ledger.allocated == 0
    for taken in range(1, COUNT + 1):
        next(pairs)
        assert min((tensors_ahead + 1) // 2, COUNT - taken) * SIZE <= ledger.alive <= tensors_ahead * SIZE
    assert ledger.peak <= (tensors_ahead + 1) * SIZE
    assert ledger.allocated == COUNT * SIZE


def test_a_tensor_beyond_the_budget_is_loaded_alone_when_asked_for(tmp_path, ledger):
    path = common.write(tmp_path / "m.safetensors", {"a": ("U8", [10]), "big": ("U8", [5000]), "b": ("U8", [10])})
    pairs = arrays(path, budget=100)
    next(pairs)
    assert ledger.alive == 0
    assert contents(pairs) == list(common.stored_bytes(path).items())[1:]


def test_what_a_large_tensor_leaves_of_the_budget_is_loaded_behind_it(tmp_path, monkeypatch):
    layout = {"big": ("U8", [80])} | {f"t{i}": ("U8", [10]) for i in range(9)}
    pairs = arrays(common.write(tmp_path / "m.safetensors", layout), budget=100)
    batches, add = [], ReadAhead._add
    monkeypatch.setattr(ReadAhead, "_add", lambda reader, *ends: batches.append(ends) or add(reader, *ends))
    next(pairs)
    assert batches == [(0, 1), (1, 3), (3, 8), (8, 10)]


def test_a_budget_beyond_the_free_memory_still_yields_everything(path, ledger):
    ledger.capacity = 3 * SIZE
    assert contents(arrays(path, budget=32 * SIZE)) == list(common.stored_bytes(path).items())


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_abandoning_it_leaves_no_tensor_thread_or_descriptor(path, ledger, ending):
    headrace.inspect(path)  # the first opening leaves one descriptor, for watches
    descriptors = len(os.listdir("/proc/self/fd"))
    pairs = arrays(path, budget=16 * SIZE)
    kept = next(pairs)[1]
    if ending == "close":
        pairs.close()
    else:
        del pairs
    assert (ledger.alive, len(os.listdir("/proc/self/fd"))) == (SIZE, descriptors)
    assert kept.tobytes() == common.stored_bytes(path)["t0"]


def test_the_collector_ends_it(path, ledger):
    cycle = [arrays(path, budget=16 * SIZE)]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    gc.collect()
    assert ledger.alive == 0


def test_an_error_comes_at_the_tensor_that_has_it(tmp_path, ledger):
    path = common.write(tmp_path / "m.safetensors", {"a": ("U8", [4]), "odd": ("F6_E2M3", [4]), "b": ("U8", [4])})
    pairs = arrays(path)
    assert next(pairs)[0] == "a"
    with pytest.raises(headrace.HeadraceError, match="'odd'") as caught:
        next(pairs)
    assert ledger.alive == 0, caught


def test_a_file_that_changes_midway_is_an_error(path):
    pairs = arrays(path, budget=4 * SIZE)
    next(pairs)
    os.truncate(path, 100)
    with pytest.raises(headrace.HeadraceError, match=r"model\.safetensors"):
        list(pairs)


def test_a_forked_child_carries_on_and_an_exit_midway_is_quiet(path):
    script = """
        import os, signal, sys, warnings, headrace

        warnings.simplefilter("ignore", DeprecationWarning)
        expected = headrace.load(sys.argv[1], framework="numpy")
        pairs = headrace.iterate(sys.argv[1], framework="numpy", budget=65536)
        next(pairs)
        if not os.fork():
            signal.alarm(20)
            print(sum((array == expected[name]).all() for name, array in pairs), flush=True)
            sys.exit()
        print(os.wait()[1])
    """
    assert common.run_python(script, path).split() == [str(COUNT - 1), "0"]


def test_a_child_can_list_tensors_though_another_thread_was_listing_some(path):
    script = """
        import os, signal, sys, threading, warnings, headrace

        warnings.simplefilter("ignore", DeprecationWarning)
        inside, forked, list_tensors = threading.Event(), threading.Event(), headrace._native.list_tensors
        walk = lambda: len(list(headrace.iterate(sys.argv[1], framework="numpy")))
        headrace._native.list_tensors = lambda handle: (inside.set(), forked.wait(), list_tensors(handle))[2]
        threading.Thread(target=walk).start()
        inside.wait()
        if not os.fork():
            signal.alarm(5)
            headrace._native.list_tensors = list_tensors
            print(walk(), flush=True)
            os._exit(0)
        os.wait()
        forked.set()
    """
    assert common.run_python(script, path).split() == [str(COUNT)]
