"""load_file against safetensors' own."""

import inspect
import weakref

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace.numpy
import headrace.torch
from python_support import MIB, NUMPY_DTYPES, TORCH_DTYPES, assert_same, bytes_of, stored_bytes, write

PAIRS = {"torch": (headrace.torch, safetensors.torch), "numpy": (headrace.numpy, safetensors.numpy)}
both_frameworks = pytest.mark.parametrize(("ours", "reference"), PAIRS.values(), ids=PAIRS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def shapes_of(dtype):
    shapes = {"matrix": [3, 6], "empty": [2, 0, 4], "long": [4098], "scalar": []}
    return {name: (dtype, shape) for name, shape in shapes.items() if shape or dtype != "F4"}


@both_frameworks
def test_arguments_are_those_of_safetensors(ours, reference):
    def parameters(module):
        return [(p.name, p.kind, p.default) for p in inspect.signature(module.load_file).parameters.values()]

    assert parameters(ours) == parameters(reference)


@pytest.mark.parametrize("dtype", TORCH_DTYPES)
def test_torch_loads_each_dtype_as_safetensors_does(path, dtype):
    write(path, shapes_of(dtype))
    assert_same(headrace.torch.load_file(path), safetensors.torch.load_file(path))


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, "BF16"])
def test_numpy_loads_each_dtype_as_safetensors_does(path, dtype):
    write(path, shapes_of(dtype))
    assert_same(headrace.numpy.load_file(path), safetensors.numpy.load_file(path))


@pytest.mark.parametrize("dtype", [dtype for dtype in TORCH_DTYPES if dtype.startswith("F8")])
def test_numpy_gives_f8_the_values_that_torch_does(path, dtype):
    write(path, shapes_of(dtype))
    arrays = headrace.numpy.load_file(path)
    assert {name: bytes_of(array) for name, array in arrays.items()} == stored_bytes(path)
    for name, tensor in safetensors.torch.load_file(path).items():
        np.testing.assert_array_equal(arrays[name].astype(np.float32), tensor.float().numpy(), strict=True)


def checkpoints(dtypes):
    def paired(entry):
        dtype, shape = entry
        return (dtype, [*shape, 2]) if dtype == "F4" else entry

    names = st.text(max_size=8).filter(lambda name: name != "__metadata__")
    entries = st.tuples(st.sampled_from(dtypes), st.lists(st.integers(0, 9), max_size=4)).map(paired)
    return st.dictionaries(names, entries, max_size=12)


@pytest.mark.parametrize(("framework", "dtypes"), [("torch", TORCH_DTYPES), ("numpy", NUMPY_DTYPES)])
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(data=st.data(), seed=st.integers(0, 1000), padding=st.integers(0, 8))
def test_any_valid_file_loads_as_in_safetensors(tmp_path_factory, framework, dtypes, data, seed, padding):
    ours, reference = PAIRS[framework]
    tensors = data.draw(checkpoints(dtypes))
    path = write(tmp_path_factory.mktemp("any") / "any.safetensors", tensors, seed=seed, padding=padding)
    assert_same(ours.load_file(path), reference.load_file(path))


@both_frameworks
@pytest.mark.parametrize("backend", ["mmap", "pread"])
def test_a_file_from_the_reference_writer_loads_across_chunks(path, ours, reference, backend):
    generator = np.random.default_rng(0)
    arrays = {f"big{i}": generator.integers(0, 256, 9 * MIB + i, np.uint8) for i in range(3)}
    arrays |= {f"small{i}": generator.standard_normal(i % 50, np.float32) for i in range(3000)}
    safetensors.numpy.save_file(arrays, path, metadata={"format": "np"})
    assert_same(ours.load_file(str(path), backend=backend), reference.load_file(path))


@both_frameworks
def test_a_file_is_loaded_whatever_its_name(tmp_path, ours, reference):
    path = write(tmp_path / "mod\u00e8le.json", shapes_of("F32"))
    expected = reference.load_file(path)
    assert_same(ours.load_file(path), expected)
    assert_same(ours.load_file(path.rename(tmp_path / "not utf-8 \udcff")), expected)


def test_torch_takes_every_shape_that_safetensors_does(path):
    write(path, {"wide": ("F32", [0, 2**40, 2**40]), "widest": ("U8", [0, 2**63 - 1]), "deep": ("I16", [1] * 70)})
    assert_same(headrace.torch.load_file(path), safetensors.torch.load_file(path))


def test_arrays_are_ordinary_and_own_their_memory(path):
    write(path, shapes_of("F32") | {"half": ("BF16", [5])}, padding=1)
    before = path.read_bytes()
    arrays = headrace.numpy.load_file(path)
    assert arrays["half"].dtype == ml_dtypes.bfloat16
    for array in arrays.values():
        assert type(array) is np.ndarray and array.base is None
        assert array.flags.owndata and array.flags.writeable and array.flags.aligned and array.flags.c_contiguous
        array[...] = 1
    assert path.read_bytes() == before


def test_each_tensor_has_its_own_storage_and_is_freed_alone(path):
    write(path, shapes_of("BF16") | {"pairs": ("F4", [2, 8])})
    tensors = headrace.torch.load_file(path)
    for name in list(tensors):
        tensor = tensors.pop(name)
        assert tensor.is_contiguous() and not tensor.requires_grad and tensor._base is None
        assert tensor.untyped_storage().nbytes() == tensor.nbytes
        watch = weakref.ref(tensor)
        del tensor
        assert watch() is None


@pytest.mark.parametrize("device", ["cpu", None, torch.device("cpu"), torch.device("cpu", 0)], ids=repr)
def test_the_cpu_can_be_named_in_each_way(path, device):
    write(path, shapes_of("F32"))
    assert_same(headrace.torch.load_file(path, device), safetensors.torch.load_file(path))


def test_a_default_device_does_not_move_the_tensors(path):
    write(path, shapes_of("F32"))
    with torch.device("meta"):
        tensors = headrace.torch.load_file(path)
    assert_same(tensors, safetensors.torch.load_file(path))


def test_every_dtype_loads_when_new_tensors_are_filled(path):
    write(path, {dtype: (dtype, [4, 8]) for dtype in TORCH_DTYPES} | {"empty": ("F4", [0])})
    torch.use_deterministic_algorithms(True)
    try:
        tensors = headrace.torch.load_file(path)
    finally:
        torch.use_deterministic_algorithms(False)
    assert_same(tensors, safetensors.torch.load_file(path))
