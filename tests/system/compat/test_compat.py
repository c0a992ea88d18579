"""The examples in the released manual run against this build, except those that the changelog names."""

import io
import re
import subprocess
import tarfile

import pytest

from manual import ROOT, Reader, examples, todays_examples

RELEASE = "00b098b"


def read_release():
    command = ["git", "-C", ROOT, "archive", RELEASE, "README.md", "docs", "include"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a git checkout whose history holds {RELEASE}", allow_module_level=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        return {member.name: tar.extractfile(member).read().decode() for member in tar if member.isfile()}


FILES = read_release()
RELEASED = [one for path, text in FILES.items() if path.endswith(".md") for one in examples(path.split("/")[-1], text)]
BROKEN = set(re.findall(r"\w+\.md#(?:c|python|sh)-\d+", (ROOT / "CHANGELOG.md").read_text()))


def cases(chosen):
    broken = pytest.mark.xfail(reason="the changelog names it", raises=AssertionError, strict=True)
    return [pytest.param(one, id=one.name, marks=[broken] if one.name in BROKEN else []) for one in chosen]


def no_longer_in_the_manual():
    """The others run with today's manual."""
    kept = {example.source for example in todays_examples()}
    return [example for example in RELEASED if example.source not in kept]


@pytest.fixture(scope="module")
def released_headers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    (folder / "include" / "headrace").mkdir(parents=True)
    for path, text in FILES.items():
        if path.startswith("include/"):
            (folder / path).write_text(text)
    return folder / "include"


@pytest.mark.parametrize("example", cases(no_longer_in_the_manual()))
def test_a_released_example_runs(example, tmp_path):
    Reader(tmp_path).follow(example)


@pytest.mark.parametrize("example", cases(example for example in RELEASED if example.language == "c"))
def test_a_program_compiled_with_the_released_headers_runs(example, released_headers, tmp_path):
    Reader(tmp_path).follow(example, released_headers)


def test_the_changelog_names_only_examples_that_were_released():
    assert {example.language for example in RELEASED} == {"c", "python", "sh"}
    assert {example.name for example in RELEASED} >= BROKEN
