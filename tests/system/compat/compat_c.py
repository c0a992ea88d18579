"""What C programs rely on: exported symbols, prototypes, layouts and constants."""

import re
import subprocess
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast, c_generator

# The parser cannot read the system's headers, and needs only to know that these are types.
SYSTEM_TYPES = ["bool", "size_t", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64))]
PRIVATE = re.compile(r"_$|^HR_VERSION_")
NUMERIC = re.compile(r"(?=.*\d)(?:[\s()<+*-]|size_t|u?int\d+_t|U?INT\d+_MAX|\d\w*)+")


def output(*command, source=None):
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def symbols(library):
    facts = {"soname": re.search(r"SONAME +(\S+)", output("objdump", "-p", library))[1]}
    for name, version in re.findall(r" [BDRT] (\w+)@*(\S*)", output("nm", "-D", "--defined-only", library)):
        facts[f"symbol {name}"] = version
    return facts


def spell(node):
    """A type as C writes it, without the names of parameters."""

    def unname(part):
        if isinstance(part, c_ast.TypeDecl):
            part.declname = None
        if isinstance(part, c_ast.Struct | c_ast.Union):
            part.decls = None
        if isinstance(part, c_ast.Enum):
            part.values = None
        for child in part:
            unname(child)

    unname(node)
    return c_generator.CGenerator().visit(c_ast.Typename(None, [], None, node)).strip()


def members(node, prefix=""):
    """The fields of a struct or union, with those of a nameless one inside it."""
    for field in getattr(node, "decls", None) or []:
        inner = list(members(field.type.type, f"{prefix}{field.name}."))
        yield prefix + field.name, spell(field.type)
        yield from inner


def declarations(nodes):
    """Yields each fact's name, its text and the expression for its number. Either of the last two may be None."""
    for node in nodes:
        if isinstance(node, c_ast.FuncDef):
            node = node.decl
        name = node.name
        if not name or not name.startswith("hr_") or PRIVATE.search(name):
            continue
        if not isinstance(node, c_ast.Typedef):
            yield f"function {name}", spell(node.type), None
            continue
        body = node.type.type
        for constant in getattr(body, "values", None) or []:
            yield f"constant {constant.name}", f"{name} ", constant.name
        fields = list(members(body))
        for field, kind in fields:
            yield f"field {name}.{field}", f"{kind} at ", f"offsetof({name}, {field})"
        if fields or isinstance(body, c_ast.Enum):
            yield f"size {name}", None, f"sizeof({name})"
            yield f"alignment {name}", None, f"_Alignof({name})"
        yield f"type {name}", spell(node.type), None


def macros(text):
    for name, parameters, body in re.findall(r"^#define (HR_\w+)(\(.*?\))? ?(.*)", text, re.MULTILINE):
        if PRIVATE.search(name):
            continue
        if not parameters and NUMERIC.fullmatch(body):
            yield f"macro {name}", None, name
        else:
            yield f"macro {name}", re.sub(r"\w+", "_", parameters) or "defined", None


def headers(include):
    """The parser finds the names, and the compiler gives the numbers."""
    names = sorted(path.relative_to(include) for path in include.rglob("*.h"))
    source = "".join(f"#include <{name}>\n" for name in names)
    with tempfile.TemporaryDirectory() as folder:
        for header in ("stdbool.h", "stddef.h", "stdint.h"):
            Path(folder, header).touch()
        preprocess = ["cc", "-E", "-P", "-nostdinc", f"-I{folder}", f"-I{include}", "-D__attribute__(x)=", "-xc", "-"]
        text = "".join(f"typedef int {name};" for name in SYSTEM_TYPES) + output(*preprocess, source=source)
        found = [*declarations(CParser().parse(text).ext), *macros(output(*preprocess, "-dM", source=source))]

        lines = "".join(f'printf("%llu\\n", (unsigned long long)({value}));\n' for *_, value in found if value)
        program = f"#include <stdio.h>\n{source}int main(void) {{\n{lines}}}\n"
        output("cc", "-std=c11", f"-I{include}", "-xc", "-", "-o", f"{folder}/numbers", source=program)
        numbers = iter(output(f"{folder}/numbers").split())
    facts = {name: (text or "") + (next(numbers) if value else "") for name, text, value in found}
    return facts | {f"header {name}": "present" for name in names}


def facts(build):
    home = re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
    return symbols(build / "libheadrace.so") | headers(Path(home, "include"))
