"""http:// and https://, and through them the transport that every address shares."""

import itertools
import json
import os
import re
import signal
import ssl
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
from remote_support import BUILD, HEAD, INDEX, MIB, Reply, Web, assert_same, command, load, sharded, weights
from safetensors.numpy import save

import headrace
import headrace.numpy
from headrace._loading.catalogue import Catalogue

TENSORS = weights()
FILE = save(TENSORS)


@pytest.fixture
def url(web):
    web.files["m.safetensors"] = FILE
    return f"{web.url}/m.safetensors"


def test_a_file_loads_and_each_byte_is_sent_once(web, url):
    assert_same(load(url), TENSORS)
    assert web.sent() == len(FILE)
    assert_same(headrace.numpy.load_file(url), TENSORS)
    assert_same(dict(headrace.iterate(url, framework="numpy")), TENSORS)


@pytest.mark.parametrize("suffix", ["", "/", f"/{INDEX}"])
def test_a_folder_is_chosen_by_its_usual_names_and_shards_keep_its_query(web, suffix):
    files, tensors = sharded(["a b+c.safetensors", "sub/模型?#%41.safetensors"], size=MIB // 4)
    web.files = {f"my models/{name}": body for name, body in files.items()}
    assert_same(load(f"{web.url}/my models{suffix}?sig=a%2Fb"), tensors)
    assert all(request.target.endswith("?sig=a%2Fb") for request in web.requests)


def test_a_folders_own_page_is_no_checkpoint_and_a_file_needs_no_suffix(web):
    web.files = {"dir": b"<html>", "dir/model.safetensors": FILE, "blob": FILE}
    web.spoil(lambda _: Reply(200, b"<html>", {"Content-Type": "text/html"}), 9, lambda request: request.path == "/dir")
    assert_same(load(f"{web.url}/dir"), TENSORS)
    assert_same(load(f"{web.url}/blob"), TENSORS)


def test_the_parts_of_a_gguf_model_find_each_other(web, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=1)
    tensors = {name: np.arange(50001, dtype=np.float32) + len(name) for name in ("a", "bb")}
    for name, value in tensors.items():
        writer.add_tensor(name, value)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    web.files = {path.name: path.read_bytes() for path in tmp_path.glob("*.gguf")}
    assert_same(load(f"{web.url}/m-00002-of-00002.gguf"), tensors)


def test_inspect_names_and_slices_fetch_only_their_bytes(web, url):
    assert headrace.inspect(url).files[0].path == url
    assert web.sent() == HEAD
    assert_same(load(url, names=["w0.4"]), {"w0.4": TENSORS["w0.4"]})
    assert web.sent() == HEAD + MIB
    with headrace.safe_open(url, "np") as opened:
        assert np.array_equal(opened.get_slice("w0.3")[100:300], TENSORS["w0.3"][100:300])
        assert web.sent() == HEAD + 200 * 1024
        assert np.array_equal(opened.get_slice("w0.2")[:, 8:16], TENSORS["w0.2"][:, 8:16])


@pytest.mark.parametrize("profile", ["h100", "strix-halo"])
def test_the_command_loads_onto_a_simulated_gpu(url, profile):
    simulated = {
        "LD_LIBRARY_PATH": str(BUILD / "sim/lib"),
        "HEADRACE_SIM_PROFILE": profile,
        "CUDA_VISIBLE_DEVICES": "0",
    }
    report = json.loads(command("load", url, "--verify", "--json", **simulated))
    assert (report["verified"], report["route"]) == (True, "staged")


FAULTS = {
    "reset before the headers": lambda reply: replace(reply, cut=-1, ending="reset"),
    "reset within the body": lambda reply: replace(reply, cut=70001, ending="reset"),
    "short body": lambda reply: replace(reply, cut=70001),
    "silence": lambda reply: replace(reply, cut=-1, ending="stall"),
    "stall within the body": lambda reply: replace(reply, cut=30001, ending="stall"),
    "429": lambda _: Reply(429),
    "500": lambda _: Reply(500, b"not the bytes"),
    "503": lambda _: Reply(503),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("of_data", [True, False], ids=["data", "header"])
def test_a_passing_fault_is_overcome(web, url, fault, of_data):
    spoiled = web.spoil(FAULTS[fault], 1 + of_data, lambda request: request.is_for_data == of_data)
    assert_same(load(url), TENSORS)
    assert len(spoiled) == 1 + of_data


def test_a_request_that_trickles_is_raced(web, url, monkeypatch):
    monkeypatch.setenv("HEADRACE_NETWORK_TIMEOUT", "20")
    spoiled = web.spoil(lambda reply: replace(reply, cut=1, ending="trickle"))
    assert_same(load(url), TENSORS)
    assert spoiled


def test_a_server_may_give_less_than_the_range(web, url):
    def shorten(request, reply):
        begin, body = request.range[0], reply.body[:300001]
        headers = reply.headers | {"Content-Range": f"bytes {begin}-{begin + len(body) - 1}/{len(FILE)}"}
        return Reply(206, body, headers)

    web.fault = shorten
    assert_same(load(url), TENSORS)


def test_a_server_that_ignores_range_is_read_in_one_pass(web, url):
    web.fault = lambda request, reply: Reply(200, FILE, {"ETag": '"1"'})
    assert_same(load(url), TENSORS)
    assert len(web.requests) < 6  # and not one for each of its 12 reads
    assert_same(load(url, names=["w0.5"]), {"w0.5": TENSORS["w0.5"]})


def test_a_page_that_comes_in_place_of_the_bytes_is_not_taken_for_them(web, url):
    page = b"%x\r\n%s\r\n0\r\n\r\n" % (len(FILE), bytes(len(FILE)))
    web.spoil(lambda _: Reply(200, page, {"Content-Length": None, "Transfer-Encoding": "chunked"}), -1)
    with pytest.raises(OSError, match="HTTP 200 with other bytes than we asked for"):
        load(url)


def test_a_range_that_is_the_whole_file_may_come_as_a_200(web):
    web.files["m"] = save(tensors := weights(1, 1024))
    web.fault = lambda request, reply: replace(reply, status=200)
    assert_same(load(f"{web.url}/m"), tensors)


def test_a_c_program_loads_ranges_of_an_address(url, tmp_path):
    source, root = Path(__file__).with_name("ranges.c"), Path(__file__).parents[3]
    library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lheadrace"]
    subprocess.run(["cc", f"-I{root}/include", source, "-o", tmp_path / "ranges", *library], check=True)
    output = subprocess.run([tmp_path / "ranges", url], check=True, capture_output=True).stdout
    assert output == FILE[3000000:3001000] + FILE[65000:66000]


def test_the_wait_that_a_server_asks_for_is_kept_if_it_fits_the_timeout(web, url):
    times = []
    web.spoil(lambda _: Reply(503, headers={"Retry-After": 1}), when=lambda _: True)
    fault, web.fault = web.fault, lambda request, reply: times.append(time.monotonic()) or fault(request, reply)
    headrace.inspect(url)
    assert times[1] - times[0] >= 1
    web.spoil(lambda _: Reply(429, headers={"RateLimit": '"resolvers";r=0;t=240'}), -1)
    with pytest.raises(OSError, match=r"HTTP 429, and asks for a wait of 240 s; wait and try again"):
        load(url)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (FAULTS["silence"], "next to nothing for 1 s; check the network, or raise HEADRACE_NETWORK_TIMEOUT"),
        (lambda reply: replace(reply, cut=1, ending="trickle"), "next to nothing for 1 s"),
        (FAULTS["503"], r"HTTP 503 on the last of \d+ tries; try again later"),
        (FAULTS["reset before the headers"], r"the request failed on the last of \d+ tries"),
        (lambda _: Reply(403, b"<Code>AccessDenied</Code><Message>secret</Message>"), "HTTP 403 AccessDenied; check"),
        (lambda reply: replace(reply, headers=reply.headers | {"Content-Encoding": "gzip"}), "compressed bytes"),
        (
            lambda r: replace(r, headers={"Content-Range": f"bytes {len(FILE) - 1}-{len(FILE) - 1}/{len(FILE)}"}),
            "other bytes",
        ),
        (lambda _: Reply(302, headers={"Location": "/m.safetensors"}), "its redirect loops"),
        (lambda _: Reply(302, headers={"Location": "file:///dev/zero"}), "leads nowhere"),
    ],
)
def test_a_lasting_fault_ends_in_an_error_with_the_address_and_no_secret(web, url, monkeypatch, fault, words):
    monkeypatch.setenv("HEADRACE_NETWORK_TIMEOUT", "1")
    web.spoil(fault, times=-1)
    with pytest.raises(OSError, match=words) as caught:
        load(url.replace("://", "://user:secret@") + "?signature=secret")
    assert url in str(caught.value)
    assert "secret" not in str(caught.value)


