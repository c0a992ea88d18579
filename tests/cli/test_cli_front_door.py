"""`make run` against a hub of our own on loopback, and the set-up script against stand-ins for the system's tools."""

import http.server
import shutil
import socket
import subprocess
import threading

import pytest
from cli_support import COMMAND, REPO, TIMEOUT, environment, write_model

MODEL_URL = "/sentence-transformers/all-MiniLM-L6-v2/resolve/main/model.safetensors"


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:  # Bound, so that it stays ours, but not listening.
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def hub():
    """Answers with its `reply`: a status, the length to announce and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = server.reply
            server.requests.append(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def make_run(home, port, *variables):
    inherited = {name: value for name, value in environment().items() if name not in {"MAKEFLAGS", "MODEL"}}
    ours = {"HOME": str(home), "XDG_CACHE_HOME": "", "HF_ENDPOINT": f"http://127.0.0.1:{port}/", "no_proxy": "*"}
    command = ["make", "--assume-old=all", "run", f"COMMAND={COMMAND}", *variables]
    return subprocess.run(command, cwd=REPO, env=inherited | ours, capture_output=True, text=True, timeout=TIMEOUT)


def cached_files(home):
    return [path.name for path in (home / ".cache").rglob("*") if path.is_file()]


def test_offline_it_says_how_to_name_a_local_model(tmp_path, closed_port):
    done = make_run(tmp_path, closed_port)
    assert done.returncode != 0
    assert "make run MODEL=PATH" in done.stderr
    assert cached_files(tmp_path) == []


def test_a_local_model_needs_no_network(tmp_path, closed_port):
    folder = tmp_path / 'Ann\'s "best" model'
    folder.mkdir()
    write_model(folder)
    for model in folder, f"~/{folder.name}":
        done = make_run(tmp_path, closed_port, f"MODEL={model}")
        assert (done.returncode, "verified" in done.stdout) == (0, True), done.stderr


def test_the_model_is_downloaded_once(tmp_path, hub):
    content = write_model(tmp_path)[0].read_bytes()
    hub.reply = 200, len(content), content
    for _ in range(2):
        done = make_run(tmp_path, hub.server_port)
        assert (done.returncode, "verified" in done.stdout) == (0, True), done.stderr
    assert hub.requests == [MODEL_URL]
    assert cached_files(tmp_path) == ["model.safetensors"]


@pytest.mark.parametrize("reply", [(404, 0, b""), (200, 1000, b"cut short"), (200, 20, b"<html>Log in</html>\n")])
def test_a_bad_download_leaves_nothing_behind(tmp_path, hub, reply):
    hub.reply = reply
    done = make_run(tmp_path, hub.server_port)
    assert (done.returncode != 0, "make run MODEL=PATH" in done.stderr) == (True, True)
    assert hub.requests == [MODEL_URL]
    assert cached_files(tmp_path) == []


APT_GET = 'echo "apt-get $*"; [ "$1" != install ] || ln -s sh "$PATH/cmake"'
SUDO = 'echo sudo; exec "$@"'


def install_packages(folder, user, **tools):
    """Runs the script on a machine that has a compiler, the given tools and nothing else."""
    for name in "sh", "dirname", "ln":
        (folder / name).symlink_to(shutil.which(name))
    for name, body in {"cc": "", "id": f"echo {user}", **tools}.items():
        tool = folder / name.replace("_", "-")
        tool.write_text(f"#!/bin/sh\n{body}\n")
        tool.chmod(0o755)
    command = [REPO / "scripts/install-packages", "build"]
    done = subprocess.run(command, env={"PATH": str(folder)}, capture_output=True, text=True, timeout=TIMEOUT)
    return done.returncode, done.stderr


def test_set_up_leaves_a_ready_machine_alone(tmp_path):
    assert install_packages(tmp_path, 1000, cmake="", apt_get=APT_GET, sudo=SUDO) == (0, "")


@pytest.mark.parametrize("user", [0, 1000])
def test_set_up_installs_only_what_is_missing_and_uses_sudo_only_when_needed(tmp_path, user):
    code, output = install_packages(tmp_path, user, apt_get=APT_GET, sudo=SUDO)
    assert (code, "sudo" in output) == (0, user != 0)
    assert output.endswith("apt-get install -qq --no-install-recommends cmake\n")


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ({}, "no apt-get"),
        ({"apt_get": APT_GET}, "no sudo"),
        ({"apt_get": APT_GET, "sudo": "exit 1"}, "could not be run"),
        ({"apt_get": "", "sudo": SUDO}, "did not help"),
    ],
)
def test_set_up_that_is_impossible_says_what_to_install(tmp_path, tools, words):
    code, output = install_packages(tmp_path, 1000, **tools)
    assert (code, words in output, output.endswith(": cmake\n")) == (1, True, True), output
