"""Bad files and bad arguments: the kind of error, what it says, and that nothing stays allocated."""

import gc
import json
import pickle
import struct
import sys
import tracemalloc

import pytest
import safetensors
import safetensors.numpy
import torch

import headrace.numpy
import headrace.torch
from headrace import HeadraceError
from python_support import MIB, Allocations, run_python, write, write_many

both_modules = pytest.mark.parametrize("module", [headrace.torch, headrace.numpy], ids=["torch", "numpy"])
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")


@pytest.fixture
def path(tmp_path):
    return write_many(tmp_path / "model.safetensors", 4, 100)


def raw(size, **entries):
    text = json.dumps({n: {"dtype": d, "shape": s, "data_offsets": o} for n, (d, s, o) in entries.items()}).encode()
    return struct.pack("<Q", len(text)) + text + bytes(size)


BAD_FILES = {
    "empty": b"",
    "truncated": raw(3, a=("U8", [4], [0, 4])),
    "overlap": raw(6, a=("U8", [4], [0, 4]), b=("U8", [4], [2, 6])),
    "overflowing shape": raw(0, a=("U8", [2**40, 2**40, 0], [0, 0])),
    "unknown dtype": raw(4, a=("f32", [1], [0, 4])),
    "lfs pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 548105171\n",
    "html": b"<!DOCTYPE html><html><body>Not found</body></html>",
    "pickle": pickle.dumps({"weight": [1.0] * 20}, protocol=2),
    "index": json.dumps({"metadata": {}, "weight_map": {"a": "other.safetensors"}}).encode(),
}


@both_modules
@pytest.mark.parametrize("content", BAD_FILES.values(), ids=BAD_FILES)
def test_what_safetensors_refuses_is_refused_with_the_file_named(path, module, content):
    path.write_bytes(content)
    with pytest.raises(safetensors.SafetensorError):
        safetensors.numpy.load_file(path)
    with pytest.raises(HeadraceError, match=path.name):
        module.load_file(path)


@both_modules
@pytest.mark.parametrize("name", ["absent.safetensors", "model.safetensors/below", "model.safetensors\0"])
def test_a_missing_file_is_file_not_found(path, module, name):
    with pytest.raises(FileNotFoundError, match="safetensors"):
        module.load_file(f"{path.parent}/{name}")


@both_modules
def test_a_folder_is_an_os_error_that_says_what_to_use(path, module):
    with pytest.raises(OSError, match=r"headrace\.load takes a folder"):
        module.load_file(path.parent)


@both_modules
def test_bad_arguments_raise_what_safetensors_raises(path, module):
    with pytest.raises(HeadraceError, match="backend 'read'"):
        module.load_file(path, backend="read")
    with pytest.raises(TypeError, match="backend"):
        module.load_file(path, backend=None)
    with pytest.raises(TypeError, match="PathLike"):
        module.load_file(0)


@pytest.mark.parametrize("device", [-1, 1.5, "CPU", "cpu:0", "auto", "mps", b"cpu", torch.device("meta")], ids=repr)
def test_an_unknown_device_is_refused(path, device):
    with pytest.raises(HeadraceError, match=r"device .* is invalid"):
        headrace.torch.load_file(path, device)


@pytest.mark.parametrize("device", ["cuda:x", "cuda:", "cuda:-1"])
def test_a_malformed_index_is_a_value_error(path, device):
    with pytest.raises(ValueError, match="a number must follow"):
        headrace.torch.load_file(path, device)


@without_gpu
@pytest.mark.parametrize("device", ["cuda", 0, "cuda:1", "hip:0", torch.device("cuda")], ids=repr)
def test_an_absent_gpu_is_an_error_and_never_the_cpu(path, device):
    with pytest.raises(RuntimeError, match=r"(?i)cuda|hip"):
        headrace.torch.load_file(path, device)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"framework": "mlx"}, HeadraceError, "framework 'mlx'"),
        ({"framework": "numpy", "device": "cuda:0"}, HeadraceError, "always on the CPU"),
        ({"names": ["t0", "absent"]}, HeadraceError, "absent"),
        ({"names": "t0"}, TypeError, "not one string"),
        ({"names": [0]}, TypeError, "must be a str"),
        ({"progress": True}, TypeError, "callable"),
    ],
)
def test_load_refuses_bad_options(path, options, kind, message):
    with pytest.raises(kind, match=message):
        headrace.load(path, **options)


