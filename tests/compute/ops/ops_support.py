"""What the tests of the built-in operations share. They run on the CPU device, and on cuda:0 where there is one."""

import contextlib
import os
import sys
from pathlib import Path

import pytest
import torch

BENCH = Path(__file__).resolve().parents[3] / "bench"
sys.path.append(str(BENCH))

from ops_binding import LAYOUTS, MODES, Operations, bits, upsampled_shape, upsampling  # noqa: E402

__all__ = ["LAYOUTS", "MODES", "bits", "upsampled_shape", "upsampling"]

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU, and PyTorch sees none")
DEVICES = ["cpu", pytest.param("cuda:0", marks=needs_gpu)]
FLOATS = [torch.float32, torch.float16, torch.bfloat16]


@contextlib.contextmanager
def opened(device, tmp_path_factory, settings):
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("HEADRACE_CACHE_DIR"):
            patch.setenv("HEADRACE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "kernel-cache"))
        for name, value in settings.items():
            patch.setenv(name, str(value))
        ops = Operations(device)
    assert settings.items() <= ops.settings().items()
    yield ops
    ops.close()


def random_bits(count, dtype, device):
    """Any pattern of bits, so NaNs, infinities and subnormals too."""
    return torch.empty(count * dtype.itemsize, dtype=torch.uint8, device=device).random_(256).view(dtype)


def as_images(flat, shape, layout):
    batch, channels, height, width = shape
    return flat.view(shape) if layout == "NCHW" else flat.view(batch, height, width, channels).permute(0, 3, 1, 2)


def same_numbers(got, expected):
    """Equal in every bit, but for which NaN a NaN is."""
    return bool(((bits(got) == bits(expected)) | (got.isnan() & expected.isnan())).all())
