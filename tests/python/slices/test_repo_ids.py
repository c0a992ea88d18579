"""Hugging Face repo ids, on a stand-in for huggingface_hub and on one real model."""

import fnmatch
import json
import shutil
import sys
import types

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import headrace
import headrace.numpy
from headrace._loading import hub as _hub

REAL = "sentence-transformers/all-MiniLM-L6-v2"


class Hub(types.ModuleType):
    """Serves the folder `remote` as the repo owner/name."""

    def __init__(self, root):
        super().__init__("huggingface_hub")
        self.remote, self.cache, self.revisions = root / "remote", root / "cache", []

    def add(self, name, content=None):
        (self.remote / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            save_file({name: np.arange(3)}, self.remote / name)
        else:
            (self.remote / name).write_text(json.dumps(content))

    def files_in(self, folder):
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())

    def list_repo_files(self, repo, revision):
        self.revisions.append(revision)
        if repo != "owner/name":
            raise ConnectionError("no route")
        return self.files_in(self.remote)

    def hf_hub_download(self, repo, name, revision):
        self.revisions.append(revision)
        (self.cache / name).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(self.remote / name, self.cache / name)

    def snapshot_download(self, repo, revision, allow_patterns, local_files_only=False):
        if local_files_only:
            raise FileNotFoundError("not cached")
        for pattern in allow_patterns:
            for name in fnmatch.filter(self.files_in(self.remote), pattern):
                self.hf_hub_download(repo, name, revision)
        return str(self.cache)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setitem(sys.modules, "huggingface_hub", Hub(tmp_path))
    return sys.modules["huggingface_hub"]


def load(path, **options):
    return list(headrace.load(path, framework="numpy", **options))


def test_only_the_index_and_its_shards_are_fetched_at_the_revision(hub):
    shards = ["part[1].safetensors", "part[2].safetensors"]
    for name in [*shards, "consolidated.safetensors", "pytorch_model.bin", "onnx/model.safetensors"]:
        hub.add(name)
    hub.add("model.safetensors.index.json", {"metadata": {}, "weight_map": {name: name for name in shards}})
    with pytest.raises(headrace.HeadraceError, match="not one safetensors file"):
        headrace.numpy.load_file("owner/name")
    assert not hub.cache.exists()
    hub.revisions.clear()
    assert load("owner/name", revision="v2") == shards
    assert hub.files_in(hub.cache) == ["model.safetensors.index.json", *shards]
    assert set(hub.revisions) == {"v2"}


def test_the_config_or_a_path_within_the_repo_names_the_checkpoint(hub):
    for name in ["model.safetensors", "other.safetensors", "unet/weights.safetensors"]:
        hub.add(name)
    hub.add("config.json", {"transformers_weights": "other.safetensors"})
    assert load("owner/name") == ["other.safetensors"]
    assert load("owner/name/unet") == ["unet/weights.safetensors"]
    assert list(headrace.numpy.load_file("owner/name/model.safetensors")) == ["model.safetensors"]
    with pytest.raises(FileNotFoundError, match="has no safetensors file"):
        load("owner/name/vae")


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ('{"transformers_weights": "./tuned.safetensors"}', ["tuned.safetensors"]),
        ('{"transformers_weights": "sub//./tuned.safetensors"}', ["sub/tuned.safetensors"]),
        ('{"transformers_weights": null}', ["model.safetensors"]),
        ('{"other": 1,}', ["model.safetensors"]),
        ('{"transformers_weights": "absent.safetensors"}', FileNotFoundError),
        ('{"transformers_weights": "tuned.safetensors",}', headrace.HeadraceError),
        ('["transformers_weights"]', headrace.HeadraceError),
        ('{"transformers_weights": 7}', headrace.HeadraceError),
        ('{"transformers_weights": ""}', headrace.HeadraceError),
        ('{"transformers_weights": "/tuned.safetensors"}', headrace.HeadraceError),
        ('{"transformers_weights": "sub/../tuned.safetensors"}', headrace.HeadraceError),
    ],
)
@pytest.mark.filterwarnings("ignore::headrace.CheckpointWarning")
def test_a_repo_and_a_folder_read_the_config_alike(hub, monkeypatch, config, expected, cached):
    for name in ["model.safetensors", "tuned.safetensors", "sub/tuned.safetensors"]:
        hub.add(name)
    (hub.remote / "config.json").write_text(config)
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: str(hub.remote))
    for path in (hub.remote, "owner/unreachable" if cached else "owner/name"):
        if isinstance(expected, list):
            assert load(path) == expected
        else:
            with pytest.raises(expected, match=r"config\.json|absent\.safetensors"):
                load(path)


def test_a_malformed_name_after_the_scheme_is_explained(hub):
    with pytest.raises(FileNotFoundError, match="revision="):
        load("hf://owner/name@main")


