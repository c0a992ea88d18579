"""Runs the built command as a user would, and makes the checkpoints that it reads."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HEADRACE_BUILD", REPO / "build")).resolve()
COMMAND = BUILD / "headrace"
MIB = 1 << 20
TIMEOUT = 120
ERASE_LINE = b"\r\x1b[K"

# Each simulator profile, and the CPU, with the device that it offers.
DEVICES = {"cpu": "cpu", "h100": "cuda:0", "gb10": "cuda:0", "mi300": "hip:0", "strix-halo": "hip:0"}


def environment(on="cpu", **settings):
    """`on` is a profile, or "cpu", which hides any real GPU. Settings are given without HEADRACE_."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")}
    variables |= {f"HEADRACE_{name}": str(value) for name, value in settings.items()} | {"TERM": "xterm"}
    if on == "cpu":
        return variables | {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
    return variables | {"LD_LIBRARY_PATH": str(BUILD / "sim/lib"), "HEADRACE_SIM_PROFILE": on}


def run(*arguments, code=0, cwd=None, **settings):
    done = subprocess.run(
        [COMMAND, *arguments], env=environment(**settings), cwd=cwd, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def run_json(*arguments, code=0, **settings):
    done = run("--json", *arguments, code=code, **settings)
    assert done.stdout.isascii()
    assert done.stdout.count("\n") == 1
    report = json.loads(done.stdout, parse_constant=refuse_constant)
    assert report["ok"] == (code == 0) == ("error" not in report)
    if code != 2:
        # The simulator reports leaks and misuse on stderr, so this also says that nothing stayed allocated.
        # Only a test that passes gb10 off as discrete has downloads spoiled.
        spoiled = r"headrace simulator: .*(pages unwritten|left out).*\n" if settings.get("INTEGRATED") == 0 else ""
        assert re.sub(spoiled, "", done.stderr) == (f"headrace: {report['error']['message']}\n" if code else "")
    return report


def random_bytes(size, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(size), np.uint8)


def write(path, tensors, metadata=None):
    save_file(tensors, path, metadata)
    return path


def write_raw(path, header, data_size):
    """For what the real writer refuses or would take long over. The data is a hole, which reads as zeros."""
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + data_size)
    return path


def byte_tensor(start, end):
    return {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}


def write_model(folder):
    """One file, with a tensor of several staging slots, an odd one, a scalar and an empty one."""
    tensors = {
        "embedding": random_bytes(9 * MIB).view(np.float32).reshape(-1, 768),
        "odd": random_bytes(100_003, 1),
        "step": np.array(7, np.int64),
        "empty": np.zeros((0, 4), np.float32),
    }
    return write(folder / "model.safetensors", tensors, {"format": "np"}), tensors


def write_shards(folder):
    """The index lists `a` (100 bytes) and `b` (2000). `extra` (30) is unlisted, and the second `a` is stale."""
    write(folder / "one.safetensors", {"a": random_bytes(100, 1), "extra": random_bytes(30, 2)})
    write(folder / "two.safetensors", {"a": random_bytes(7, 3), "b": random_bytes(2000, 4)})
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


class Terminal:
    """The far side of the command's stderr."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.seen = b""

    def read_more(self):
        assert select.select([self.descriptor], [], [], TIMEOUT)[0], self.seen
        try:
            more = os.read(self.descriptor, 65536)
        except OSError:  # Linux's way to say that the other side has closed
            return False
        self.seen += more
        return bool(more)

    def wait_for(self, text):
        while text not in self.seen:
            assert self.read_more(), self.seen

    def read_all(self):
        while self.read_more():
            pass
        return self.seen


@contextmanager
def on_terminal(*arguments, stdout=subprocess.PIPE, columns=100, **settings):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    # A test run in the background would pass SIGINT on as ignored.
    command = ["env", "--default-signal=INT", COMMAND, *arguments]
    with subprocess.Popen(command, env=environment(**settings), stdout=stdout, stderr=theirs) as process:
        os.close(theirs)
        try:
            yield process, Terminal(ours)
        finally:
            process.kill()
            os.close(ours)
