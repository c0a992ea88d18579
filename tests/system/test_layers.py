"""What may use what: among the folders of src, between the library and its users, and within the Python package."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src"
PACKAGE = ROOT / "python" / "headrace"
LAYERS = ["base", "source", "format", "policy", "driver", "device", "transfer", "compute", "feed", "load", "save"]


def private_includes(folder):
    """Each file below `folder`, with each header of src that it includes, however the path is spelt."""
    files = [path for path in folder.rglob("*") if path.suffix in (".c", ".h", ".cu")]
    assert files
    for path in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE):
            header = next((at.resolve() for at in (path.parent / name, SOURCE / name) if at.is_file()), None)
            if header is not None and header.is_relative_to(SOURCE):
                yield path.relative_to(ROOT), header.relative_to(SOURCE)


def test_each_folder_of_the_library_includes_only_those_before_it():
    assert sorted(path.name for path in SOURCE.iterdir() if path.is_dir()) == sorted(LAYERS)
    included = list(private_includes(SOURCE))
    assert len(included) > 100
    assert [pair for pair in included if LAYERS.index(pair[1].parts[0]) > LAYERS.index(pair[0].parts[1])] == []


@pytest.mark.parametrize("user", ["include", "python", "cli", "examples", "compat"])
def test_users_of_the_library_include_no_private_header(user):
    assert list(private_includes(ROOT / user)) == []


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_public(name):
    package, _, rest = name.partition(".")
    return package == "headrace" and not rest.startswith("_")


def test_private_modules_import_only_private_ones():
    private = [*PACKAGE.glob("_[a-z]*.py"), *PACKAGE.glob("_*/*.py")]
    assert len(private) > 20
    assert [(path.name, name) for path in private for name in imported(path) if is_public(name)] == []