def test_nothing_that_the_command_prints_holds_a_secret(web, url):
    secret = url.replace("://", "://user:secret@") + "?signature=secret"
    for arguments in (["load", secret, "--json"], ["inspect", secret, "--json"], ["inspect", secret]):
        output = command(*arguments, HEADRACE_LOG="1")
        assert url in output
        assert "secret" not in output
    assert "secret" not in command("load", secret.replace("/m.", "/absent."), "--json", code=1)
    assert "secret" not in command("load", url, secret, code=2)
    assert "secret" not in command(secret, code=2)


def test_a_password_that_cuts_the_url_short_is_not_shown(web):
    with pytest.raises(ValueError, match="percent-encode") as caught:
        load("http://127.0.0.1:sec/ret@127.0.0.1/m.safetensors")
    assert "sec" not in str(caught.value)


@pytest.mark.parametrize(
    "address",
    [
        "s3://key:sec/ret@bucket/m",
        "s3://key:secret@bucket/m",
        "hf://user:secret@owner/name",
        "az://account/m?sig=secret",
    ],
)
def test_an_address_that_is_refused_shows_no_secret_either(web, address):
    output = command("load", address, "--json", code=1)
    assert not re.search(r"sec/|secret|ret@", output)
    assert web.requests == []


def test_what_is_nearly_an_address_is_explained_and_not_shown(web, url):
    for path in [Path(f"{url}?sig=secret"), f" {url}?sig=secret", "s3a://bucket/m", "hf:/owner/name"]:
        with pytest.raises(FileNotFoundError, match="an address is a string that starts with hf://") as caught:
            load(path)
        assert "secret" not in str(caught.value)
    assert web.requests == []


