"""The extension's GPU path, on the simulator. It fails a process that ends with a leak or a misuse."""

import hashlib
import os

import pytest

import headrace.torch
from headrace import _native
from headrace._frameworks import torch as _torch
from python_support import BUILD, HERE, MIB, run_python, stored_bytes, write_many

SIMULATOR = BUILD / "sim" / "lib"


@pytest.fixture
def path(tmp_path):
    return write_many(tmp_path / "model.safetensors", 5, 3 * MIB + 1)


def simulate(script, *arguments, profile="h100", **environment):
    assert SIMULATOR.is_dir(), f"{SIMULATOR} is missing: run make, or set HEADRACE_BUILD"
    search = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    settings = {"LD_LIBRARY_PATH": str(SIMULATOR), "HEADRACE_SIM_PROFILE": profile, "PYTHONPATH": search}
    return run_python(script, *arguments, **settings, **environment).splitlines()


@pytest.mark.parametrize("profile", ["h100", "gb10", "mi300", "strix-halo"])
@pytest.mark.parametrize("stream", ["default", "side"])
def test_tensors_arrive_after_the_work_queued_on_the_frameworks_stream(path, profile, stream):
    script = """
        import hashlib, sys, headrace, simulated_framework
        with simulated_framework.Simulated(side_stream=sys.argv[2] == "side") as framework:
            print(*[hashlib.sha256(block.read()).hexdigest() for block in framework.load(sys.argv[1]).values()])
        print(headrace.memory_usage()[framework.device]["staging"] > 0)
    """
    digests = " ".join(hashlib.sha256(content).hexdigest() for content in stored_bytes(path).values())
    assert simulate(script, path, stream, profile=profile) == [digests, "True"]


@pytest.mark.parametrize("profile", ["h100", "mi300"])
def test_reading_ahead_spoils_no_capture_of_another_thread(path, profile):
    script = """
        import ctypes, sys, threading, simulated_framework
        from headrace._loading.catalogue import Catalogue
        from headrace._loading.iterate import iterate_catalogue
        from simulated_framework import Simulated, call

        def walk():
            with Simulated(side_stream=True) as framework:
                opened.set()
                capturing.wait()
                blocks.extend(iterate_catalogue(catalogue, framework, catalogue.tensors, 7 << 20))
                walked.set()
                captured.wait()
                print(len(blocks))
                blocks.clear()

        catalogue, blocks, graph = Catalogue(sys.argv[1]), [], ctypes.c_void_p()
        opened, capturing, walked, captured = (threading.Event() for _ in range(4))
        thread = threading.Thread(target=walk, daemon=True)
        thread.start()
        opened.wait()
        with Simulated(side_stream=True) as engine:
            call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", engine.handle, 0)  # global, as PyTorch's
            capturing.set()
            walked.wait(20)
            call("cuStreamEndCapture", "hipStreamEndCapture", engine.handle, ctypes.byref(graph))
            call("cuGraphDestroy", "hipGraphDestroy", graph)
        captured.set()
        thread.join()
    """
    assert simulate(script, path, profile=profile) == ["5"]


@pytest.mark.parametrize(("no_pinned", "expected"), [("0", "True 0 True"), ("1", "False 0 False")])
def test_pinned_memory_is_reported_and_given_back(path, no_pinned, expected):
    script = """
        import sys, headrace, simulated_framework
        usage = lambda key: headrace.memory_usage()["cuda:0"][key]
        with simulated_framework.Simulated() as framework:
            framework.load(sys.argv[1])
            held = usage("pinned")
            headrace.trim()
            print(held > 0, usage("pinned"), usage("pinned_peak") >= held > 0)
            framework.load(sys.argv[1])
    """
    assert simulate(script, path, HEADRACE_NO_PINNED=no_pinned) == [expected]


def test_a_load_interrupted_half_way_frees_its_tensors_after_their_last_copy(path):
    script = """
        import gc, sys, time, simulated_framework as simulated
        class Interrupted(simulated.Simulated):
            def allocator(self, dtype):
                allocate, turns = super().allocator(dtype), iter(range(5))
                def allocate_or_stop(shape):
                    time.sleep(0.01)  # lets the earlier tensors start to move
                    if next(turns) == 4:
                        raise KeyboardInterrupt
                    return allocate(shape)
                return allocate_or_stop
        with Interrupted(side_stream=True) as framework:
            try:
                framework.load(sys.argv[1])
            except KeyboardInterrupt:
                print(sum(isinstance(each, simulated.Block) for each in gc.get_objects()))
    """
    assert simulate(script, path) == ["0"]


def test_a_driver_failure_is_a_runtime_error_and_the_next_load_works(path):
    script = """
        import ctypes, sys, simulated_framework as simulated
        with simulated.Simulated() as framework:
            symbol = b"cuEventRecord"
            simulated.library.sim_fail_function(symbol, ctypes.c_uint64(2), 0, 0)
            try:
                framework.load(sys.argv[1])
            except RuntimeError as error:
                print(error)
            print(len(framework.load(sys.argv[1])))
    """
    message, count = simulate(script, path)
    assert "cuEventRecord" in message and count == "5"


def test_threads_that_race_to_open_a_device_share_one_handle():
    script = """
        import threading
        from headrace import _native
        start = threading.Barrier(8)
        # No open handle has the name "cuda", so each thread opens its own before it learns whether it was first.
        threads = [threading.Thread(target=lambda: (start.wait(), _native.open_device("cuda"))) for _ in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(*_native.open_devices())
    """
    assert simulate(script) == ["cuda:0"]


def test_a_forked_child_has_the_cpu_and_a_clear_error_for_the_gpu(path):
    script = """
        import os, sys, warnings, headrace, simulated_framework
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
        with simulated_framework.Simulated() as framework:
            framework.load(sys.argv[1])
            if os.fork() == 0:
                assert headrace.memory_usage() == {}
                try:
                    framework.load(sys.argv[1])
                except RuntimeError as error:
                    print(error)
                print(len(headrace.numpy.load_file(sys.argv[1])), flush=True)
                os._exit(0)
            os.wait()
    """
    message, count = simulate(script, path)
    assert "fork" in message and count == "5"


@pytest.mark.parametrize("device", ["cuda:1", "hip:1", 1])
def test_a_rocm_build_of_torch_is_given_the_hip_device(monkeypatch, device):
    opened = []
    monkeypatch.setattr(_torch, "_GPU_KIND", "hip")
    monkeypatch.setattr(_native, "open_device", opened.append)
    assert _torch.Torch(device).device == "hip:1"
    assert opened == ["hip:1"]


def test_a_build_of_torch_for_the_cpu_alone_says_so(monkeypatch, path):
    monkeypatch.setattr(_torch, "_GPU_KIND", None)
    with pytest.raises(RuntimeError, match=r"cuda:0 is absent: PyTorch .* was built without it"):
        headrace.torch.load_file(path, "cuda")