def test_several_gguf_models_are_listed_and_a_named_one_brings_its_parts(hub):
    parts = ["q8-00001-of-00002.gguf", "q8-00002-of-00002.gguf"]
    for name in [*parts, "q4.gguf"]:
        hub.add(name)
    with pytest.raises(headrace.HeadraceError, match=r"\['q4.gguf', 'q8-00001-of-00002.gguf'\]"):
        load("owner/name")
    assert _hub.resolve(f"owner/name/{parts[0]}") == str(hub.cache / parts[0])
    assert hub.files_in(hub.cache) == parts


@pytest.mark.parametrize("cached", [False, True])
def test_a_shard_without_its_index_is_not_taken_for_the_model(hub, monkeypatch, cached):
    shard = "model-00001-of-00002.safetensors"
    hub.add(shard)
    repo = "owner/unreachable" if cached else "owner/name"
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: str(hub.remote))
    with pytest.raises(FileNotFoundError, match="numbered shards without their index"):
        load(repo)
    assert load(f"{repo}/{shard}") == [shard]


def test_hidden_files_are_passed_over_as_in_a_local_folder(hub):
    for name in ["weights.safetensors", "._weights.safetensors"]:
        hub.add(name)
    assert load("owner/name") == ["weights.safetensors"]


def test_a_local_path_wins_unless_the_scheme_is_given(hub, tmp_path):
    hub.add("model.safetensors")
    (tmp_path / "here/owner/name").mkdir(parents=True)
    save_file({"local": np.arange(3)}, "owner/name/model.safetensors")
    assert (load("owner/name"), hub.revisions) == (["local"], [])
    assert load("hf://owner/name") == ["model.safetensors"]


@pytest.mark.parametrize(
    "path", ["a.safetensors", "a/b.gguf", "./a/b", "/absent/b", "~/b", "models/lama", "a/b/", "a b", ""]
)
def test_what_looks_like_a_path_never_reaches_the_hub(hub, tmp_path, path):
    (tmp_path / "here/models").mkdir()
    with pytest.raises((FileNotFoundError, ValueError)):
        load(path)
    assert hub.revisions == []


def test_a_name_that_is_nowhere_is_a_missing_file(hub, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"No such file or folder, .* was not reached: 'modles/llama'"):
        load("modles/llama")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(FileNotFoundError, match=r"No such file or folder, .*pip install huggingface_hub"):
        load("modles/llama")


def test_a_mistyped_path_that_is_also_a_repo_says_both(hub):
    hub.add("README.md", {})
    with pytest.raises(FileNotFoundError, match=r"No such file or folder, .* The repo has no .*: 'owner/name'"):
        load("owner/name")
    with pytest.raises(FileNotFoundError, match=r"\] The repo has no "):
        load("hf://owner/name")


@pytest.mark.parametrize(
    ("chosen", "others"),
    [
        ("model.SAFETENSORS", ["consolidated.safetensors"]),
        ("model.safetensors", ["MODEL.safetensors"]),
        ("Weights.SafeTensors", ["Q4.GGUF"]),
        ("weights.safetensors", ["VAE.SafeTensors", "OTHER.SAFETENSORS.INDEX.JSON"]),
        ("WEIGHTS.SAFETENSORS", ["weights.fp16.safetensors"]),
        ("diffusion_pytorch_model.safetensors", ["diffusion_pytorch_model.fp16.safetensors"]),
        ("weights.safetensors", ["weights.safetensors.index.fp16.json", "weights.fp16-00001-of-00002.safetensors"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*other files in the folder")
def test_a_repo_and_a_folder_choose_alike(hub, chosen, others):
    for name in [chosen, *others]:
        hub.add(name)
    assert load("owner/name") == load(hub.remote) == [chosen]


def test_the_only_index_of_a_repo_wins_over_the_name_that_diffusers_uses(hub):
    hub.add("diffusion_pytorch_model.safetensors")
    hub.add("ema-1.safetensors")
    hub.add("ema.safetensors.index.json", {"weight_map": {"ema-1.safetensors": "ema-1.safetensors"}})
    assert load("owner/name") == ["ema-1.safetensors"]


def test_the_name_of_a_repo_may_end_in_an_upper_case_suffix(hub, monkeypatch):
    hub.add("model.safetensors")
    monkeypatch.setattr(hub, "list_repo_files", lambda repo, revision: hub.files_in(hub.remote))
    assert load("owner/name.GGUF") == ["model.safetensors"]


def test_a_real_repo_loads_and_then_loads_offline(monkeypatch):
    expected = load_file(huggingface_hub.hf_hub_download(REAL, "model.safetensors"))
    online = headrace.load(REAL, framework="numpy")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for loaded in (online, headrace.numpy.load_file(REAL)):
        assert loaded.keys() == expected.keys()
        assert all(np.array_equal(loaded[name], expected[name]) for name in expected)
