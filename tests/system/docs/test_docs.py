"""Runs the manual's examples, and checks its links and that its references are whole."""

import importlib
import json
import re

import pytest

from manual import PAGES, ROOT, Reader, todays_examples


@pytest.fixture
def run(tmp_path):
    return Reader(tmp_path).run


@pytest.mark.parametrize("example", todays_examples(), ids=lambda example: example.name)
def test_an_example_runs(example, tmp_path):
    Reader(tmp_path).follow(example)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_settings_page_lists_exactly_the_settings(run):
    names = r"HEADRACE_[A-Z_]+"
    report = json.dumps(json.loads(run("headrace", "doctor", "--device", "cpu", "--json"))["devices"])
    assert set(re.findall(names, (ROOT / "docs" / "settings.md").read_text())) == set(re.findall(names, report))


def expand(name):
    """`a_{b,c}` stands for `a_b` and `a_c`."""
    group = re.search(r"\{(.*?)\}", name)
    return [one for word in group[1].split(",") for one in expand(name.replace(group[0], word, 1))] if group else [name]


def reference(page):
    return (ROOT / "docs" / page).read_text().split("\n## Reference\n")[1].split("\n## ")[0]


def test_the_c_reference_lists_exactly_each_headers_functions():
    rows = re.findall(r"^\| \[(\w+\.h)\](.*)", reference("library.md"), re.MULTILINE)
    listed = {(header, one) for header, row in rows for name in re.findall(r"`(hr_.*?)`", row) for one in expand(name)}
    declared = {
        (path.name, name)
        for path in (ROOT / "include" / "headrace").iterdir()
        for name in re.findall(r"^HR_API .*?(hr_\w+)\(", path.read_text(), re.MULTILINE)
    }
    assert listed == declared


def test_the_python_reference_lists_exactly_the_public_names():
    listed = {}
    for module, names in re.findall(r"^\| (?:`(\S+)` )?\| (`.*?) \|", reference("python.md"), re.MULTILINE):
        listed.setdefault(module or [*listed][-1], set()).update(re.findall(r"\w+", names))
    modules = ["headrace", *(f"headrace.{path.stem}" for path in (ROOT / "python" / "headrace").glob("[a-z]*.py"))]
    assert listed == {module: set(importlib.import_module(module).__all__) for module in modules}


@pytest.mark.parametrize("command", ["load", "inspect", "convert", "doctor", "bench", "run", "simulate"])
def test_the_manual_has_every_flag(command, run):
    page = (ROOT / "docs" / {"run": "run.md", "simulate": "simulator.md"}.get(command, "command.md")).read_text()
    assert set(re.findall(r"--[a-z-]+", run("headrace", command, "--help"))) <= set(re.findall(r"--[a-z-]+", page))


def test_the_files_that_the_guide_to_extending_names_exist():
    paths = re.findall(r"`(\w+/[\w/.]+)`", (ROOT / "docs" / "extending.md").read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
