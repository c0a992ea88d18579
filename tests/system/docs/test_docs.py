"""Runs the manual's examples, and checks its links and that its references are whole."""

import importlib
import json
import re
import subprocess

import pytest

from manual import PAGES, ROOT, Reader, todays_examples

REFERENCE = ROOT / "docs" / "reference"


@pytest.fixture
def run(tmp_path):
    return Reader(tmp_path).run


@pytest.mark.parametrize("example", todays_examples(), ids=lambda example: example.name)
def test_an_example_runs(example, tmp_path):
    Reader(tmp_path).follow(example)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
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
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_settings_page_lists_exactly_the_settings(run):
    names = r"HEADRACE_[A-Z_]+"
    report = json.dumps(json.loads(run("headrace", "doctor", "--device", "cpu", "--json"))["devices"])
    assert set(re.findall(names, (REFERENCE / "settings.md").read_text())) == set(re.findall(names, report))


def test_the_c_reference_leads_to_every_header():
    linked = re.findall(r"include/headrace/(\w+\.h)\)", (REFERENCE / "c.md").read_text())
    assert set(linked) == {path.name for path in (ROOT / "include" / "headrace").iterdir()}


def test_the_c_names_in_the_manual_exist():
    names = r"\b(?:hr|HR)_\w+"
    headers = "".join(path.read_text() for path in (ROOT / "include" / "headrace").iterdir())
    pages = "".join(page.read_text() for page in PAGES if page.parent.name != "internals")
    assert set(re.findall(names, pages)) - set(re.findall(names, headers)) == set()


def test_the_python_reference_lists_exactly_the_public_names():
    table = (REFERENCE / "python.md").read_text().split("\n## Names\n")[1].split("\n## ")[0]
    listed, modules = {}, []
    for first, names in re.findall(r"^\|([^|]*)\| (`.*?) \|", table, re.MULTILINE):
        modules = re.findall(r"`(\S+)`", first) or modules
        for module in modules:
            listed.setdefault(module, set()).update(re.findall(r"\w+", names))
    modules = ["headrace", *(f"headrace.{path.stem}" for path in (ROOT / "python" / "headrace").glob("[a-z]*.py"))]
    assert listed == {module: set(importlib.import_module(module).__all__) for module in modules}


@pytest.mark.parametrize("command", ["load", "inspect", "convert", "doctor", "bench", "run", "check", "simulate"])
def test_the_manual_has_every_flag(command, run):
    page = (REFERENCE / "command.md").read_text()
    assert set(re.findall(r"--[a-z-]+", run("headrace", command, "--help"))) <= set(re.findall(r"--[a-z-]+", page))


def test_the_files_that_the_guide_to_extending_names_exist():
    paths = re.findall(r"`(\w+/[\w/.]+)`", (ROOT / "docs" / "internals" / "extending.md").read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_the_code_names_exist():
    folders = ["bench", "cli", "examples", "fuzz", "include", "interpose", "python", "scripts", "sim", "src", "tests"]
    command = ["grep", "-rhoIE", r"docs/[a-z/-]+\.md", *folders]
    paths = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert [path for path in paths if not (ROOT / path).exists()] == []
