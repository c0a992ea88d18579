"""Living in someone's process: imports, signals, threads, forks and exit."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import headrace.numpy
import headrace.torch
from python_support import MIB, assert_same, run_python, write_many


@pytest.fixture
def path(tmp_path):
    return write_many(tmp_path / "model.safetensors", 8, 3 * MIB)


@pytest.fixture(scope="module")
def countless(tmp_path_factory):
    """Allocation is serial, so this takes a good part of a second to load on any machine."""
    return write_many(tmp_path_factory.mktemp("countless") / "model.safetensors", 150_000, 8)


@pytest.fixture
def traced():
    """Gives the bytes that Python and NumPy have allocated since the test began."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


def test_no_framework_is_imported_until_it_is_used(path):
    script = """
        import sys, headrace
        print(*sorted({"torch", "numpy", "ml_dtypes"} & set(sys.modules)), headrace.memory_usage())
        headrace.numpy.load_file(sys.argv[1])
        print(*sorted({"torch", "numpy", "ml_dtypes"} & set(sys.modules)), *headrace.memory_usage())
    """
    assert run_python(script, path).splitlines() == ["{}", "numpy cpu"]


def test_ctrl_c_stops_a_load_and_frees_its_tensors(path, countless):
    headrace.torch.load_file(path)
    gc.collect()
    blocks = sys.getallocatedblocks()
    over, ended = threading.Event(), []

    def interrupt_once_under_way():
        while not over.wait(0.001):
            if sys.getallocatedblocks() > blocks + 10_000:
                os.kill(os.getpid(), signal.SIGINT)
                return

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    thread = threading.Thread(target=interrupt_once_under_way)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt) as held:
            headrace.load(countless, "cpu", progress=lambda done, total: done == total and ended.append(True))
    finally:
        over.set()
        thread.join()
        signal.signal(signal.SIGINT, previous)
    assert not ended
    assert held.tb and sys.getallocatedblocks() < blocks + 5_000


def test_an_exception_from_progress_reaches_the_caller_and_holds_no_tensor(path, traced):
    error = LookupError("enough")

    def stop_at_the_end(done, total):
        if done == total:
            assert traced() >= total
            raise error

    with pytest.raises(LookupError) as held:
        headrace.load(path, framework="numpy", progress=stop_at_the_end)
    assert held.value is error
    assert traced() < MIB


def test_a_file_cut_short_during_a_load_is_an_error_and_holds_no_tensor(path, traced):
    class Cutting(headrace._frameworks.numpy.NumPy):
        def stream(self):  # asked for between the reading of the header and that of the data
            os.truncate(path, 10 * MIB)

    with pytest.raises(headrace.HeadraceError, match=path.name) as held:
        headrace._loading.catalogue.load_checkpoint(path, Cutting(), single_file=True)
    assert held.tb and traced() < MIB


def test_other_threads_run_while_data_moves(tmp_path, traced):
    size = 512 * MIB
    path = write_many(tmp_path / "model.safetensors", 1, size, sparse=True)
    arrived, seen = threading.Event(), threading.Event()

    def watch():
        while not arrived.is_set():
            if traced() >= size:
                seen.set()
            time.sleep(0.0005)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the GIL now changes hands only when it is given up
    thread = threading.Thread(target=watch)
    thread.start()
    try:
        headrace.load(path, framework="numpy", progress=lambda done, total: done == total and arrived.set())
    finally:
        arrived.set()
        sys.setswitchinterval(interval)
        thread.join()
    assert seen.is_set()


def test_repeated_loads_leak_neither_objects_nor_files(tmp_path):
    path = write_many(tmp_path / "model.safetensors", 3, 1000)

    def held_after(count):
        for _ in range(count):
            headrace.load(path, "cpu", names=["t1"], progress=lambda *_: None)
            headrace.numpy.load_file(path)
            with pytest.raises(headrace.HeadraceError):
                headrace.load(path, names=["absent"])
        gc.collect()
        sys._clear_type_cache()  # it keeps some hundreds of names alive
        return sys.getallocatedblocks(), len(os.listdir("/proc/self/fd"))

    blocks, files = held_after(20)
    later_blocks, later_files = held_after(500)
    assert later_blocks - blocks < 250
    assert later_files == files


def test_threads_may_load_at_once(path):
    expected = headrace.torch.load_file(path)
    with ThreadPoolExecutor(8) as pool:
        for tensors in pool.map(headrace.torch.load_file, [path] * 16):
            assert_same(tensors, expected)


def test_a_child_forked_during_a_load_can_load_and_exit(path):
    script = """
        import os, sys, threading, warnings, headrace
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
        load = lambda **options: headrace.load(sys.argv[1], framework="numpy", **options)
        expected = load()
        inside, forked = threading.Event(), threading.Event()
        threading.Thread(target=lambda: load(progress=lambda *_: (inside.set(), forked.wait()))).start()
        inside.wait()
        if os.fork() == 0:
            print(all((array == expected[name]).all() for name, array in load().items()))
            sys.exit()
        forked.set()
        print(os.wait()[1], len(load()))
    """
    assert run_python(script, path).split() == ["True", "0", "8"]


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_the_process_exits_quietly_while_a_daemon_thread_loads(countless, framework):
    script = """
        import sys, threading, headrace
        under_way = threading.Event()
        def load_for_ever():
            kept = []  # PyTorch would abort if the exit came while this thread freed them
            note = lambda done, _: done and under_way.set()
            while True:
                kept.append(headrace.load(sys.argv[1], "cpu", sys.argv[2], progress=note))
        threading.Thread(target=load_for_ever, daemon=True).start()
        print(under_way.wait(60))
    """
    assert run_python(script, countless, framework) == "True\n"


def test_the_exit_waits_for_a_stopped_thread_to_let_go_of_what_it_holds(countless):
    """PyTorch aborts the process if the interpreter ends while that thread frees a tensor."""
    script = """
        import os, sys, threading, time, headrace
        under_way = threading.Event()
        def load():
            try:
                headrace.load(sys.argv[1], "cpu", "numpy", progress=lambda *_: (under_way.set(), time.sleep(0.1)))
            finally:
                time.sleep(0.2)
                os.write(1, b"ended")
        threading.Thread(target=load, daemon=True).start()
        under_way.wait(60)
    """
    assert run_python(script, countless) == "ended"


def test_a_load_stuck_in_its_callback_does_not_hold_up_the_exit(path):
    script = """
        import os, sys, threading, time, headrace
        stuck = threading.Event()
        def never_return(done, total):
            while done:
                stuck.set()
                time.sleep(0.0001)
        options = {"framework": "numpy", "progress": never_return}
        thread = threading.Thread(target=headrace.load, args=sys.argv[1:], kwargs=options, daemon=True)
        thread.start()
        stuck.wait(60)
        print("ending")
    """
    assert run_python(script, path) == "ending\n"


def test_an_exit_handler_may_load_after_the_devices_have_closed(path):
    script = """
        import atexit, sys
        atexit.register(lambda: print(headrace.memory_usage(), len(headrace.numpy.load_file(sys.argv[1]))))
        import headrace.numpy
        headrace.numpy.load_file(sys.argv[1])
    """
    assert run_python(script, path) == "{} 8\n"


@pytest.mark.parametrize("kind", [headrace.HeadraceError, headrace.CheckpointWarning])
def test_our_exceptions_can_be_sent_between_processes(kind):
    copy = pickle.loads(pickle.dumps(kind("message")))
    assert (type(copy), copy.args) == (kind, ("message",))
