"""What Python sees of files that change, of bytes in memory, and of files that cannot be opened."""

import errno
import os
import shutil
import time

import numpy as np
import pytest
from safetensors.numpy import save, save_file

import headrace
import headrace.numpy


def write(path, version):
    save_file({name: np.full(8, version) for name in "ab"}, path)
    os.utime(path, (1, 1))
    return path


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.rename(path.with_name("moved")),
        os.remove,
        lambda path: write(path.with_name("next"), 2).replace(path),
    ],
    ids=["renamed", "removed", "saved again"],
)
def test_safe_open_gives_the_version_that_it_opened(tmp_path, change):
    path = write(tmp_path / "model", 1)
    with headrace.safe_open(path, "np") as file:
        change(path)
        assert [file.get_tensor("b")[0], file.get_slice("a")[2:4][0]] == [1, 1]


def test_a_copy_in_place_that_keeps_the_size_and_time_is_an_error(tmp_path):
    path, newer = write(tmp_path / "model", 1), write(tmp_path / "next", 2)
    time.sleep(0.02)  # out of the clock's tick
    with headrace.safe_open(path, "np") as file:
        shutil.copy2(newer, path)
        with pytest.raises(headrace.HeadraceError, match="written to"):
            file.get_tensor("b")


def test_bytes_are_let_go_after_their_load():
    data = bytearray(save({"a": np.arange(4)}))
    loaded = headrace.numpy.load(data)
    data.clear()
    assert loaded["a"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "read", [headrace.numpy.load_file, headrace.inspect, lambda path: headrace.safe_open(path, "np")]
)
def test_an_error_of_the_system_has_its_class_and_errno(tmp_path, monkeypatch, read):
    write(tmp_path / "private", 1).chmod(0)
    (tmp_path / "loop").symlink_to("loop")
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    user = os.geteuid()
    for name, kind, code in [
        ("./private", PermissionError, errno.EACCES),
        ("./loop", OSError, errno.ELOOP),
        ("./absent", FileNotFoundError, errno.ENOENT),
    ]:
        os.seteuid(user or 65534)
        try:
            with pytest.raises(kind, match=name) as caught:
                read(name)
        finally:
            os.seteuid(user)
        assert caught.value.errno == code
