"""Every hook runs. The simulator lacks arrays, symbols and graphs' nodes, so a library in front of it has each hooked
name, and for those notes the call and copies nothing. The simulator still says what lies at each address."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("HEADRACE_BUILD", Path(__file__).resolve().parents[2] / "build")).resolve()
COMMAND = BUILD / "headrace"
DRIVERS = {"cu": ("libcuda.so.1", "h100"), "hip": ("libamdhip64.so.7", "mi300")}
FRONT = """
#include <dlfcn.h>
#include <string.h>
static struct { char name[64]; long first; } seen;
static int code;
void *last_call(void) { return &seen; }
void answer_with(int next) { code = next; }
#define NOTED(function) int function(long first) { return strcpy(seen.name, #function), seen.first = first, code; }
#define WORDS(X) X a, X b, X c, X d, X e, X f, X g, X h, X i, X j, X k, X l
#define SIMULATED(function) int function(WORDS(long)) { \\
    if (!code) return ((int (*)(WORDS(long)))dlsym(RTLD_NEXT, #function))(WORDS()); \\
    return strcpy(seen.name, #function), seen.first = a, code; }
#define LOOK_UP(function) int function(const char *name, void **out) { \\
    Dl_info own; void *map; \\
    dladdr1(&seen, &own, &map, RTLD_DL_LINKMAP); \\
    return *out = dlsym(map, name), 0; }
"""
START = """
import json, sys
from ctypes import *
driver = CDLL(sys.argv[1])
driver.last_call.restype = c_void_p
def find(name):
    found = c_void_p()
    (driver.hipGetProcAddress if name[0] == "h" else driver.cuGetProcAddress_v2)(name.encode(), byref(found), 0, 0, 0)
    return CFUNCTYPE(c_int, *[c_size_t] * 16)(found.value)
def padded(*arguments):
    return (*arguments, *[0] * 16)[:16]
def reached(name):
    return string_at(driver.last_call()).decode() == name
kept, routed = [], []
def words(*values):
    kept.append((c_size_t * 64)(*values))
    return addressof(kept[-1])
place, context = c_void_p(), c_void_p()
if "hip" in sys.argv[1]:
    driver.hipMalloc(byref(place), c_size_t(64))
else:
    driver.cuInit(0), driver.cuCtxCreate_v2(byref(context), 0, 0), driver.cuMemAlloc_v2(byref(place), c_size_t(64))
D, H, ARRAY = place.value, words(), 64
"""


def names_in(library, *flags):
    listed = subprocess.run(["nm", "--defined-only", *flags, library], capture_output=True, text=True, check=True)
    return {line.split()[-1] for line in listed.stdout.splitlines()}


def hooks_of(mode, vendor):
    """Each hook's record has its name, whether or not the function is exported."""
    names = names_in(BUILD / f"interpose/lib/libheadrace-{mode}.so")
    return {name.removeprefix("hook_") for name in names if re.fullmatch(f"hook_{vendor}[A-Z]\\w+", name)}


@pytest.fixture(scope="module", params=DRIVERS)
def front(request, tmp_path_factory):
    vendor, folder = request.param, tmp_path_factory.mktemp("front")
    soname, behind = DRIVERS[vendor][0], DRIVERS[vendor][0].replace("lib", "sim")
    simulator = BUILD / "sim/lib" / soname
    (folder / behind).write_bytes(simulator.read_bytes().replace(soname.encode(), behind.encode()))
    (folder / "libheadrace-sim.so").symlink_to(BUILD / "sim/lib/libheadrace-sim.so")
    hooks = hooks_of("run", vendor) | hooks_of("check", vendor)
    look_ups = {name for name in hooks if "ProcAddress" in name}
    simulated = {name for name in names_in(simulator, "-D") if "MemcpyBatch" not in name}
    noted = hooks - look_ups - simulated
    kinds = dict.fromkeys(hooks, "SIMULATED") | dict.fromkeys(noted, "NOTED") | dict.fromkeys(look_ups, "LOOK_UP")
    source = FRONT + "".join(f"{kind}({name})\n" for name, kind in kinds.items())
    flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", f"-Wl,-soname,{soname},-rpath,$ORIGIN,--no-as-needed", "-ldl"]
    command = ["cc", "-xc", "-", "-xnone", *flags, folder / behind, "-o", folder / soname]
    subprocess.run(command, input=source, text=True, check=True)
    return vendor, folder / soname, noted


def under(mode, front, *command, **settings):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("HEADRACE_", "LD_"))}
    settings |= {"HEADRACE_SIM_PROFILE": DRIVERS[front[0]][1], "HEADRACE_SIM_LEAKS": "ignore"}
    whole = [COMMAND, mode, "--json", "--", *command]
    done = subprocess.run(whole, env=clean | settings, capture_output=True, text=True, timeout=60, check=False)
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout), done.stderr


