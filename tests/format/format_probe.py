"""Runs the format_probe program, and holds the strategies that the format tests share."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

BUILD = Path(os.environ.get("HEADRACE_BUILD", Path(__file__).parents[2] / "build"))

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

PIECES = [
    *(bytes([byte]) for byte in b'{}[]",:\\/ \t\n\r\f\0\x1f\x7f0129-+.eEu\x80\xc3\xff'),
    *b"null true false NaN Infinity 1e308 1e309 18446744073709551615 18446744073709551616".split(),
    *rb"\ud83d \ude00 \u0000 \u00E9 \u12 \n \x".split(),
    *b"\xef\xbb\xbf \xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80 \xf0\x9f\x98\x80".split(),
]


def damage(text, rng):
    """Inserts, replaces or deletes a few bytes."""
    for _ in range(rng.randint(1, 2)):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice([b"", *PIECES]) + text[at + rng.choice([0, 0, 1, 1, 3]) :]
    return text


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=8,
)


class Probe:
    def __init__(self, process, scratch):
        self.process = process
        self.scratch = scratch

    def ask(self, command, path, **options):
        self.process.stdin.write(f"{command} {path}\n".encode())
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline(), **options)

    def write(self, data):
        # Truncating a file in place makes some file systems flush it.
        self.scratch.unlink(missing_ok=True)
        self.scratch.write_bytes(data)
        return self.scratch


def run_probe(tmp_path_factory):
    program = BUILD / "tests" / "format" / "format_probe"
    if not program.exists():
        pytest.fail(f"{program} is missing: build with -DHEADRACE_TESTS=ON, or set HEADRACE_BUILD")
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Probe(process, tmp_path_factory.mktemp("probe") / "input")
    assert process.returncode == 0
