"""hf:// addresses: on a Hub of our own on loopback, and one real model."""

import contextlib
import json
import os
import resource
import shutil
import subprocess
from dataclasses import replace

import huggingface_hub.constants
import huggingface_hub.errors
import numpy as np
import pytest
from remote_support import BUILD, HEAD, INDEX, MIB, Reply, assert_same, command, hash_of, load, sharded, weights
from safetensors.numpy import load_file, save

import headrace
import headrace.numpy

REAL = "sentence-transformers/all-MiniLM-L6-v2"
REPO = "hf://owner/name"
MODEL = "model.safetensors"
TENSORS = weights()
FILE = save(TENSORS)


def names_in(address, **options):
    return list(load(address, **options))


def take_down(hub):
    hub.fault = lambda request, reply: Reply(501)


def bring_up(hub):
    hub.fault = lambda request, reply: reply


def cached(name=MODEL):
    return huggingface_hub.try_to_load_from_cache("owner/name", name)


def flip_a_bit(reply):
    return replace(reply, body=bytes([reply.body[0] ^ 1]) + bytes(reply.body[1:]))


@pytest.fixture(params=["cache", "no cache"])
def has_cache(request, tmp_path):
    if request.param == "no cache":
        (tmp_path / "cache").write_text("a file, in which even root can make no folder")
    return request.param == "cache"


@pytest.mark.parametrize(
    "read",
    [load, headrace.inspect, headrace.numpy.load_file, lambda path: headrace.safe_open(path, "np")],
    ids=["load", "inspect", "load_file", "safe_open"],
)
@pytest.mark.parametrize("path", ["owner/name", "owner/name/model.safetensors", "gpt2"])
def test_a_missing_path_is_never_sent_to_the_hub_and_the_error_spells_the_address(hub, read, path):
    hub.add(MODEL)
    with pytest.raises(FileNotFoundError, match=f"pass 'hf://{path}'"):
        read(path)
    assert hub.requests == []


@pytest.mark.parametrize("path", ["a.safetensors", "./a/b", "/absent/b", "~/b", "models/lama", "a b"])
def test_what_can_only_be_a_path_gets_no_such_advice(hub, tmp_path, path):
    (tmp_path / "models").mkdir()
    with pytest.raises(FileNotFoundError) as caught:
        load(path)
    assert ("hf://" in str(caught.value), hub.requests) == (False, [])


def test_a_download_lands_in_the_hubs_own_cache_and_the_next_load_is_local(hub, signer, tmp_path):
    files, tensors = sharded(["a.safetensors", "sub/b c.safetensors"])
    hub.files = files
    assert_same(load(REPO), tensors)
    assert hub.cdn.sent() == len(files["a.safetensors"]) + len(files["sub/b c.safetensors"])
    for name, body in files.items():
        path = huggingface_hub.hf_hub_download("owner/name", name, local_files_only=True)
        assert os.readlink(path).endswith(f"../blobs/{hash_of(name, body)}")
        assert open(path, "rb").read() == body  # noqa: SIM115
    assert huggingface_hub.scan_cache_dir(tmp_path / "cache").warnings == []

    hub.requests.clear(), hub.cdn.requests.clear()
    assert_same(load(REPO), tensors)
    assert_same(load(f"{REPO}@{hub.commit}"), tensors)
    assert {request.path for request in hub.requests} == {"/api/models/owner/name/revision/main"}
    hub.commit = "2" * 40
    assert_same(load(REPO), tensors)
    assert (hub.fetched(), cached(INDEX).split("/")[-2]) == ([], hub.commit)


def test_a_file_with_a_wrong_hash_fails_the_load_and_is_not_cached(hub, has_cache):
    hub.files[MODEL] = FILE
    for read in (load, lambda address: list(headrace.iterate(address, framework="numpy"))):
        hub.cdn.spoil(flip_a_bit, -1)
        with pytest.raises(headrace.HeadraceError, match=f"do not have its hash, {hash_of(MODEL, FILE)}"):
            read(REPO)
        assert not (has_cache and cached())
    bring_up(hub.cdn)
    assert_same(load(REPO), TENSORS)
    assert bool(has_cache and cached()) == has_cache