def script(front, lines):
    return sys.executable, "-S", "-c", START + "\n".join(lines), front[1]


@pytest.mark.parametrize("mode", ["run", "check"])
def test_a_hook_passes_its_call_on_and_gives_the_vendors_code(mode, front):
    names = sorted(name for name in hooks_of(mode, front[0]) if "ProcAddress" not in name)
    lines = [
        f"driver.answer_with(77)\nfor name in {names}:",
        "    first = words()",
        "    assert find(name)(*padded(first)) == 77 and reached(name), name",
        "    takes_none = name in ('cuCtxSynchronize', 'hipDeviceSynchronize', 'hipDeviceReset')",
        "    assert takes_none or c_uint.from_address(driver.last_call() + 64).value == first % 2**32, name",
    ]
    assert len(names) > 20
    assert under(mode, front, *script(front, lines))[0]["exit_code"] == 0


# The vendors' descriptions of a download of 24 bytes, word by word.
BOX = "0,0,0,0, 2,0,D,0,{0}, 8,3,  0,0,0,0, 1,H,0,0,{0}, 8,3,  8,3,1"
HIP_BOX = "0, 0,0,0, D,8,8,3,  0, 0,0,0, H,8,8,3,  8,3,1, 2"
HIP_DRIVER_BOX = "words(0,0,0,0, 2,0,D,0, 8,3,  0,0,0,0, 1,H,0,0, 8,3,  8,3,1)"
LISTS = "words(H), words(D), words(24), 1, 0, 0, 0"
BOXES = "1, words(1,D,0,0,0,  1,H,0,0,0,  8,3,1)"
# A pattern of names, and the arguments that make each of them that download.
DOWNLOADS = {
    r"(cu|hip)MemcpyAtoH.*": "H, ARRAY, 0, 24",
    r"cuMemcpy3DPeer.*": f"words({BOX.format('context.value')})",
    r"(cu|hip)MemcpyBatchAsync.*": LISTS,
    r"(cu|hip)Memcpy3DBatchAsync.*": BOXES,
    r"cuGraph\w*MemcpyNode.*": f"NODE words({BOX.format(0)})",
    r"cuGraph(AddNode|NodeSetParams|ExecNodeSetParams).*": f"NODE words(1,0, 0,0, {BOX.format(0)})",
    r"hipGraph(AddNode|NodeSetParams|ExecNodeSetParams)": f"NODE words(1,0, 0,0, {HIP_BOX})",
    r"hipGraph\w*MemcpyNode(SetParams)?|hipMemcpy3D(Async)?(_spt)?": f"NODE words({HIP_BOX})",
    r"hipDrv\w*Memcpy(3D|Node).*": f"NODE {HIP_DRIVER_BOX}",
    r"hip(DrvMemcpy2DUnaligned|MemcpyParam2D.*)": "words(0,0, 2,0,D,0, 8,  0,0, 1,H,0,0, 8,  8,3)",
    r"hipGraph\w*1D": "NODE H, D, 24, 2",
    r"hip\w*FromSymbol.*": "NODE H, ARRAY, 24, 0, 2",
    r"hipMemcpyFromArray.*": "H, ARRAY, 0, 0, 24, 2",
    r"hipMemcpy2DFromArray.*": "H, 8, ARRAY, 0, 0, 8, 3, 2",
}
UPLOADS = {
    r"(cu|hip)MemcpyHtoA.*": "ARRAY, 0, H, 1 << 27",
    r"hip\w*ToSymbol.*": "NODE ARRAY, H, 1 << 27, 0, 1",
    r"hipMemcpyToArray": "ARRAY, 0, 0, H, 1 << 27, 1",
    r"hipMemcpy2DToArray.*": "ARRAY, 0, 0, H, 1 << 20, 1 << 20, 128, 1",
}
# 2^22 blocks of 2^10 threads. A dim3 takes two words.
CUDA_NODE, HIP_NODE = (
    "0, 1 << 22 | 1 << 32, 1 | 1024 << 32, 1 | 1 << 32",
    "1024 | 1 << 32, 1, 0, H, 1 << 22 | 1 << 32, 1",
)
LAUNCHES = {
    r"cuGraph\w*KernelNode.*": f"NODE words({CUDA_NODE})",
    r"cuGraph(AddNode|NodeSetParams|ExecNodeSetParams).*": f"NODE words(0,0, {CUDA_NODE})",
    r"hipGraph\w*KernelNode.*": f"NODE words({HIP_NODE})",
    r"hipGraph(AddNode|NodeSetParams|ExecNodeSetParams)": f"NODE words(0,0, {HIP_NODE})",
    r"(cu|hipModule)LaunchCooperativeKernel.*": "0, 1 << 22, 1, 1, 1024, 1, 1",
    r"hip(Ext)?Launch\w*Kernel(_spt)?": "H, 1 << 22 | 1 << 32, 1, 1024 | 1 << 32, 1",
    r"hip(Drv)?LaunchKernelExC?": "words(1 << 22 | 1 << 32, 1 | 1024 << 32, 1 | 1 << 32), H",
}


