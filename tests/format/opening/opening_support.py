"""The three ways to load a checkpoint behind one signature, and checkpoints made by the formats' own writers."""

import ctypes
import json
import os
import subprocess
import warnings
from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

import headrace

BUILD = Path(os.environ.get("HEADRACE_BUILD", Path(__file__).parents[3] / "build")).resolve()
INDEX = "model.safetensors.index.json"
HOSTILE = "\x1b[2J\x07\r\n\x7f\x9b\u202e\u200f"


class Refusal(Exception):
    pass


class Bytes(ctypes.Structure):
    """How hr_span and hr_tensor_info start, with room for the rest of a span."""

    _fields_ = (("data", c_void_p), ("size", c_size_t), ("device", c_void_p))

    def get(self):
        return ctypes.string_at(self.data, self.size)


@cache
def library():
    hr = ctypes.CDLL(BUILD / "libheadrace.so")
    hr.hr_last_error.restype = hr.hr_checkpoint_warning.restype = c_char_p
    hr.hr_checkpoint_tensor.restype = POINTER(Bytes)
    return hr


def load_in_c(path):
    """Like the other two, gives each tensor's bytes and the warnings, or raises Refusal."""
    hr = library()
    checkpoint, device, weights, span = c_void_p(), c_void_p(), c_void_p(), Bytes()
    if hr.hr_checkpoint_open(os.fsencode(path), None, byref(checkpoint)):
        raise Refusal(hr.hr_last_error().decode())
    assert hr.hr_device_open(b"cpu", None, byref(device)) == hr.hr_load(checkpoint, device, None, byref(weights)) == 0
    tensors, said = {}, []
    while tensor := hr.hr_checkpoint_tensor(checkpoint, c_size_t(len(tensors))):
        assert hr.hr_weights_span(weights, c_size_t(len(tensors)), byref(span)) == 0
        tensors[tensor.contents.get().decode()] = span.get()
    while warning := hr.hr_checkpoint_warning(checkpoint, c_size_t(len(said))):
        said.append(warning.decode())
    hr.hr_weights_destroy(weights)
    hr.hr_device_close(device)
    hr.hr_checkpoint_close(checkpoint)
    return tensors, said


def run_command(*arguments):
    """Runs it for a person and for a program, and gives the JSON."""
    plain, done = (
        subprocess.run([BUILD / "headrace", *extra, *arguments], capture_output=True, timeout=120, check=False)
        for extra in ([], ["--json"])
    )
    assert (plain.stdout + plain.stderr + done.stderr).decode().replace("\n", "").isprintable()
    report = json.loads(done.stdout.decode("ascii"), parse_constant=pytest.fail)
    assert plain.returncode == done.returncode == (0 if report["ok"] else 1)
    messages = report["warnings"] if report["ok"] else [report["error"]["message"]]
    assert len(plain.stderr.splitlines()) == len(messages)
    assert all(message in plain.stderr.decode() for message in messages)
    return report


def load_by_command(path):
    """`load --verify` compares the device's bytes with the files', and `inspect` says where those are."""
    loaded, listed = run_command("load", path, "--device", "cpu", "--verify"), run_command("inspect", path)
    if not loaded["ok"]:
        assert listed["error"] == loaded["error"]
        raise Refusal(loaded["error"]["message"])
    files = [Path(file["path"]).read_bytes() for file in listed["files"]]
    tensors = {each["name"]: files[each["file"]][each["offset"] :][: each["bytes"]] for each in listed["tensors"]}
    assert (loaded["tensors"], loaded["bytes"]) == (len(tensors), sum(map(len, tensors.values())))
    return tensors, loaded["warnings"]


def load_in_python(path):
    with warnings.catch_warnings(record=True, action="always", category=headrace.CheckpointWarning) as caught:
        try:
            arrays = headrace.load(str(path), framework="numpy")
        except (headrace.HeadraceError, FileNotFoundError) as error:
            raise Refusal(str(error)) from error
    return {name: array.tobytes() for name, array in arrays.items()}, [str(each.message) for each in caught]


def weights(seed=0):
    return {name: np.random.default_rng([seed, *name.encode()]).random((3, 8), np.float32) for name in "abcd"}


CLEAN = {name: array.tobytes() for name, array in weights().items()}


def write_single(path, seed=0):
    save_file(weights(seed), path)
    return path


def write_shards(folder, stem="model", index=INDEX, suffix=".safetensors", seed=0):
    places = {}
    for number, names in enumerate(["ab", "cd"], 1):
        shard = f"{stem}-{number:05}-of-00002{suffix}"
        save_file({name: weights(seed)[name] for name in names}, folder / shard)
        places |= dict.fromkeys(names, shard)
    (folder / index).write_text(json.dumps({"metadata": {"total_size": 384}, "weight_map": places}, indent=2))
    return folder / index


def write_gguf(path, tensors=None, **options):
    writer = gguf.GGUFWriter(path, "test", **options)
    for name, array in (tensors or weights()).items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
