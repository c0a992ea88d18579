"""Files as people have them give the clean result, or a message with the choices: in C, the command and Python."""

import hashlib
import json
import os

import numpy as np
import pytest
from opening_support import (
    CLEAN,
    HOSTILE,
    INDEX,
    Refusal,
    load_by_command,
    load_in_c,
    load_in_python,
    weights,
    write_gguf,
    write_shards,
    write_single,
)
from safetensors.numpy import save_file

import headrace
import headrace.numpy


@pytest.fixture(params=[load_in_c, load_by_command, load_in_python], ids=["C", "command", "Python"])
def load(request):
    return request.param


def assert_clean(result, *warned):
    tensors, said = result
    assert tensors == CLEAN
    assert len(said) == len(warned), said
    assert all(words in warning for words, warning in zip(warned, said, strict=True)), said


def refusal(load, path):
    with pytest.raises(Refusal) as caught:
        load(path)
    assert str(caught.value).isprintable()
    return str(caught.value)


def append(path, content):
    with path.open("ab") as file:
        file.write(content)
    return path


@pytest.mark.parametrize("stray", [b"\n", bytes(5000)], ids=["newline", "zeros"])
def test_stray_bytes_are_refused_unless_the_setting_allows_them(load, tmp_path, stray, monkeypatch):
    write_shards(tmp_path)
    shard = append(tmp_path / "model-00001-of-00002.safetensors", stray)
    one, two = append(write_single(tmp_path / "one"), stray), append(write_gguf(tmp_path / "two"), stray)
    for path, culprit in [(one, one), (two, two), (tmp_path, shard)]:
        monkeypatch.delenv("HEADRACE_IGNORE_TRAILING_BYTES", raising=False)
        with pytest.raises(Refusal, match=f"{culprit.name}: it has {len(stray)} bytes .*_IGNORE_TRAILING_BYTES=1"):
            load(path)
        monkeypatch.setenv("HEADRACE_IGNORE_TRAILING_BYTES", "1")
        assert_clean(load(path), f"{culprit.name}: {len(stray)} bytes that belong to no tensor are ignored")


@pytest.mark.parametrize("write", [write_single, write_gguf])
def test_a_download_that_was_restarted_onto_its_own_start_is_refused(load, tmp_path, write):
    path = write(tmp_path / "model")
    whole = path.read_bytes()
    path.write_bytes(whole[:-200] + whole)
    with pytest.raises(Refusal, match="its data may have shifted"):
        load(path)


def test_the_stand_ins_for_safetensors_treat_stray_bytes_alike(tmp_path, monkeypatch):
    path = append(write_single(tmp_path / "model.safetensors"), b"\n\n")
    for read, subject in [
        (lambda: headrace.numpy.load_file(path), "model.safetensors"),
        (lambda: headrace.safe_open(path, "np").get_tensors(), "model.safetensors"),
        (lambda: headrace.numpy.load(path.read_bytes()), "^the data"),
    ]:
        monkeypatch.delenv("HEADRACE_IGNORE_TRAILING_BYTES", raising=False)
        with pytest.raises(headrace.HeadraceError, match=f"{subject}: it has 2 bytes that belong to no tensor"):
            read()
        monkeypatch.setenv("HEADRACE_IGNORE_TRAILING_BYTES", "1")
        with pytest.warns(headrace.CheckpointWarning, match=f"{subject}: 2 bytes that") as caught:
            assert {name: array.tobytes() for name, array in read().items()} == CLEAN
        assert caught[0].filename == __file__


RESAVED = {
    "byte order mark": lambda index: "\ufeff" + json.dumps(index),
    "CRLF": lambda index: json.dumps(index, indent=4).replace("\n", "\r\n") + "\r\n",
    "all of Notepad": lambda index: "\ufeff" + json.dumps(index, indent="\t").replace("\n", "\r\n"),
    "no spaces": lambda index: json.dumps(index, separators=(",", ":")),
    "blank lines first": lambda index: "\n" * 300 + json.dumps(index, indent=1, separators=(" , ", " : ")),
    "reordered": lambda index: json.dumps({"weight_map": dict(reversed(index["weight_map"].items()))}),
}


