"""What Python programs rely on: the installed package's names, signatures, classes and entry points."""

import importlib
import importlib.metadata
import inspect
import pkgutil
import tempfile

import torch

import headrace

PROTOCOLS = {"__call__", "__contains__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__", "__next__"}


def signature(name, function):
    """Each way to pass an argument is a fact of its own, so that a further way is an addition."""
    yield f"name {name}", "callable"
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for position, one in enumerate(parameters):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"argument {name}({one.kind.description})", "accepted"
            continue
        label = f"{name}({position if one.kind == one.POSITIONAL_ONLY else one.name})"
        if one.kind != one.KEYWORD_ONLY:
            yield f"position {label}", str(position)
        if one.kind != one.POSITIONAL_ONLY:
            yield f"keyword {label}", "accepted"
        yield (f"required {label}", "yes") if one.default is one.empty else (f"default {label}", repr(one.default))


def members(name, kind):
    for base in kind.__mro__[1:-1]:
        if not base.__name__.startswith("_"):
            yield f"base {name} < {base.__name__}", "yes"
    if hasattr(kind, "_fields"):
        yield f"fields {name}", ", ".join(kind._fields)  # callers unpack it, so it cannot grow
    ours = [base for base in kind.__mro__ if base.__module__.startswith("headrace")]
    for member in {member for base in ours for member in vars(base) if member[0] != "_" or member in PROTOCOLS}:
        value = getattr(kind, member)
        if inspect.isfunction(value) and member not in PROTOCOLS:
            yield from signature(f"{name}.{member}", value)
        else:
            yield f"name {name}.{member}", "attribute"


def describe(name, value):
    if inspect.isclass(value):
        yield from members(name, value)
        if inspect.isfunction(value.__init__):
            yield from signature(name, value)
        yield f"name {name}", "class"
    elif callable(value):
        yield from signature(name, value)
    else:
        yield f"name {name}", type(value).__name__


def results():
    """Callers use these without importing their types."""
    tensors = {"weight": torch.ones(2)}
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        headrace.torch.save_file(tensors, file.name)
        yield from members("headrace.load_into()", type(headrace.load_into(tensors, file.name)))
        with headrace.safe_open(file.name, "pt") as opened:
            yield from members("headrace.safe_open.get_slice()", type(opened.get_slice("weight")))
    for key, value in headrace.memory_usage()["cpu"].items():
        yield f"key headrace.memory_usage()[device][{key}]", type(value).__name__


def facts(_build):
    found = dict(describe("headrace.__version__", headrace.__version__))
    public = [f"headrace.{one.name}" for one in pkgutil.iter_modules(headrace.__path__) if one.name[0] != "_"]
    for module in map(importlib.import_module, ["headrace", *public]):
        for name in module.__all__:
            found.update(describe(f"{module.__name__}.{name}", getattr(module, name)))
    for entry in importlib.metadata.distribution("headrace").entry_points:
        found[f"entry point {entry.group} {entry.name}"] = "callable" if callable(entry.load()) else "not callable"
    return found | dict(results())
