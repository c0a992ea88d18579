"""`headrace run` as a user meets it: on the simulator, round programs that know nothing of headrace."""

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
RUN = [COMMAND, "run", "--"]
CUDA = """
import os, sys
from ctypes import *
cu = CDLL("libcuda.so.1")
context, device, stream = c_void_p(), c_void_p(), c_void_p()
def start(size=5000):
    assert cu.cuInit(0) == cu.cuDevicePrimaryCtxRetain(byref(context), 0) == cu.cuCtxSetCurrent(context) == 0
    assert cu.cuMemAlloc_v2(byref(device), c_size_t(size)) == cu.cuStreamCreate(byref(stream), 1) == 0
def there_and_back(size=5000):
    given, got = os.urandom(size), create_string_buffer(size)
    assert cu.cuMemcpyHtoD_v2(device, given, c_size_t(size)) == cu.cuMemcpyDtoH_v2(got, device, c_size_t(size)) == 0
    print("same" if got.raw == given else "spoiled", flush=True)
"""
ROUND_TRIP = "start(); there_and_back()"
# Copies a word there and back, through a driver that `open` gives.
C_PROGRAM = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#define CALL(name, ...) ((int (*)())FIND(name))(__VA_ARGS__)
#ifdef OPEN
#define FIND(name) dlsym(dlopen(OPEN, RTLD_NOW), #name)
#else
#define FIND(name) name
int cuInit(), cuCtxCreate_v2(), cuMemAlloc_v2(), cuMemcpyHtoD_v2(), cuMemcpyDtoH_v2();
#endif
static void *context, *device;
static void there_and_back(void) {
    char word[8] = "spoiled";
    CALL(cuMemcpyHtoD_v2, device, "same", 5ul);
    CALL(cuMemcpyDtoH_v2, word, device, 5ul);
    puts(word);
}
int main(void) {
    CALL(cuInit, 0);
    CALL(cuCtxCreate_v2, &context, 0, 0);
    CALL(cuMemAlloc_v2, &device, 8ul);
    atexit(there_and_back);
    there_and_back();
}
"""


def python(code):
    return [sys.executable, "-S", "-c", code]


def environment(**settings):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("HEADRACE_", "LD_"))}
    return clean | {"HEADRACE_SIM_LEAKS": "ignore"} | settings


def run(*command, **settings):
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=60, check=False)


def simulate(profile, *command, **settings):
    return run(COMMAND, "simulate", profile, "--", *command, **settings)


def warnings(result):
    return [line for line in result.stderr.splitlines() if line.startswith("headrace: warning: ")]


def assert_clean(result, stdout):
    assert (result.returncode, result.stdout, warnings(result)) == (0, stdout, []), result.stderr


def compile_c(path, source, *flags):
    subprocess.run(["cc", "-x", "c", "-", "-x", "none", "-o", path, *flags], input=source, text=True, check=True)
    return path


def test_a_download_that_misses_pages_is_cured():
    alone = simulate("gb10", *python(CUDA + ROUND_TRIP))
    assert (alone.returncode, alone.stdout) == (1, "spoiled\n")
    assert_clean(simulate("gb10", *RUN, *python(CUDA + ROUND_TRIP)), "same\n")


def test_an_upload_too_large_to_pin_is_cured():
    program = python("""
import mmap
from ctypes import *
hip, device, size = CDLL("libamdhip64.so.7"), c_void_p(), (2 << 30) + 4096
zeros = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
hip.hipMalloc(byref(device), c_size_t(size))
print(hip.hipMemcpyHtoD(device, byref(c_char.from_buffer(zeros)), c_size_t(size)))
""")
    assert simulate("strix-halo", *program).stdout == "2\n"
    assert_clean(simulate("strix-halo", *RUN, *program), "0\n")


def test_the_pools_are_no_leak():
    program = python(CUDA + ROUND_TRIP + "; cu.cuMemFree_v2(device); cu.cuStreamDestroy_v2(stream)")
    result = simulate("gb10", *RUN, *program, HEADRACE_SIM_LEAKS="report")
    assert "context reference" in result.stderr
    assert "pinned" not in result.stderr


def test_more_contexts_than_the_limit_has_slots_take_turns():
    program = """
