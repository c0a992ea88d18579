"""Whole checkpoints on a real GPU, against safetensors and transformers.

HEADRACE_TEST_LARGE names the benchmark's 7 GB folder, which is made if it is unset. HEADRACE_TEST_REAL names a
safetensors file with a real model's tensors, which is downloaded if it is unset. HEADRACE_BUILD holds the command.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

import headrace
import headrace.torch

ROOT = Path(__file__).resolve().parents[3]
DEVICE = "cuda:0"

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU, and PyTorch sees none")


@pytest.fixture(scope="module")
def large():
    if named := os.environ.get("HEADRACE_TEST_LARGE"):
        return Path(named)
    folder = Path.home() / ".cache/headrace-bench"
    subprocess.run([sys.executable, ROOT / "bench/load.py", "--make-only", "--folder", folder], check=True)
    return folder / "llama-7"


@pytest.fixture(scope="module")
def real():
    if named := os.environ.get("HEADRACE_TEST_REAL"):
        return Path(named)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))


@pytest.fixture(params=["large", "real"])
def checkpoint(request):
    """A path, and the files that it stands for."""
    path = request.getfixturevalue(request.param)
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    assert files, f"{path} has no safetensors file"
    return path, files


def tensor_bytes(file):
    with file.open("rb") as opened:
        return file.stat().st_size - 8 - int.from_bytes(opened.read(8), "little")


def bits(tensor):
    return tensor.reshape(-1).view(torch.uint8)


def test_the_command_loads_on_the_staged_route_and_verifies_every_byte(checkpoint):
    path, files = checkpoint
    command = Path(os.environ.get("HEADRACE_BUILD") or ROOT / "build") / "headrace"
    done = subprocess.run([command, "load", path, "--verify", "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["verified"] is True
    assert report["route"] == "staged"
    assert report["bytes"] == sum(map(tensor_bytes, files))
    assert report["peak_pinned_bytes"] <= 128 << 20
    assert report["peak_device_bytes"] <= 1.01 * report["bytes"]


def test_load_file_takes_the_staged_route_and_gives_the_bits_of_safetensors(checkpoint):
    _, files = checkpoint
    for file in files:
        headrace.trim()
        ours = headrace.torch.load_file(file, device=DEVICE)
        assert headrace.memory_usage()[DEVICE]["staging"] > 0
        theirs = safetensors.torch.load_file(file, device=DEVICE)
        assert ours.keys() == theirs.keys()
        for name, expected in theirs.items():
            tensor = ours[name]
            assert (tensor.device, tensor.dtype, tensor.shape) == (expected.device, expected.dtype, expected.shape)
            assert torch.equal(bits(tensor), bits(expected)), name


def test_a_model_built_from_the_loaded_tensors_gives_the_logits_of_from_pretrained(large):
    from transformers import LlamaForCausalLM

    reference = LlamaForCausalLM.from_pretrained(large, dtype=torch.bfloat16).to(DEVICE)
    with torch.device("meta"):
        model = LlamaForCausalLM(reference.config).eval()
    # Memory that an earlier test freed may still hold these very weights.
    torch.cuda.empty_cache()
    model.load_state_dict(headrace.load(large, device=DEVICE, framework="torch"), strict=True, assign=True)
    model.model.rotary_emb = reference.model.rotary_emb  # computed from the config, and in no checkpoint

    tokens = torch.randint(reference.config.vocab_size, (2, 32), generator=torch.Generator().manual_seed(0)).to(DEVICE)
    with torch.inference_mode():
        expected, logits = reference(tokens).logits, model(tokens).logits
    assert expected.isfinite().all()
    assert expected.std() > 0.01
    assert torch.equal(logits, expected)
