"""headrace convert."""

import json
import os
import subprocess
import tempfile
import time

import pytest
import safetensors.torch
import torch
from cli_support import COMMAND, MIB, run, run_json

from torch_files import awkward, noise, saved, values


def as_written(tensors, tmp_path):
    """The file that safetensors writes for dense copies of them."""
    dense = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    safetensors.torch.save_file(dense, tmp_path / "reference", {"format": "pt"})
    return (tmp_path / "reference").read_bytes()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("dtype", [None, "float16", "F64"])
def test_it_writes_what_safetensors_would(tmp_path, dtype):
    tensors = awkward()
    source = saved(tmp_path / "m.ckpt", {"state_dict": tensors, "state_dict2": [torch.ones(1)], "epoch": 3})
    cast = ["--dtype", dtype] if dtype else []
    report = run_json("convert", source, tmp_path / "m.safetensors", "--prefix", "state_dict", *cast)
    wanted = {"float16": torch.float16, "F64": torch.float64}.get(dtype)
    tensors = {name: tensor.to(wanted) if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
    assert (tmp_path / "m.safetensors").read_bytes() == as_written(tensors, tmp_path)
    assert (report["tensors"], report["bytes"]) == (len(tensors), sum(tensor.nbytes for tensor in tensors.values()))


def peak_of(*arguments):
    """The most bytes that a conversion had resident."""
    with subprocess.Popen([COMMAND, "convert", *arguments], stdout=subprocess.DEVNULL) as process:
        peak = 0
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak] + [int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM")])
            time.sleep(0.001)
    assert process.returncode == 0
    return peak


def test_a_strided_source_does_not_become_resident(tmp_path):
    """A load would gather these few columns through a mapping of the whole matrix."""
    with torch.serialization.skip_data():
        source = saved(tmp_path / "m.pt", torch.empty(10_000, 8192)[:, :256].t())
    with source.open("rb") as file:
        while file.read(8 * MIB):  # into the page cache
            pass
    assert 0 < peak_of(source, tmp_path / "m.safetensors") < 256 * MIB < source.stat().st_size


def test_tensors_larger_than_its_memory(tmp_path):
    """Each crosses the edges of windows: one is cast, one is not, and one is also transposed."""
    row = noise(4099, torch.int32)
    matrix = torch.arange(3001 * 3000, dtype=torch.float32).reshape(3000, 3001)
    source = saved(tmp_path / "m.pt", {"a": matrix, "b": matrix.t(), "c": row.expand(12_000, -1)})
    peak = peak_of(source, tmp_path / "m.safetensors", "--dtype", "F64")
    assert 0 < peak < 256 * MIB < (tmp_path / "m.safetensors").stat().st_size
    written = safetensors.torch.load_file(tmp_path / "m.safetensors")
    assert torch.equal(written["a"], matrix.double()) and torch.equal(written["b"], matrix.t().double())
    assert torch.equal(written["c"], row.expand(12_000, -1))


def test_transformers_loads_the_same_model(tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=8, n_embd=16, n_layer=2, n_head=2)).eval()
    model.config.save_pretrained(tmp_path / "old")
    torch.save(model.state_dict(), tmp_path / "old/pytorch_model.bin")
    before = contents(tmp_path / "old")
    run("convert", tmp_path / "old", tmp_path / "new", "--max-shard-size", "10KB")
    assert contents(tmp_path / "old") == before

    index = json.loads((tmp_path / "new/model.safetensors.index.json").read_text())["weight_map"]
    assert index.keys() == model.state_dict().keys() and len(set(index.values())) > 2
    again, info = GPT2LMHeadModel.from_pretrained(tmp_path / "new", output_loading_info=True)
    assert not any(info.values()) and again.lm_head.weight is again.transformer.wte.weight
    assert torch.equal(again(torch.arange(8)[None]).logits, model(torch.arange(8)[None]).logits)


def test_a_config_that_is_there_stays(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps({"name": name}))
    saved(tmp_path / "old/pytorch_model.bin", {"a": torch.ones(2)})
    assert "differs" in run_json("convert", tmp_path / "old", tmp_path / "new")["warnings"][0]
    assert "new" in (tmp_path / "new/config.json").read_text()
    assert run_json("convert", tmp_path / "old", tmp_path / "old")["warnings"] == []
    assert sorted(os.listdir(tmp_path / "old")) == ["config.json", "model.safetensors", "pytorch_model.bin"]


