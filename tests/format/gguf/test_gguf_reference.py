"""What the gguf package writes, headrace reads as that package's reader does."""

import math
import random
import struct
import tempfile
import warnings
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (gives NumPy its bfloat16)
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from gguf import GGMLQuantizationType as Quant
from gguf import GGUFValueType as Value
from gguf_support import string, write_raw
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
import headrace.numpy
import headrace.torch

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)

# The package gives Q8_1 40 bytes, where ggml's struct has 36.
TYPES = [kind for kind in Quant if kind != Quant.Q8_1]
TEXT = st.text(max_size=40)
SCALARS = {
    **{(Value[f"UINT{bits}"], f"U{bits}"): st.integers(0, 2**bits - 1) for bits in (8, 16, 32, 64)},
    **{(Value[f"INT{n}"], f"I{n}"): st.integers(-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)},
    (Value.FLOAT32, "F32"): st.floats(width=32),
    (Value.FLOAT64, "F64"): st.floats(),
    (Value.BOOL, "BOOL"): st.booleans(),
    (Value.STRING, "STRING"): TEXT,
}


@st.composite
def entries(draw):
    """The writer's arguments, and the name of the type."""
    kind, name = draw(st.sampled_from(list(SCALARS)))
    if draw(st.booleans()):
        return (draw(SCALARS[kind, name]), kind), name
    return (draw(st.lists(SCALARS[kind, name], min_size=1, max_size=5)), Value.ARRAY, kind), f"{name}[]"


@st.composite
def tensors(draw):
    kind = draw(st.sampled_from(TYPES))
    *outer, blocks = draw(st.lists(st.integers(0, 4), min_size=1, max_size=5))
    return kind, (*outer, blocks * gguf.GGML_QUANT_SIZES[kind][0])


