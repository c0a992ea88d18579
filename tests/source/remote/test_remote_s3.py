"""s3:// against SeaweedFS, which checks signatures, behind a proxy of ours; and gs:// against a mock."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from remote_support import INDEX, MIB, Proxy, Reply, assert_same, command, load, sharded, weights
from safetensors.numpy import save

import headrace
import seaweed
from headrace import _native
from headrace._loading.credentials import Access

FOLDER = "my models/a+b=c&d/模型 (v1)"
FILES, TENSORS = sharded(["a b+c.safetensors", "é&<%20>.safetensors"])
ADDRESS = f"s3://models/{FOLDER}"
ONE = weights(1)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (weed := seaweed.find("weed")):
        pytest.skip("SeaweedFS is not installed, and there is no micromamba to install it")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with seaweed.serving(weed, tmp_path_factory.mktemp("s3"), "models") as endpoint:
            objects = {f"{FOLDER}/{name}": body for name, body in FILES.items()}
            objects |= {f"crowded/log+{i:04}.txt": b"" for i in range(1001)} | {"crowded/z & +.safetensors": save(ONE)}
            objects |= {f"pipeline/{part}/model.safetensors": save(ONE) for part in ("unet", "vae")}
            s3 = seaweed.client(endpoint)
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda key: s3.put_object(Bucket="models", Key=key, Body=objects[key]), objects))
            yield endpoint


@pytest.fixture
def proxy(server, web, monkeypatch):
    with Proxy(server) as front:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", front.url + "/")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", seaweed.KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", seaweed.SECRET)
        yield front
    assert web.requests == []


@pytest.mark.parametrize("suffix", ["", "/", f"/{INDEX}"])
def test_keys_with_spaces_signs_and_other_scripts_load(proxy, signer, suffix):
    assert_same(load(ADDRESS + suffix), TENSORS)
    assert {"X-Amz-Signature" in request.target for request in proxy.requests} == {signer == "libraries"}


def test_the_command_loads_and_verifies(proxy):
    assert json.loads(command("load", ADDRESS, "--verify", "--json"))["verified"]


def test_a_listing_of_several_pages_is_read_to_its_end(proxy, signer):
    assert_same(load("s3://models/crowded/"), ONE)
    assert any("continuation-token" in request.target for request in proxy.requests)


def test_a_folder_is_refused_as_it_is_on_disk(proxy):
    with pytest.raises(FileNotFoundError, match=r"unet.*vae"):
        load("s3://models/pipeline")
    with pytest.raises(FileNotFoundError, match="s3://models/crow: there is no such file or folder"):
        load("s3://models/crow")


def test_wrong_or_missing_keys_are_explained_and_not_shown(proxy, signer, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(PermissionError, match=r"HTTP 403 SignatureDoesNotMatch; check .* AWS credentials") as caught:
        load(ADDRESS)
    assert not re.search("wrong-secret|X-Amz|reader", str(caught.value))
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY"), monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(PermissionError, match="HTTP 403 AccessDenied"):
        load(ADDRESS)


def test_a_reader_who_may_not_list_gets_the_usual_names(proxy, signer):
    denied = Reply(403, b"<Error><Code>AccessDenied</Code></Error>")
    proxy.fault = lambda request, reply: denied if "list-type" in request.target or reply.status == 404 else reply
    assert_same(load(ADDRESS), TENSORS)


def test_a_profile_gives_the_endpoint_and_credentials_that_are_renewed(proxy, tmp_path, monkeypatch):
    def issue(secret):
        keys = {"Version": 1, "AccessKeyId": seaweed.KEY, "SecretAccessKey": secret, "Expiration": soon}
        (tmp_path / "keys").write_text(json.dumps(keys))

    soon = f"{np.datetime64('now') + 60}Z"  # so near that botocore renews them whenever it is asked
    profile = f"credential_process = cat {tmp_path}/keys\nendpoint_url = {proxy.url}\nregion = eu-west-1"
    (tmp_path / "aws-config").write_text(f"[profile team]\n{profile}\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "team")
    issue(seaweed.SECRET)
    with monkeypatch.context() as bare:
        bare.delenv("AWS_ENDPOINT_URL_S3"), bare.delenv("AWS_ENDPOINT_URL")
        assert headrace._loading.credentials.access_to(ADDRESS).endpoint == proxy.url
        opened = headrace.safe_open(f"{ADDRESS}/a b+c.safetensors", "np")
    assert all("eu-west-1" in request.target for request in proxy.requests)

    expire = lambda _: Reply(400, b"<Error><Code>ExpiredToken</Code></Error>")  # noqa: E731
    spoiled = proxy.spoil(expire)
    assert np.array_equal(opened.get_tensor("w0.1"), TENSORS["w0.1"])
    assert spoiled
    issue("revoked")
    proxy.spoil(expire)
    with pytest.raises(PermissionError, match="SignatureDoesNotMatch"):
        opened.get_tensor("w0.3")
    (tmp_path / "keys").unlink()
    with pytest.raises(OSError, match="renewing them raised CredentialRetrievalError"):
        opened.get_tensor("w0.5")


@pytest.mark.parametrize(
    "moved",
    [Reply(301, headers={"x-amz-bucket-region": "ap-south-1"}), Reply(400, b"<Region>ap-south-1</Region>")],
    ids=["301", "400"],
)
def test_a_wrong_region_is_corrected_once(proxy, signer, moved):
    def is_right(request):
        return "ap-south-1" in request.target + request.headers.get("Authorization", "")

    proxy.fault = lambda request, reply: reply if is_right(request) else moved
    assert_same(load(ADDRESS), TENSORS)
    assert sum(not is_right(request) for request in proxy.requests) in (1, 2)  # the second is a rival


@pytest.mark.parametrize(
    "fault",
    [lambda _: Reply(503, b"<Code>SlowDown</Code>"), lambda reply: replace(reply, cut=len(reply.body) // 2)],
    ids=["slow down", "short body"],
)
def test_every_kind_of_request_is_signed_again_after_a_fault(proxy, signer, fault):
    seen = set()

    def once_each(request, reply):
        kind = request.path, request.is_for_data
        return reply if kind in seen or seen.add(kind) or reply.status == 404 else fault(reply)

    proxy.fault = once_each
    assert_same(load(ADDRESS), TENSORS)


def test_an_object_that_is_overwritten_fails_the_load(proxy, server):
    put = lambda seed: seaweed.client(server).put_object(Bucket="models", Key="x", Body=seed + save(ONE)[len(seed) :])  # noqa: E731
    put(b"")
    with headrace.safe_open("s3://models/x", "np") as opened:
        put(b"other")
        with pytest.raises(headrace.HeadraceError, match=r"s3://models/x: the object changed .*HTTP 412"):
            opened.get_tensor("w0.0")


def test_a_session_token_is_sent_to_the_endpoint_and_not_where_it_redirects(web, signer, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, name.lower())
    with type(web)() as elsewhere:
        elsewhere.files["m"] = save(ONE)
        web.fault = lambda request, reply: Reply(307, headers={"Location": f"{elsewhere.url}/m"})
        assert_same(load("s3://models/m.safetensors"), ONE)
        assert "aws_session_token" in web.requests[0].target + str(web.requests[0].headers)
        assert not any("aws_" in request.target + str(request.headers) for request in elsewhere.requests)


def test_an_endless_listing_is_refused(web, signer):
    page = b"<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>x</NextContinuationToken>"
    web.fault = lambda request, reply: Reply(200, page + b"<Key>log</Key>" * 100000 + b"</ListBucketResult>")
    with pytest.raises(headrace.HeadraceError, match="listing is over the limit"):
        load("s3://models/sub/")


@pytest.mark.parametrize(
    ("address", "region", "expected"),
    [
        ("s3://b/a b+.gguf", None, "https://b.s3.us-east-1.amazonaws.com/a%20b%2B.gguf"),
        ("s3://b.c/m.gguf", "eu-west-1", "https://s3.eu-west-1.amazonaws.com/b.c/m.gguf"),
        ("s3://b/m.gguf", "cn-north-1", "https://b.s3.cn-north-1.amazonaws.com.cn/m.gguf"),
        ("gs://b/m.gguf", None, "https://storage.googleapis.com/b/m.gguf"),
        ("hf://a/b", None, "https://huggingface.co/api/models/a/b/revision/main"),
    ],
)
def test_the_default_endpoints_are_spelled_rightly(web, monkeypatch, address, region, expected):
    """No request is made, as its credentials fail. Were one made, it would go to our server as its proxy."""
    asked = []
    monkeypatch.setenv("https_proxy", web.url)
    for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "HF_ENDPOINT"):
        monkeypatch.delenv(name)
    with pytest.raises(OSError, match="no credentials could be had"):
        access = Access(lambda url, region: asked.append(url) or 1 / 0, region=region)
        _native.open_address(address.encode(), False, False, False, None, access)
    assert asked == [expected]


def test_gs_lists_and_reads_with_a_token_from_the_variable_or_from_google_auth(web, monkeypatch):
    tensors = weights(2, MIB // 2)
    web.files["b/dir/x&y.safetensors"] = save(tensors)
    listing = b"<ListBucketResult><Contents><Key>dir/x&#38;y.safetensors</Key></Contents></ListBucketResult>"
    web.fault = lambda request, reply: Reply(200, listing) if "list-type=2" in request.target else reply
    assert_same(load("gs://b/dir"), tensors)
    assert {request.headers["Authorization"] for request in web.requests} == {"Bearer google-token"}

    keys = SimpleNamespace(valid=False, token=None)
    keys.refresh = lambda _: vars(keys).update(valid=True, token="renewed")
    google = SimpleNamespace(default=lambda scopes: (keys, None), Request=object)
    for name in ("google", "google.auth", "google.auth.exceptions", "google.auth.transport.requests"):
        monkeypatch.setitem(sys.modules, name, google)
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    assert_same(load("gs://b/dir"), tensors)
    assert web.requests[-1].headers["Authorization"] == "Bearer renewed"
