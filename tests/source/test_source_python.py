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
from python_support import run_python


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
        lambda path: path.chmod(path.stat().st_mode),
        lambda path: os.chown(path, os.geteuid(), -1),
        lambda path: path.rename(path.with_name("moved")).rename(path),
        lambda path: (os.link(path, path.with_name("link")), path.with_name("link").unlink()),
    ],
    ids=["renamed", "removed", "saved again", "same mode", "same owner", "renamed back", "linked for a while"],
)
def test_safe_open_gives_the_version_that_it_opened(tmp_path, change):
    path = write(tmp_path / "model", 1)
    time.sleep(0.02)  # out of the clock's tick
    with headrace.safe_open(path, "np") as file:
        change(path)
        assert [file.get_tensor("b")[0], file.get_slice("a")[2:4][0]] == [1, 1]


def test_a_file_outlives_all_of_its_links(tmp_path):
    path = write(tmp_path / "model", 1)
    os.link(path, tmp_path / "link")
    time.sleep(0.02)
    with headrace.safe_open(path, "np") as file:
        path.unlink()
        (tmp_path / "link").unlink()
        assert file.get_tensor("b")[0] == 1


@pytest.mark.parametrize(
    ("mode", "then"),
    [(0o644, os.stat), (0o600, os.stat), (0o644, os.remove), (0o644, lambda path: path.rename(f"{path}.old"))],
    ids=["alone", "from another mode", "then removed", "then renamed"],
)
def test_a_copy_in_place_that_keeps_the_size_and_time_is_an_error(tmp_path, mode, then):
    path, newer = write(tmp_path / "model", 1), write(tmp_path / "next", 2)
    path.chmod(0o644)
    newer.chmod(mode)
    time.sleep(0.02)
    with headrace.safe_open(path, "np") as file:
        headrace.inspect(path)  # another opening of the file comes and goes
        shutil.copy2(newer, path)
        with headrace.safe_open(path, "np") as second:
            then(path)
            assert second.get_tensor("b")[0] == 2
        with pytest.raises(headrace.HeadraceError, match="written to"):
            file.get_tensor("b")


def test_files_are_still_watched_after_very_many_have_been(tmp_path):
    """In a process of its own, as watches are renewed only once no checkpoint is open."""
    script = """
        import pathlib, sys, time, headrace, numpy as np
        from safetensors.numpy import save
        data, path = save({"a": np.arange(4)}), pathlib.Path(sys.argv[1])
        for _ in range(1100):
            path.write_bytes(data)  # which ends its watch
            headrace.inspect(path)
        time.sleep(0.02)
        with headrace.safe_open(path, "np") as file:
            path.chmod(path.stat().st_mode)
            print(file.get_tensor("a")[3])
    """
    assert run_python(script, tmp_path / "model") == "3\n"


@pytest.mark.parametrize(
    "names",
    [
        lambda path, **options: headrace.load(path, framework="numpy", **options),
        lambda path, **options: headrace.load(path, framework="numpy", dtype="float32", **options),
        lambda path, **options: dict(headrace.iterate(path, framework="numpy", **options)),
        lambda path, **options: headrace.inspect(path, **options).tensors,
        lambda path, **options: headrace.load_into({}, path, strict=False, **options).unexpected,
        headrace.lazy,
    ],
)
def test_a_keyword_accepts_surplus_bytes(tmp_path, names):
    path = write(tmp_path / "model", 1)
    path.write_bytes(path.read_bytes() + b"signed")
    with pytest.raises(headrace.HeadraceError, match="6 bytes that belong to no tensor"):
        names(path)
    with pytest.warns(headrace.CheckpointWarning, match="6 bytes"):
        assert list(names(path, ignore_trailing_bytes=True)) == ["a", "b"]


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
