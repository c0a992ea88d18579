"""headrace.iterate: its order, its budget, and how it ends."""

import json
import os
import threading

import pytest
from open_support import KIB, Ledger, common, count_loads, helpers, settle

import headrace
from headrace._frameworks import numpy as _numpy
from headrace._frameworks import torch as _torch
from headrace._loading import catalogue as _catalogue
from headrace._loading import iterate as _iterate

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
        self.current, self.adopted, self.queued_work = 0, 0, threading.Event()

    def stream(self):
        return self.current

    def fence(self):
        return self.queued_work.wait

    def adopt(self, tensor):
        self.adopted += 1


def test_with_streams_the_caller_allocates_and_nothing_is_written_before_its_fence(path, ledger, monkeypatch):
    framework, catalogue, loads = Streamed(), _catalogue.Catalogue(path), count_loads(monkeypatch)
    early = []
    timer = threading.Timer(0.1, lambda: (early.extend(loads), framework.queued_work.set()))
    timer.start()
    pairs = _iterate.iterate_catalogue(catalogue, framework, catalogue.tensors, 8 * SIZE)
    first = [next(pairs) for _ in range(4)]
    timer.join()
    assert (early, framework.adopted) == ([], 0)

    framework.current = 1
    assert contents([*first, *pairs]) == list(common.stored_bytes(path).items())
    assert (ledger.on_caller, len(loads), framework.adopted) == (COUNT, COUNT // 4, 8)


def test_with_streams_every_type_and_shape_is_loaded_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(_torch.Torch, "stream", lambda _: 0)
    monkeypatch.setattr(_torch.Torch, "fence", lambda _: lambda: None)
    layout = {f"{dtype}{shape}": (dtype, shape) for dtype in common.TORCH_DTYPES for shape in ([3, 4], [0, 2])}
    path = common.write(tmp_path / "m.safetensors", layout | {"scalar": ("F32", [])})
    loads = count_loads(monkeypatch)
    held = dict(headrace.iterate(path, "cpu"))
    monkeypatch.undo()
    assert len(loads) == 1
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
        settle()
        assert min((tensors_ahead + 1) // 2, COUNT - taken) * SIZE <= ledger.alive <= tensors_ahead * SIZE
    assert ledger.peak <= (tensors_ahead + 1) * SIZE
    assert ledger.allocated == COUNT * SIZE


def test_a_tensor_beyond_the_budget_is_loaded_alone_when_asked_for(tmp_path, ledger):
    path = common.write(tmp_path / "m.safetensors", {"a": ("U8", [10]), "big": ("U8", [5000]), "b": ("U8", [10])})
    pairs = arrays(path, budget=100)
    next(pairs)
    settle()
    assert ledger.alive == 0
    assert contents(pairs) == list(common.stored_bytes(path).items())[1:]


def test_a_budget_beyond_the_free_memory_still_yields_everything(path, ledger):
    ledger.capacity = 3 * SIZE
    assert contents(arrays(path, budget=32 * SIZE)) == list(common.stored_bytes(path).items())


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_abandoning_it_leaves_no_tensor_thread_or_descriptor(path, ledger, ending):
    descriptors = len(os.listdir("/proc/self/fd"))
    pairs = arrays(path, budget=16 * SIZE)
    kept = next(pairs)[1]
    if ending == "close":
        pairs.close()
    else:
        del pairs
    assert (helpers(), ledger.alive, len(os.listdir("/proc/self/fd"))) == ([], SIZE, descriptors)
    assert kept.tobytes() == common.stored_bytes(path)["t0"]


@pytest.mark.parametrize("place", ["on its own thread", "under a lock that its thread needs"])
def test_the_collector_ends_it_without_waiting(path, place):
    script = """
        import faulthandler, gc, sys, threading, headrace
        from headrace._loading.catalogue import Catalogue

        lock, load = threading.Lock(), Catalogue.load

        def held_back(catalogue, framework, names, **options):
            if "t0" not in names:
                with lock:
                    gc.collect()
            return load(catalogue, framework, names, **options)

        faulthandler.dump_traceback_later(30, exit=True)
        gc.disable()
        Catalogue.load = held_back
        with lock:
            cycle = [headrace.iterate(sys.argv[1], framework="numpy", budget=65536)]
            cycle.append(cycle)
            next(cycle[0])
            del cycle
            if "lock" in sys.argv[2]:
                gc.collect()
        for thread in threading.enumerate()[1:]:
            thread.join()
        print(threading.active_count())
    """
    assert common.run_python(script, path, place) == "1\n"


def test_an_error_comes_at_the_tensor_that_has_it(tmp_path, ledger):
    path = common.write(tmp_path / "m.safetensors", {"a": ("U8", [4]), "odd": ("F6_E2M3", [4]), "b": ("U8", [4])})
    pairs = arrays(path)
    assert next(pairs)[0] == "a"
    with pytest.raises(headrace.HeadraceError, match="'odd'") as caught:
        next(pairs)
    assert (helpers(), ledger.alive) == ([], 0), caught


def test_a_file_that_changes_midway_is_an_error(path):
    pairs = arrays(path, budget=4 * SIZE)
    next(pairs)
    os.truncate(path, 100)
    with pytest.raises(headrace.HeadraceError, match=r"model\.safetensors"):
        list(pairs)


def test_it_works_where_no_thread_can_start(path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert contents(arrays(path)) == list(common.stored_bytes(path).items())


def test_a_forked_child_carries_on_and_an_exit_midway_is_quiet(path):
    script = """
        import os, signal, sys, threading, warnings, headrace
        from headrace._loading.catalogue import Catalogue

        warnings.simplefilter("ignore", DeprecationWarning)
        expected = headrace.load(sys.argv[1], framework="numpy")
        forked, load = threading.Event(), Catalogue.load

        def held_back(catalogue, framework, names, **options):
            if "t0" not in names and threading.current_thread() is not threading.main_thread() and parent:
                forked.wait()
            return load(catalogue, framework, names, **options)

        parent, Catalogue.load = True, held_back
        pairs = headrace.iterate(sys.argv[1], framework="numpy", budget=65536)
        next(pairs)
        if not (parent := os.fork()):
            signal.alarm(20)
            print(sum((array == expected[name]).all() for name, array in pairs), flush=True)
            os._exit(0)
        os.wait()
        forked.set()
    """
    assert common.run_python(script, path).split() == [str(COUNT - 1)]
