"""Outputs of more than 2^32 elements are right in every element, whatever the limits on a launch.

PyTorch checks them on the device, a piece at a time. That takes a GPU with 40 GB; on the CPU device the same steps run
with 2^19 elements.
"""

import math

import pytest
import torch
from ops_support import DEVICES, as_images, bits, opened, random_bits, same_numbers, upsampled_shape, upsampling
from torch.nn.functional import interpolate

LIMITS = {
    "own-limits": {},
    "hip-limit": {"HEADRACE_MAX_LAUNCH_THREADS": 2**32 - 1},
    "tiny-grid": {"HEADRACE_MAX_GRID_X": 37},
}
PIECES = 16


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    if request.param != "cpu" and torch.cuda.get_device_properties(request.param).total_memory < 40e9:
        pytest.skip("needs a GPU with 40 GB")
    return request.param


@pytest.fixture(scope="module", params=LIMITS)
def ops(request, device, tmp_path_factory):
    with opened(device, tmp_path_factory, LIMITS[request.param]) as opened_device:
        yield opened_device


@pytest.fixture
def boundary(device):
    """The number of elements that outputs must exceed."""
    torch.manual_seed(0)
    yield 1 << (19 if device == "cpu" else 32)
    torch.cuda.empty_cache()


def pieces(*tensors):
    assert len({len(tensor) for tensor in tensors}) == 1
    return zip(*(tensor.chunk(PIECES) for tensor in tensors), strict=True)


def upsample(ops, shape, dtype, layout, **how):
    images = as_images(random_bits(math.prod(shape), dtype, ops.name), shape, layout)
    request = upsampling(images, layout, **how)
    out_shape = upsampled_shape(request)
    out = as_images(random_bits(math.prod(out_shape), dtype, ops.name), out_shape, layout)
    ops.upsample(out, images, request)
    return out, images


@pytest.mark.parametrize(
    ("layout", "channels", "dtype", "mode", "scale"),
    [
        ("NCHW", 8, torch.bfloat16, "nearest", 2),
        ("NHWC", 8, torch.bfloat16, "nearest", 2),
        ("NCHW", 3, torch.float16, "nearest-exact", 1.5),
        ("NHWC", 3, torch.uint8, "nearest-exact", 0.7),
    ],
    ids=str,
)
def test_upsampling_writes_every_element(ops, boundary, layout, channels, dtype, mode, scale):
    height, width = (37, 40) if ops.name == "cpu" else (509, 512)
    batch = boundary // (channels * int(height * scale) * int(width * scale)) + 2
    how = {"mode": mode, "scale_factor": (scale, scale)}
    out, images = upsample(ops, (batch, channels, height, width), dtype, layout, **how)
    assert out.numel() > boundary
    for got, source in pieces(out, images):
        expected = interpolate(source, **how)
        assert same_numbers(got, expected) if ops.name == "cpu" else torch.equal(bits(got), bits(expected))


def test_upsampling_covers_more_threads_than_one_launch_of_hip_holds(ops, boundary):
    # An image this small is a thread's whole work.
    out, images = upsample(ops, (boundary + 999, 1, 1, 1), torch.uint8, "NCHW", size=(1, 2))
    for got, source in pieces(out, images):
        assert torch.equal(got, source.expand_as(got))


def test_upsampling_writes_a_single_row_of_more_than_2_to_the_32_elements(ops, boundary):
    channels = 4099
    width = boundary // channels + 2
    out, images = upsample(ops, (1, channels, 1, width), torch.uint8, "NHWC", size=(1, 2 * width))
    pairs, pixels = (tensor.permute(0, 2, 3, 1).view(width, -1, channels) for tensor in (out, images))
    for got, source in pieces(pairs, pixels):
        assert torch.equal(got, source.expand_as(got))


@pytest.mark.parametrize("offset", [0, 1], ids=["aligned", "misaligned"])
def test_elementwise_operations_write_every_element(ops, boundary, offset):
    count = boundary + 4099
    out, a, b = (random_bits(count + at, torch.bfloat16, ops.name)[at:] for at in (0, offset, 0))

    ops.add(out, a, b)
    assert all(same_numbers(got, x + y) for got, x, y in pieces(out, a, b))
    ops.multiply(out, a, b)
    assert all(same_numbers(got, x * y) for got, x, y in pieces(out, a, b))
    # In place, an element that is visited twice shows too.
    ops.cast(out, a)
    ops.scale(out, out, 0.3)
    assert all(same_numbers(got, x * 0.3) for got, x in pieces(out, a))
    ops.fill(b, 1.5)
    assert all(bool((got == 1.5).all()) for (got,) in pieces(b))

    del out, b
    torch.cuda.empty_cache()
    wide = random_bits(count, torch.float32, ops.name)
    ops.cast(wide, a)
    assert all(same_numbers(got, x.float()) for got, x in pieces(wide, a))
