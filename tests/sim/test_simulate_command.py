"""`headrace simulate`, and how a run on the simulator ends."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("HEADRACE_BUILD", Path(__file__).resolve().parents[2] / "build")).resolve()
COMMAND = BUILD / "headrace"
PROFILES = ["h100", "gb10", "mi300", "strix-halo"]
REPORT = "headrace simulator: "
PRELUDE = """
import atexit, os, signal, sys, time
from ctypes import *
hip, memory = CDLL("libamdhip64.so.7"), c_void_p()
def allocate(size=100): return hip.hipMalloc(byref(memory), c_size_t(size))
"""


def program(code):
    return [sys.executable, "-c", PRELUDE + code]


def environment(**settings):
    return {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")} | settings


def run(*command, **settings):
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=60, check=False)


def simulate(*arguments, **settings):
    return run(COMMAND, "simulate", *arguments, **settings)


def reports(result):
    return [line.removeprefix(REPORT) for line in result.stderr.splitlines() if line.startswith(REPORT)]


@pytest.mark.parametrize("profile", PROFILES)
def test_a_program_finds_a_device_that_says_it_is_simulated(profile):
    device = "cuda:2" if profile in ("h100", "gb10") else "hip:2"
    result = simulate("--devices", "3", profile, "--", COMMAND, "doctor", "--json", "--device", device)
    assert result.returncode == 0, result.stderr
    assert "simulated" in json.loads(result.stdout)["devices"][0]["product"]
    assert "the results are simulated, and no time taken here is a speed" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "h100, gb10, mi300 or strix-halo"),
        (["--", "true"], "h100, gb10, mi300 or strix-halo"),
        (["a100", "--", "true"], "'a100'; choose h100, gb10, mi300 or strix-halo"),
        (["h100"], "needs a COMMAND"),
        (["h100", "--"], "needs a COMMAND"),
        (["h100", "true"], "did not expect 'true'"),
        (["h100", "--fast", "--", "true"], "no option '--fast'"),
        (["h100", "--devices", "--", "true"], "needs a value"),
        *[(["h100", f"--devices={count}", "--", "true"], "from 1 to 16") for count in ("0", "17", "-1", "two", "")],
    ],
)
def test_wrong_usage_exits_with_2(arguments, words):
    result = simulate(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_arguments_output_and_exit_code_pass_through():
    script = 'echo "$1 $LD_LIBRARY_PATH"; exit 7'
    result = simulate("h100", "--", "sh", "-c", script, "sh", "--json", LD_LIBRARY_PATH="/mine")
    assert (result.returncode, result.stdout) == (7, f"--json {BUILD}/sim/lib:/mine\n")


def test_a_command_that_cannot_run_exits_as_in_a_shell(tmp_path):
    missing = simulate("h100", "--", tmp_path / "absent")
    assert missing.returncode == 127
    assert f"cannot run {tmp_path}/absent" in missing.stderr
    assert simulate("h100", "--", tmp_path).returncode == 126


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_program_and_then_the_command(number):
    code = "signal.signal(2, signal.SIG_DFL); signal.signal(1, signal.SIG_DFL); print(flush=True)"
    command = [COMMAND, "simulate", "h100", "--", *program(code + "; signal.pause()")]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=60)  # The pipe closes only when the program has gone too.
    assert process.returncode == -number


def test_the_program_may_handle_a_signal():
    code = "signal.signal(15, lambda *_: sys.exit(5)); os.kill(os.getppid(), 15); time.sleep(60)"
    assert simulate("h100", "--", *program(code)).returncode == 5


LEAK = "leak at exit: 1 device allocation (100 bytes)"
ENDINGS = [
    ("allocate(); hip.hipFree(memory)", {}, 0, None),
    ("allocate(); atexit.register(hip.hipFree, memory)", {}, 0, None),
    ("allocate()", {}, 1, LEAK),
    ("allocate(); sys.exit(3)", {}, 3, LEAK),
    ("allocate()", {"HEADRACE_SIM_LEAKS": "ignore"}, 0, None),
    ("allocate(); hip.hipFree(memory); hip.hipFree(memory)", {"HEADRACE_SIM_LEAKS": "ignore"}, 1, "is freed twice"),
    ("allocate(); os.fork() or sys.exit(); assert os.wait()[1] == 0; hip.hipFree(memory)", {}, 0, None),
    ("allocate(); string_at(memory, 50)", {}, -signal.SIGSEGV, "the host touched device memory"),
    ("assert allocate(2**20 + 1) == 2", {"HEADRACE_SIM_MEMORY": "1MiB"}, 0, None),
    ("assert allocate() == 100", {"HEADRACE_SIM_MEMORY": "lots"}, 1, "HEADRACE_SIM_MEMORY: expected a size"),
    ("assert allocate() == 100", {"HEADRACE_SIM_MEMORY": "99999999999T"}, 1, "HEADRACE_SIM_MEMORY: expected a size"),
    ("assert allocate() == 100", {"HEADRACE_SIM_DEVICES": "17"}, 1, "HEADRACE_SIM_DEVICES: expected a number"),
]


@pytest.mark.parametrize("through_command", [True, False])
@pytest.mark.parametrize(("code", "settings", "status", "words"), ENDINGS)
def test_a_report_fails_the_run(through_command, code, settings, status, words):
    if through_command:
        result = simulate("mi300", "--", *program(code), **settings)
    else:
        result = run(*program(code), LD_LIBRARY_PATH=str(BUILD / "sim/lib"), HEADRACE_SIM_PROFILE="mi300", **settings)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    assert [words in report for report in reports(result)] == ([True] if words else [])


def test_a_report_fails_the_run_even_if_a_script_hides_the_exit_code():
    assert simulate("mi300", "--", "sh", "-c", '"$@"; true', "sh", *program("allocate()")).returncode == 1


def test_json_is_one_object_and_the_program_writes_to_stderr():
    run_fields = {"simulated": True, "profile": "mi300", "exit_code": 0, "signal": None, "reports": []}
    result = simulate("mi300", "--json", "--", "echo", "hello")
    assert json.loads(result.stdout) == run_fields | {"ok": True}
    assert "hello\n" in result.stderr

    for command, status, code, fields in [
        (program("allocate()"), 1, "SIMULATOR_REPORT", {"exit_code": 1, "reports": [LEAK]}),
        (["false"], 1, "COMMAND_FAILED", {"exit_code": 1}),
        (["sh", "-c", "kill $$"], -signal.SIGTERM, "COMMAND_FAILED", {"exit_code": None, "signal": signal.SIGTERM}),
    ]:
        result = simulate("mi300", "--json", "--", *command)
        answer = json.loads(result.stdout)
        assert (result.returncode, answer.pop("error")["code"]) == (status, code)
        assert answer == run_fields | fields | {"ok": False}


def test_the_libraries_are_found_beside_the_command_in_a_python_package(tmp_path):
    (tmp_path / "bin").mkdir()
    command = [shutil.copy(COMMAND, tmp_path / "bin"), "simulate", "mi300", "--", *program("assert allocate(0) == 0")]
    alone = run(*command)
    assert alone.returncode == 1
    assert "libheadrace-sim.so is not in" in alone.stderr

    shutil.copytree(BUILD / "sim/lib", tmp_path / "sim", symlinks=True)
    assert not any(path.is_symlink() for path in (tmp_path / "sim").iterdir())
    assert run(*command).returncode == 0


BINDINGS = """
from cuda.bindings import driver as cu
def ok(answer):
    assert answer[0] == 0, answer
    return answer[-1]
ok(cu.cuInit(0))
context = ok(cu.cuCtxCreate(None, 0, ok(cu.cuDeviceGet(0))))
sent, back, memory = bytes(range(256)) * 64, bytearray(16384), ok(cu.cuMemAlloc(16384))
ok(cu.cuMemcpyHtoD(memory, sent, len(sent)))
ok(cu.cuMemcpyDtoH(back, memory, len(sent)))
print(back == sent)
{more}
ok(cu.cuCtxDestroy(context))
"""


@pytest.mark.parametrize(
    ("profile", "more", "printed", "words"),
    [
        ("h100", "", "True", None),
        ("gb10", "", "False", "the download into pageable memory"),
        ("h100", "cu.cuCtxResetPersistingL2Cache()", "True", "cuCtxResetPersistingL2Cache: the simulator lacks"),
    ],
)
def test_cuda_pythons_driver_bindings_run(profile, more, printed, words):
    pytest.importorskip("cuda.bindings.driver")
    result = simulate(profile, "--", sys.executable, "-c", BINDINGS.format(more=more))
    assert (result.returncode, result.stdout.strip()) == (1 if words else 0, printed), result.stderr
    assert [words in report for report in reports(result)] == ([True] if words else [])