def calls_of(front, table):
    def before_description(name):
        zeros = 5 if name.endswith("AddNode_v2") else 4 if "GraphAdd" in name else ("Graph" in name) + ("Exec" in name)
        return "0, " * zeros

    return {
        name: f"assert find('{name}')(*padded({arguments.replace('NODE ', before_description(name))})) == 0 "
        f"and reached('{name}') != ('{name}' in routed), '{name}'"
        for pattern, arguments in table.items()
        for name in front[2]
        if re.fullmatch(pattern, name)
    }


@pytest.mark.parametrize(
    ("table", "hazard", "largest"), [(DOWNLOADS, 2, 24), (UPLOADS, 1, 1 << 27), (LAUNCHES, 4, 1 << 32)], ids="214"
)
def test_check_finds_the_hazard_in_each_form(front, table, hazard, largest):
    calls = calls_of(front, table)
    report, _ = under("check", front, *script(front, calls.values()))
    found = {
        each["python"]["line"] - START.count("\n"): (each["hazard"], each["largest"]) for each in report["findings"]
    }
    assert {name: found.get(line) for line, name in enumerate(calls, 1)} == dict.fromkeys(calls, (hazard, largest))


def test_no_form_of_copy_is_left_out_of_these_tables(front):
    copies = {name for name in front[2] if "Memcpy" in name}
    assert copies <= {*calls_of(front, DOWNLOADS), *calls_of(front, UPLOADS)}


def test_each_form_of_instantiation_lets_check_find_a_race_under_the_graph(front):
    is_cuda = front[0] == "cu"
    forms = ["", "WithFlags", "WithParams", *["_v2"] * is_cuda]
    names = "MemHostAlloc StreamBeginCapture_v2 MemcpyHtoDAsync_v2", "HostMalloc StreamBeginCapture MemcpyHtoDAsync"
    allocate, begin, upload = names[not is_cuda].split()
    lines = [
        f"def call(name, *arguments): assert getattr(driver, '{front[0]}' + name)(*arguments) == 0, name",
        "pinned, stream, graph, made = c_void_p(), c_void_p(), c_void_p(), c_void_p()",
        f"call('{allocate}', byref(pinned), c_size_t(8), 0); call('StreamCreate', byref(stream), 1)",
        f"call('{begin}', stream, 0); call('{upload}', place, pinned, c_size_t(8), stream)",
        "call('StreamEndCapture', stream, byref(graph))",
        "own = (c_void_p * 5)()",
        "CDLL(None).dladdr1(driver.last_call, own, byref(own, 32), 2)",
        f"unhooked = CDLL('', handle=own[4]).{front[0]}GraphInstantiateWithFlags",
    ]
    lines += [
        f"unhooked(byref(made), graph, 0); find('{front[0]}GraphInstantiate{form}')(*padded(addressof(made), "
        f"graph.value)); call('GraphLaunch', made, stream); memset(pinned, {fill}, 8)\n"
        "call('StreamSynchronize', stream)"
        for fill, form in enumerate(forms, 1)
    ]
    report, _ = under("check", front, *script(front, lines))
    (finding,) = report["findings"]
    assert (finding["hazard"], finding["kind"], finding["count"]) == (5, "fault", len(forms))


def test_run_routes_each_form_of_download_or_else_says_so_once(front):
    calls = calls_of(front, DOWNLOADS)
    routed = {name for name in calls if re.fullmatch(r"hip(Drv)?Memcpy(Param)?[23]D(Async|Unaligned)?(_spt)?", name)}
    _, log = under(
        "run",
        front,
        *script(front, [f"routed = {routed}", *calls.values()]),
        HEADRACE_MISSES_PAGES="1",
        HEADRACE_LOG="1",
    )
    assert set(re.findall(r"(\w+) of 24 bytes goes to the driver", log)) == set(calls) - routed
    assert (log.count("on the bounce route"), log.count("warning: ")) == (len(routed), 1)


def test_a_program_that_links_to_a_recent_function_reaches_its_hook(front, tmp_path):
    name = {"cu": "cuMemcpyBatchAsync_v2", "hip": "hipMemcpyBatchAsync"}[front[0]]
    source = f"""int {name}();
    int fetch(void *to, void *from) {{ return 1 + {name}(&to, &from, &(long){{8}}, 1l, 0, 0, 0, 0l, 0l); }}"""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", front[1], "-o", tmp_path / "engine.so"]
    subprocess.run(command, input=source, text=True, check=True)
    line = f"CDLL('{tmp_path}/engine.so').fetch(c_void_p(H), c_void_p(D))"
    (finding,) = under("check", front, *script(front, [line]))[0]["findings"]
    assert (finding["hazard"], finding["function"]) == (2, "fetch")
