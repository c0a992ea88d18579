"""safe_open and the loading of bytes, against safetensors' own."""

import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from open_support import KIB, Ledger, common, count_batches, same

import headrace
import headrace.numpy
import headrace.torch
from headrace._loading import safe_open as _safe_open

SIZE, COUNT = 4 * KIB, 200
seeded = settings(derandomize=True, database=None, deadline=None)
texts = st.text(max_size=4).filter(lambda text: text != "__metadata__")
shapes = st.lists(st.integers(0, 4), max_size=4)
DTYPES = {"pt": [dtype for dtype in common.TORCH_DTYPES if dtype != "F4"], "np": common.NUMPY_DTYPES}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("open")


@pytest.fixture
def path(tmp_path):
    """Its names' order, in which t10 comes before t2, is not that of its bytes."""
    return common.write_many(tmp_path / "model.safetensors", COUNT, SIZE)


@pytest.fixture
def ledger(monkeypatch):
    return Ledger(monkeypatch)


def anew(folder):
    """safetensors may still map the last file of this name."""
    (folder / "model.safetensors").unlink(missing_ok=True)
    return folder / "model.safetensors"


@pytest.mark.parametrize("framework", ["pt", "np"])
@settings(seeded, max_examples=40)
@given(data=st.data(), metadata=st.none() | st.dictionaries(texts, texts, max_size=3))
def test_every_call_gives_what_safetensors_gives(folder, framework, data, metadata):
    layout = data.draw(st.dictionaries(texts, st.tuples(st.sampled_from(DTYPES[framework]), shapes), min_size=1))
    tensors = headrace.torch.load_file(common.write(anew(folder), layout))
    safetensors.torch.save_file(tensors, path := anew(folder), metadata)
    backend = data.draw(st.sampled_from(["mmap", "pread"]))

    with headrace.safe_open(path, framework, backend=backend) as ours, safetensors.safe_open(path, framework) as theirs:
        assert (ours.keys(), ours.metadata()) == (theirs.keys(), theirs.metadata())
        assert ours.offset_keys() == list(ours.get_tensors())
        common.assert_same(ours.get_tensors(), theirs.get_tensors())
        for name in theirs.keys() + data.draw(st.lists(st.sampled_from(theirs.keys()))) + theirs.offset_keys():
            same(ours.get_tensor(name), theirs.get_tensor(name))
            part, expected = ours.get_slice(name), theirs.get_slice(name)
            assert (part.get_shape(), part.get_dtype()) == (expected.get_shape(), expected.get_dtype())
        module = headrace.torch if framework == "pt" else headrace.numpy
        common.assert_same(module.load(path.read_bytes()), theirs.get_tensors())


def indices(framework):
    array = torch.tensor if framework == "pt" else np.array
    kinds = [torch.int64, torch.int32, torch.uint8] if framework == "pt" else [np.int64, np.int32, np.uint8]
    positions = st.integers(-3, 2) | st.integers(-7, 7)
    bounds = st.none() | st.integers(-7, 7) | st.sampled_from([-(1 << 40), 1 << 40])
    lists = st.lists(positions, max_size=3)
    masks = st.lists(st.booleans(), min_size=3, max_size=4)
    item = st.one_of(
        positions,
        positions.map(np.int64),
        st.builds(slice, bounds, bounds, st.none() | st.integers(1, 3)),
        st.builds(slice, bounds, bounds, st.integers(-3, 0)),
        st.sampled_from([None, ..., slice(None), True, 1.5]),
        lists,
        lists.map(lambda values: array(values, dtype=kinds[0])[:, None]),
        st.builds(lambda values, kind: array(values, dtype=kind), st.lists(st.integers(0, 2)), st.sampled_from(kinds)),
        positions.map(array),
        masks | masks.map(array),
    )
    return item | st.lists(item, max_size=4).map(tuple)


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
@pytest.mark.parametrize("framework", ["pt", "np"])
def test_an_index_means_what_it_means_on_the_whole_tensor(folder, framework):
    layout = {str(shape): ("I16", shape) for shape in ([], [5], [4, 3], [3, 0, 4], [3, 4, 5], [4, 3, 3, 6])}
    path = common.write(anew(folder), layout)
    ours, wholes = headrace.safe_open(path, framework), safetensors.safe_open(path, framework).get_tensors()

    @settings(seeded, max_examples=300)
    @given(indices(framework))
    def check(index):
        for name, whole in wholes.items():
            try:
                expected = whole[index]
            except (IndexError, ValueError, TypeError, RuntimeError):
                with pytest.raises((IndexError, ValueError, TypeError, RuntimeError)):
                    ours.get_slice(name)[index]
                continue
            actual = ours.get_slice(name)[index]
            assert (actual.dtype, actual.shape, actual.tolist()) == (expected.dtype, expected.shape, expected.tolist())

    check()


