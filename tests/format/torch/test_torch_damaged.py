"""Damaged, hostile and foreign files are refused by name, under a cap on memory."""

import functools
import json
import pickle
import resource
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
import torch

from python_support import BUILD
from torch_files import repack, saved, with_pickle

CAP = 256 << 20


def inspect(path):
    done = subprocess.run(
        [BUILD / "headrace", "inspect", "--json", path],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    return json.loads(done.stdout)


def assert_refused(path, cause):
    error = inspect(path)["error"]
    assert error["code"] == "HR_BAD_FILE" and cause in error["message"] and str(path) in error["message"], error


def plain(value):
    return pickle.dumps(value, 2)[2:-1]


def tensor(offset=0, shape=(4,), strides=(1,), count=4, key="0"):
    """The instructions for a view of the four floats that with_pickle() stores."""
    storage = b"(" + plain("storage") + b"ctorch\nFloatStorage\n" + plain(key) + plain("cpu") + plain(count) + b"tQ"
    return (
        b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + plain(offset) + plain(shape) + plain(strides) + b"\x89}tR"
    )


def test_the_handmade_pickle_is_sound(tmp_path):
    path = with_pickle(tmp_path / "m.pt", tensor(1, (3,)) + b".")
    assert torch.load(path).tolist() == [1, 2, 3]
    assert inspect(path)["tensors"][0]["shape"] == [3]


PICKLES = {
    "a larger storage": (tensor(count=5), "20 bytes, but the archive has 16"),
    "a smaller storage": (tensor(shape=(3,), count=3), "12 bytes, but the archive has 16"),
    "two sizes": (tensor() + tensor(count=9) + b"\x86", "both 16 and 36"),
    "a huge storage": (tensor(count=2**62), "overflows"),
    "a missing storage": (tensor(key="../1"), "missing"),
    "a late offset": (tensor(offset=1), "reach past"),
    "a negative offset": (tensor(offset=-1), "storage or offset"),
    "a wide stride": (tensor(strides=(2,)), "reach past"),
    "a stride that wraps": (tensor(shape=(5,), strides=(2**62,)), "reach past"),
    "a negative stride": (tensor(3, strides=(-1,)), "shape or strides"),
    "too few strides": (tensor(shape=(2, 2)), "shape or strides"),
    "a size that wraps": (tensor(shape=(2**32, 2**32), strides=(0, 0)), "reach past"),
    "a total that wraps": (b"(" + tensor(shape=(2**59,), strides=(0,)) * 8 + b"t", "tensors are over the limit"),
    "many dimensions": (tensor(shape=(1,) * 65, strides=(1,) * 65), "limit of 64 dimensions"),
    "a state for a tensor": (tensor() + b")b", "a tensor's state"),
    "a cycle": (b"]q\0h\0a", "cycle"),
    "depth": (b"]" * 1_999_999 + b"a" * 1_999_998, "limit of 200 levels"),
    "many names": (tensor() + b"q\0h\0\x86" * 60, "list of its contents is over the limit"),
    "many steps": (b"]" * 2_400_000, "limit of 12000000 steps"),
    "a long name": (b"}" + plain("n" * 65536) + tensor() + b"s", "limit of 65535 bytes"),
    "one name twice": (b"}(" + plain(1) + tensor() + plain("1") + tensor(1, (3,)) + b"u", "both be named '1'"),
    "a far memo": (b"Nr\xff\xff\xff\xff", "memo"),
    "an unknown memo": (b"h\7", "never stored"),
    "an empty stack": (b"N(\x85", "not there"),
    "an unknown opcode": (b"\xff", "opcode 0xff"),
    "a long string": (b"X\xff\xff\xff\x7f", "truncated"),
}


@pytest.mark.parametrize("case", PICKLES)
def test_a_bad_pickle_is_refused(tmp_path, case):
    instructions, cause = PICKLES[case]
    assert_refused(with_pickle(tmp_path / "m.pt", instructions + b"."), cause)


def test_shared_containers_without_tensors_cost_nothing(tmp_path):
    laughs = functools.reduce(lambda inner, _: [inner, inner], range(100), [1])
    assert len(inspect(saved(tmp_path / "m.pt", [laughs, torch.ones(1)]))["tensors"]) == 1


@pytest.mark.parametrize("zipped", [True, False])
def test_a_bad_download_is_refused(tmp_path, zipped):
    path = saved(tmp_path / "m.pt", {"a": torch.ones(300), "b": torch.ones(300)}, _use_new_zipfile_serialization=zipped)
    whole = path.read_bytes()
    for size in (40, 200, 1000, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert_refused(path, "truncated")
    path.write_bytes(whole + b"more")
    assert_refused(path, "4 bytes that belong to no tensor")
    path.write_bytes(whole[:1000] + whole)
    assert_refused(path, "restarted download" if zipped else "elements, but the file has")
    path.write_bytes(whole[:1000] + bytes(1500) + whole[2500:])
    assert_refused(path, "not where its directory says" if zipped else "elements, but the file has 0")


def test_other_archives_are_named_with_a_remedy(tmp_path):
    path = tmp_path / "m.pt"
    assert_refused(repack(saved(path, torch.ones(3)), compression=zipfile.ZIP_DEFLATED), "zip -0")
    assert_refused(repack(saved(path, torch.ones(3)), lambda n, c: b"big" if n == "byteorder" else c), "big-endian")
    with zipfile.ZipFile(saved(path, torch.ones(3)), "a") as archive:
        archive.writestr("m/constants.pkl", b").")
    assert_refused(path, "TorchScript")
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        archive.add(__file__, "sys_info")
    assert_refused(path, "tar archive")
    np.savez(tmp_path / "m.npz", a=np.ones(3))
    assert_refused(tmp_path / "m.npz", "no data.pkl")
