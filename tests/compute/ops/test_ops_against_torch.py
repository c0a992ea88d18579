"""The built-in operations give the bits of PyTorch's kernels for the same device."""

import json
import math
import random
import runpy

import pytest
import torch
from ops_support import (
    BENCH,
    DEVICES,
    FLOATS,
    LAYOUTS,
    MODES,
    as_images,
    bits,
    opened,
    random_bits,
    same_numbers,
    upsampled_shape,
    upsampling,
)
from torch.nn.functional import interpolate

IMAGE_DTYPES = [torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64]
SCALES = [2, 2, 2, 1, 3, 4, 1.5, 2.5, 0.5, 0.7, 1 / 3, 1.1, 2.01, math.pi]
COUNTS = [1, 7, 255, 256, 513, 4099, 70001]
OFFSETS = [(0, 0, 0), (3, 3, 3), (1, 9, 17), (0, 1, 0), (5, 5, 2)]


@pytest.fixture(scope="module", params=DEVICES)
def ops(request, tmp_path_factory):
    # With one multiprocessor to fill, small images get the tall bands that large ones do.
    with opened(request.param, tmp_path_factory, {"HEADRACE_MULTIPROCESSORS": 1}) as device:
        yield device


@pytest.fixture(autouse=True)
def seeded_and_on_one_thread():
    """Tensors this small only lose by PyTorch's threads, which spin while others need the cores."""
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def random_images(ops, shape, dtype, layout, offset=0):
    flat = random_bits(math.prod(shape) + offset, dtype, ops.name)[offset:]
    # PyTorch's CPU kernels pass some types through arithmetic, which changes NaNs.
    return as_images(flat if ops.name != "cpu" else flat.nan_to_num_(1.0), shape, layout)


def upsample(ops, images, layout, offset=0, **how):
    request = upsampling(images, layout, **how)
    shape = upsampled_shape(request)
    out = as_images(random_bits(math.prod(shape) + offset, images.dtype, ops.name)[offset:], shape, layout)
    ops.upsample(out, images, request)
    return out


def by_the_gpu_rule(images, shape, mode, scale_factor=None, size=None):
    """The rule that the manual states, in PyTorch's f32 arithmetic."""
    for axis, scale in zip((2, 3), scale_factor or (None, None), strict=True):
        old, new = images.shape[axis], shape[axis]
        step = torch.tensor(1 / scale) if scale else torch.tensor(float(old)) / torch.tensor(float(new))
        sources = ((torch.arange(new).float() + (0.5 if mode == "nearest-exact" else 0)) * step).long()
        if old != new:
            images = images.index_select(axis, sources.clamp(max=old - 1).to(images.device))
    return images


def random_case(rng):
    channels = rng.choice([1, 2, 3, 4, 5, 8, 16, 24])
    height, width = rng.randint(3, 40), rng.choice([rng.randint(3, 90), 8 * rng.randint(1, 12)])
    if rng.random() < 0.4:
        how = {
            "size": (
                rng.choice([height, 2 * height, rng.randint(1, 99)]),
                rng.choice([width, 2 * width, rng.randint(1, 200)]),
            )
        }
    else:
        how = {"scale_factor": tuple(rng.choice([*SCALES, rng.uniform(0.4, 4)]) for _ in range(2))}
    return (rng.randint(1, 3), channels, height, width), how


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", IMAGE_DTYPES, ids=str)
def test_upsampling_gives_the_bits_of_interpolate(ops, dtype, layout, mode):
    rng, cases, unlike_the_gpu = random.Random(f"{dtype} {layout} {mode}"), 80, 0
    for _ in range(cases):
        shape, how = random_case(rng)
        images = random_images(ops, shape, dtype, layout, rng.choice([0, 0, 0, 1, 4]))
        expected = interpolate(images, mode=mode, **how)
        if ops.name == "cpu":
            ruled = by_the_gpu_rule(images, expected.shape, mode, **how)
            unlike_the_gpu += not torch.equal(ruled, expected)
            expected = ruled
        got = upsample(ops, images, layout, rng.choice([0, 0, 0, 1, 4]), mode=mode, **how)
        assert torch.equal(bits(got), bits(expected)), (shape, how)
    assert unlike_the_gpu <= cases // 8