def test_a_url_may_be_pasted_with_a_lone_percent_sign_or_blanks_after_it(web):
    web.files["50% off%.safetensors"] = FILE
    assert_same(load(f"{web.url.upper()}/50% off%.safetensors \r\n"), TENSORS)
    assert {request.target for request in web.requests} == {"/50%25%20off%25.safetensors"}


def test_a_body_that_is_longer_than_its_range_is_not_taken(web, url):
    web.spoil(lambda reply: replace(reply, body=b"banner" + bytes(reply.body)), -1)
    with pytest.raises(OSError, match="other bytes than we asked for"):
        load(url)


def test_a_replys_headers_are_bounded(web, url):
    web.fault = lambda request, reply: replace(reply, headers=reply.headers | {f"x{i}": "x" * 999 for i in range(200)})
    with pytest.raises(headrace.HeadraceError, match="headers are over the limit"):
        load(url)


def test_shards_come_once_each_from_a_server_that_ignores_range(web):
    web.files, tensors = sharded([f"{i}.safetensors" for i in range(4)])
    web.fault = lambda request, reply: Reply(200, web.files[request.path[1:]], {"ETag": '"1"'})
    assert_same(load(f"{web.url}/{INDEX}"), tensors)
    assert sum(request.is_for_data for request in web.requests) < 12  # and not one for each of their 48 reads


def test_two_queries_at_one_path_are_two_versions(web, url):
    stamps = [Catalogue(url + query).files[0].stamp for query in ("?id=1", "?id=1", "?id=2")]
    assert stamps[0] == stamps[1] != stamps[2]


