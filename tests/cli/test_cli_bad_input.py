"""A bad checkpoint gets one sentence that names the file and the cause."""

import os
import pickle

import pytest
from cli_support import MIB, byte_tensor, run, run_json, write_model, write_raw, write_shards


def truncated(path):
    write_model(path.parent)
    os.truncate(path, path.stat().st_size - 1)


def lfs_pointer(path):
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90868376\n")


def error_page(path):
    path.write_text("<!DOCTYPE html>\n<html><body>401 Unauthorized</body></html>\n")


def pickled(path):
    path.write_bytes(pickle.dumps({"weight": [1.0, 2.0]}))


def overlapping(path):
    write_raw(path, {"a": byte_tensor(0, 8), "b": byte_tensor(4, 12)}, 12)


def leaving(path):
    write_raw(path, {"a": byte_tensor(0, 8), "b": byte_tensor(1000, 1008)}, 16)


def overflowing(path):
    write_raw(path, {"a": {"dtype": "F32", "shape": [2**40, 2**40], "data_offsets": [0, 0]}}, 0)


def check_refusal(arguments, code, *words, **settings):
    error = run_json(*arguments, code=1, **settings)["error"]
    assert error["code"] == code
    assert [word for word in words if word not in error["message"]] == [], error["message"]
    done = run(*arguments, code=1, **settings)
    assert (done.stdout, done.stderr) == ("", f"headrace: {error['message']}\n")


@pytest.mark.parametrize("subcommand", ["load", "inspect"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (truncated, "it is truncated"),
        (lfs_pointer, "Git LFS pointer"),
        (error_page, "HTML"),
        (pickled, " pickle"),
        (overlapping, "'a' and 'b' overlap"),
        (leaving, "leaves the file"),
        (overflowing, "overflows"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, subcommand, make, cause):
    path = tmp_path / "model.safetensors"
    make(path)
    check_refusal([subcommand, tmp_path], "HR_BAD_FILE", str(path), cause, on="h100")


@pytest.mark.parametrize("subcommand", ["load", "inspect"])
def test_what_is_missing_is_named(tmp_path, subcommand):
    check_refusal([subcommand, tmp_path / "absent"], "HR_NOT_FOUND", str(tmp_path / "absent"))
    (write_shards(tmp_path) / "two.safetensors").unlink()
    check_refusal([subcommand, tmp_path], "HR_NOT_FOUND", "two.safetensors is missing")


@pytest.mark.parametrize("on", ["h100", "strix-halo"])
def test_a_model_larger_than_the_device_is_refused(tmp_path, on):
    path = write_raw(tmp_path / "large.safetensors", {"large": byte_tensor(0, 65 * MIB)}, 65 * MIB)
    check_refusal(["load", path], "HR_OUT_OF_MEMORY", str(path), on=on, SIM_MEMORY="64M")