def test_shards_join_and_keep_their_metadata(tmp_path):
    tensors = {"a": torch.randn(300), "b": noise(8, torch.float4_e2m1fn_x2), "c": torch.empty(0)}
    safetensors.torch.save_file(tensors, tmp_path / "first", {"note": "kept"})
    run("convert", tmp_path / "first", tmp_path / "shards", "--max-shard-size", "1")
    run("convert", tmp_path / "shards", tmp_path / "last.safetensors")
    with safetensors.safe_open(tmp_path / "last.safetensors", "pt") as file:
        assert file.metadata() == {"note": "kept", "format": "pt"}
        assert {name: values(file.get_tensor(name)) for name in tensors} == {n: values(t) for n, t in tensors.items()}


def test_it_never_replaces_its_source(tmp_path):
    run("convert", saved(tmp_path / "m.pt", awkward()), tmp_path, "--max-shard-size", "50KB")
    shard = next(tmp_path.glob("model-00002-*"))
    (tmp_path / "link").symlink_to(shard)
    before = contents(tmp_path)
    for source, destination in [(tmp_path, tmp_path), (shard, tmp_path), (shard, shard), (tmp_path / "link", shard)]:
        error = run_json("convert", source, destination, "--dtype", "bf16", code=1)["error"]
        assert "belongs to the source" in error["message"]
    assert "is a file" in run_json("convert", tmp_path / "m.pt", tmp_path / "m.pt", code=1)["error"]["message"]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("stem", ["model", "model.safetensors", "model.headrace-0123456789abcdef"])
def test_a_shard_of_an_incomplete_set_is_spared_too(tmp_path, stem):
    first, second = (f"{stem}-0000{number}-of-00002.safetensors" for number in (1, 2))
    safetensors.torch.save_file({"a": torch.ones(2)}, tmp_path / first)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": first, "b": second}}))
    (tmp_path / "link").symlink_to(first)
    before = contents(tmp_path)
    assert "belongs to the source" in run_json("convert", tmp_path / "link", tmp_path, code=1)["error"]["message"]
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("size", "saved_as"), [("1GB", "model.safetensors"), ("8", "model.safetensors.index.json")])
def test_a_config_that_would_hide_the_result_is_an_error(tmp_path, size, saved_as):
    safetensors.torch.save_file({"a": torch.ones(2), "b": torch.ones(2)}, tmp_path / "other.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"transformers_weights": "other.safetensors"}))
    error = run_json("convert", tmp_path, tmp_path / "new", "--max-shard-size", size, code=1)["error"]
    assert "is in place" in error["message"] and error["message"].endswith(f"or set it to {saved_as}")


def test_a_result_that_cannot_fit_in_memory_is_refused_at_once(tmp_path):
    source = saved(tmp_path / "m.pt", torch.ones(1).expand(2**20, 2**20))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        done = subprocess.run([COMMAND, "convert", source, folder], capture_output=True, text=True, timeout=5)
        assert done.returncode == 1 and "No space" in done.stderr and not os.listdir(folder)


@pytest.mark.parametrize(
    ("nest", "options", "cause"),
    [
        ({"a": torch.ones(1, dtype=torch.complex128)}, [], "'a' cannot be converted: safetensors has no type for C128"),
        ({"a": torch.ones(1, device="meta")}, [], "meta device"),
        ({"model": [torch.ones(1)]}, ["--prefix", "mode"], "its first is 'model.0'"),
        ({"epoch": 1}, [], "no tensors"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, nest, options, cause):
    error = run_json("convert", saved(tmp_path / "m.pt", nest), tmp_path / "out", *options, code=1)["error"]
    assert cause in error["message"] and os.listdir(tmp_path) == ["m.pt"]


def test_a_failure_leaves_the_old_file(tmp_path):
    (tmp_path / "m.safetensors").write_text("old")
    source = saved(tmp_path / "m.pt", torch.ones(MIB))
    script = 'trap "" XFSZ; ulimit -f 100; exec "$@"'
    done = subprocess.run(["sh", "-c", script, "sh", COMMAND, "convert", source, tmp_path / "m.safetensors"])
    assert done.returncode == 1 and contents(tmp_path) == {"m.pt": source.read_bytes(), "m.safetensors": b"old"}


@pytest.mark.parametrize(
    "arguments", [["a"], ["a", "b", "c"], ["a", "b", "--dtype", "I8"], ["a", "b", "--max-shard-size", "big"]]
)
def test_wrong_usage(arguments):
    run("convert", *arguments, code=2)
