"""What the installed package holds and exports."""

import re
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import headrace
from headrace import _native
from python_support import write_many

SCRIPT = "from headrace._command import main; main()"


def installed_files():
    return [file for file in metadata.files("headrace") if "__pycache__" not in file.parts]


def test_the_version_is_the_librarys():
    assert headrace.__version__ == metadata.version("headrace")


def test_the_wheel_holds_the_module_the_command_and_its_libraries_alone():
    files = {str(file) for file in installed_files() if not file.parts[0].endswith(".dist-info")}
    assert {"headrace/py.typed", "headrace/_native.pyi", "headrace/_native.abi3.so", "headrace/bin/headrace"} <= files
    assert any(file.startswith("headrace/sim/") for file in files)
    allowed = r"headrace/((_\w+/)?\w+\.pyi?|py\.typed|_native\.abi3\.so|(sim|interpose)/.*\.so[.\d]*)|.*bin/headrace"
    assert [file for file in files if not re.fullmatch(allowed, file)] == []


def test_the_extension_exports_only_its_entry_point():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", _native.__file__], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__native"]


def test_the_console_script_runs_the_command(tmp_path):
    script = Path(headrace.__file__).parents[1] / "bin" / "headrace"  # where pip install --target puts it
    if not script.exists():
        script = next(file.locate() for file in installed_files() if file.name == "headrace" and file.parts[0] == "..")
    path = write_many(tmp_path / "model.safetensors", 2, 10)
    assert "t1" in subprocess.check_output([script, "inspect", path, "--json"], text=True)
    assert subprocess.run([script, "no-such-command"], capture_output=True).returncode == 2


def test_the_command_ends_quietly_when_its_reader_leaves(tmp_path):
    path = write_many(tmp_path / "model.safetensors", 20_000, 1)
    command = [sys.executable, "-c", SCRIPT, "inspect", path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == -signal.SIGPIPE


def test_the_command_finds_the_simulator_in_the_wheel(tmp_path):
    path = write_many(tmp_path / "model.safetensors", 2, 10)
    command = [sys.executable, "-c", SCRIPT]
    load = [*command, "load", path, "--device", "cuda:0", "--verify", "--json"]
    assert "cuda:0" in subprocess.check_output([*command, "simulate", "h100", "--", *load], text=True)
