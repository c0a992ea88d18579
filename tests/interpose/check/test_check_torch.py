"""`headrace check` round PyTorch, which only a real GPU can carry."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = Path(os.environ.get("HEADRACE_BUILD", Path(__file__).resolve().parents[3] / "build")) / "headrace"
pytestmark = pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="there is no NVIDIA GPU")

SCRIPT = """import torch
video = torch.zeros(5, 256, 1024, 1024, dtype=torch.uint8, device="cuda").to(memory_format=torch.channels_last)
torch.nn.functional.interpolate(video, scale_factor=2, mode="nearest")
batch = torch.zeros(1 << 16).pin_memory()
for step in range(50):
    batch.fill_(step)
    batch.to("cuda", non_blocking=True)
torch.cuda.synchronize()
for step in range(50):
    batch.fill_(step)
    batch.to("cuda", non_blocking=True)
    torch.cuda.current_stream().synchronize()
weights = torch.ones(1 << 28).cuda()
weights.cpu()
"""


def test_findings_name_the_lines_and_the_kernel(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    done = subprocess.run([COMMAND, "check", "--json", "--", sys.executable, script], capture_output=True, check=False)
    report = json.loads(done.stdout)
    found = [(finding["hazard"], finding["kind"], finding["script"]["line"]) for finding in report["findings"]]
    assert found == [(5, "fault", 7), (4, "fault", 3), (1, "exposure", 13), (2, "exposure", 14)]
    assert "at::native::(anonymous namespace)::upsample_nearest2d_nhwc_out_frame<" in report["findings"][1]["kernel"]
    assert all(finding["library"].endswith("libtorch_cuda.so") for finding in report["findings"])
    assert 0 < report["pageable"]["run_would_save_seconds"] < report["pageable"]["seconds"]
    assert (done.returncode, report["exit_code"]) == (1, 0)
