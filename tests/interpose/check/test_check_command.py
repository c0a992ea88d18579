"""`headrace check` as a user meets it: on the simulator, and on a GPU where there is one."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HEADRACE_BUILD", REPO / "build")).resolve()
COMMAND = BUILD / "headrace"
VENDORS = {"h100": "cuda", "gb10": "cuda", "mi300": "hip", "strix-halo": "hip", "gpu": "cuda"}
NEEDS_GPU = pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="there is no NVIDIA GPU")

# Each program's one finding: hazard, kind, the function that it names, and its count unless timing decides that.
FLAWED = {
    "large_upload": (1, "exposure", "large_upload", 1),
    "pageable_download": (2, "exposure", "pageable_download", 6),
    "registered_download": (2, "exposure", "registered_download", 1),
    "workspace_for_each_graph": (3, "fault", "multiply", 5),
    "large_launch": (4, "fault", "capture_launch", 1),
    "refill_too_early": (5, "fault", "refill_too_early", None),
    "one_byte_once": (5, "fault", "one_byte_once", 1),
    "refill_before_the_exit": (5, "fault", "refill_before_the_exit", 1),
    "ring_that_waits_too_little": (5, "fault", "ring", None),
    "wait_for_the_wrong_stream": (5, "fault", "wait_for_the_wrong_stream", 1),
    "refill_under_a_graph": (5, "fault", "replay", None),
    "refill_under_a_kernel": (5, "exposure", "read_in_place", None),
}
ONE_OF_EACH = ["large_upload", "pageable_download", "workspace_for_each_graph", "large_launch", "refill_too_early"]
CORRECT = [
    "upload_in_windows",
    "pinned_download",
    "one_workspace",
    "one_graph_at_a_time",
    "recycled_workspaces",
    "clamped_launch",
    "ring_that_waits",
    "refill_after_a_graph",
    "refill_after_a_kernel",
    "refill_after_polling",
    "filled_by_a_download",
    "filled_by_earlier_work",
    "filled_by_way_of_the_legacy_stream",
    "filled_behind_a_gate",
    "filled_behind_a_graphs_gate",
    "refill_after_a_refusal",
    "one_graph_on_two_streams",
    "refill_a_pageable_source",
    "upload_beside_a_capture",
]


def check(on, *arguments, **settings):
    simulate = [] if on == "gpu" else [COMMAND, "simulate", on, "--"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")}
    return subprocess.run(
        [*simulate, COMMAND, "check", *arguments],
        env=environment | {"HEADRACE_SIM_LEAKS": "ignore"} | settings,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def program(name, on="h100"):
    return [BUILD / f"tests/interpose/check/checked_{VENDORS[on]}", name, REPO / "include"]


def report_of(on, *command, code=None):
    done = check(on, "--json", "--", *command)
    report = json.loads(done.stdout)
    assert code is None or done.returncode == code, done.stderr
    return report


def assert_found(name, on):
    hazard, kind, function, count = FLAWED[name]
    spoiled = on == "gb10" and hazard == 2  # which the simulator reports too
    report = report_of(on, *program(name, on), code=kind == "fault" or spoiled)
    (finding,) = report["findings"]
    assert (report["exit_code"], report["ok"]) == (spoiled, kind == "exposure" and not spoiled)
    assert (finding["hazard"], finding["kind"], finding["function"]) == (hazard, kind, function)
    assert finding["count"] == count if count else finding["count"] >= 1
    assert finding["where"].startswith(function)
    assert finding["where"].endswith(f"in checked_{VENDORS[on]}")
    assert finding["kernel"] == ("copy_bytes" if name in ("large_launch", "refill_under_a_kernel") else None)


@pytest.mark.parametrize("on", ["h100", "gb10", "mi300", "strix-halo"])
@pytest.mark.parametrize("name", FLAWED)
def test_each_hazard_is_found(name, on):
    assert_found(name, on)


@NEEDS_GPU
@pytest.mark.parametrize("name", FLAWED)
def test_each_hazard_is_found_every_time_on_a_gpu(name):
    times = 20 if name in ONE_OF_EACH else 1
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(assert_found, [name] * times, ["gpu"] * times))


@pytest.mark.parametrize("on", ["gb10", "strix-halo", pytest.param("gpu", marks=NEEDS_GPU)])
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_program_has_no_fault(name, on):
    report = report_of(on, *program(name, on), code=0)
    assert report["findings"] == []


def test_a_copy_that_fails_is_a_finding_too():
    (finding,) = report_of("strix-halo", *program("upload_too_large_to_pin", "strix-halo"))["findings"]
    assert (finding["hazard"], finding["largest"]) == (1, 3 << 30)


def test_a_call_site_has_a_budget_for_holds():
    seen = report_of("h100", *program("many_polled_uploads"), code=0)["seen"]
    assert seen["pinned_reads"] == 2000
    assert 1 <= seen["pinned_reads_held"] < 1000


def test_a_read_that_was_never_judged_does_not_count_as_tested():
    seen = report_of("h100", *program("upload_before_a_sudden_end"), code=0)["seen"]
    assert (seen["pinned_reads"], seen["pinned_reads_held"]) == (1, 0)


@pytest.mark.parametrize("name", ["unmap_before_the_exit", "exit_from_a_signal"])
def test_an_untidy_exit_is_neither_a_crash_nor_a_hang(name):
    report = report_of("h100", *program(name), code=0)
    assert (report["exit_code"], report["findings"]) == (0, [])


def test_the_report_goes_to_stderr_and_names_the_effect_and_the_cure():
    done = check("h100", "--", *program("large_launch"))
    assert (done.returncode, done.stdout) == (1, "done\n")
    for words in ["fault, hazard 4", "capture_launch", "copy_bytes", "4294967296 threads", "MI300", "Clamp the grid"]:
        assert words in done.stderr
    assert "1 fault and 0 exposures" in done.stderr


def test_strict_fails_for_an_exposure():
    assert check("h100", "--", *program("pageable_download")).returncode == 0
    assert check("h100", "--strict", "--", *program("pinned_download")).returncode == 0
    done = check("h100", "--strict", "--json", "--", *program("pageable_download"))
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, "EXPOSURE_FOUND")
    assert "done\n" in done.stderr


def test_findings_are_grouped_across_processes():
    report = report_of("h100", "sh", "-c", '"$@" & "$@"; wait', "sh", *program("pageable_download"), code=0)
    assert [finding["count"] for finding in report["findings"]] == [12]


def test_time_in_large_pageable_copies_is_counted_but_a_simulated_saving_is_not():
    pageable = report_of("h100", *program("upload_in_windows"))["pageable"]
    assert (pageable["copies"], pageable["bytes"], pageable["run_would_save_seconds"]) == (1, 64 << 20, None)
    assert pageable["seconds"] > 0


def test_a_run_with_no_driver_call_is_not_clean():
    done = check("h100", "--", "true")
    assert done.returncode == 1
    assert "no driver call was seen" in done.stderr
    assert "0 faults" not in done.stderr
    report = report_of("h100", "true", code=1)
    assert (report["ok"], report["error"]["code"], report["findings"]) == (False, "NOTHING_SEEN", [])


@pytest.mark.parametrize(
    ("name", "ending", "code", "error"),
    [
        ("pinned_download", "exit 7", 7, "COMMAND_FAILED"),
        ("pinned_download", "kill $$", -signal.SIGTERM, "COMMAND_FAILED"),
        ("one_byte_once", "exit 7", 1, "FAULT_FOUND"),
        ("one_byte_once", "kill -9 $$", 1, "FAULT_FOUND"),
    ],
)
def test_the_exit_code_is_the_programs_unless_there_is_a_fault(name, ending, code, error):
    assert report_of("h100", "sh", "-c", f'"$@"; {ending}', "sh", *program(name), code=code)["error"]["code"] == error


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([], 2, "needs a COMMAND"),
        (["true"], 2, "needs '--'"),
        (["--fast", "--", "true"], 2, "no option '--fast'"),
        (["--", "/absent"], 127, "cannot run /absent"),
    ],
)
def test_wrong_usage_is_named(arguments, code, words):
    done = check("h100", *arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert words in done.stderr


PACKAGE = """
from ctypes import *
hip, device = CDLL("libamdhip64.so.7"), c_void_p()
assert hip.hipMalloc(byref(device), c_size_t(8)) == 0
def fetch():
    assert hip.hipMemcpy(create_string_buffer(8), device, c_size_t(8), 2) == 0
