"""Runs the manual's examples, and checks its links and that its references are whole."""

import importlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HEADRACE_BUILD", ROOT / "build"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language, wanted=lambda _: True, split=lambda block: [block]):
    found = []
    for page in PAGES:
        blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        parts = [part for block in blocks for part in split(block) if wanted(part)]
        found += [pytest.param(part, id=f"{page.stem}-{number}") for number, part in enumerate(parts)]
    assert found
    return found


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that holds a small model."""
    (tmp_path / "model").mkdir()
    tensors = {"weight": np.arange(12, dtype=np.float32).reshape(3, 4), "bias": np.ones(3, dtype=np.float16)}
    save_file(tensors, tmp_path / "model" / "model.safetensors")
    environment = {
        **os.environ,
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "HEADRACE_CACHE_DIR": str(tmp_path / "cache"),
    }

    def run_there(*command):
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run_there


@pytest.mark.parametrize("source", examples("c", lambda block: "int main(" in block))
def test_a_c_example_runs_on_the_cpu_and_on_both_vendors(source, run, tmp_path):
    (tmp_path / "example.c").write_text(source)
    library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lheadrace", "-lm"]
    run("cc", "-std=c11", "-Wall", "-Werror", f"-I{ROOT / 'include'}", "example.c", "-o", "example", *library)
    run("./example")
    for profile in ("h100", "strix-halo"):
        run("headrace", "simulate", profile, "--", "./example")


@pytest.mark.parametrize("source", examples("python"))
def test_a_python_example_runs(source, run):
    run(sys.executable, "-c", source)


@pytest.mark.parametrize("line", examples("sh", lambda line: line.startswith("headrace "), str.splitlines))
def test_a_command_runs(line, run):
    run(*shlex.split(line, comments=True))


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


@pytest.mark.parametrize("command", ["load", "inspect", "doctor", "bench", "simulate"])
def test_the_manual_has_every_flag(command, run):
    page = (ROOT / "docs" / ("simulator.md" if command == "simulate" else "command.md")).read_text()
    assert set(re.findall(r"--[a-z-]+", run("headrace", command, "--help"))) <= set(re.findall(r"--[a-z-]+", page))


def test_the_files_that_the_guide_to_extending_names_exist():
    paths = re.findall(r"`(\w+/[\w/.]+)`", (ROOT / "docs" / "extending.md").read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