@pytest.mark.parametrize("index", [4, -5, (0, 0, 0), [0, 4], slice(None, None, -1), slice(None, None, 0)], ids=str)
def test_a_bad_index_raises_what_pytorch_raises(tmp_path, index):
    file = headrace.safe_open(common.write(tmp_path / "m.safetensors", {"a": ("F32", [4, 3])}), "pt")
    with pytest.raises((IndexError, ValueError)) as expected:
        file.get_tensor("a")[index]
    with pytest.raises(expected.type):
        file.get_slice("a")[index]


@pytest.mark.parametrize(
    ("index", "elements"),
    [
        (np.s_[7], 100),
        (np.s_[..., 10:20], 1000),
        (np.s_[::10, None, -1], 10),
        (np.s_[20:10:-2], 500),
        (np.s_[[12, 10], 5:7], 6),
        (np.s_[:, np.array([-1, 98])], 200),
    ],
    ids=str,
)
def test_an_index_loads_only_the_box_that_it_needs(tmp_path, ledger, index, elements):
    file = headrace.safe_open(common.write(tmp_path / "m.safetensors", {"a": ("U8", [100, 100])}), "np")
    part = file.get_slice("a")[index]
    assert ledger.allocated == elements
    same(part, file.get_tensor("a")[index])


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
@pytest.mark.parametrize("framework", ["pt", "np"])
@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.uint16, np.int64, np.uint64])
def test_a_list_of_numpys_integers_means_what_it_means_to_the_framework(tmp_path, framework, kind):
    file = headrace.safe_open(common.write(tmp_path / "m.safetensors", {"a": ("I16", [2, 3])}), framework)

    def outcome(indexed):
        try:
            return indexed[[kind(1), kind(0)]].tolist()
        except (IndexError, TypeError, RuntimeError) as error:
            return type(error)

    assert outcome(file.get_slice("a")) == outcome(file.get_tensor("a"))


def test_one_slice_makes_no_table_of_all_the_tensors(tmp_path):
    count = 20_000
    lazy = headrace.safe_open(common.write_many(tmp_path / "m.safetensors", count, 4), "np").get_slice("t9000")
    lazy[:1]
    tracemalloc.start()
    try:
        assert len(lazy[:2]) == 2
        assert tracemalloc.get_traced_memory()[1] < count
    finally:
        tracemalloc.stop()


def test_types_that_safetensors_fails_on_can_be_sliced_and_loaded_from_bytes(tmp_path):
    path = common.write(tmp_path / "m.safetensors", {"a": ("F4", [3, 8]), "b": ("F8_E8M0", [2])})
    part = headrace.safe_open(path, "pt").get_slice("a")
    assert (part.get_shape(), part[1:, 1:3].shape) == ([3, 8], (2, 2))
    stored = common.stored_bytes(path)
    assert common.bytes_of(part[1:, 1:3]) == stored["a"][5:7] + stored["a"][9:11]
    assert {name: common.bytes_of(t) for name, t in headrace.torch.load(path.read_bytes()).items()} == stored


def closed(module, path):
    with module.safe_open(path, "np") as file:
        return file


