"""This build keeps what the last release offered, and the check sees each kind of break."""

import shutil

import compat_c
import compat_command
import compat_python
import pytest
from compat_record import BUILD, HERE, PARTS, breaks, released

import headrace


@pytest.mark.parametrize("part", PARTS)
def test_the_release_is_kept(part):
    found = breaks(released(part), PARTS[part](BUILD))
    assert not found, "\n".join(found)


def assert_breaks(old, new, expected):
    """`expected` is the fact that must be named, or None for an addition."""
    assert new != old
    found = breaks(old, new)
    assert any(line.startswith(f"{expected}:") for line in found) if expected else not found, found


@pytest.fixture(scope="module")
def headers():
    return compat_c.headers(HERE.parents[2] / "include")


@pytest.mark.parametrize(
    ("header", "before", "after", "expected"),
    [
        ("status", "hr_version(void)", "hr_release(void)", "function hr_version"),
        ("copy", "const void *from, size_t size);", "const void *from, uint32_t size);", "function hr_upload"),
        ("load", "uint64_t done, uint64_t total", "uint64_t done", "type hr_progress_fn"),
        ("status", "HR_TIMED_OUT = 10", "HR_TIMED_OUT = 99", "constant HR_TIMED_OUT"),
        ("memory", "HR_ALIGNMENT 256", "HR_ALIGNMENT 128", "macro HR_ALIGNMENT"),
        ("device_code", "HR_FOR_EACH(index, count) ", "HR_FOR_EACH(index, count, step) ", "macro HR_FOR_EACH"),
        ("copy", "size_t width;\n    size_t rows;", "size_t rows;\n    size_t width;", "field hr_rows.width"),
        ("matmul", "float alpha;", "int alpha;", "field hr_product.alpha"),
        ("memory", "} hr_span;", "int more; } hr_span;", "size hr_span"),
        ("copy", "bool asynchronous;", "bool asynchronous; bool more;", "field hr_copy_options.more"),
        ("copy", "} hr_copy_options;", "uint64_t more; } hr_copy_options;", None),
        ("checkpoint", "} hr_tensor_info;", "uint64_t more; } hr_tensor_info;", None),
        ("status", "} hr_status;", "HR_MORE = 99 } hr_status; int hr_more(void);", None),
    ],
)
def test_a_changed_header_is_judged(headers, tmp_path, header, before, after, expected):
    shutil.copytree(HERE.parents[2] / "include", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "headrace" / f"{header}.h"
    path.write_text(path.read_text().replace(before, after))
    assert_breaks(headers, compat_c.headers(tmp_path), expected)


@pytest.mark.parametrize(
    ("exports", "expected"),
    [("ONE { global: a; local: *; };", "symbol b"), ("TWO { *; };", "symbol a"), ("ONE { *; };", None)],
)
def test_changed_exports_are_judged(tmp_path, exports, expected):
    def symbols(script):
        (tmp_path / "map").write_text(script)
        link = ["cc", "-shared", f"-Wl,-soname,x,--version-script={tmp_path}/map", "-o", tmp_path / "x", "-xc", "-"]
        compat_c.output(*link, source="void a(void) {} void b(void) {} void c(void) {}")
        return compat_c.symbols(tmp_path / "x")

    assert_breaks(symbols("ONE { global: a; b; local: *; };"), symbols(exports), expected)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (None, "name f"),
        (lambda path, device="cpu": 0, "keyword f(strict)"),
        (lambda file, device="cpu", *, strict=True: 0, "keyword f(path)"),
        (lambda path, more=0, device="cpu", *, strict=True: 0, "position f(device)"),
        (lambda path, *, device="cpu", strict=True: 0, "position f(device)"),
        (lambda path, device="auto", *, strict=True: 0, "default f(device)"),
        (lambda path, device, *, strict=True: 0, "default f(device)"),
        (lambda path, device="cpu", *, strict=True, more: 0, "required f(more)"),
        (lambda path=".", device="cpu", strict=True, more=0: 0, None),
    ],
)
def test_a_changed_signature_is_judged(function, expected):
    old = dict(compat_python.describe("f", lambda path, device="cpu", *, strict=True: 0))
    assert_breaks(old, dict(compat_python.describe("f", function)), expected)


def test_a_lost_method_is_a_break(monkeypatch):
    monkeypatch.delattr(headrace.safe_open, "offset_keys")
    assert_breaks(released("python"), compat_python.facts(BUILD), "name headrace.safe_open.offset_keys")


@pytest.mark.parametrize(
    ("code", "report", "expected"),
    [
        (0, {"files": [{"size": 1, "format": "gguf"}]}, "json inspect.files[].bytes"),
        (0, {"files": [{"bytes": "1", "format": "gguf"}]}, "json inspect.files[].bytes"),
        (0, {"files": [{"bytes": 1, "format": "GGUF"}]}, "word format gguf"),
        (1, {"files": [{"bytes": 1, "format": "gguf"}]}, "exit h100 inspect shards"),
        (0, {"files": [{"bytes": 2, "format": "gguf", "more": 1}]}, None),
    ],
)
def test_changed_json_is_judged(code, report, expected):
    old = compat_command.reports(lambda *_: (0, {"files": [{"bytes": 1, "format": "gguf"}]}))
    assert_breaks(old, compat_command.reports(lambda *_: (code, report)), expected)


@pytest.mark.parametrize(
    ("gather", "word", "expected"),
    [
        (compat_command.flags, "--verify", "flag load --verify"),
        (compat_command.settings, "LOG=", "setting HEADRACE_LOG=on"),
    ],
)
def test_a_flag_or_setting_that_the_command_no_longer_knows_is_a_break(tmp_path, gather, word, expected):
    compat_command.write_inputs(tmp_path)
    run = compat_command.runner(BUILD, tmp_path)
    renamed = dict(gather(lambda *words: run(*(one.replace(word, word[:2] + "X" + word[2:]) for one in words))))
    assert_breaks(dict(gather(run)), renamed, expected)
