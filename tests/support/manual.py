"""Finds the examples of a manual, today's or a released one, and runs them against this build."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HEADRACE_BUILD", ROOT / "build"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


class Example(NamedTuple):
    name: str  # such as "python.md#python-2", the third Python example of that page
    language: str
    source: str


def examples(page, text):
    """A page's whole C programs, Python programs and `headrace` commands."""

    def blocks(language):
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)

    found = {
        "c": [block for block in blocks("c") if "int main(" in block],
        "python": blocks("python"),
        "sh": [line for block in blocks("sh") for line in block.splitlines() if line.startswith("headrace ")],
    }
    return [
        Example(f"{page}#{language}-{number}", language, source)
        for language, sources in found.items()
        for number, source in enumerate(sources)
    ]


def todays_examples():
    return [example for page in PAGES for example in examples(page.name, page.read_text())]


class Reader:
    """Someone who follows the manual, in a folder that holds a small model."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "model").mkdir()
        tensors = {"weight": np.arange(12, dtype=np.float32).reshape(3, 4), "bias": np.ones(3, dtype=np.float16)}
        save_file(tensors, folder / "model" / "model.safetensors")

    def run(self, *command):
        added = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HEADRACE_CACHE_DIR": str(self.folder / "cache")}
        result = subprocess.run(command, cwd=self.folder, env=os.environ | added, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def follow(self, example, headers=ROOT / "include"):
        """A C program runs on the CPU and on both vendors' simulators."""
        if 'Path("model").mkdir()' in example.source:  # the example that makes the model overwrites none
            shutil.rmtree(self.folder / "model")
        if example.language == "python":
            self.run(sys.executable, "-c", example.source)
        elif example.language == "sh":
            self.run(*shlex.split(example.source, comments=True))
        else:
            (self.folder / "example.c").write_text(example.source)
            library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lheadrace", "-lm"]
            self.run("cc", "-std=c11", "-Wall", "-Werror", f"-I{headers}", "example.c", "-o", "example", *library)
            self.run("./example")
            for profile in ("h100", "strix-halo"):
                self.run("headrace", "simulate", profile, "--", "./example")
