"""Slices, casts and devices in headrace.load, against NumPy's and PyTorch's own indexing and casts."""

import threading
import time

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from slices_support import F8, TARGETS, assert_same, cast, random_bits

import headrace
from headrace._frameworks import numpy as _numpy
from headrace._frameworks import torch as _torch
from headrace._loading.catalogue import Catalogue, Part, load_groups

DTYPES = [*TARGETS, torch.float8_e4m3fn, torch.uint8, torch.int64, torch.complex64]
SHAPES = [(), (0, 3), (9,), (7, 5), (4, 1, 6), (3, 4, 5, 2), (2, 3, 2, 3, 2)]


def save(folder, tensors):
    save_file(tensors, folder / "model.safetensors")
    return folder / "model.safetensors"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    tensors = {f"{dtype}{shape}": random_bits(shape, dtype) for dtype in DTYPES for shape in SHAPES}
    return save(tmp_path_factory.mktemp("small"), tensors), tensors


@pytest.fixture
def matrices(tmp_path):
    tensors = {"a.weight": random_bits((6, 8), torch.float32), "b.count": torch.arange(12).reshape(3, 4)}
    return save(tmp_path, tensors), tensors


@st.composite
def indices(draw, shape):
    bound = st.none() | st.integers(-11, 11)
    slices = st.builds(slice, bound, bound, st.none() | st.integers(1, 4))
    steps = [draw(slices | st.integers(-length, length - 1) if length else slices) for length in shape]
    begin = draw(st.integers(0, len(steps)))
    if draw(st.booleans()):
        steps[begin : draw(st.integers(begin, len(steps)))] = [...]
    elif draw(st.booleans()):
        del steps[begin:]
    if draw(st.booleans()):
        steps.insert(draw(st.integers(0, len(steps))), None)
    return tuple(steps)


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(data=st.data(), dtype=st.sampled_from([None, *TARGETS]))
def test_a_slice_and_a_cast_give_what_pytorch_gives(small, data, dtype):
    path, tensors = small
    names = data.draw(st.lists(st.sampled_from(sorted(tensors)), min_size=1, max_size=4, unique=True))
    slices = {name: data.draw(indices(tensors[name].shape)) for name in names}
    loaded = headrace.load(path, "cpu", names=names, slices=slices, dtype=dtype)
    assert sorted(loaded) == sorted(names)
    for name in names:
        assert_same(loaded[name], cast(tensors[name], dtype)[slices[name]])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(data=st.data(), shape=st.sampled_from(SHAPES))
def test_a_slice_gives_what_numpy_gives(small, data, shape):
    path, tensors = small
    name, index = f"torch.int64{shape}", data.draw(indices(shape))
    loaded = headrace.load(path, framework="numpy", names=[name], slices={name: index})[name]
    np.testing.assert_array_equal(loaded, tensors[name].numpy()[index], strict=True)


def near_every_half():
    """Each BF16 and F16 as an F32, and the values on and beside the ties after it."""
    halves = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16)
    starts = torch.cat([halves.view(dtype).float() for dtype in (torch.bfloat16, torch.float16)]).view(torch.int32)
    ties = torch.tensor([0] + [(1 << shift) + near for shift in (12, 13, 15, 18, 22) for near in (-1, 0, 1)])
    return (starts[:, None] + ties.int()).view(torch.float32).reshape(-1)


@pytest.fixture(scope="module")
def hard_values(tmp_path_factory):
    halves = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16)
    singles = near_every_half()
    # Beside a tie, where rounding once and rounding through F32 differ.
    doubles = torch.cat(
        [*(singles[::11].double().view(torch.int64) + near for near in (-1, 0, 1)), random_bits((9999,), torch.int64)]
    )
    tensors = {str(dtype): torch.arange(256, dtype=torch.uint8).view(dtype) for dtype in F8}
    tensors |= {str(dtype): halves.clone().view(dtype) for dtype in (torch.float16, torch.bfloat16)}
    tensors |= {"singles": singles, "doubles": doubles.view(torch.float64)}
    return save(tmp_path_factory.mktemp("hard"), tensors), tensors