MISTAKES = {
    "no file": lambda module, path: module.safe_open(path.with_name("absent"), "pt"),
    "a folder": lambda module, path: module.safe_open(path.parent, "pt"),
    "no checkpoint": lambda module, path: module.safe_open(__file__, "pt"),
    "no path": lambda module, path: module.safe_open(3, "pt"),
    "framework": lambda module, path: module.safe_open(path, "other"),
    "framework's type": lambda module, path: module.safe_open(path, 1),
    "device": lambda module, path: module.safe_open(path, "pt", "meta"),
    "NumPy on a GPU": lambda module, path: module.safe_open(path, "np", "cuda"),
    "backend": lambda module, path: module.safe_open(path, "pt", backend="other"),
    "tensor": lambda module, path: module.safe_open(path, "pt").get_tensor("absent"),
    "slice": lambda module, path: module.safe_open(path, "pt").get_slice("absent"),
    "name's type": lambda module, path: module.safe_open(path, "pt").get_tensor(1),
    "closed keys": lambda module, path: closed(module, path).keys(),
    "closed offset_keys": lambda module, path: closed(module, path).offset_keys(),
    "closed metadata": lambda module, path: closed(module, path).metadata(),
    "closed get_tensor": lambda module, path: closed(module, path).get_tensor("t0"),
    "closed get_tensors": lambda module, path: closed(module, path).get_tensors(),
    "closed get_slice": lambda module, path: closed(module, path).get_slice("t0"),
    "no bytes": lambda module, path: module.torch.load(b""),
    "cut bytes": lambda module, path: module.numpy.load(path.read_bytes()[:-1]),
    "text for bytes": lambda module, path: module.torch.load(str(path)),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_raises_the_kind_of_error_that_safetensors_raises(path, mistake):
    with pytest.raises((safetensors.SafetensorError, OSError, TypeError)) as theirs:
        MISTAKES[mistake](safetensors, path)
    with pytest.raises(headrace.SafetensorError if theirs.type is safetensors.SafetensorError else theirs.type):
        MISTAKES[mistake](headrace, path)


def test_bad_bytes_are_called_the_data_and_leave_no_descriptor(path):
    headrace.inspect(path)  # the first opening leaves one descriptor, for watches
    descriptors = len(os.listdir("/proc/self/fd"))
    with pytest.raises(headrace.HeadraceError, match=r"^the data") as caught:
        headrace.numpy.load(path.read_bytes()[:-1])
    assert len(os.listdir("/proc/self/fd")) == descriptors, caught


def test_slices_outlive_the_file_and_then_load_nothing_ahead(path, ledger):
    with headrace.safe_open(path, "np") as file:
        parts = {name: file.get_slice(name) for name in file.offset_keys()[:20]}
    del file
    stored = common.stored_bytes(path)
    assert all(part[...].tobytes() == stored[name] for name, part in parts.items())
    assert ledger.allocated == 20 * SIZE


def test_each_call_gives_a_fresh_tensor(path):
    file, stored = headrace.safe_open(path, "pt"), common.stored_bytes(path)
    names = file.keys()[:20]
    for name in names + sorted(names * 2):
        tensor = file.get_tensor(name)
        assert common.bytes_of(tensor) == stored[name]
        tensor.zero_()


@pytest.mark.parametrize("order", ["keys", "offset_keys"])
@pytest.mark.parametrize("through_slices", [False, True])
def test_a_walk_through_the_file_is_loaded_ahead_in_batches(path, ledger, monkeypatch, order, through_slices):
    loads = count_batches(monkeypatch)
    with headrace.safe_open(path, "np") as file:
        get = (lambda name: file.get_slice(name)[:]) if through_slices else file.get_tensor
        assert {name: get(name).tobytes() for name in getattr(file, order)()} == common.stored_bytes(path)
    assert len(loads) < 30
    assert ledger.allocated < 1.1 * COUNT * SIZE


def test_scattered_requests_load_nothing_else(path, ledger):
    file = headrace.safe_open(path, "np")
    for name in ("t0", "t50", "t7", "t7", "t120"):
        file.get_tensor(name)
    assert ledger.allocated == 5 * SIZE


@pytest.mark.parametrize(("name", "ahead"), [("a", 200), ("z", 0)])
def test_a_large_first_tensor_is_followed_by_a_quarter_as_much(tmp_path, ledger, monkeypatch, name, ahead):
    layout = {"a": ("U8", [1000])} | {f"t{i}": ("U8", [100]) for i in range(9)} | {"z": ("U8", [1000])}
    path = common.write(tmp_path / "m.safetensors", layout)
    monkeypatch.setattr(_safe_open, "LARGE_OPENING", 1000)
    with headrace.safe_open(path, "np") as file:
        assert file.get_tensor(name).tobytes() == common.stored_bytes(path)[name]
        assert ledger.alive == ahead
    assert ledger.alive == 0


def test_loading_ahead_grows_with_what_was_taken_up_to_a_limit(path, ledger, monkeypatch):
    monkeypatch.setattr(_safe_open, "MAX_WINDOW", 32 * SIZE)
    file = headrace.safe_open(path, "np")
    for taken, name in enumerate(file.keys()[:50], 1):
        file.get_tensor(name)
        assert ledger.alive <= min(4 * taken, 32) * SIZE
    assert ledger.alive >= 16 * SIZE


def test_a_caller_who_starts_to_skip_most_tensors_stops_paying_for_them(path, ledger):
    file, stored = headrace.safe_open(path, "np"), common.stored_bytes(path)
    for name in file.keys()[:4] + file.keys()[4::4]:
        assert file.get_tensor(name).tobytes() == stored[name]
    assert ledger.allocated < 80 * SIZE


@pytest.mark.parametrize("ending", ["close", "drop", "jump"])
def test_what_was_loaded_ahead_and_not_taken_is_freed(path, ledger, ending):
    file = headrace.safe_open(path, "np")
    for name in file.keys()[:10]:
        file.get_tensor(name)
    assert ledger.alive > 0
    if ending == "close":
        file.__exit__(None, None, None)
    elif ending == "jump":
        file.get_tensor("t99")
    else:
        del file
    assert ledger.alive == 0


@pytest.mark.parametrize("call", ["Load.add", "Load.take"])
def test_a_file_still_gives_every_tensor_after_ctrl_c(path, ledger, call):
    def interrupt(_frame, event, function):
        if event == "c_return" and function.__qualname__ == call:
            raise KeyboardInterrupt  # where Python notices a signal that came during the call

    file, stored = headrace.safe_open(path, "np"), common.stored_bytes(path)
    names = file.keys()
    for name in names[:10]:
        file.get_tensor(name)
    at = 10
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            while True:
                file.get_tensor(names[at])
                at += 1
    finally:
        sys.setprofile(None)
    assert all(file.get_tensor(name).tobytes() == stored[name] for name in names[at:])
    assert ledger.alive == 0


def test_a_tensor_that_cannot_be_loaded_does_not_spoil_its_neighbours(tmp_path):
    layout = {f"t{i:02}": ("F6_E2M3" if i == 10 else "U8", [64]) for i in range(20)}
    path = common.write(tmp_path / "m.safetensors", layout)
    file = headrace.safe_open(path, "pt")
    for name, content in common.stored_bytes(path).items():
        if name == "t10":
            with pytest.raises(headrace.SafetensorError, match="t10"):
                file.get_tensor(name)
        else:
            assert common.bytes_of(file.get_tensor(name)) == content


def test_threads_may_share_a_file(path, ledger):
    stored = common.stored_bytes(path)
    with headrace.safe_open(path, "np") as file, ThreadPoolExecutor(4) as pool:
        names = file.keys() * 3
        assert list(pool.map(lambda name: file.get_tensor(name).tobytes(), names)) == [stored[n] for n in names]
    assert ledger.alive == 0
