"""PyTorch makes some slow imports on demand. None may fall into a load."""

import subprocess
import sys

import torch
from safetensors.torch import save_file

PROGRAM = """
import sys, torch, headrace, headrace.torch
for inference in (False, True):
    with torch.inference_mode(inference), headrace.lazy(sys.argv[1]) as tensors:
        w, target = tensors["weight"], torch.zeros(4, 2)
        assert target.copy_(w.narrow(1, 2, 2)).tolist() == [[1, 1]] * 4
        target[0] = w.T.contiguous().half().chunk(2)[1][0, :2]
        target.copy_(w.data[:, :2], non_blocking=True), w.to("cpu", copy=True), w[0, 0].item(), torch.cat([w, w]) * 2
headrace.load_into(model := torch.nn.Linear(6, 4, bias=False), sys.argv[1])
headrace.torch.to(model, "cpu")
print(sorted({"torch.distributed.tensor", "torch._dynamo", "sympy"} & sys.modules.keys()))
"""


def test_a_load_imports_neither_dtensor_nor_the_compiler(tmp_path):
    save_file({"weight": torch.ones(4, 6)}, tmp_path / "model.safetensors")
    assert subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path], text=True, timeout=120) == "[]\n"