@pytest.mark.parametrize(
    ("entry", "kind", "message"),
    [
        (("F6_E2M3", [4]), HeadraceError, "no type for F6_E2M3"),
        (("F6_E3M2", [0]), HeadraceError, "no type for F6_E3M2"),
        (("F4", [2, 3]), HeadraceError, "last dimension is odd"),
        (("F32", [0, 2**64 - 1]), ValueError, "cannot hold the shape"),
    ],
)
def test_what_torch_cannot_hold_is_refused_before_any_allocation(path, entry, kind, message):
    write(path, {"first": ("U8", [MIB]), "odd\x1bone": entry})
    with Allocations() as allocations:
        with pytest.raises(kind, match=rf"{path.name}: tensor 'odd\\x1[bB]one' .*{message}"):
            headrace.torch.load_file(path)
        assert allocations.count == 0
        headrace.load(path, "cpu", names=["first"])
        assert allocations.count == 1


@pytest.mark.parametrize(
    ("entry", "kind", "message"),
    [
        (("F6_E2M3", [4]), HeadraceError, "no type for F6_E2M3"),
        (("F4", [2]), HeadraceError, "no type for F4"),
        (("U8", [1] * 65), ValueError, "65 dimensions"),
        (("F32", [0, 2**64 - 1]), ValueError, "dimension"),
        (("F32", [0, 2**40, 2**40]), ValueError, "too big"),
    ],
)
def test_what_numpy_cannot_hold_is_refused_before_any_allocation(path, entry, kind, message):
    write(path, {"first": ("U8", [8 * MIB]), "last": entry}, sparse=True)
    tracemalloc.start()
    try:
        with pytest.raises(kind, match=rf"{path.name}: tensor 'last' .*{message}"):
            headrace.numpy.load_file(path)
        assert tracemalloc.get_traced_memory()[1] < 8 * MIB
    finally:
        tracemalloc.stop()


def test_numpy_asks_for_ml_dtypes_when_it_is_missing(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert len(headrace.numpy.load_file(path)) == 4
    write(path, {"half": ("BF16", [2])})
    with pytest.raises(TypeError, match=r"'half' .*pip install .*ml_dtypes"):
        headrace.numpy.load_file(path)


def test_numpy_refuses_pytorchs_bits_with_advice_that_helps(tmp_path):
    torch.save({"raw": torch.zeros(4, dtype=torch.uint8).view(torch.bits8)}, tmp_path / "raw.pt")
    with pytest.raises(headrace.HeadraceError, match=r"'raw' .*no type for BITS8.*framework=.torch"):
        headrace.load(tmp_path / "raw.pt", framework="numpy")


def live_tensors():
    return sum(type(each) is torch.Tensor and each.numel() > 0 for each in gc.get_objects())


@pytest.mark.parametrize("replace", [lambda t: t[:-1].clone(), lambda t: t.to("meta")], ids=["short", "no memory"])
def test_memory_of_the_wrong_size_is_never_written(path, replace):
    with Allocations(lambda _, new: replace(new())), pytest.raises(RuntimeError, match="it needs 100 bytes"):
        headrace.torch.load_file(path)


def test_torchs_out_of_memory_error_names_the_file_and_holds_no_tensor(path):
    def fail_the_third(count, allocate):
        if count == 3:
            raise torch.OutOfMemoryError("Tried to allocate 100 bytes")
        return allocate()

    gc.collect()
    before = live_tensors()
    with Allocations(fail_the_third), pytest.raises(torch.OutOfMemoryError) as held:
        headrace.torch.load_file(path)
    assert live_tensors() == before
    held.match(rf"{path.name}: tensor 't2' does not fit on cpu: Tried to allocate 100 bytes")


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_a_tensor_larger_than_memory_is_a_memory_error(path, framework):
    write(path, {"fits": ("U8", [MIB]), "huge": ("U8", [1 << 40])}, sparse=True)
    script = """
        import importlib, resource, sys
        module = importlib.import_module(f"headrace.{sys.argv[2]}")
        resource.setrlimit(resource.RLIMIT_AS, (1 << 39, 1 << 39))  # holds even where the kernel overcommits
        try:
            module.load_file(sys.argv[1])
        except MemoryError as error:
            print(error)
    """
    assert f"{path}: tensor 'huge' cannot be loaded" in run_python(script, path, framework)


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_a_model_larger_than_memory_is_refused_before_any_byte_moves(path, framework):
    def moved(done, total):
        pytest.fail("the load began, and the kernel would have ended it")

    write(path, {f"t{i}": ("U8", [1 << 30]) for i in range(1 << 13)}, sparse=True)
    with pytest.raises(MemoryError, match=rf"{path.name}: tensor 't\d+' cannot be loaded: .* {1 << 43} bytes"):
        headrace.load(path, "cpu", framework, progress=moved)


def test_a_bad_setting_is_named(path):
    script = """
        import sys, headrace.numpy
        try:
            headrace.numpy.load_file(sys.argv[1])
        except ValueError as error:
            print(error)
    """
    assert "HEADRACE_THREADS" in run_python(script, path, HEADRACE_THREADS="many")
