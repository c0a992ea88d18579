"""Saves as the process and the file system see them."""

import os
import shutil
import signal
import struct
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import headrace
import headrace.numpy
import headrace.torch
from python_support import BUILD, HERE

SIMULATOR = BUILD / "sim" / "lib"


def filled(value, size=1000):
    return {name: torch.full((size,), value, dtype=torch.uint8) for name in "abcd"}


def values(path):
    return {value for tensor in headrace.load(path, "cpu").values() for value in tensor.unique().tolist()}


def run(script, *arguments, prefix=(), **environment):
    command = [*prefix, sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize("mask", [0o022, 0o002, 0o077])
def test_modes_follow_the_umask(tmp_path, mask):
    usual = os.umask(mask)
    try:
        headrace.torch.save_sharded(filled(1), tmp_path / "new" / "deeper", max_shard_size=2000)
        headrace.torch.save_file(filled(1), tmp_path / "new" / "deeper" / "one")
    finally:
        os.umask(usual)
    modes = [(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")]
    assert sorted(modes) == [(False, 0o666 & ~mask)] * 4 + [(True, 0o777 & ~mask)] * 2


ACL = "system.posix_acl_access"


def acl(user):
    """The owner reads and writes, `user` reads, and the group and others do neither."""
    entries = [(0x01, 6, -1), (0x02, 4, user), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def access(path):
    facts = path.stat()
    return facts.st_mode, facts.st_uid, facts.st_gid, os.getxattr(path, ACL) if ACL in os.listxattr(path) else None


@pytest.mark.parametrize("has_list", [False, True])
def test_what_is_replaced_keeps_its_owners_and_its_access_list_and_gains_none(tmp_path, has_list):
    path = tmp_path / "model.safetensors"
    headrace.torch.save_file(filled(1), path)
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    try:
        os.setxattr(tmp_path, "system.posix_acl_default", acl(1111))
    except OSError:
        pytest.skip("this file system has no access control lists")
    if has_list:
        os.setxattr(path, ACL, acl(2222))
    before = access(path)
    headrace.torch.save_file(filled(2), path)
    assert access(path) == before
    headrace.torch.save_sharded(filled(3), tmp_path, max_shard_size=2000)
    assert [access(file) for file in tmp_path.iterdir()] == [before] * 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(tmp_path):
    script = """
        import os, sys, numpy, headrace.numpy
        os.chdir(sys.argv[1])
        headrace.numpy.save_file({"a": numpy.arange(3)}, "a")
        os.chown("a", 1234, 5678)
        os.chmod("a", 0o660)
        os.setgid(4321), os.setuid(1234)
        headrace.numpy.save_file({"a": numpy.arange(3)}, "a")
    """
    tmp_path.chmod(0o777)
    run(script, tmp_path)
    assert access(tmp_path / "a") == (0o100600, 1234, 4321, None)


def test_a_daemon_threads_save_finishes_for_an_exit_handler_that_joins_it(tmp_path):
    script = """
        import atexit, sys, threading, numpy
        exiting, saving = threading.Event(), threading.Event()
        atexit.register(lambda: (exiting.set(), thread.join()))
        import headrace.numpy
        from headrace._saving import from_numpy, steps
        def progress(done, total):
            saving.set()
            exiting.wait()
        sources = from_numpy.sources({"a": numpy.full(9, 7, numpy.uint8)})
        arguments = (sources, None, sys.argv[1], 9, "model", progress)
        thread = threading.Thread(target=steps.to_folder, args=arguments, daemon=True)
        thread.start()
        saving.wait()
    """
    run(script, tmp_path)
    assert values(tmp_path) == {7}


def test_a_link_is_replaced_and_the_file_behind_it_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    headrace.torch.save_file(filled(1), "blob")
    os.symlink("blob", "link")
    headrace.torch.save_file(filled(2), "link")
    assert (values("blob"), values("link"), os.path.islink("link")) == ({1}, {2}, False)


def test_a_checkpoint_of_another_name_is_left_alone(tmp_path):
    headrace.torch.save_sharded(filled(1), tmp_path, max_shard_size=2000, name="model-ema")
    for limit in (1000, 4000):
        headrace.torch.save_sharded(filled(2), tmp_path, max_shard_size=limit)
    assert values(tmp_path / "model-ema.safetensors.index.json") == {1}


def test_saves_to_one_folder_at_once_leave_one_of_them(tmp_path):
    def save(value):
        headrace.torch.save_sharded(filled(value), tmp_path, max_shard_size=1000 << value % 3)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(save, range(12)))
    (value,) = values(tmp_path)
    assert len(list(tmp_path.iterdir())) == [5, 3, 1][value % 3]


def test_progress_rises_to_the_total_on_the_calling_thread(tmp_path):
    calls = []
    headrace.torch.save_sharded(
        filled(1), tmp_path, max_shard_size=1000, progress=lambda *call: calls.append((*call, threading.get_ident()))
    )
    assert calls == sorted(calls) and calls[0][0] == 0 and calls[-2][0] < 4000
    assert calls[-1] == (4000, 4000, threading.get_ident())


def test_ctrl_c_from_a_thread_that_runs_meanwhile_cancels_and_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.safetensors"
    headrace.torch.save_file(filled(1), path)
    zeros = np.zeros(64 << 20, np.uint8)
    ended = threading.Event()

    def is_writing():
        links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
        return any(link.startswith(f"{tmp_path.resolve()}/") for link in links)

    def interrupt():
        while not ended.wait(0.001):
            try:
                if is_writing():
                    return os.kill(os.getpid(), signal.SIGINT)
            except OSError:
                continue

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            headrace.numpy.save_file({str(number): zeros for number in range(16)}, path)
    finally:
        ended.set()
        thread.join()
        signal.signal(signal.SIGINT, usual)
    assert values(path) == {1} and os.listdir(tmp_path) == [path.name] and not is_writing()


@pytest.mark.parametrize("threads", ["1", "4"])
def test_a_tmpfs_that_fills_up_is_an_error_and_keeps_the_old_file(tmp_path, threads):
    """The file is less than a block too large, so it passes the first check for room and fails as it is written."""
    mount = 'mount -t tmpfs -o size=24m none "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount a tmpfs in a namespace of its own")
    script = """
        import os, sys, numpy, headrace.numpy
        os.chdir(sys.argv[1])
        headrace.numpy.save_file({"a": numpy.arange(3)}, "a")
        free = os.statvfs(".").f_bfree
        try:
            headrace.numpy.save_file({"a": numpy.ones(free * os.statvfs(".").f_bsize, "u1")}, "a")
        except headrace.HeadraceError as error:
            print(error)
        print(headrace.numpy.load_file("a")["a"], os.listdir(), os.statvfs(".").f_bfree == free)
    """
    printed = run(script, tmp_path, prefix=prefix, HEADRACE_THREADS=threads)
    assert printed == ["a: cannot write it: No space left on device", "[0 1 2] ['a'] True"]


def test_a_save_to_memory_backed_storage_does_not_grow_the_process():
    script = """
        import re, tempfile, numpy, headrace.numpy
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
        ones = numpy.ones(8 << 20, numpy.uint8)
        before = peak()
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            headrace.numpy.save_file({str(number): ones for number in range(6)}, folder + "/a")
        print(peak() - before)
    """
    assert int(run(script, HEADRACE_THREADS="4")[0]) < 24


@pytest.mark.parametrize("profile", ["h100", "gb10", "mi300"])
def test_a_simulated_gpu_is_read_after_the_work_on_the_frameworks_stream(tmp_path, profile):
    script = """
        import sys, numpy, headrace.numpy, simulated_framework
        from headrace._saving import steps as _steps
        with simulated_framework.Simulated(side_stream=True) as gpu:
            block = gpu.allocator("U8")((5_000_001,))
            source = _steps.Source("U8", (block.nbytes,), block.data_ptr(), block.nbytes, None)
            _steps.to_file({"a": source._replace(device=gpu.device, stream=gpu.stream())}, None, sys.argv[1])
            del block
        print(numpy.unique(headrace.numpy.load_file(sys.argv[1])["a"]))
    """
    assert SIMULATOR.is_dir(), f"{SIMULATOR} is missing: run make, or set HEADRACE_BUILD"
    search = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    settings = {"LD_LIBRARY_PATH": str(SIMULATOR), "HEADRACE_SIM_PROFILE": profile, "PYTHONPATH": search}
    assert run(script, tmp_path / "a", **settings) == ["[7]"]
