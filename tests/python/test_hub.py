"""`hf://` addresses, through huggingface_hub: on a hub of our own on loopback, and on one real model."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub.hf_api
import numpy as np
import pytest
from safetensors.numpy import load_file, save

import headrace
import headrace.numpy
from headrace._loading import hub as client

REAL = "sentence-transformers/all-MiniLM-L6-v2"
REPO = "hf://owner/name"
INDEX = "model.safetensors.index.json"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path))
        if hub.state == "silent":
            hub.ended.wait()
        elif hub.state == "down":
            self.reply(503)
        elif path.startswith("/api/models/owner/name/tree/"):
            tree = [
                {"type": "file", "path": name, "size": len(body), "oid": "0" * 40} for name, body in hub.files.items()
            ]
            self.reply(200, json.dumps(tree).encode())
        elif path.startswith("/api/models/owner/name"):
            info = {"id": "owner/name", "sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]}
            self.reply(200, json.dumps(info).encode())
        elif not path.startswith("/owner/name/resolve/"):
            self.reply(404, X_Error_Code="RepoNotFound")
        elif (body := hub.files.get(path.split("/", 5)[5])) is None:
            self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=hub.commit)
        else:
            self.reply(200, body, ETag=f'"{hashlib.sha256(body).hexdigest()}"', X_Repo_Commit=hub.commit)

    do_HEAD = do_GET


class Hub(ThreadingHTTPServer):
    """Serves the repo owner/name. Each safetensors file holds one tensor, which has the file's name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.state, self.commit, self.ended = {}, [], "up", "1" * 40, threading.Event()

    def add(self, *names):
        self.files |= {name: save({name: np.arange(3)}) for name in names}

    def add_shards(self, index, *shards):
        self.add(*shards)
        self.files[index] = json.dumps({"weight_map": {name: name for name in shards}}).encode()

    def downloaded(self):
        return sorted(path.split("/", 5)[5] for verb, path in self.requests if verb == "GET" and "/resolve/" in path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        endpoint, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()


def load(path, **options):
    return list(headrace.load(path, framework="numpy", **options))


@pytest.mark.parametrize(
    "read",
    [load, headrace.inspect, headrace.numpy.load_file, lambda path: headrace.safe_open(path, "np")],
    ids=["load", "inspect", "load_file", "safe_open"],
)
@pytest.mark.parametrize("path", ["owner/name", "owner/name/model.safetensors", "gpt2"])
def test_a_missing_path_is_never_sent_to_the_hub_and_the_error_spells_the_address(hub, read, path):
    hub.add("model.safetensors")
    with pytest.raises(FileNotFoundError, match=f"pass 'hf://{path}'") as caught:
        read(path)
    assert (caught.value.filename, hub.requests) == (path, [])


@pytest.mark.parametrize("path", ["a.safetensors", "./a/b", "/absent/b", "~/b", "models/lama", "a b", "hf:/owner/name"])
def test_what_can_only_be_a_path_gets_no_such_advice(hub, tmp_path, path):
    (tmp_path / "models").mkdir()
    with pytest.raises(FileNotFoundError) as caught:
        load(path)
    assert ("hf://" in str(caught.value), hub.requests) == (False, [])


def test_only_the_index_and_its_shards_are_fetched_and_all_at_one_commit(hub):
    shards = ["part[1].safetensors", "part[2].safetensors"]
    hub.add("consolidated.safetensors", "pytorch_model.bin", "onnx/model.safetensors")
    hub.add_shards(INDEX, *shards)
    with pytest.raises(headrace.HeadraceError, match="not one safetensors file"):
        headrace.numpy.load_file(REPO)
    assert hub.downloaded() == [INDEX]
    assert load(REPO, revision="v2") == shards
    assert hub.downloaded() == [INDEX, *shards]
    assert ("GET", "/api/models/owner/name/revision/v2") in hub.requests
    assert {path.split("/")[4] for _, path in hub.requests if "/resolve/" in path} == {hub.commit}


def test_the_config_or_a_path_within_the_repo_names_the_checkpoint(hub):
    hub.add("model.safetensors", "sub/other.safetensors", "unet/weights.safetensors")
    hub.files["config.json"] = b'{"transformers_weights": "sub//./other.safetensors"}'
    assert load(REPO) == load("hf://models/owner/name/") == ["sub/other.safetensors"]
    assert load(f"{REPO}/unet") == load(f"{REPO}@refs/pr/1/unet") == ["unet/weights.safetensors"]
    assert ("GET", "/api/models/owner/name/revision/refs/pr/1") in hub.requests
    assert list(headrace.numpy.load_file(f"{REPO}/model.safetensors")) == ["model.safetensors"]
    with pytest.raises(FileNotFoundError, match="hf://owner/name/vae: there is no such file or folder"):
        load(f"{REPO}/vae")


def test_a_refusal_comes_before_any_download_and_a_named_part_brings_the_others(hub):
    parts = ["q8-00001-of-00002.gguf", "q8-00002-of-00002.gguf"]
    hub.add(*parts, "q4.gguf")
    with pytest.raises(headrace.HeadraceError, match=r"name one of them: q4\.gguf, q8-00001-of-00002\.gguf$"):
        load(REPO)
    assert hub.downloaded() == []
    assert client.resolve(f"{REPO}/{parts[1]}").endswith(parts[1])
    assert hub.downloaded() == parts


def test_a_bad_address_is_explained(hub, monkeypatch):
    for address in ["hf://", "hf://owner/name/../x", "hf://datasets/owner/name", "hf://a b/c"]:
        with pytest.raises(FileNotFoundError, match=r"hf://owner/name\[@revision\]"):
            load(address)
    for address, revision in [(f"{REPO}@a", "b"), (REPO, "../x")]:
        with pytest.raises(ValueError, match=r"revision|branch"):
            load(address, revision=revision)
    assert hub.requests == []
    with pytest.raises(FileNotFoundError, match="unknown, needs a login"):
        load("hf://owner/other")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(FileNotFoundError, match="pip install huggingface_hub"):
        load(REPO)


@pytest.mark.parametrize("state", ["down", "silent"])
def test_without_the_hub_the_cache_gives_what_the_hub_would_or_an_error(hub, monkeypatch, state):
    hub.add("x.fp16.safetensors")
    hub.add_shards("x.safetensors.index.json", "a.safetensors", "b.safetensors")
    variant = load(f"{REPO}/x.fp16.safetensors")
    with monkeypatch.context() as impatient:
        impatient.setattr(client, "_CACHE_WAIT", 0.05)
        impatient.setattr(client, "_LONGEST_WAIT", 0.2)
        hub.state = state
        with pytest.raises(FileNotFoundError, match=r"not reached, and the cache lacks x\.safetensors\.index\.json"):
            load(REPO)
        with pytest.raises(FileNotFoundError, match="not reached, and it is not cached"):
            load(REPO, revision="other")
    hub.state = "up"
    online = load(REPO)
    hub.state = state
    monkeypatch.setattr(client, "_CACHE_WAIT", 0.05)
    assert load(REPO) == online == ["a.safetensors", "b.safetensors"]
    assert load(f"{REPO}/x.fp16.safetensors") == variant


def test_a_cache_that_others_filled_counts_only_where_it_settles_the_choice(hub):
    def download(name):
        hub.state = "up"
        try:
            huggingface_hub.hf_hub_download("owner/name", name)
        finally:
            hub.state = "down"

    hub.add("model.fp16.safetensors")
    hub.add_shards(INDEX, "a.safetensors")
    hub.files["config.json"] = b"{}"
    for name in ["model.fp16.safetensors", "config.json", INDEX, "a.safetensors"]:
        download(name)
        with pytest.raises(FileNotFoundError, match="the cache lacks"):
            load(REPO)
    with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
        download("model.safetensors")  # as transformers does
    assert load(REPO) == ["a.safetensors"]


def test_a_snapshot_that_others_downloaded_brings_its_listing(hub):
    hub.add("weights.safetensors")
    huggingface_hub.snapshot_download("owner/name")
    hub.state = "down"
    assert load(REPO) == ["weights.safetensors"]


def test_a_new_commit_that_does_not_arrive_leaves_the_old_one_cached(hub):
    hub.add("model.safetensors")
    load(REPO)
    hub.commit, hub.files = "2" * 40, {INDEX: b'{"weight_map": {"a": "absent.safetensors"}}'}
    with pytest.raises(FileNotFoundError, match=r"it lacks absent\.safetensors"):
        load(REPO)
    hub.state = "down"
    assert load(REPO) == ["model.safetensors"]


def test_a_real_repo_loads_and_then_loads_offline(monkeypatch):
    expected = load_file(huggingface_hub.hf_hub_download(REAL, "model.safetensors"))
    online = headrace.load(f"hf://{REAL}", framework="numpy")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for loaded in (online, headrace.numpy.load_file(f"hf://{REAL}")):
        assert loaded.keys() == expected.keys()
        assert all(np.array_equal(loaded[name], expected[name]) for name in expected)