@pytest.mark.parametrize(
    ("dtype", "width", "mode", "how"),
    [
        (torch.float32, 33, "nearest", {"scale_factor": (1, 2.02)}),
        (torch.float32, 8, "nearest-exact", {"scale_factor": (2, 1.1)}),
        (torch.float64, 124, "nearest", {"size": (2, 358)}),
        (torch.float32, 2, "nearest-exact", {"size": (2, 209)}),
    ],
)
def test_where_the_kernels_of_pytorch_disagree_every_device_follows_its_gpu(ops, dtype, width, mode, how):
    images = random_images(ops, (1, 1, 2, width), dtype, "NCHW")
    got = upsample(ops, images, "NCHW", mode=mode, **how)
    assert torch.equal(bits(got), bits(by_the_gpu_rule(images, got.shape, mode, **how)))
    if ops.name != "cpu":
        assert torch.equal(bits(got), bits(interpolate(images, mode=mode, **how)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scale", [1, 2])
def test_rows_too_long_for_f32_to_count_follow_the_same_rule(ops, scale, mode):
    images = random_images(ops, (1, 1, 1, ((1 << 24) + 64) // scale), torch.uint8, "NCHW")
    how = {"mode": mode, "scale_factor": (1, scale)}
    got = upsample(ops, images, "NCHW", **how)
    expected = by_the_gpu_rule(images, got.shape, **how) if ops.name == "cpu" else interpolate(images, **how)
    assert torch.equal(got, expected)


def test_a_position_that_rounds_past_the_row_reads_its_last_pixel(ops):
    images = torch.tensor([1, 2, 3, 99], dtype=torch.uint8, device=ops.name)[:3].view(1, 1, 1, 3)
    how = {"mode": "nearest-exact", "size": (1, 1 << 24)}
    got = upsample(ops, images, "NCHW", **how)
    assert torch.equal(got, interpolate(images, **how))


def operands(ops, out_dtype, in_dtype):
    """An output and two inputs, for each length and alignment. The inputs are wild bits, then numbers near 1."""
    for count in COUNTS:
        for offsets in OFFSETS:
            dtypes = out_dtype, in_dtype, in_dtype
            out, a, b = (
                random_bits(count + at, dtype, ops.name)[at:] for at, dtype in zip(offsets, dtypes, strict=True)
            )
            a[count // 2 :].normal_()
            b[count // 2 :].normal_()
            yield out, a, b


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("name", "theirs"), [("add", torch.add), ("multiply", torch.mul)], ids=["add", "multiply"])
def test_sums_and_products_round_as_in_pytorch_in_place_too(ops, name, theirs, dtype):
    ours = getattr(ops, name)
    for out, a, b in operands(ops, dtype, dtype):
        expected, with_itself = theirs(a, b), theirs(a, a)
        ours(out, a, b)
        assert same_numbers(out, expected)
        ours(b, a, b)
        assert same_numbers(b, expected)
        ours(a, a, a)
        assert same_numbers(a, with_itself)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_scaling_rounds_as_in_pytorch(ops, dtype):
    rng = random.Random(0)
    for out, a, _ in operands(ops, dtype, dtype):
        factor = rng.choice([0.1, -1 / 3, 1e-6, 1e5, 0.0, math.inf, rng.gauss()])
        ops.scale(out, a, factor)
        assert same_numbers(out, a * factor), factor


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fill_rounds_as_in_pytorch(ops, dtype):
    rng = random.Random(0)
    for out, _, _ in operands(ops, dtype, dtype):
        value = rng.choice([0.1, -0.0, 1e-7, 1e-60, 65504.0, -math.inf, math.nan, rng.gauss()])
        ops.fill(out, value)
        assert same_numbers(out, torch.full_like(out, value)), value


@pytest.mark.parametrize("in_dtype", FLOATS, ids=str)
@pytest.mark.parametrize("out_dtype", FLOATS, ids=str)
def test_casts_round_as_in_pytorch(ops, out_dtype, in_dtype):
    for out, a, _ in operands(ops, out_dtype, in_dtype):
        ops.cast(out, a)
        assert same_numbers(out, a.to(out_dtype))

    # Every 16-bit value; for f32, those with low halves on and beside the ties of both narrow types.
    every = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int32, device=ops.name)
    if in_dtype == torch.float32:
        lows = [(tie + beside) & 0xFFFF for tie in range(0, 1 << 16, 1 << 12) for beside in (-1, 0, 1)]
        values = torch.cat([every * 65536 + low for low in lows]).view(in_dtype)
    else:
        values = every.to(torch.int16).view(in_dtype)
    out = random_bits(len(values), out_dtype, ops.name)
    ops.cast(out, values)
    assert same_numbers(out, values.to(out_dtype))
    assert out_dtype != in_dtype or torch.equal(bits(out), bits(values))


def test_the_benchmark_reports_every_contest(tmp_path):
    main = runpy.run_path(str(BENCH / "ops.py"))["main"]
    main(["cpu", "--mib", "1", "--rounds", "1", "--json", str(tmp_path / "figures.json")])
    contests = json.loads((tmp_path / "figures.json").read_text())["contests"]
    assert len({contest["name"] for contest in contests}) == 24 + 21
    assert all(contest[side]["median"] > 0 for contest in contests for side in ("headrace", "pytorch"))
