"""Handing memory over through DLPack: to NumPy and PyTorch as witnesses, to JAX on the CPU, and on the simulator."""

import os

import numpy as np
import pytest
import torch
from open_support import common

import headrace
from headrace._frameworks import dlpack as _dlpack

SIMULATOR = common.BUILD / "sim" / "lib"


def held():
    return headrace.memory_usage().get("cpu", {"device": 0})["device"]


@pytest.mark.parametrize("consume", [np.from_dlpack, torch.from_dlpack, lambda b: torch.from_dlpack(b.__dlpack__())])
def test_the_consumer_owns_the_memory_until_it_lets_go(consume):
    before = held()
    block = _dlpack.Block("cpu", "I16", (2, 3, 4))
    address, array = block.data_ptr(), np.asarray(consume(block))
    with pytest.raises(BufferError, match="new owner"):
        block.__dlpack__()
    del block
    assert (array.ctypes.data, array.dtype, array.shape, array.strides) == (address, "int16", (2, 3, 4), (24, 8, 2))
    assert held() == before + 48
    del array
    assert held() == before


@pytest.mark.parametrize("export", [lambda b: b, lambda b: b.__dlpack__(), lambda b: b.__dlpack__(max_version=(1, 0))])
def test_memory_that_nobody_takes_is_freed(export):
    before = held()
    untaken = export(_dlpack.Block("cpu", "U8", (100,)))
    assert held() == before + 100
    del untaken
    assert held() == before


@pytest.mark.parametrize("shape", [(5,), (-2, -2), (1 << 62, 4, 1 << 62)])
def test_a_shape_that_is_not_the_buffers_is_refused(shape):
    block = _dlpack.Block("cpu", "U8", (4,))
    block.shape = shape
    with pytest.raises(BufferError, match="shape"):
        block.__dlpack__()


def test_jax_gets_every_type_in_a_python_without_pytorch(tmp_path):
    """In its own process, as JAX's threads would make later forks unsafe."""
    dtypes = [dtype for dtype in common.TORCH_DTYPES if dtype != "F4"]
    layout = {f"{dtype}{shape}": (dtype, shape) for dtype in dtypes for shape in ([], [4, 3], [0, 2])}
    script = """
        import sys, warnings
        sys.modules["torch"] = None
        import headrace, jax, numpy as np, pytest
        path, odd = sys.argv[1:]
        expected = headrace.load(path, framework="numpy")

        def check(arrays, wanted=expected):
            assert list(arrays) == list(wanted)
            for name, array in arrays.items():
                assert isinstance(array, jax.Array), name
                assert (array.dtype, array.shape) == (wanted[name].dtype, wanted[name].shape), name
                assert np.asarray(array).tobytes() == wanted[name].tobytes(), name

        file = headrace.safe_open(path, "flax")
        with jax.enable_x64(True), warnings.catch_warnings(action="error"):
            check(headrace.load(path, framework="jax"))
            check(dict(headrace.iterate(path, jax.devices()[0], "jax", budget=200)))
            check({name: file.get_tensor(name) for name in file.offset_keys()})
            check(file.get_tensors())
        for index in (np.s_[1:, ::2], np.s_[::-1], np.s_[jax.numpy.array([3, 1]), 0], np.s_[2:2]):
            check({"": file.get_slice("I16[4, 3]")[index]}, {"": expected["I16[4, 3]"][index]})
        name = "F16[4, 3]"
        part = headrace.load(path, {"": "cpu"}, "jax", names=[name], slices={name: 2}, dtype=jax.numpy.float16)
        check(part, {name: expected[name][2]})
        for name in ("I64[4, 3]", "U64[4, 3]"):
            with pytest.raises(headrace.HeadraceError, match="past JAX's 32 bits: set JAX_ENABLE_X64"):
                file.get_tensor(name)
        small = {"unsigned": np.array([2**32 - 1], np.uint64), "signed": np.array([-(2**31), 7])}
        headrace.numpy.save_file(small, f"{path}.small")
        narrowed = {name: array.astype(array.dtype.kind + "4") for name, array in small.items()}
        check(headrace.load(f"{path}.small", framework="jax"), narrowed)
        with pytest.raises(headrace.HeadraceError, match="JAX takes no F4"):
            headrace.load(odd, framework="jax")
        for device, error in ("cuda:0", RuntimeError), ("cuda:x", ValueError), ("tpu", headrace.HeadraceError):
            with pytest.raises(error, match="device"):
                headrace.load(path, device, "jax")
        survivor = file.get_tensor("F32[4, 3]")  # is freed after the device closes
    """
    path = common.write(tmp_path / "model.safetensors", layout)
    common.run_python(script, path, common.write(tmp_path / "odd", {"a": ("F4", [2])}), JAX_PLATFORMS="cpu")


@pytest.mark.parametrize(("profile", "device", "kind"), [("h100", "cuda:0", 2), ("mi300", "hip:0", 10)])
def test_blocks_on_a_simulated_gpu_hold_the_files_bytes_and_are_freed(tmp_path, profile, device, kind):
    assert SIMULATOR.is_dir(), f"{SIMULATOR} is missing: run make, or set HEADRACE_BUILD"
    script = """
        import ctypes, sys, headrace, simulated_framework
        from headrace._frameworks import dlpack as _dlpack
        from headrace._loading import iterate as _iterate
        from headrace._loading import catalogue as _catalogue

        class Witness(_dlpack.Consumer):
            def deliver(self, block):
                content = ctypes.create_string_buffer(block.nbytes)
                address, size = ctypes.c_void_p(block.data_ptr()), ctypes.c_size_t(block.nbytes)
                assert simulated_framework.library.sim_peek(address, content, size) & 1
                return content.raw.hex(), block.__dlpack_device__()[0], block.__dlpack__()

        catalogue = _catalogue.Catalogue(sys.argv[1])
        pairs = _iterate.iterate_catalogue(catalogue, Witness(sys.argv[2]), catalogue.tensors, 64)
        for _ in range(10):
            print(*next(pairs)[1][:2])
        pairs.close()
        print(headrace.memory_usage()[sys.argv[2]]["device"])
    """
    path = common.write_many(tmp_path / "model.safetensors", 20, 8)
    search = os.pathsep.join(filter(None, [str(common.HERE), os.environ.get("PYTHONPATH")]))
    settings = {"LD_LIBRARY_PATH": str(SIMULATOR), "HEADRACE_SIM_PROFILE": profile, "PYTHONPATH": search}
    expected = [f"{content.hex()} {kind}" for content in common.stored_bytes(path).values()]
    assert common.run_python(script, path, device, **settings).splitlines() == [*expected[:10], "0"]