def test_a_load_keeps_all_of_its_requests_under_way_and_then_holds_no_threads(web, monkeypatch):
    monkeypatch.setenv("HEADRACE_CONNECTIONS", "80")
    web.files["m"] = save({"x": np.zeros(161 * MIB, np.uint8)})
    all_here, ranges = threading.Event(), set()

    def gather(request, reply):
        if request.is_for_data:
            ranges.add(request.range)
            all_here.set() if len(ranges) >= 80 else all_here.wait(30)
        return reply if all_here.is_set() or not request.is_for_data else Reply(400)

    def foreign_threads():
        return len(os.listdir("/proc/self/task")) - threading.active_count()

    web.fault, before = gather, foreign_threads()
    assert not load(f"{web.url}/m")["x"].any()
    wait_for(lambda: foreign_threads() < before + 20)


def test_a_cast_is_read_in_long_requests_and_a_torch_file_loads(web, tmp_path):
    torch = pytest.importorskip("torch")
    value = torch.arange(2 * MIB, dtype=torch.float32).reshape(2048, -1)
    torch.save({"x": value, "transposed": value.T}, tmp_path / "m.pt")
    web.files = {"m.pt": (tmp_path / "m.pt").read_bytes(), "m.safetensors": save({"x": value.numpy()})}
    assert torch.equal(headrace.load(f"{web.url}/m.safetensors", device="cpu", dtype="bfloat16")["x"], value.bfloat16())
    assert len(web.distinct()) < 16  # of its 32 reads
    loaded = headrace.load(f"{web.url}/m.pt", device="cpu")
    assert torch.equal(loaded["x"], value) and torch.equal(loaded["transposed"], value.T)


def test_a_password_does_not_follow_a_redirect_to_another_host(web, url):
    with Web() as first:
        first.fault = lambda request, reply: Reply(302, headers={"Location": url})
        assert_same(load(first.url.replace("://", "://user:secret@") + "/m.safetensors"), TENSORS)
        assert {request.headers["Authorization"][:5] for request in first.requests} == {"Basic"}
    assert not any("Authorization" in request.headers for request in web.requests)


@pytest.mark.parametrize("validator", ["strong", "weak", "date"])
def test_an_object_that_changes_fails_the_load(web, url, validator):
    def relabel(request, reply):
        tag = reply.headers.pop("ETag")
        reply.headers |= {"ETag": f"W/{tag}"} if validator == "weak" else {"Last-Modified": tag}
        return reply

    if validator != "strong":
        web.fault = relabel
    with headrace.safe_open(url, "np") as opened:
        assert np.array_equal(opened.get_tensor("w0.1"), TENSORS["w0.1"])
        web.files["m.safetensors"] = FILE[:-1] + b"x"
        with pytest.raises(headrace.HeadraceError, match="the object changed after it was opened"):
            opened.get_tensor("w0.5")


def test_a_server_that_names_no_version_is_refused(web, url):
    web.fault = lambda request, reply: replace(reply, headers={"Content-Range": reply.headers["Content-Range"]})
    with pytest.raises(headrace.HeadraceError, match="neither ETag nor Last-Modified"):
        load(url)


def test_an_index_that_is_replaced_while_its_shards_open_is_read_again(web):
    old, _ = sharded(["a.safetensors"], count=1)
    new, tensors = sharded(["b.safetensors"], count=2)
    web.files = old
    web.spoil(lambda reply: web.files.update(new) or reply, when=lambda request: request.path == "/a.safetensors")
    assert_same(load(web.url), tensors)


@pytest.mark.parametrize("shard", ["../m.safetensors", "/m.safetensors", "%2e%2e/m.safetensors", "{url}"])
def test_an_index_cannot_lead_outside_its_folder(web, url, shard):
    web.files[f"dir/{INDEX}"] = json.dumps({"weight_map": {"w0.0": shard.format(url=url)}}).encode()
    with pytest.raises((headrace.HeadraceError, FileNotFoundError), match=r"it names|is missing"):
        load(f"{web.url}/dir/")
    assert all(request.target.startswith("/dir/") and "/%2e" not in request.target for request in web.requests)