@pytest.mark.parametrize("spell", RESAVED.values(), ids=RESAVED)
def test_an_index_may_be_saved_again_by_any_editor(load, tmp_path, spell):
    index = write_shards(tmp_path)
    index.write_bytes(spell(json.loads(index.read_text())).encode())
    (tmp_path / "config.json").write_bytes(spell({"weight_map": {}}).encode())
    assert_clean(load(index))
    assert_clean(load(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_an_index_in_utf16_is_named_as_one(load, tmp_path, encoding):
    index = write_shards(tmp_path)
    index.write_text("\ufeff" + index.read_text(), encoding)
    assert f"{INDEX}: it is JSON in UTF-16; save it as UTF-8" in refusal(load, tmp_path)


UPPER_CASE = {
    "usual": lambda folder: write_single(folder / "model.SAFETENSORS"),
    "other": lambda folder: write_single(folder / "Weights.SafeTensors"),
    "shards": lambda folder: write_shards(folder, "MODEL", INDEX.upper(), ".SAFETENSORS"),
    "GGUF": lambda folder: write_gguf(folder / "MODEL.GGUF"),
}


@pytest.mark.parametrize("write", UPPER_CASE.values(), ids=UPPER_CASE)
def test_suffixes_may_be_in_upper_case(load, tmp_path, write):
    assert_clean(load(write(tmp_path)))
    assert_clean(load(tmp_path))


def test_so_may_the_parts_of_a_gguf_model(load, tmp_path):
    write_gguf(tmp_path / "model.gguf", split_max_tensors=2)
    parts = [path.rename(tmp_path / path.name.upper()) for path in sorted(tmp_path.iterdir())]
    for path in [tmp_path, *parts]:
        assert_clean(load(path))


@pytest.mark.parametrize("name", ["my models", "модели 重み 🙂", "e\u0301 %s [1]*?", " -x "])
def test_paths_may_have_spaces_and_any_letters(load, tmp_path, name):
    for kind in ("single", "shards", "gguf"):
        (tmp_path / name / kind).mkdir(parents=True)
    folder = tmp_path / name
    assert_clean(load(write_single(folder / "single" / f"{name}.safetensors")))
    assert_clean(load(write_shards(folder / "shards", name, f"{name}.safetensors.index.json")))
    write_gguf(folder / "gguf" / f"{name}.gguf", split_max_tensors=2)
    for kind in ("single", "shards", "gguf"):
        assert_clean(load(folder / kind))


@pytest.mark.parametrize("load", [load_in_c, load_in_python], ids=["C", "Python"])
def test_a_folder_that_is_not_named_in_utf8_loads(load, tmp_path):
    folder = tmp_path / os.fsdecode(b"mod\xe8le")
    folder.mkdir()
    write_single(folder / os.fsdecode(b"\xff.safetensors"))
    write_single(folder / "optimizer.safetensors")
    assert_clean(load(folder), r"mod\xe8le/\xff.safetensors")


def test_shards_win_over_a_consolidated_copy(load, tmp_path):
    index = write_shards(tmp_path)
    write_single(tmp_path / "consolidated.safetensors", seed=1)
    assert_clean(load(tmp_path), "ignored: consolidated.safetensors")
    index.unlink()
    assert "index is missing; fetch it, or name another checkpoint: consolidated.safetensors" in refusal(load, tmp_path)


def test_an_index_without_its_shards_points_to_the_consolidated_copy(load, tmp_path):
    write_shards(tmp_path)
    write_single(tmp_path / "consolidated.safetensors")
    for shard in tmp_path.glob("model-*"):
        shard.unlink()
    assert refusal(load, tmp_path).endswith("incomplete; the folder also holds consolidated.safetensors")


def test_an_index_does_not_win_over_the_name_that_diffusers_uses(load, tmp_path):
    write_shards(tmp_path, "ema", "ema.safetensors.index.json")
    write_single(tmp_path / "diffusion_pytorch_model.safetensors", seed=1)
    assert refusal(load, tmp_path).endswith("diffusion_pytorch_model.safetensors, ema.safetensors.index.json")


def test_a_variant_loads_by_an_index_with_the_tag_before_index(load, tmp_path):
    write_shards(tmp_path, "model", "model.safetensors.fp16.index.json", ".fp16.safetensors")
    assert_clean(load(tmp_path))


def test_the_parts_of_a_gguf_model_may_differ_in_the_case_of_their_suffixes(load, tmp_path):
    write_gguf(tmp_path / "model.gguf", split_max_tensors=2)
    first, second = sorted(tmp_path.iterdir())
    for path in [second.rename(second.with_suffix(".GGUF")), first, tmp_path]:
        assert_clean(load(path))


@pytest.mark.parametrize("sharded", [False, True])
def test_a_variant_yields_to_full_weights_in_upper_case(load, tmp_path, sharded):
    if sharded:
        write_shards(tmp_path, "EMA", "EMA.SAFETENSORS.INDEX.JSON", ".SAFETENSORS")
    else:
        write_single(tmp_path / "EMA.SAFETENSORS")
    write_single(tmp_path / "ema.fp16.safetensors", seed=1)
    assert_clean(load(tmp_path), "ignored: ema.fp16.safetensors")


def test_the_usual_single_file_wins_over_shards(load, tmp_path):
    write_shards(tmp_path, seed=1)
    write_single(tmp_path / "model.safetensors")
    assert_clean(load(tmp_path), INDEX)


@pytest.mark.parametrize("stem", ["model", "diffusion_pytorch_model", "other"])
@pytest.mark.parametrize("full_sharded", [False, True])
@pytest.mark.parametrize("half_sharded", [False, True])
def test_a_variant_is_never_taken_for_the_full_weights(load, tmp_path, stem, full_sharded, half_sharded):
    if full_sharded:
        write_shards(tmp_path, stem, f"{stem}.safetensors.index.json")
    else:
        write_single(tmp_path / f"{stem}.safetensors")
    if half_sharded:
        half = write_shards(tmp_path, f"{stem}.fp16", f"{stem}.safetensors.index.fp16.json", seed=1)
    else:
        half = write_single(tmp_path / f"{stem}.fp16.safetensors", seed=1)
    assert_clean(load(tmp_path), half.name)
    assert load(half) == ({name: array.tobytes() for name, array in weights(1).items()}, [])


def test_every_quantization_is_listed_and_a_split_one_once(load, tmp_path):
    kinds = [f"{family}{bits}_{size}" for family in ("Q", "IQ") for bits in (2, 3, 4, 5) for size in "SML"]
    paths = [write_gguf(tmp_path / f"Llama-3.1-8B-{kind}.gguf") for kind in kinds]
    write_gguf(tmp_path / "Llama-3.1-8B-F16.gguf", split_max_tensors=2)
    listed = refusal(load, tmp_path).split("name one of them: ")[1].split(", ")
    assert listed == sorted(["Llama-3.1-8B-F16-00001-of-00002.gguf", *(path.name for path in paths)])
    assert_clean(load(tmp_path / listed[0]))
    assert_clean(load(tmp_path / listed[-1]))


@pytest.mark.parametrize("name", ["../outside", "sub/../../outside", "..\\outside", "{}/outside"])
@pytest.mark.parametrize("where", [INDEX, "config.json"])
def test_a_file_cannot_name_another_outside_its_folder(load, tmp_path, name, where):
    write_single(tmp_path / "outside")
    (tmp_path / "model/sub").mkdir(parents=True)
    name = name.format(tmp_path)
    content = {"weight_map": dict.fromkeys(CLEAN, name), "transformers_weights": name}
    (tmp_path / "model" / where).write_text(json.dumps(content))
    assert ("absolute path" if os.path.isabs(name) else "leave the folder") in refusal(load, tmp_path / "model")


def test_the_links_of_a_hub_cache_are_followed(load, tmp_path):
    repo = tmp_path / "models--owner--name"
    snapshot = repo / "snapshots" / ("c0" * 20)
    for folder in (snapshot, repo / "blobs", repo / "refs"):
        folder.mkdir(parents=True)
    (repo / "refs/main").write_text(snapshot.name)
    write_shards(snapshot)
    for path in sorted(snapshot.iterdir()):
        name = hashlib.sha256(path.read_bytes()).hexdigest()
        path.rename(repo / "blobs" / name)
        path.symlink_to(f"../../blobs/{name}")
    for path in (repo, snapshot, snapshot / INDEX):
        assert_clean(load(path))


def test_hostile_names_arrive_exactly_and_messages_show_them_as_text(load, tmp_path):
    folder = tmp_path / HOSTILE
    folder.mkdir()
    tensors = {f"{HOSTILE}\0": np.ones(2, np.float32)}
    expected = {name: array.tobytes() for name, array in tensors.items()}
    save_file(tensors, folder / f"{HOSTILE}.safetensors", {HOSTILE: HOSTILE})
    for path in (folder / f"{HOSTILE}.safetensors", write_gguf(folder / f"{HOSTILE}.gguf", tensors)):
        assert load(path) == (expected, [])
        os.truncate(path, path.stat().st_size - 50)
        assert r"\x1b[2J" in refusal(load, path)

    write_single(folder / f"{HOSTILE}2.safetensors")
    assert "several checkpoints" in refusal(load, folder)
    for shard, words in [(HOSTILE, "is missing"), (f"{HOSTILE}2.safetensors", "not hold"), (f"../{HOSTILE}", "'..'")]:
        (folder / INDEX).write_text(json.dumps({"weight_map": {HOSTILE: shard}}))
        assert words in refusal(load, folder)


def test_pythons_own_messages_show_hostile_names_as_text(tmp_path):
    torch = pytest.importorskip("torch")
    path = tmp_path / f"{HOSTILE}.safetensors"
    save_file({HOSTILE: np.ones(2, np.float32)}, path)
    for fail in [
        lambda: headrace.load(path, "cpu", names=[HOSTILE * 2]),
        lambda: headrace.load(path, "cpu", slices={HOSTILE: (0, 0)}),
        lambda: headrace.safe_open(path, "np").get_tensor(HOSTILE * 2),
        lambda: headrace.load_into({HOSTILE: torch.ones(3)}, path),
        lambda: headrace.load_into({"other": torch.ones(2)}, path),
        lambda: headrace.torch.load_model(torch.nn.Linear(1, 1), path),
    ]:
        with pytest.raises(
            (headrace.HeadraceError, IndexError, RuntimeError, ValueError), match=r"\\x1b\[2J"
        ) as caught:
            fail()
        assert str(caught.value).replace("\n    ", "").isprintable()


def test_a_mistyped_path_is_said_not_to_exist(load, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    message = refusal(load, "models/lama")
    assert "models/lama" in message
    assert "no such file" in message.lower()
