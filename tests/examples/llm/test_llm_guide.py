"""The guide quotes the example, and the example uses the public API alone."""

import re
import textwrap
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
SOURCES = {path.name: path.read_text() for path in (REPO / "examples/llm").glob("*.[ch]")}


def is_quoted_from(excerpt, source):
    """Whole lines, in a row, at any one depth of indentation."""
    return any("\n" + textwrap.indent(excerpt, " " * depth) in source for depth in (0, 4, 8, 12))


def test_every_excerpt_is_verbatim_from_the_file_that_the_guide_last_linked():
    parts = re.split(r"^```c\n(.*?)^```$", (REPO / "docs/writing-an-engine.md").read_text(), flags=re.S | re.M)
    assert len(parts) > 1
    name = None
    for prose, excerpt in zip(parts[::2], parts[1::2], strict=False):
        name = [name, *re.findall(r"\]\(\.\./examples/llm/(\w+\.[ch])\)", prose)][-1]
        assert is_quoted_from(excerpt, SOURCES[name]), f"{name} does not have:\n{excerpt}"


def test_the_example_includes_no_private_header():
    included = {name for source in SOURCES.values() for name in re.findall(r'#include "(.*)"', source)}
    assert included
    assert included <= SOURCES.keys()