@pytest.mark.parametrize("left_out", [None, 0, 10, 19])
def test_a_get_tensor_loop_checks_the_hash_where_a_load_of_its_tensors_would(hub, has_cache, left_out):
    def walk():
        with headrace.safe_open(REPO, "np") as opened:
            return {name: opened.get_tensor(name) for name in wanted}

    tensors = {f"t{i:02}": np.full(MIB // 16, i, np.uint32) for i in range(20)}
    wanted = {name: tensor for i, (name, tensor) in enumerate(tensors.items()) if i != left_out}
    hub.files[MODEL] = save(tensors)
    hub.cdn.spoil(flip_a_bit, -1, lambda request: not request.headers["Range"].startswith("bytes=0-"))
    with pytest.raises(headrace.HeadraceError, match="do not have its hash"):
        walk()
    assert not (has_cache and cached())
    bring_up(hub.cdn)
    assert_same(walk(), wanted)
    assert bool(has_cache and cached()) == has_cache


def test_a_tensor_that_was_fetched_only_for_the_hash_is_checked_when_it_is_taken(hub, has_cache):
    tensors = {f"t{i:02}": np.arange(MIB // 32, dtype=np.uint32) + i for i in range(40)}
    hub.files[MODEL] = save(tensors)
    with headrace.safe_open(REPO, "np") as opened:
        for name in list(tensors)[2:]:
            opened.get_tensor(name)
        assert np.array_equal(opened.get_slice("t01")[5:999], tensors["t01"][5:999])
        hub.cdn.spoil(flip_a_bit, -1)
        with contextlib.nullcontext() if has_cache else pytest.raises(headrace.HeadraceError, match="different bytes"):
            assert np.array_equal(opened.get_tensor("t00"), tensors["t00"])


def test_an_index_is_hashed_too(hub):
    hub.add_shards(INDEX, "a.safetensors")
    hub.spoil(flip_a_bit, -1, lambda request: request.verb == "GET" and request.path.endswith(INDEX))
    with pytest.raises(headrace.HeadraceError, match="do not have its hash"):
        load(REPO)


def test_a_part_is_neither_hashed_nor_cached_but_nearly_all_is_both(hub, tmp_path):
    tensors = weights(20, MIB // 4)
    hub.files[MODEL] = save(tensors)
    headrace.inspect(REPO)
    assert hub.cdn.sent() == HEAD
    load(REPO, names=["w0.7"])
    assert hub.cdn.sent() == HEAD + MIB // 4
    assert list(tmp_path.glob("cache/*/blobs/*")) == []
    load(REPO, names=tensors.keys() - {"w0.7"})
    assert_same(load_file(cached()), tensors)


def test_tensors_that_are_read_in_any_order_are_hashed_beyond_what_memory_holds(hub, has_cache):
    tensors = {f"t{i}": np.full(3 * MIB, i, np.uint32) for i in range(10)}
    hub.files[MODEL] = save(tensors)
    with headrace.safe_open(REPO, "np") as opened:
        for name in reversed(list(tensors)[1:]):
            assert np.array_equal(opened.get_tensor(name), tensors[name])
        hub.cdn.requests.clear()
        assert np.array_equal(opened.get_tensor("t0"), tensors["t0"])
        twice = hub.cdn.sent() - (12 * MIB - HEAD + len(hub.files[MODEL]) % MIB)
        assert twice == 0 if has_cache else 12 * MIB <= twice <= 24 * MIB  # t1, and what of t0 came before its turn

    if not has_cache:
        with headrace.safe_open(REPO, "np") as opened, pytest.raises(headrace.HeadraceError, match="different bytes"):
            for name in reversed(tensors):
                hub.cdn.spoil(flip_a_bit, times=-1 if name == "t1" else 0)
                opened.get_tensor(name)


def test_a_cache_with_no_room_does_not_fail_the_load(hub):
    hub.files[MODEL] = FILE
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))  # noqa: E731
    done = subprocess.run([BUILD / "headrace", "load", REPO, "--verify"], preexec_fn=limit, capture_output=True)
    assert (done.returncode, cached()) == (0, None)


def test_verify_checks_a_cached_file_against_the_hash_that_names_it(hub):
    hub.files[MODEL] = FILE
    assert "verified" in command("load", REPO, "--verify")
    with open(cached(), "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(bytes([FILE[-1] ^ 1]))
    for path in (REPO, cached()):
        report = json.loads(command("load", path, "--verify", "--json", code=1).partition("\n")[0])
        assert "does not have the hash that names it" in report["error"]["message"]


def test_a_token_goes_to_the_hub_alone_and_a_signed_url_is_reused_until_it_expires(hub, signer, tmp_path):
    hub.files[MODEL], hub.token = FILE, "hf_secret"
    with pytest.raises(FileNotFoundError, match=r"needs a login.*HTTP 401 GatedRepo.*set HF_TOKEN"):
        load(REPO)
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "token").write_text("hf_secret\r\n")
    with headrace.safe_open(REPO, "np") as opened:
        assert np.array_equal(opened.get_tensor("w0.1"), TENSORS["w0.1"])
        assert {request.verb for request in hub.requests if "/resolve/" in request.path} == {"HEAD"}
        hub.signature = "sig-1"
        assert np.array_equal(opened.get_tensor("w0.3"), TENSORS["w0.3"])
        hub.cdn.spoil(lambda _: Reply(403), times=-1)
        with pytest.raises(PermissionError, match=r"hf://owner/name/model\.safetensors.*HTTP 403") as caught:
            opened.get_tensor("w0.5")
    assert "sig-" not in str(caught.value)
    assert not any("Authorization" in request.headers for request in hub.cdn.requests)


def test_only_the_index_and_its_shards_are_fetched_and_all_at_one_commit(hub):
    shards = ["part[1].safetensors", "part[2].safetensors"]
    hub.add("consolidated.safetensors", "pytorch_model.bin", "onnx/model.safetensors")
    hub.add_shards(INDEX, *shards)
    with pytest.raises(headrace.HeadraceError, match="not one safetensors file"):
        headrace.numpy.load_file(REPO)
    assert names_in(REPO, revision="v2") == shards
    assert hub.fetched() == [INDEX, *shards]
    assert "/api/models/owner/name/revision/v2" in [request.path for request in hub.requests]
    assert {request.path.split("/")[4] for request in hub.requests if "/resolve/" in request.path} == {hub.commit}


def test_the_config_or_a_path_within_the_repo_names_the_checkpoint(hub):
    hub.add(MODEL, "sub/other.safetensors", "unet/weights.safetensors")
    hub.files["config.json"] = b'{"transformers_weights": "sub//./other.safetensors"}'
    assert names_in(REPO) == names_in("hf://models/owner/name/") == ["sub/other.safetensors"]
    assert names_in(f"{REPO}/unet") == names_in(f"{REPO}@refs/pr/1/unet") == ["unet/weights.safetensors"]
    assert "/api/models/owner/name/revision/refs%2Fpr%2F1" in [request.target for request in hub.requests]
    assert list(headrace.numpy.load_file(f"{REPO}/{MODEL}")) == [MODEL]
    with pytest.raises(FileNotFoundError, match="hf://owner/name/vae: there is no such file or folder"):
        load(f"{REPO}/vae")


def test_hidden_files_are_passed_over(hub):
    hub.add("x.safetensors", "._x.safetensors", ".cache/y.safetensors")
    assert names_in(REPO) == ["x.safetensors"]


def test_a_refusal_comes_before_any_download(hub):
    hub.add("q8-00001-of-00002.gguf", "q8-00002-of-00002.gguf", "q4.gguf")
    with pytest.raises(headrace.HeadraceError, match=r"name one of them: q4\.gguf, q8-00001-of-00002\.gguf$"):
        load(REPO)
    assert hub.fetched() == []


def test_a_bad_address_or_reply_is_explained(hub):
    for address in ["hf://", "hf://owner/name/../x", "hf://datasets/owner/name", "hf://a b/c", "hf://owner/name@"]:
        with pytest.raises(FileNotFoundError, match=r"hf://owner/name\[@revision\]"):
            load(address)
    for address, revision in [(f"{REPO}@a", "b"), (REPO, "../x"), (f"{REPO}@%2E%2E", None)]:
        with pytest.raises(ValueError, match=r"revision|branch"):
            load(address, revision=revision)
    assert hub.requests == []
    with pytest.raises(FileNotFoundError, match="unknown, needs a login"):
        load("hf://owner/other")
    hub.commit = "../" * 13 + "x"
    with pytest.raises(FileNotFoundError, match="the reply is no repository's"):
        load(REPO)
    hub.spoil(lambda _: Reply(200, bytes(65 * MIB)), -1, lambda _: True)
    with pytest.raises(headrace.HeadraceError, match="over the limit of 67108864 bytes"):
        load(REPO)


def test_without_the_hub_the_cache_gives_what_the_hub_would_or_an_error(hub, signer):
    hub.add("x.fp16.safetensors")
    hub.add_shards("x.safetensors.index.json", "a.safetensors", "b.safetensors")
    variant = names_in(f"{REPO}/x.fp16.safetensors")
    take_down(hub)
    with pytest.raises(FileNotFoundError, match=r"not reached, and the cache lacks x\.safetensors\.index\.json"):
        load(REPO)
    with pytest.raises(FileNotFoundError, match="not reached, and it is not cached"):
        load(REPO, revision="other")
    bring_up(hub)
    online = names_in(REPO)
    take_down(hub)
    assert names_in(REPO) == online == ["a.safetensors", "b.safetensors"]
    assert names_in(f"{REPO}/x.fp16.safetensors") == variant


def test_a_silent_hub_or_offline_mode_gives_the_cache(hub, monkeypatch):
    hub.add(MODEL)
    load(REPO)
    monkeypatch.setenv("HEADRACE_NETWORK_TIMEOUT", "3600")
    hub.fault = lambda request, reply: replace(reply, cut=-1, ending="stall")
    assert "loaded" in command("load", REPO)
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert names_in(REPO) == [MODEL]
    with pytest.raises(FileNotFoundError, match="HF_HUB_OFFLINE is set, and it is not cached"):
        load(f"{REPO}@other")
    assert hub.requests == []


def test_a_cache_that_others_filled_counts_only_where_it_settles_the_choice(hub):
    def download(name):
        bring_up(hub)
        try:
            huggingface_hub.hf_hub_download("owner/name", name)
        finally:
            take_down(hub)

    hub.add("model.fp16.safetensors")
    hub.add_shards(INDEX, "a.safetensors")
    hub.files["config.json"] = b"{}"
    for name in ["model.fp16.safetensors", "config.json", INDEX, "a.safetensors"]:
        download(name)
        with pytest.raises(FileNotFoundError, match="the cache lacks"):
            load(REPO)
    with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
        download(MODEL)  # as transformers does
    assert names_in(REPO) == ["a.safetensors"]


def test_a_snapshot_that_others_downloaded_brings_its_listing(hub):
    hub.add("weights.safetensors")
    huggingface_hub.snapshot_download("owner/name")
    take_down(hub)
    assert names_in(REPO) == ["weights.safetensors"]


def test_a_new_commit_that_does_not_arrive_leaves_the_old_one_cached(hub):
    hub.add(MODEL)
    load(REPO)
    hub.commit, hub.files = "2" * 40, {INDEX: b'{"weight_map": {"a": "absent.safetensors"}}'}
    with pytest.raises(FileNotFoundError, match=r"absent\.safetensors is missing"):
        load(REPO)
    hub.commit, hub.files = "3" * 40, {MODEL: FILE, "config.json": b"{}"}
    headrace.inspect(REPO)
    take_down(hub)
    assert names_in(REPO) == [MODEL]


def test_a_look_at_the_headers_leaves_a_cache_that_others_find_sound(hub, tmp_path):
    hub.files[MODEL] = FILE
    headrace.inspect(REPO)
    assert huggingface_hub.scan_cache_dir(tmp_path / "cache").warnings == []


def test_a_blob_that_was_removed_is_downloaded_again(hub):
    hub.files[MODEL] = FILE
    load(REPO)
    os.remove(os.path.realpath(cached()))
    assert_same(load(REPO), TENSORS)
    assert_same(load_file(cached()), TENSORS)


@pytest.mark.parametrize("within", ["", "sub/"])
def test_a_conversion_takes_the_config_of_the_same_commit_whether_or_not_it_is_cached(hub, tmp_path, within):
    hub.files = {within + MODEL: FILE, within + "config.json": b"{}", within + "vocab.txt": b"a"}
    for out in ("fresh", "cached"):
        command("convert", f"{REPO}/{within}", out)
        assert sorted(os.listdir(out)) == ["config.json", MODEL, "vocab.txt"]
    assert f"/api/models/owner/name/revision/{hub.commit}" in [request.path for request in hub.requests]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("first", [1, len(TENSORS)], ids=["downloading", "downloaded"])
@pytest.mark.parametrize("spoiled", [False, True])
def test_a_forked_child_reads_and_hashes_by_itself(hub, first, spoiled):
    def read(names):
        assert_same({name: opened.get_tensor(name) for name in names}, {name: TENSORS[name] for name in names})

    hub.files[MODEL] = FILE
    with headrace.safe_open(REPO, "np") as opened:
        read(list(TENSORS)[:first])
        hub.cdn.spoil(flip_a_bit, times=-1 if spoiled else 0)
        if (child := os.fork()) == 0:
            try:
                tensors = {name: opened.get_tensor(name) for name in TENSORS}
                assert_same(tensors, TENSORS)
                os._exit(0)
            except headrace.HeadraceError as error:
                os._exit(1 if "do not have its hash" in str(error) else 2)
            finally:
                os._exit(2)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (spoiled and first == 1)
        bring_up(hub.cdn)
        read(list(TENSORS))
    assert_same(load_file(cached()), TENSORS)


def test_a_url_from_the_hubs_website_means_its_repository(hub, monkeypatch):
    """These are only spellings: requests go to HF_ENDPOINT. Were one to go elsewhere, it would end at our proxy."""
    monkeypatch.setenv("https_proxy", hub.cdn.url)
    hub.add(MODEL, "a b/x.safetensors")
    for rest in [
        "",
        "/",
        "?library=x#top",
        "/tree/main",
        f"/blob/main/{MODEL}",
        f"/resolve/main/{MODEL}?download=true",
    ]:
        assert names_in(f"https://huggingface.co/owner/name{rest}") == [MODEL]
    for address in [
        "HTTPS://HF.co/owner/name/tree/refs%2Fpr%2F1/a%20b",
        "https://hf.co/owner/name/tree/refs/pr/1/a b/",
    ]:
        assert names_in(address) == ["a b/x.safetensors"]
        assert any(request.target.endswith("/revision/refs%2Fpr%2F1") for request in hub.requests)
        hub.requests.clear()
    assert names_in("https://huggingface.co/owner/name", revision="v2") == [MODEL]
    assert any(request.path.endswith("/revision/v2") for request in hub.requests)


def test_a_real_model_comes_from_the_hub_and_then_loads_offline(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    online = load(f"hf://{REAL}")
    expected = load_file(huggingface_hub.hf_hub_download(REAL, MODEL, cache_dir=tmp_path, local_files_only=True))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert_same(online, expected)
    assert_same(headrace.numpy.load_file(f"hf://{REAL}"), expected)
    shutil.rmtree(tmp_path)
