"""Tensors in every layout that torch.save keeps, and ways to damage its files."""

import math
import zipfile

import torch
from hypothesis import strategies as st

TYPES = """bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex32 bcomplex32
    complex64 complex128 float8_e5m2 float8_e4m3fn float8_e8m0fnu float8_e4m3fnuz float8_e5m2fnuz float8_e5m3fnu
    float4_e2m1fn_x2 bits8 bits16 bits1x8 bits2x4 bits4x2"""
DTYPES = [getattr(torch, name) for name in TYPES.split() if hasattr(torch, name)]


def noise(count, dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    high = 2 if dtype is torch.bool else 256
    return torch.randint(high, (max(count, 1) * dtype.itemsize,), dtype=torch.uint8, generator=generator).view(dtype)


def values(tensor):
    """Its bytes in row-major order, for any type and layout."""
    width = tensor.element_size()
    if not tensor.numel():
        return b""
    raw = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(
        tensor.untyped_storage(),
        tensor.storage_offset() * width,
        (*tensor.shape, width),
        (*(stride * width for stride in tensor.stride()), 1),
    )
    return raw.cpu().contiguous().numpy().tobytes()


@st.composite
def views(draw, base):
    """Any view of `base`: permuted, stepped, offset, expanded or overlapping."""
    shape = draw(st.lists(st.sampled_from([1, 2, 2, 3, 3, 4, 5, 0]), max_size=4))
    strides = [draw(st.integers(0, 40)) for _ in shape]
    if draw(st.booleans()):
        order = draw(st.permutations(range(len(shape))))
        for place, dimension in enumerate(order):
            strides[dimension] = math.prod(max(shape[inner], 1) for inner in order[:place])
    if base.dtype is torch.float4_e2m1fn_x2:
        shape, strides = [*shape, 2], [*strides, 1]
    return base.as_strided(shape, strides, draw(st.integers(0, 9)))


def bases(dtypes=DTYPES):
    return st.builds(noise, st.just(700), st.sampled_from(dtypes), st.integers(0, 3))


def awkward(side=96):
    """A state dict with one tensor of each common layout."""
    matrix = torch.randn(side, side + 32, generator=torch.Generator().manual_seed(0))
    return {
        "plain": matrix,
        "tied": matrix,
        "rows": matrix[5:20],
        "columns": matrix[:, 3:40],
        "column": matrix[:, 7],
        "transposed": matrix.bfloat16().t(),
        "channels_last": matrix[:60, :12].reshape(4, 5, 6, 6).contiguous(memory_format=torch.channels_last),
        "expanded": torch.arange(side).expand(3, side),
        "windows": torch.arange(50, dtype=torch.int16).unfold(0, 7, 2),
        "scalar": matrix[2, 2],
        "empty": matrix[:0].t(),
    }


def repack(path, change=lambda name, content: content, compression=zipfile.ZIP_STORED):
    """Writes the archive again with another zip writer. `change` gives a member's content, or None to drop it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name.partition("/")[2], archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)
    return path


def with_pickle(path, pickled):
    """An archive whose storage "0" is four floats."""
    torch.save(torch.arange(4.0), path)
    return repack(path, lambda name, content: pickled if name == "data.pkl" else content)


def saved(path, thing, **options):
    torch.save(thing, path, **options)
    return path


def assert_same_nest(actual, expected, pairs=None):
    """The same types, order, values, layouts and devices. What is one object or one storage in either is in both."""
    pairs = {} if pairs is None else pairs

    def match(kind, ours, theirs):
        assert pairs.setdefault((kind, 0, ours), theirs) == theirs and pairs.setdefault((kind, 1, theirs), ours) == ours

    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        match("tensor", id(actual), id(expected))
        for name in ("dtype", "shape", "device", "layout", "requires_grad", "__dict__"):
            assert getattr(actual, name) == getattr(expected, name), name
        if expected.layout != torch.strided or expected.is_quantized:
            dense = torch.dequantize if expected.is_quantized else torch.Tensor.to_dense
            assert torch.equal(dense(actual), dense(expected))
            return
        ours, theirs = actual.untyped_storage(), expected.untyped_storage()
        match("storage", ours._cdata, theirs._cdata)
        assert (actual.stride(), actual.storage_offset()) == (expected.stride(), expected.storage_offset())
        assert (ours.nbytes(), actual.is_conj()) == (theirs.nbytes(), expected.is_conj())
        same = expected.is_meta or values(actual) == values(expected)
        assert same
    elif isinstance(expected, dict):
        assert list(actual) == list(expected) and getattr(actual, "__dict__", 0) == getattr(expected, "__dict__", 0)
        assert_same_nest(list(actual.values()), list(expected.values()), pairs)
    elif isinstance(expected, list | tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same_nest(ours, theirs, pairs)
    else:
        assert repr(actual) == repr(expected)
