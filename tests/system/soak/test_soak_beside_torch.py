"""A short soak in one process with PyTorch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).resolve().parent
LIBRARY = (
    Path(os.environ.get("HEADRACE_BUILD", HERE.parents[2] / "build/release-tests")) / "tests/system/soak/libsoak.so"
)
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU, and PyTorch sees none")


@pytest.mark.parametrize("device", ["cpu", pytest.param("hip:0" if torch.version.hip else "cuda:0", marks=NEEDS_GPU)])
def test_the_soak_and_pytorch_share_a_process(device, tmp_path):
    command = [sys.executable, HERE / "beside_torch.py", LIBRARY, device, tmp_path, "--steps", "4", "--size", "256"]
    environment = {**os.environ, "HEADRACE_CACHE_DIR": str(tmp_path / "cache")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.endswith("both passed\n")