cu.cuInit(0)
for _ in range(5):
    assert cu.cuCtxCreate_v2(byref(context), 0, 0) == cu.cuMemAlloc_v2(byref(device), c_size_t(5000)) == 0
    there_and_back()
"""
    result = simulate("gb10", *RUN, *python(CUDA + program), HEADRACE_PINNED_LIMIT="2M", HEADRACE_CHUNK_SIZE="1M")
    assert_clean(result, "same\n" * 5)


def test_children_are_covered_after_fork_and_exec():
    forked = f"os.wait() if os.fork() else (start(), there_and_back(), os._exit(0)); {ROUND_TRIP}"
    assert_clean(simulate("gb10", *RUN, "sh", "-c", '"$@" && exec "$@"', "sh", *python(CUDA + forked)), "same\n" * 4)


@pytest.mark.parametrize(
    "flags",
    [
        [BUILD / "sim/lib/libcuda.so.1", "-Wl,--disable-new-dtags,-z,now"],
        ['-DOPEN="libcuda.so.1"', "-Wl,--enable-new-dtags"],
        [f'-DOPEN="{BUILD}/sim/lib/libcuda.so.1"'],
        ['-DOPEN="libcuda.so.1"', "-fsanitize=address", f"-Wl,--no-as-needed,{BUILD}/sim/lib/libcuda.so.1"],
    ],
    ids=["linked", "opened on its run path", "opened by path", "sanitized"],
)
def test_a_program_keeps_its_own_driver_and_is_covered_until_its_last_exit_handler(flags, tmp_path):
    program = compile_c(tmp_path / "program", C_PROGRAM, *flags, f"-Wl,-rpath,{BUILD}/sim/lib", "-ldl")
    assert_clean(run(*RUN, program, HEADRACE_SIM_PROFILE="gb10", ASAN_OPTIONS="detect_leaks=0"), "same\n" * 2)


def test_other_libraries_are_still_found_on_their_callers_run_path(tmp_path):
    (tmp_path / "own").mkdir()
    compile_c(tmp_path / "own/libown.so", "int own;", "-shared")
    source = '#include <dlfcn.h>\nint main(void) { return !dlopen("libown.so", RTLD_NOW); }'
    assert_clean(
        run(*RUN, compile_c(tmp_path / "program", source, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/own", "-ldl")), ""
    )


@pytest.mark.parametrize("soname", ["libamdhip64.so", "libamdhip64.so.6", "libamdhip64-1a2b.so.7"])
def test_a_bundled_hip_is_stood_in_for_or_else_named(soname, tmp_path):
    source = "int hipMemcpy(void) { return 41; } int hipOther(void) { return 42; }"
    bundled = compile_c(tmp_path / soname, source, "-shared", f"-Wl,-soname,{soname}")
    result = run(
        *RUN, *python(f"from ctypes import *; h = CDLL('{bundled}'); print(h.hipMemcpy(0, 0, 0, 1), h.hipOther())")
    )
    assert result.stdout == "41 42\n"
    (warning,) = warnings(result)
    assert ("does not see the calls" if "-" in soname else "lacks the function") in warning


LOADERS = {
    "variables": """
        int (*cuInit)(), (*cuMemcpyDtoH_v2)();
        static void load(void) {
            void *driver = dlopen("libcuda.so.1", RTLD_NOW);
            cuInit = dlsym(driver, "cuInit"), cuMemcpyDtoH_v2 = dlsym(driver, "cuMemcpyDtoH_v2");
        }
        void prepare(void) { if (!cuMemcpyDtoH_v2) load(); }
    """,
    "variables in a constructor": """
        int (*cuInit)(), (*cuMemcpyDtoH_v2)();
        __attribute__((constructor)) static void load(void) {
            void *driver = dlopen("libcuda.so.1", RTLD_NOW);
            cuInit = dlsym(driver, "cuInit"), cuMemcpyDtoH_v2 = dlsym(driver, "cuMemcpyDtoH_v2");
        }
        void prepare(void) {}
    """,
    "functions": """
        int cuInit(int flags) { return puts("own"), CALL(cuInit, flags); }
        int cuMemcpyDtoH_v2(void *to, void *from, long n) { return puts("own"), CALL(cuMemcpyDtoH_v2, to, from, n); }
        void prepare(void) {}
    """,
}
LOADERS_USER = """
int work(void) {
    void *context, *device;
    char word[8] = "spoiled";
    prepare(), cuInit(0), CALL(cuCtxCreate_v2, &context, 0, 0), CALL(cuMemAlloc_v2, &device, 8l);
    CALL(cuMemcpyHtoD_v2, device, "same", 5l), cuMemcpyDtoH_v2(word, device, 5l);
    return puts(word), fflush(stdout);
}
"""
LOADERS_START = C_PROGRAM.split("#ifdef")[0] + '#define FIND(name) dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name)\n'


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("way", ["linked", "linked lazily", "opened"])
def test_a_library_keeps_its_own_names_for_the_drivers_functions(loader, way, tmp_path):
    source = LOADERS_START + LOADERS[loader] + LOADERS_USER
    binding = "-Wl,-z,lazy" if way == "linked lazily" else "-Wl,-z,now,-z,relro"
    library = compile_c(tmp_path / "libloader.so", source, "-shared", "-fPIC", binding, "-ldl")
    program = python(
        f"from ctypes import *; import _ctypes as c; c.dlclose(CDLL('{library}')._handle); CDLL('{library}').work()"
    )
    if way != "opened":
        program = [compile_c(tmp_path / "program", "int work(); int main() { work(); }", library)]
    own = "own\n" * 2 * (loader == "functions")
    assert_clean(simulate("gb10", *RUN, *program), own + "same\n")
    checked = simulate("h100", COMMAND, "check", "--", *program)
    assert_clean(checked, own + "same\n")
    assert "1 exposure. Copies: 2." in checked.stderr


def test_a_program_reaches_the_variables_and_the_stubs_of_its_library(tmp_path):
    for loader, names in (
        ("variables", "extern int (*cuInit)(), (*cuMemcpyDtoH_v2)();"),
        ("functions", "int cuInit(), cuMemcpyDtoH_v2();"),
    ):
        library = compile_c(tmp_path / f"lib{loader}.so", LOADERS_START + LOADERS[loader], "-shared", "-fPIC", "-ldl")
        source = f"{LOADERS_START}{names} void prepare(); {LOADERS_USER} int main() {{ work(); }}"
        program = compile_c(tmp_path / "program", source, library, "-ldl")
        for mode, profile in (("run", "gb10"), ("check", "h100")):
            result = simulate(profile, COMMAND, mode, "--", program)
            assert (result.returncode, result.stdout.split()[-1:]) == (0, ["same"]), result.stderr


@pytest.mark.parametrize("name", ["libengine.so", "./libengine.so"])
@pytest.mark.parametrize("binding", ["RTLD_NOW", "RTLD_LAZY"])
@pytest.mark.parametrize("driver", [BUILD / "sim/lib/libcuda.so.1", '-DOPEN="libcuda.so.1"'], ids=["linked", "opened"])
def test_a_deeply_bound_library_is_covered(driver, binding, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compile_c("libengine.so", C_PROGRAM, "-Dmain=work", "-shared", "-fPIC", driver, "-ldl")
    source = f"""#include <dlfcn.h>
    int main(void) {{ ((int (*)(void))dlsym(dlopen("{name}", {binding} | RTLD_DEEPBIND), "work"))(); }}"""
    program = compile_c(tmp_path / "program", source, "-Wl,--enable-new-dtags,-rpath,$ORIGIN", "-ldl")
    assert_clean(simulate("gb10", *RUN, program), "same\n" * 2)
    assert "Copies: 4." in simulate("h100", COMMAND, "check", "--", program).stderr


def test_a_driver_that_is_opened_by_origin_is_named(tmp_path):
    (tmp_path / "lib").symlink_to(BUILD / "sim/lib")
    program = compile_c(tmp_path / "program", C_PROGRAM, '-DOPEN="$ORIGIN/lib/libcuda.so.1"', "-ldl")
    result = simulate("h100", *RUN, program)
    (warning,) = warnings(result)
    assert (result.stdout, "does not see the calls to $ORIGIN" in warning) == ("same\n" * 2, True)


def test_an_absent_driver_gives_the_loaders_own_error():
    program = python("import ctypes; ctypes.CDLL('libamdhip64.so.99')")
    alone = run(*program).stderr
    assert "No such file" in alone
    assert run(*RUN, *program).stderr == alone


def test_a_copy_does_not_start_a_driver_that_the_program_has_not():
    program = python(CUDA + "print(*(cu.cuMemcpyDtoH_v2(device, device, c_size_t(1 << 30)) for _ in 'ab'))")
    assert_clean(simulate("h100", *RUN, *program), "3 3\n")


def test_cuda_pythons_bindings_are_covered():
    pytest.importorskip("cuda.bindings")
    program = """