"""
SCRIPT = """import os, engine
def step():
    engine.fetch()
for _ in range(3):
    step()
engine.fetch()
os._exit(0)
"""


@pytest.mark.parametrize("python", [sys.executable, *os.environ.get("HEADRACE_TEST_PYTHONS", "").split()])
def test_a_finding_names_the_line_of_python_and_the_scripts_own(tmp_path, python):
    package, script = tmp_path / "site-packages/engine.py", tmp_path / "caf\xe9 \u20ac\x1b[2J.py"
    package.parent.mkdir()
    package.write_text(PACKAGE)
    script.write_text(SCRIPT)
    done = check("mi300", "--json", "--", python, script, PYTHONPATH=str(package.parent))
    findings = json.loads(done.stdout)["findings"]
    assert [(finding["count"], finding["script"]) for finding in findings] == [
        (3, {"file": str(script), "line": 3, "function": "step"}),
        (1, {"file": str(script), "line": 6, "function": "<module>"}),
    ]
    assert findings[0]["python"] == {"file": str(package), "line": 6, "function": "fetch"}
    assert findings[0]["where"].startswith(f"{script}:3 in step, via engine.py:6 in fetch, via ")
    text = check("mi300", "--", python, script, PYTHONPATH=str(package.parent)).stderr
    assert "\\x1b[2J.py:3" in text
    assert "\x1b" not in text


def test_cpp_names_are_demangled(tmp_path):
    source = """
    int hipMalloc(void **, unsigned long), hipMemcpyDtoH(void *, void *, unsigned long);
    static void fetch(void *from) __asm__("_ZN6engine5fetchIfEEvPT_");
    static void fetch(void *from) { char word[8]; hipMemcpyDtoH(word, from, 8); }
    int main(void) { void *device; hipMalloc(&device, 8); fetch(device); }
    """
    library = BUILD / "sim/lib/libamdhip64.so.7"
    subprocess.run(["cc", "-o", tmp_path / "engine", "-xc", "-", "-xnone", library], input=source.encode(), check=True)
    (finding,) = report_of("mi300", tmp_path / "engine")["findings"]
    assert finding["function"] == "void engine::fetch<float>(float*)"
    assert finding["where"].startswith("engine::fetch+0x")


@pytest.mark.parametrize("on", ["h100", "strix-halo"])
def test_headrace_itself_has_no_finding(on):
    report = report_of(on, COMMAND, "doctor", code=0)
    assert report["findings"] == []
    assert report["seen"]["copies"] > 0


def test_each_caller_keeps_its_own_release_of_blaslt(tmp_path):
    def build(name, source, *flags):
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", tmp_path / name, "-xc", "-", "-xnone", *flags]
        subprocess.run(command, input=source.encode(), check=True)

    caller = "int cublasLtMatmul(); int release(void) { return cublasLtMatmul(0,0,0,0,0,0,0,0,0,0,0,0,0,0l,0l,0l); }"
    for release in (12, 13):
        blas = f"libcublasLt.so.{release}"
        build(blas, f"int cublasLtMatmul() {{ return {release}; }}")
        build(f"engine{release}.so", caller, tmp_path / blas, "-Wl,--disable-new-dtags,-rpath,$ORIGIN")
    code = f"""from ctypes import *
print([CDLL(f"{tmp_path}/engine{{n}}.so").release() for n in (12, 13)])
print([CDLL(f"{tmp_path}/libcublasLt.so.{{n}}").cublasLtMatmul(*[None] * 16) for n in (12, 13)])"""
    assert check("h100", "--", sys.executable, "-c", code).stdout == "[12, 13]\n[12, 13]\n"