@pytest.mark.parametrize("dtype", TARGETS)
@pytest.mark.parametrize("code", ["vector", "portable"])
def test_every_narrow_value_and_every_tie_is_cast_as_pytorch_does(hard_values, dtype, code):
    path, tensors = hard_values
    catalogue, framework = Catalogue(path), _torch.Torch("cpu")
    for name, tensor in tensors.items():
        # The vector code needs a destination that is aligned to its elements.
        room = torch.empty(tensor.numel() * dtype.itemsize + 1, dtype=torch.uint8)
        into = room[1:] if code == "portable" else room[:-1]
        catalogue.load(framework, [name], parts={name: Part(dtype=framework.dtype_name(dtype), into=into)})
        assert_same(into.clone().view(dtype), cast(tensor, dtype))


def test_a_cast_ignores_the_callers_flushing_of_subnormals(tmp_path):
    tiny = torch.full((40,), 1e-40, dtype=torch.float64)
    path, expected = save(tmp_path, {"tiny": tiny}), tiny.float()
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormals")
    try:
        loaded = headrace.load(path, "cpu", dtype=torch.float32)["tiny"]
        assert tiny.float().view(torch.int32).sum() == 0
    finally:
        torch.set_flush_denormal(False)
    assert_same(loaded, expected)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_the_shares_of_four_ranks_make_up_a_large_matrix(tmp_path, dtype):
    matrix = random_bits((3001, 1536), torch.float32)
    path, totals = save(tmp_path, {"w": matrix}), []
    for dimension in (0, 1):
        for rank, expected in enumerate(cast(matrix, dtype).chunk(4, dimension)):
            length = -(-matrix.shape[dimension] // 4)
            slices = {"w": (slice(None),) * dimension + (slice(rank * length, (rank + 1) * length),)}
            loaded = headrace.load(path, "cpu", slices=slices, dtype=dtype, progress=lambda _, n: totals.append(n))
            assert_same(loaded["w"], expected)
            assert totals[-1] == expected.nbytes


def test_a_function_gets_each_name_and_shape_and_none_means_whole(matrices):
    path, tensors = matrices
    seen = {}
    loaded = headrace.load(path, "cpu", slices=lambda name, shape: seen.update({name: shape}))
    assert seen == {"a.weight": (6, 8), "b.count": (3, 4)}
    assert_same(loaded["a.weight"], tensors["a.weight"])


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16), "bfloat16", "BF16"])
def test_numpy_takes_a_type_or_its_name_and_integers_are_left_alone(matrices, dtype):
    loaded = headrace.load(matrices[0], framework="numpy", dtype=dtype)
    assert (loaded["a.weight"].dtype, loaded["b.count"].dtype) == (ml_dtypes.bfloat16, np.int64)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"slices": {"a.weight": 6}}, IndexError, "'a.weight': index 6 does not lie in dimension 0"),
        ({"slices": {"a.weight": (0, 0, 0)}}, IndexError, "2 dimensions"),
        ({"slices": {"a.weight": (..., ...)}}, IndexError, "one ellipsis"),
        ({"slices": {"a.weight": slice(None, None, -1)}}, ValueError, "positive"),
        ({"slices": {"a.weight": slice(None, None, 0)}}, ValueError, "zero"),
        ({"slices": {"a.weight": [0, 1]}}, TypeError, "list"),
        ({"slices": {"a.weight": True}}, TypeError, "bool"),
        ({"slices": {"a.weight": torch.tensor([1])}}, TypeError, "Tensor"),
        ({"slices": {"a.wieght": 0}}, headrace.HeadraceError, "no tensor 'a.wieght'"),
        ({"slices": slice(2)}, TypeError, "mapping or a function"),
        ({"dtype": torch.int8}, headrace.HeadraceError, "casts to float64"),
        ({"dtype": torch.float8_e5m2}, headrace.HeadraceError, "casts to float64"),
        ({"device": {"a": "cpu"}}, headrace.HeadraceError, "no device for tensor 'b.count'"),
        ({"device": {"": "cpu", "a.weight": "disk"}}, headrace.HeadraceError, "'disk' is invalid"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(matrices, options, kind, words):
    with pytest.raises(kind, match=words):
        headrace.load(matrices[0], **{"device": "cpu", **options})


def test_pairs_of_f4_are_sliced_as_pytorch_holds_them(tmp_path):
    pairs = random_bits((5, 6), torch.uint8)
    path = save(tmp_path, {"w": pairs.view(torch.float4_e2m1fn_x2)})
    loaded = headrace.load(path, "cpu", slices={"w": np.s_[::2, 1:4]}, dtype=torch.float32)["w"]
    assert loaded.dtype == torch.float4_e2m1fn_x2
    assert_same(loaded.view(torch.uint8), pairs[::2, 1:4])


def test_quantized_blocks_are_sliced_whole_or_refused(tmp_path):
    blocks, path = random_bits((4, 3 * 34), torch.uint8), tmp_path / "model.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", blocks.numpy(), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert_same(headrace.load(path, "cpu", slices={"w": np.s_[1:, 34:]}, dtype="float16")["w"], blocks[1:, 34:])
    for index in (np.s_[:, 32:], np.s_[:, :35], np.s_[:, ::2]):
        with pytest.raises(headrace.HeadraceError, match="Q8_0 packs 32 values into each 34-byte block"):
            headrace.load(path, "cpu", slices={"w": index})
    with pytest.raises(headrace.HeadraceError, match="Q8_0, which cannot become"):
        headrace.load_into({"w": torch.empty(4, 3 * 34)}, path)


def test_the_longest_dotted_prefix_chooses_the_device(matrices):
    path, tensors = matrices
    loaded = headrace.load(path, {"": "cpu", "a": "disk", "a.weight": None, "b.c": "disk"})
    assert list(loaded) == list(headrace.load(path, lambda name: torch.device("cpu"))) == ["b.count", "a.weight"]
    assert_same(loaded["a.weight"], tensors["a.weight"])


def test_existing_memory_takes_a_range_of_bytes_once_all_of_it_is_checked(matrices):
    path, tensors = matrices
    catalogue, flat = Catalogue(path), np.zeros(20, np.uint8)

    def load(second):
        parts = {"b.count": Part(slice(8, 17), as_bytes=True, into=flat[:9]), "a.weight": Part((0, 0), into=second)}
        return catalogue.load(_numpy.NumPy(), parts=parts)

    for bad, words in [(flat[9:12], "needs 4 bytes"), (flat[9:17:2], "contiguous")]:
        with pytest.raises(ValueError, match=words):
            load(bad)
    assert not flat.any()
    load(flat[9:13])
    assert flat.tobytes() == tensors["b.count"].numpy().tobytes()[8:17] + tensors["a.weight"].numpy().tobytes()[
        :4
    ] + bytes(7)


class Hooked(_numpy.NumPy):
    """Stands for another device."""

    def __init__(self, hook):
        self.hook = hook

    def allocator(self, dtype):
        self.hook()
        return super().allocator(dtype)


def test_loads_onto_two_devices_overlap_and_report_as_one(tmp_path):
    path = save(tmp_path, {name: torch.ones(32, dtype=torch.uint8) for name in "abc"})
    first, reports = np.zeros(32, np.uint8), []

    def await_the_first():
        deadline = time.monotonic() + 20
        while not first.any():
            assert time.monotonic() < deadline

    # Two tensors, since one small one moves only when its load is waited for.
    groups = {Hooked(lambda: None): {"c": Part(), "a": Part(into=first)}, Hooked(await_the_first): {"b": Part()}}
    loaded = load_groups(Catalogue(path), groups, lambda *report: reports.append((*report, threading.current_thread())))
    assert list(loaded) == ["a", "b", "c"]
    assert reports[-1] == (96, 96, threading.current_thread())


def test_a_failure_on_one_device_stops_the_other_and_says_what_arrived(matrices):
    first, whole = np.zeros(32, np.uint8), set()
    groups = {Hooked(lambda: None): {"a.weight": Part(0, into=first)}, Hooked(lambda: 1 / 0): {"b.count": Part()}}
    with pytest.raises(ZeroDivisionError):
        load_groups(Catalogue(matrices[0]), groups, None, whole)
    assert whole == ({"a.weight"} if first.any() else set())