def write(path, described, metadata=None, alignment=None, **options):
    writer = gguf.GGUFWriter(path, "test", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, arguments in (metadata or {}).items():
        writer.add_key_value(key, *arguments)
    contents = {}
    for name, (kind, shape) in described.items():
        block, size = gguf.GGML_QUANT_SIZES[kind]
        contents[name] = random.Random(name).randbytes(math.prod(shape) // block * size)
        writer.add_tensor(name, np.frombuffer(contents[name], np.int8), raw_shape=shape, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return contents


def assert_tensors_agree(path, files):
    with warnings.catch_warnings(action="error"):
        info, loaded = headrace.inspect(path), headrace.load(path, framework="numpy")
    theirs = [(number, tensor) for number, file in enumerate(files) for tensor in gguf.GGUFReader(file).tensors]
    assert [file.path for file in info.files] == [str(file) for file in files]
    assert sorted(info.tensors) == sorted(loaded) == sorted(tensor.name for _, tensor in theirs)
    for number, tensor in theirs:
        entry, array = info.tensors[tensor.name], loaded[tensor.name]
        assert (entry.dtype, entry.shape) == (tensor.tensor_type.name, tuple(tensor.shape[::-1]))
        assert (entry.file, entry.offset, entry.size) == (number, tensor.data_offset, tensor.n_bytes)
        assert array.tobytes() == tensor.data.tobytes()
        if tensor.tensor_type == Quant.BF16:  # which the package gives as bytes
            assert (array.dtype.name, array.shape) == ("bfloat16", entry.shape)
        else:
            assert (array.dtype, array.shape) == (tensor.data.dtype, tensor.data.shape)


@seeded
@given(st.dictionaries(TEXT, tensors(), max_size=5), st.sampled_from([None, 1, 8, 64, 4096]), st.sampled_from([2, 3]))
def test_tensors_agree(described, alignment, version):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        write(path, described, alignment=alignment)
        with path.open("r+b") as file:
            file.write(b"GGUF" + struct.pack("<I", version))
        assert_tensors_agree(path, [path])


def test_every_type_that_the_package_knows_agrees(tmp_path):
    write(tmp_path / "all.gguf", {kind.name: (kind, (2, 3, 512)) for kind in TYPES})
    assert_tensors_agree(tmp_path, [tmp_path / "all.gguf"])


@pytest.mark.parametrize(("name", "number", "block", "size"), [("Q8_1", 9, 32, 36), ("Q2_0", 42, 64, 18)])
def test_where_the_package_differs_or_stops_ggml_decides(tmp_path, name, number, block, size):
    content = random.Random(0).randbytes(6 * size)
    path = write_raw(tmp_path / "model.gguf", [("t", number, (2, 3 * block), content)])
    array = headrace.load(path, framework="numpy")["t"]
    assert (headrace.inspect(path).tensors["t"].dtype, array.shape, array.tobytes()) == (name, (2, 3 * size), content)


@seeded
@given(st.dictionaries(TEXT.map("k{}".format), entries(), max_size=6))
def test_metadata_agrees(drawn):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        write(path, {}, {key: arguments for key, (arguments, _) in drawn.items()})
        info, fields = headrace.inspect(path), gguf.GGUFReader(path).fields
        theirs = {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}
        assert headrace.load(path, framework="numpy") == {}
        assert repr(info.metadata) == repr(theirs)  # which tells NaN, -0.0 and True from their equals
        assert info.metadata_types == {"general.architecture": "STRING"} | {k: name for k, (_, name) in drawn.items()}


def test_nested_arrays_keep_their_structure_and_types(tmp_path):
    nested = [[1, -2], ["a"], [[0.5], [True, False]]]
    write(tmp_path / "model.gguf", {}, {"nested": (nested, Value.ARRAY)})
    info = headrace.inspect(tmp_path)
    assert repr(info.metadata["nested"]) == repr(nested)
    assert info.metadata_types["nested"] == ["I32[]", "STRING[]", ["F32[]", "BOOL[]"]]


def test_a_large_vocabulary_and_bytes_that_are_not_utf8_come_back_exactly(tmp_path):
    tokens = [b"\xff\0\xe2\x82"] + [b"%d" % number * (number % 9) for number in range(250_000)]
    value = struct.pack("<IIQ", 9, 8, len(tokens)) + b"".join(map(string, tokens))
    found = headrace.inspect(write_raw(tmp_path / "model.gguf", entries={"tokens": value})).metadata["tokens"]
    assert [token.encode(errors="surrogateescape") for token in found] == tokens


@settings(seeded, max_examples=40)
@given(st.dictionaries(TEXT, tensors(), min_size=3, max_size=6), st.integers(1, 2), st.booleans(), st.data())
def test_split_models_agree_by_any_part_or_the_folder(described, most, small_first, data):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "model.gguf"), described, split_max_tensors=most, small_first_shard=small_first)
        files = sorted(Path(folder).iterdir())
        path = data.draw(st.sampled_from([Path(folder), *files]))
        assert len(files) > 1
        assert_tensors_agree(path, files)
        assert headrace.inspect(path).metadata["general.architecture"] == "test"


@pytest.mark.parametrize("alignment", [1, 8, 16, 64, 1024])
def test_the_packages_split_files_with_a_custom_alignment_never_give_wrong_bytes(tmp_path, alignment):
    refusals = 0
    for length in range(1, 64, 7):
        described = {letter * length: (Quant.F16, (3, 5)) for letter in "abcd"}
        contents = write(tmp_path / "model.gguf", described, alignment=alignment, split_max_tensors=2)
        try:
            loaded = headrace.load(tmp_path, framework="numpy")
        except headrace.HeadraceError as error:
            assert f"padded to the first part's alignment of {alignment}" in str(error)
            refusals += 1
        else:
            assert {name: array.tobytes() for name, array in loaded.items()} == contents
    assert refusals > 0


def test_a_big_endian_file_is_named_as_one(tmp_path):
    write(tmp_path / "model.gguf", {"t": (Quant.F32, (2,))}, endianess=gguf.GGUFEndian.BIG)
    with pytest.raises(headrace.HeadraceError, match="big-endian"):
        headrace.inspect(tmp_path)


def test_loaded_blocks_dequantize_to_what_was_quantized(tmp_path):
    blocks = gguf.quantize(np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32), Quant.Q8_0)
    path = write_raw(tmp_path / "model.gguf", [("t", Quant.Q8_0, (4, 64), blocks.tobytes())])
    kind = Quant[headrace.inspect(path).tensors["t"].dtype]
    loaded = headrace.load(path, "cpu")["t"].numpy()
    assert np.array_equal(gguf.dequantize(loaded, kind), gguf.dequantize(blocks, Quant.Q8_0))


def test_the_functions_of_safetensors_refuse_gguf_as_the_reference_does(tmp_path):
    path = tmp_path / "model.safetensors"
    write(path, {"t": (Quant.F32, (2,))})
    with pytest.raises(safetensors.SafetensorError):
        safetensors.numpy.load_file(path)
    for function in (headrace.numpy.load_file, headrace.torch.load_file, lambda path: headrace.safe_open(path, "pt")):
        with pytest.raises(headrace.HeadraceError, match="it is a GGUF file"):
            function(path)


def test_inspect_describes_safetensors_alike(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({"t": np.ones((2, 3), np.float16)}, path, {"format": "np"})
    info = headrace.inspect(tmp_path)
    assert (info.format, info.metadata, info.metadata_types) == ("safetensors", {"format": "np"}, {"format": "STRING"})
    size = path.stat().st_size
    assert [(file.path, file.size) for file in info.files] == [(str(path), size)]
    assert info.tensors == {"t": headrace.TensorInfo("F16", (2, 3), 0, size - 12, 12, False)}