def test_what_is_missing_or_empty_is_called_so(web):
    web.files["empty.safetensors"] = b""
    with pytest.raises(
        FileNotFoundError, match=r"absent\.safetensors: the server answered HTTP 404; check the address"
    ):
        load(f"{web.url}/absent.safetensors")
    with pytest.raises(FileNotFoundError, match="cannot be listed, and none has a usual name"):
        load(f"{web.url}/absent")
    with pytest.raises(headrace.HeadraceError, match="it is empty"):
        load(f"{web.url}/empty.safetensors")
    with pytest.raises(headrace.HeadraceError, match="a save cannot go to an address"):
        headrace.numpy.save_file(TENSORS, "s3://bucket/m.safetensors")


def test_a_certificate_is_verified_and_no_redirect_drops_tls(web, url, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")
    with Web(tls) as secure:
        secure.files = web.files
        with pytest.raises(OSError, match=r"certificate.*SSL_CERT_FILE"):
            load(f"{secure.url}/m.safetensors")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        for folder in (str(tmp_path), ""):
            monkeypatch.setenv("SSL_CERT_DIR", folder)
            assert_same(load(f"{secure.url}/m.safetensors"), TENSORS)
        with monkeypatch.context() as by_folder:
            subprocess.run("mkdir trusted; cp ca.pem trusted; openssl rehash trusted", shell=True, check=True)
            by_folder.setenv("SSL_CERT_DIR", "trusted"), by_folder.setenv("SSL_CERT_FILE", "never read")
            assert_same(load(f"{secure.url}/m.safetensors"), TENSORS)
        secure.fault = lambda request, reply: Reply(302, headers={"Location": url})
        with pytest.raises(OSError, match="drops TLS"):
            load(f"{secure.url}/m.safetensors")
    assert web.requests == []


def test_a_proxy_is_used(web, url, monkeypatch):
    with Web() as origin:
        monkeypatch.setenv("http_proxy", web.url)
        assert_same(load(f"{origin.url}/m.safetensors"), TENSORS)
        assert origin.requests == []


def wait_for(condition):
    for _ in itertools.takewhile(lambda _: not condition(), range(6000)):
        time.sleep(0.01)
    assert condition()


@pytest.fixture
def ctrl_c():
    """A background job starts with it ignored, and passes that on to its children."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("of_data", [True, False], ids=["loading", "opening"])
def test_ctrl_c_stops_a_wait_for_a_silent_server(web, url, monkeypatch, of_data):
    monkeypatch.setenv("HEADRACE_NETWORK_TIMEOUT", "3600")
    spoiled = web.spoil(FAULTS["silence"], -1, lambda request: request.is_for_data == of_data)
    with subprocess.Popen([BUILD / "headrace", "load", url], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: spoiled)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()

    spoiled.clear()
    threading.Thread(target=lambda: (wait_for(lambda: spoiled), os.kill(os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        load(url, names=["w0.1"])


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_verification_that_waits_for_a_silent_server(web, url, monkeypatch):
    monkeypatch.setenv("HEADRACE_NETWORK_TIMEOUT", "3600")
    spoiled = web.spoil(FAULTS["silence"], -1, lambda request: request.range[1] - request.range[0] == MIB)
    with subprocess.Popen([BUILD / "headrace", "load", url, "--verify"], stdout=subprocess.PIPE) as process:
        try:
            wait_for(lambda: spoiled)
            assert process.stdout.readline().startswith(b"loaded")
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_on_connections_of_its_own(url):
    with headrace.safe_open(url, "np") as opened:
        opened.get_tensor("w0.1")
        if (child := os.fork()) == 0:
            try:
                os._exit(int(not np.array_equal(opened.get_tensor("w0.2"), TENSORS["w0.2"])))
            finally:
                os._exit(2)
        assert np.array_equal(opened.get_tensor("w0.3"), TENSORS["w0.3"])
        assert os.waitpid(child, 0)[1] == 0
