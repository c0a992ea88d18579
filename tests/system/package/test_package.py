"""The sdist, the wheel built from it and an install from a git URL, each used far from the checkout."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

REPO = Path(__file__).resolve().parents[3]
DIST = Path(os.environ.get("HEADRACE_DIST", REPO / "dist"))
C_LIBRARY = {"libc", "libm", "libdl", "libpthread"}
# A stand-in needs its mode's library and the vendor's, which the program has loaded before it.
STAND_IN = re.compile(r"(run|check)-(lib.*)")
LOAD = """
import hashlib, json, sys, headrace
tensors = headrace.load(sys.argv[1], framework="numpy")
print(json.dumps([headrace.__file__, {name: hashlib.sha256(array).hexdigest() for name, array in tensors.items()}]))
"""

pytestmark = pytest.mark.skipif(not DIST.is_dir(), reason="needs what `make wheel` builds")


def run(*command, cwd=None):
    hidden = ("HEADRACE_", "PYTHON", "LD_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel():
    (only,) = DIST.glob("*.whl")
    return only


def install(folder, requirement):
    """A new environment with headrace, which must need nothing else, and then NumPy."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", requirement, cwd=folder)
    assert [line.split("==")[0] for line in run(*pip, "list", "--format=freeze", cwd=folder).split()] == ["headrace"]
    run(folder / "bin/python", "-c", "import headrace", cwd=folder)
    run(*pip, "install", "--no-compile", "numpy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("wheel"), wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    if not (REPO / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    return install(tmp_path_factory.mktemp("git"), f"git+{REPO.as_uri()}")


@pytest.fixture(scope="module")
def model():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return Path(snapshot_download(name, allow_patterns=["config.json", "model.safetensors"]))


@pytest.mark.parametrize("origin", ["from_wheel", "from_git"])
def test_the_module_and_the_command_load_a_real_model(origin, model, request):
    folder = request.getfixturevalue(origin)
    expected = load_file(model / "model.safetensors")

    module, digests = json.loads(run(folder / "bin/python", "-c", LOAD, model, cwd=folder))
    assert Path(module).is_relative_to(folder)
    assert digests == {name: hashlib.sha256(array).hexdigest() for name, array in expected.items()}

    report = json.loads(run(folder / "bin/headrace", "load", model, "--verify", "--json", cwd=folder))
    assert report["verified"]
    assert report["bytes"] == sum(array.nbytes for array in expected.values())


def test_the_wheel_carries_headrace_run(from_wheel):
    command = from_wheel / "bin/headrace"
    doctor = [command, "doctor", "--json", "--device", "cuda:0"]
    report = json.loads(run(command, "simulate", "gb10", "--", command, "run", "--", *doctor))
    assert report["drivers"]["cuda"]["library"].endswith("/headrace/interpose/run-libcuda.so.1")


def test_the_one_wheel_serves_every_python_from_3_11(wheel):
    assert re.fullmatch(r"headrace-[\d.]+-cp311-abi3-manylinux_2_28_\w+\.whl", wheel.name)


def test_auditwheel_agrees_with_the_wheels_tag(wheel, tmp_path):
    judged = tmp_path / wheel.name
    with zipfile.ZipFile(wheel) as whole, zipfile.ZipFile(judged, "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, b"" if STAND_IN.fullmatch(Path(name).name) else whole.read(name))
    verdict = re.search(r'"manylinux_2_(\d+)_\w+"', run(sys.executable, "-m", "auditwheel", "show", judged))
    assert int(verdict[1]) <= 28


def test_nothing_in_the_wheel_needs_more_than_the_c_library(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    programs = [path for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    names = {path.name for path in programs}
    assert names >= {"_native.abi3.so", "headrace"}
    for path in programs:
        dynamic = run("readelf", "--dynamic", path)
        needed = set(re.findall(r"\(NEEDED\).*\[(?!ld-)(.*)\]", dynamic))
        # The simulator's libraries may need each other.
        outside = needed - names if "sim" in path.relative_to(tmp_path).parts else needed
        if stand_in := STAND_IN.fullmatch(path.name):
            assert needed >= {f"libheadrace-{stand_in[1]}.so", stand_in[2]}
            outside -= {f"libheadrace-{stand_in[1]}.so", stand_in[2]}
        assert {name.split(".so")[0] for name in outside} <= C_LIBRARY, path
        assert all(entry.startswith("$ORIGIN") for entry in re.findall(r"PATH\).*\[(.*)\]", dynamic)), path


def test_a_type_checker_sees_the_installed_types(from_wheel):
    program = "import headrace; reveal_type(headrace.memory_usage())"
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", from_wheel / "bin/python"]
    assert "dict[str, dict[str, int]]" in run(*mypy, "-c", program, cwd=from_wheel).replace("builtins.", "")


def test_the_sdist_holds_the_sources_and_nothing_built():
    (sdist,) = DIST.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.split("/", 1)[1] for name in archive.getnames()}
    assert names >= {"LICENSE", "CMakeLists.txt", "include/headrace/headrace.h", "python/headrace/py.typed"}
    assert [name for name in names if re.search(r"^(build|dist)/|\.(o|a|so|pyc|whl)$", name)] == []
