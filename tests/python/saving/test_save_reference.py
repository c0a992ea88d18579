"""Saves, against those of safetensors and of transformers."""

import json
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from huggingface_hub import split_torch_state_dict_into_shards
from hypothesis import given, settings
from hypothesis import strategies as st
from save_support import DTYPES, assert_equal, facts, tensor_of, with_sorted_metadata

import headrace
import headrace.numpy
import headrace.torch

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
texts = st.text(st.sampled_from('ab.01"\\/\b\f\n\r\t\0\x1f\x7fé\uffff😀') | st.characters(codec="utf-8"), max_size=5)
metadatas = st.none() | st.dictionaries(texts, texts, max_size=4)
shapes = st.lists(st.integers(0, 5), max_size=3)


@st.composite
def tensors(draw):
    dtype, shape = draw(st.sampled_from(DTYPES)), draw(shapes)
    return tensor_of(dtype, shape or [1] * (dtype == torch.float4_e2m1fn_x2), draw(st.integers(0, 99)))


@st.composite
def arrays(draw):
    plain = [np.dtype(code).newbyteorder(order) for code in "?bBhHeiIfqQdF" for order in "<>"]
    extended = ["bfloat16", "float8_e5m2", "float8_e4m3fn", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]
    dtype = draw(st.sampled_from(plain + [np.dtype(getattr(ml_dtypes, name)) for name in extended]))
    return np.random.default_rng(draw(st.integers(0, 99))).integers(0, 100, draw(shapes)).astype(dtype)


@seeded
@given(st.dictionaries(texts, tensors(), min_size=1, max_size=8), metadatas)
def test_tensors_give_the_references_bytes_and_each_side_reads_the_others(saved, metadata):
    theirs = safetensors.torch.save(saved, metadata)
    assert headrace.torch.save(saved, metadata) == with_sorted_metadata(theirs)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = Path(folder, "a")
        headrace.torch.save_file(saved, path, metadata)
        assert path.read_bytes() == with_sorted_metadata(theirs)
        assert facts(safetensors.torch.load_file(path)) == facts(saved)
        safetensors.torch.save_file(saved, path, metadata)
        assert facts(headrace.torch.load_file(path)) == facts(saved)


@seeded
@given(st.dictionaries(texts, arrays(), min_size=1, max_size=8), metadatas)
def test_arrays_give_the_references_bytes(saved, metadata):
    assert headrace.numpy.save(saved, metadata) == with_sorted_metadata(safetensors.numpy.save(saved, metadata))


@pytest.mark.parametrize("folder", [None, "/dev/shm"], ids=["disk", "memory"])
def test_a_file_of_many_chunks_and_every_dtype_has_the_references_bytes(folder):
    saved = {str(dtype): tensor_of(dtype, [3, 100_003], seed) for seed, dtype in enumerate(DTYPES)}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        headrace.torch.save_file(saved, Path(scratch, "a"))
        assert_equal(Path(scratch, "a").read_bytes(), safetensors.torch.save(saved))


@seeded
@given(st.dictionaries(texts, st.integers(0, 12), min_size=1, max_size=8), st.integers(1, 20))
def test_shards_and_their_index_are_laid_out_as_transformers_does(sizes, limit):
    saved = {name: tensor_of(torch.uint8, [size], size) for name, size in sizes.items() if size}
    saved.setdefault("first", torch.ones(1))
    split = split_torch_state_dict_into_shards(saved, max_shard_size=limit)
    expected = {
        file: safetensors.torch.save({name: saved[name] for name in names}, {"format": "pt"})
        for file, names in split.filename_to_tensors.items()
    }
    if split.is_sharded:
        index = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
        expected["model.safetensors.index.json"] = (json.dumps(index, indent=2, sort_keys=True) + "\n").encode()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for _ in range(2):
            headrace.torch.save_sharded(saved, folder, max_shard_size=limit)
            assert {path.name: path.read_bytes() for path in Path(folder).iterdir()} == expected


def test_from_pretrained_reads_each_new_checkpoint_of_a_tied_model(tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 64}
    config = LlamaConfig(**sizes, num_attention_heads=2, tie_word_embeddings=True)
    LlamaForCausalLM(config).save_pretrained(tmp_path)
    for limit in ("10KB", "10.0 kb", "1GiB"):
        model = LlamaForCausalLM(config)
        headrace.torch.save_sharded(model.state_dict(), tmp_path, max_shard_size=limit)
        loaded = LlamaForCausalLM.from_pretrained(tmp_path)
        assert facts(loaded.state_dict()) == facts(model.state_dict())
        assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
        assert (len(list(tmp_path.glob("model*"))) == 1) == (limit == "1GiB")


