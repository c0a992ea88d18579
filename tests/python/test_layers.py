"""No private module imports from the package's face."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2] / "python" / "headrace"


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
