"""The installed product, used from a prefix that has been moved since it was installed."""

import json
import os
import re
import shlex
import subprocess
from itertools import product
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HEADRACE_BUILD", REPO / "build"))
CONSUMER = Path(__file__).parent / "consumer"
HEADERS = sorted(path.name for path in (REPO / "include/headrace").glob("*.h"))
KERNEL_HEADER = "device_code.h"  # For the source of kernels, which on the host is C alone.
HOST_HEADERS = [header for header in HEADERS if header != KERNEL_HEADER]
C, CPP = "cc -x c -std=c11", "c++ -x c++ -std=c++11"
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic-errors", "-Werror"]


def run(*command, stdin=None, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")}
    environment |= {name: str(value) for name, value in settings.items()}
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", root / "first")
    return (root / "first").rename(root / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libheadrace.a")).parent


@pytest.fixture(scope="module")
def cmake_build(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer")
    run("cmake", "-S", CONSUMER, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder


def pkg_config(libdir, *options):
    return shlex.split(run("pkg-config", *options, "headrace", PKG_CONFIG_LIBDIR=libdir / "pkgconfig"))


def check_consumer(program, linking, prefix, libdir):
    assert ("[libheadrace.so.0]" in run("readelf", "--dynamic", program)) == (linking == "shared")
    output = run(prefix / "bin/headrace", "simulate", "mi300", "--", program)
    assert output.splitlines() == [*pkg_config(libdir, "--modversion"), "hip:0", "there and back"]


def defined_symbols(*arguments):
    rows = (line.split() for line in run("nm", "--defined-only", "--extern-only", *arguments).splitlines())
    return {row[2].split("@")[0] for row in rows if len(row) == 3 and row[1] != "A"}


def declared_functions(prefix):
    text = "".join(path.read_text() for path in (prefix / "include/headrace").glob("*.h"))
    return set(re.findall(r"^HR_API [^(;]*?(\w+)\(", text, re.MULTILINE))


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_a_cmake_project_builds_and_runs(prefix, libdir, cmake_build, linking):
    check_consumer(cmake_build / linking, linking, prefix, libdir)


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_a_pkg_config_project_builds_and_runs(prefix, libdir, tmp_path, linking):
    if linking == "shared":
        flags = [*pkg_config(libdir, "--cflags", "--libs"), f"-Wl,-rpath,{libdir}"]
    else:
        flags = pkg_config(libdir, "--cflags", "--libs", "--static")
        flags[flags.index("-lheadrace")] = "-l:libheadrace.a"
    run("cc", *STRICT, CONSUMER / "consumer.c", "-o", tmp_path / "consumer", *flags)
    check_consumer(tmp_path / "consumer", linking, prefix, libdir)


def test_a_cpp_program_links(libdir, tmp_path):
    flags = [*pkg_config(libdir, "--cflags", "--libs"), f"-Wl,-rpath,{libdir}"]
    run("c++", *STRICT, "-x", "c++", CONSUMER / "consumer.c", "-o", tmp_path / "consumer", *flags)
    assert run(tmp_path / "consumer").endswith("there and back\n")


@pytest.mark.parametrize(("header", "compiler"), [*product(HEADERS, [C]), *product(HOST_HEADERS, [CPP])])
def test_each_header_compiles_alone_and_twice(prefix, header, compiler):
    source = f"#include <headrace/{header}>\n" * 2
    run(*compiler.split(), *STRICT, "-fsyntax-only", f"-I{prefix}/include", "-", stdin=source)


def test_the_main_header_includes_every_host_header(prefix):
    included = re.findall(r'#include "headrace/(.*)"', (prefix / "include/headrace/headrace.h").read_text())
    assert sorted([*included, "headrace.h"]) == HOST_HEADERS


def test_the_shared_library_exports_exactly_the_public_functions(prefix, libdir):
    assert "hr_upload" in declared_functions(prefix)
    assert defined_symbols("--dynamic", libdir / "libheadrace.so") == declared_functions(prefix)


def test_the_static_library_defines_only_prefixed_names(prefix, libdir):
    symbols = defined_symbols(libdir / "libheadrace.a")
    assert symbols >= declared_functions(prefix)
    assert [name for name in symbols if not name.startswith("hr_")] == []


@pytest.mark.parametrize("file", ["libheadrace.so", "headrace"])
def test_nothing_but_the_c_library_is_needed(prefix, libdir, file):
    path = prefix / "bin" / file if file == "headrace" else libdir / file
    needed = re.findall(r"\(NEEDED\).*\[(.*?)\.so", run("readelf", "--dynamic", path))
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-")} <= {"libc", "libm", "libdl", "libpthread"}


def test_the_simulator_cannot_pass_for_a_real_driver(libdir):
    assert [path.name for path in libdir.glob("*.so*") if not path.name.startswith("libheadrace")] == []


def test_the_command_finds_the_installed_stand_ins(prefix, libdir):
    command = prefix / "bin/headrace"
    doctor = [command, "doctor", "--json", "--device", "cuda:0"]
    report = json.loads(run(command, "simulate", "gb10", "--", command, "run", "--", *doctor))
    assert Path(report["drivers"]["cuda"]["library"]).samefile(libdir / "headrace/interpose/run-libcuda.so.1")


def test_the_command_finds_the_installed_simulator(prefix):
    command = prefix / "bin/headrace"
    report = json.loads(run(command, "simulate", "h100", "--", command, "doctor", "--json", "--device", "cuda:0"))
    assert report["devices"][0]["simulated"]
    assert Path(report["drivers"]["cuda"]["library"]).resolve().is_relative_to(prefix.resolve())