from cuda.bindings import driver as cu
cu.cuInit(0), cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
device, got = cu.cuMemAlloc(4)[1], bytearray(4)
cu.cuMemcpyHtoD(device, b"same", 4), cu.cuMemcpyDtoH(got, device, 4)
print(got.decode())
"""
    assert_clean(simulate("gb10", *RUN, sys.executable, "-c", program), "same\n")


def test_a_hazard_that_stays_open_is_told_once():
    captured = """
start(); got = create_string_buffer(9); cu.cuStreamBeginCapture_v2(stream, 0)
for _ in range(3): assert cu.cuMemcpyDtoHAsync_v2(got, device, c_size_t(9), stream) == 0
"""
    (warning,) = warnings(simulate("gb10", *RUN, *python(CUDA + captured)))
    assert "unwritten" in warning
    assert "captured" in warning
    assert_clean(simulate("h100", *RUN, *python(CUDA + captured)), "")

    (warning,) = warnings(simulate("gb10", *RUN, *python(CUDA + ROUND_TRIP), HEADRACE_NO_PINNED="1"))
    assert "HEADRACE_NO_PINNED" in warning

    large = "start(65 << 20); cu.cuStreamBeginCapture_v2(stream, 0)\n"
    large += "cu.cuMemcpyHtoDAsync_v2(device, bytes(65 << 20), c_size_t(65 << 20), stream)"
    (warning,) = warnings(simulate("h100", *RUN, *python(CUDA + large)))
    assert "fail to pin" in warning


@pytest.fixture(params=["plain", "with space"])
def moved(request, tmp_path):
    """The command and its libraries, in another folder."""
    home = tmp_path / request.param
    shutil.copytree(BUILD / "interpose/lib", home / "interpose/lib")
    return shutil.copy(COMMAND, home)


def test_the_environment_alone_switches_it_on(moved):
    lines = run(moved, "run", "--env").stdout.splitlines()
    variables = json.loads(run(moved, "run", "--env", "--json").stdout)["environment"]
    assert variables == dict(line.split("=", 1) for line in lines)
    assert_clean(simulate("gb10", *python(CUDA + ROUND_TRIP), **variables), "same\n")
    assert_clean(simulate("gb10", moved, "run", "--", *python(CUDA + ROUND_TRIP)), "same\n")


def test_it_keeps_other_preloads_and_nests():
    result = run(*RUN, *RUN, "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6 libdl.so.2")
    assert result.stdout == f"libm.so.6:libdl.so.2:{BUILD}/interpose/lib/libheadrace-run.so\n"


def test_a_bad_setting_is_refused_or_else_told():
    result = run(*RUN, "echo", "ran", HEADRACE_THREADS="many")
    assert (result.returncode, result.stdout) == (1, "")
    assert "HEADRACE_THREADS" in result.stderr
    result = simulate("h100", *RUN, "env", "HEADRACE_THREADS=many", *python(CUDA + ROUND_TRIP))
    assert result.stdout == "same\n"
    (warning,) = warnings(result)
    assert "HEADRACE_THREADS" in warning


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "echo out"], 0),
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -TERM $$"], -signal.SIGTERM),
        (["no-such-program"], 127),
        (["/"], 126),
    ],
)
def test_it_ends_as_the_program_does(options, command, code):
    result = run(COMMAND, "run", *options, "--", *command)
    assert result.returncode == code
    if options:
        report = json.loads(result.stdout)
        assert report["ok"] == (code == 0)
        if code < 126:
            assert (report["exit_code"], report["signal"]) == ((code, None) if code >= 0 else (None, -code))
    if code == 0:
        assert (result.stderr if options else result.stdout) == "out\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs a COMMAND"),
        (["--"], "needs a COMMAND"),
        (["true"], "'--' before"),
        (["--env", "--", "true"], "no COMMAND"),
    ],
)
def test_wrong_usage(arguments, words):
    result = run(COMMAND, "run", *arguments)
    assert result.returncode == 2
    assert words in result.stderr