ONE = torch.ones(4, 4)
BAD_CALLS = {
    "no dict": ([ONE], None),
    "no tensor": ({"a": [1]}, None),
    "sparse": ({"a": ONE.to_sparse()}, None),
    "transposed": ({"a": ONE.T}, None),
    "the same": ({"a": ONE, "b": ONE}, None),
    "overlapping": ({"a": ONE[:3], "b": ONE[2:]}, None),
    "meta": ({"a": ONE.to("meta")}, None),
    "complex128": ({"a": ONE.to(torch.complex128)}, None),
    "a number for a name": ({1: ONE}, None),
    "a surrogate in a name": ({"\ud800": ONE}, None),
    "a number in metadata": ({"a": ONE}, {"k": 1}),
    "a list for metadata": ({"a": ONE}, ["k"]),
}


@pytest.mark.parametrize("case", BAD_CALLS)
def test_bad_arguments_raise_what_the_reference_raises_and_leave_no_file(tmp_path, case):
    saved, metadata = BAD_CALLS[case]
    with pytest.raises(Exception) as theirs:
        safetensors.torch.save(saved, metadata)
    with pytest.raises(theirs.type):
        headrace.torch.save(saved, metadata)
    with pytest.raises(theirs.type):
        headrace.torch.save_file(saved, tmp_path / "a", metadata)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["missing/a", "folder", "a\0b", "x" * 300])
def test_a_path_that_cannot_be_written_is_the_packages_own_error(tmp_path, name):
    (tmp_path / "folder").mkdir()
    with pytest.raises(safetensors.SafetensorError):
        safetensors.torch.save_file({"a": ONE}, tmp_path / name)
    with pytest.raises(headrace.HeadraceError):
        headrace.torch.save_file({"a": ONE}, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


@pytest.mark.parametrize("dtype", [object, "U3", np.complex128, "datetime64[s]", ml_dtypes.float4_e2m1fn])
def test_an_array_of_a_type_that_the_format_lacks_is_refused(dtype):
    with pytest.raises(headrace.HeadraceError, match=r"'a' is of .* no type"):
        headrace.numpy.save({"a": np.zeros(2, dtype)})


def test_neighbours_in_one_storage_are_saved():
    halves = {"a": ONE[:2], "b": ONE[2:]}
    assert headrace.torch.save(halves) == safetensors.torch.save(halves)


def test_no_tensors_give_a_valid_file():
    assert headrace.torch.save({}) == safetensors.torch.save({})
    assert safetensors.torch.load(headrace.torch.save({}, {})) == {}


def test_a_tensor_cannot_take_the_metadatas_name():
    with pytest.raises(ValueError, match="keeps for metadata"):
        headrace.torch.save({"__metadata__": ONE})


def test_strided_arrays_are_saved_with_their_values(tmp_path):
    whole = np.arange(24, dtype=">i4").reshape(4, 6)
    saved = {"t": whole.T, "back": whole.astype("<f4")[::-1, ::2], "wide": np.broadcast_to(np.int8(3), (5,))}
    headrace.numpy.save_file(saved, tmp_path / "a")
    loaded = safetensors.numpy.load_file(tmp_path / "a")
    assert {name: array.tolist() for name, array in loaded.items()} == {n: a.tolist() for n, a in saved.items()}


def test_lazy_conjugates_and_negations_are_saved_with_their_values():
    saved = {"conj": torch.tensor([1 + 2j]).conj(), "neg": torch.tensor([3 + 4j]).conj().imag}
    loaded = safetensors.torch.load(headrace.torch.save(saved))
    assert (loaded["conj"].item(), loaded["neg"].item()) == (1 - 2j, -4)


def test_a_tensor_whose_storage_was_freed_is_refused():
    tensor = torch.ones(1000)
    view = tensor[500:]
    tensor.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="does not hold its data"):
        headrace.torch.save({"a": view})


@pytest.mark.parametrize(
    ("limit", "kind"),
    [(0, ValueError), ("5 GBs", ValueError), ("-1GB", ValueError), (1.5, TypeError), (True, TypeError)],
)
def test_a_bad_shard_size_is_refused_before_the_folder_is_made(tmp_path, limit, kind):
    with pytest.raises(kind, match="max_shard_size"):
        headrace.torch.save_sharded({"a": ONE}, tmp_path / "new", max_shard_size=limit)
    assert not list(tmp_path.iterdir())
