"""Servers on loopback that have each fault on request: a web server, a proxy before another server, and a Hub."""

import contextlib
import hashlib
import http.client
import json
import os
import re
import socket
import struct
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import numpy as np
from safetensors.numpy import save

import headrace

BUILD = Path(os.environ.get("HEADRACE_BUILD", Path(__file__).resolve().parents[3] / "build")).resolve()
MIB = 1 << 20
HEAD = 64 << 10  # what the first request for a file asks for
INDEX = "model.safetensors.index.json"


def weights(count=6, size=MIB, seed=0):
    random = np.random.default_rng(seed)
    return {f"w{seed}.{i}": random.integers(0, 1 << 32, (size // 1024, 256), np.uint32) for i in range(count)}


def sharded(names, **options):
    """The files of a model with these shards, and all of its tensors."""
    shards = {name: weights(seed=seed, **options) for seed, name in enumerate(names)}
    index = {"weight_map": {key: name for name, tensors in shards.items() for key in tensors}}
    files = {name: save(tensors) for name, tensors in shards.items()} | {INDEX: json.dumps(index).encode()}
    return files, {key: value for tensors in shards.values() for key, value in tensors.items()}


def load(address, **options):
    return headrace.load(address, framework="numpy", **options)


def assert_same(loaded, expected):
    assert loaded.keys() == expected.keys()
    assert all(np.array_equal(loaded[name], expected[name]) for name in expected)


def command(*arguments, code=0, **variables):
    done = subprocess.run(
        [BUILD / "headrace", *arguments], env=os.environ | variables, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: int | None = None  # sends only this much of the body, and then does `ending`
    ending: str = "close"  # or "reset", "stall" or "trickle"; with a `cut` of -1 not even the headers are sent


@dataclass
class Request:
    verb: str
    target: str
    headers: http.client.HTTPMessage
    sent: int = 0

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def range(self):
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        return match and (int(match[1]), int(match[2]) + 1)

    @property
    def is_for_data(self):
        return bool(self.range and self.range[0] > 0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        server, request = self.server, Request(self.command, self.path, self.headers)
        server.requests.append(request)
        reply = server.fault(request, server.answer(request))
        if reply.cut != -1:
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
        if reply.cut != -1 and self.command == "GET":
            request.sent = len(reply.body[: reply.cut])
            self.wfile.write(reply.body[: reply.cut])
        if reply.cut is None:
            return
        self.close_connection = True
        if reply.ending == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())
        elif reply.ending == "stall":
            server.ended.wait()
        elif reply.ending == "trickle":
            for at in range(reply.cut, len(reply.body)):
                self.wfile.write(reply.body[at : at + 1])
                if server.ended.wait(0.05):
                    break

    do_HEAD = do_GET


def reply_with(body, request, etag):
    headers = {"ETag": etag}
    if request.headers.get("If-Match", etag) != etag:
        return Reply(412)
    if not request.range:
        return Reply(200, body, headers)
    begin, end = request.range[0], min(request.range[1], len(body))
    if begin >= end:
        return Reply(416)
    return Reply(206, memoryview(body)[begin:end], headers | {"Content-Range": f"bytes {begin}-{end - 1}/{len(body)}"})


class Web(ThreadingHTTPServer):
    """Serves `files` by their paths. Set `fault` to a function from a request and its right reply to another reply."""

    request_queue_size = 1024

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.ended = {}, [], threading.Event()
        self.fault = lambda request, reply: reply
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.socket.close()

    def answer(self, request):
        body = self.files.get(request.path[1:])
        return Reply(404) if body is None else reply_with(body, request, f'"{id(body)}"')

    def spoil(self, how, times=1, when=lambda request: request.is_for_data):
        """Has `how` change the next few replies, or with -1 all. Gives the list of the requests that it was used on.

        A fault that must be noticed has to last, as a rival could otherwise bring the right bytes first.
        """
        spoiled, lock = [], threading.Lock()

        def fault(request, reply):
            with lock:
                if len(spoiled) == times or not when(request):
                    return reply
                spoiled.append(request)
            return how(reply)

        self.fault = fault
        return spoiled

    def distinct(self):
        """The requests without their rivals: on a busy machine any one may be raced by another for the rest of it."""
        by_size = sorted(self.requests, key=lambda request: request.sent)
        return list({(it.verb, it.target, it.range and it.range[1]): it for it in by_size}.values())

    def sent(self):
        """Since the last call."""
        total = sum(request.sent for request in self.distinct())
        self.requests.clear()
        return total


class Proxy(Web):
    """Passes each request on as it is, so that the server behind checks its signature."""

    def __init__(self, endpoint):
        super().__init__()
        self.behind = urlsplit(endpoint).netloc

    def answer(self, request):
        with contextlib.closing(http.client.HTTPConnection(self.behind)) as connection:
            connection.request(request.verb, request.target, headers=dict(request.headers))
            reply = connection.getresponse()
            framing = ("content-length", "transfer-encoding", "date", "server")
            return Reply(reply.status, reply.read(), {k: v for k, v in reply.getheaders() if k.lower() not in framing})


def hash_of(name, body):
    if name.endswith(".json"):
        return hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
    return hashlib.sha256(body).hexdigest()


class Hub(Web):
    """The repository owner/name. As on the Hub, JSON is behind a relative redirect and all else at a signed URL."""

    def __init__(self, cdn):
        super().__init__()
        self.cdn, self.commit, self.signature, self.token = cdn, "1" * 40, "sig-0", None
        cdn.answer = self.answer_for_cdn

    def add(self, *names):
        """Each holds one tensor, which has the file's name."""
        self.files |= {name: save({name: np.arange(3)}) for name in names}

    def add_shards(self, index, *shards):
        self.add(*shards)
        self.files[index] = json.dumps({"weight_map": {name: name for name in shards}}).encode()

    def fetched(self):
        gets = [request for request in self.requests + self.cdn.requests if request.verb == "GET"]
        return sorted({request.path.partition("/bytes/")[2] for request in gets} - {""})

    def answer_for_cdn(self, request):
        if urlsplit(request.target).query != f"Signature={self.signature}":
            return Reply(403)
        reply = reply_with(self.files[request.path.removeprefix("/bytes/")], request, "")
        reply.headers.pop("ETag", None)
        return reply

    def answer(self, request):
        path = request.path
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            return Reply(401, headers={"X-Error-Code": "GatedRepo"})
        if path.startswith("/api/models/owner/name/tree/"):
            tree = [
                {"type": "file", "path": name, "size": len(body), "oid": "0" * 40} for name, body in self.files.items()
            ]
            return Reply(200, json.dumps(tree).encode())
        if path.startswith("/api/models/owner/name"):
            info = {"id": "owner/name", "sha": self.commit, "siblings": [{"rfilename": name} for name in self.files]}
            return Reply(200, json.dumps(info).encode())
        commit = {"X-Repo-Commit": self.commit}
        if path.startswith("/bytes/"):
            name = path.removeprefix("/bytes/")
            reply = reply_with(self.files[name], request, f'"{hash_of(name, self.files[name])}"')
            return Reply(reply.status, reply.body, reply.headers | commit)
        if not path.startswith("/owner/name/resolve/"):
            return Reply(404, headers={"X-Error-Code": "RepoNotFound"})
        if (body := self.files.get(name := path.split("/", 5)[5])) is None:
            return Reply(404, headers=commit | {"X-Error-Code": "EntryNotFound"})
        headers = commit | {"X-Linked-ETag": f'"{hash_of(name, body)}"', "Location": f"/bytes/{quote(name)}"}
        if name.endswith(".json"):
            return Reply(307, headers=headers)
        location = f"{self.cdn.url}/bytes/{quote(name)}?Signature={self.signature}"
        return Reply(302, headers=headers | {"X-Linked-Size": len(body), "Location": location})
