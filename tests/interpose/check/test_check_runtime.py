"""`headrace check` round PyTorch and the CUDA runtime, which only a real GPU can carry."""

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
layer, rows = torch.nn.Linear(512, 512).cuda().requires_grad_(False), torch.ones(64, 512, device="cuda")
layer(rows)
graphs = [torch.cuda.CUDAGraph() for _ in range(4)]
for graph in graphs:
    torch._C._cuda_clearCublasWorkspaces()
    with torch.cuda.graph(graph):
        layer(rows)
"""


def test_findings_name_the_lines_and_the_kernel(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    done = subprocess.run([COMMAND, "check", "--json", "--", sys.executable, script], capture_output=True, check=False)
    report = json.loads(done.stdout)
    found = [(finding["hazard"], finding["kind"], finding["script"]["line"]) for finding in report["findings"]]
    assert found == [(5, "fault", 7), (4, "fault", 3), (3, "fault", 21), (1, "exposure", 13), (2, "exposure", 14)]
    assert "at::native::(anonymous namespace)::upsample_nearest2d_nhwc_out_frame<" in report["findings"][1]["kernel"]
    assert all(finding["library"].endswith("libtorch_cuda.so") for finding in report["findings"])
    assert 0 < report["pageable"]["run_would_save_seconds"] < report["pageable"]["seconds"]
    assert (done.returncode, report["exit_code"]) == (1, 0)


IN_PLACE = """
__global__ void twice(int *out, const int *in) { *out = 2 * *in; }
int main() {
    int *in, *out;
    cudaMallocHost(&in, 4), cudaMalloc(&out, 4);
    for (int step = 0; step < 5; step++) {
        *in = step;
        twice<<<1, 1>>>(out, in);
    }
    return cudaDeviceSynchronize();
}
"""


def test_the_runtimes_kernels_show_their_arguments(tmp_path):
    (tmp_path / "twice.cu").write_text(IN_PLACE)
    subprocess.run(["nvcc", "-arch=native", "twice.cu", "-o", "twice"], cwd=tmp_path, check=True)
    done = subprocess.run([COMMAND, "check", "--json", "--", tmp_path / "twice"], capture_output=True, check=True)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["hazard"], finding["kind"], finding["kernel"]) == (5, "exposure", "twice(int*, int const*)")
    assert finding["function"] == "main"
