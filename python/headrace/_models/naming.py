"""Which of a checkpoint's tensors goes under which of a model's names."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TypeAlias

from headrace._native import HeadraceError

Rename: TypeAlias = Mapping[str, str | None] | Callable[[str], str | None]


def plain(name: str) -> str:
    """A name as it would be without torch.compile, which puts each module that it wraps one level down."""
    return ".".join(step for step in name.split(".") if step != "_orig_mod")


def splits(name: str) -> Iterator[tuple[str, str]]:
    """Each dotted prefix of a name with what follows it, from the whole name down to ""."""
    steps = name.split(".")
    for count in range(len(steps), -1, -1):
        yield ".".join(steps[:count]), ".".join(steps[count:])


def joined(prefix: str, rest: str) -> str:
    return f"{prefix}.{rest}" if prefix and rest else prefix or rest


def _new_name(name: str, rename: Rename | None) -> str | None:
    if rename is None:
        return name
    if not isinstance(rename, Mapping):
        return rename(name)
    for prefix, rest in splits(name):
        if prefix in rename:
            new = rename[prefix]
            return joined(new, rest) if isinstance(new, str) else new
    return name


def renamed(names: Iterable[str], rename: Rename | None) -> dict[str, str]:
    """From each new name to the stored one."""
    if not (rename is None or isinstance(rename, Mapping) or callable(rename)):
        raise TypeError(f"rename must be a mapping or a function, not {type(rename).__name__}")
    stored: dict[str, str] = {}
    for name in names:
        if (new := _new_name(name, rename)) is None:
            continue
        if not isinstance(new, str):
            raise TypeError(f"rename must give a str or None, and gives a {type(new).__name__} for {name!r}")
        if stored.setdefault(new, name) != name:
            raise HeadraceError(f"rename gives both {stored[new]!r} and {name!r} the name {new!r}")
    return stored


def match(own: Collection[str], stored: Mapping[str, str]) -> dict[str, str]:
    """From a model's names to the stored ones, whichever of the two was compiled. An exact name comes first."""
    spare: dict[str, list[str]] = {}
    for new, name in stored.items():
        if new not in own:
            spare.setdefault(plain(new), []).append(name)
    matched = {}
    for name in own:
        if name in stored:
            matched[name] = stored[name]
        elif spare and isinstance(name, str) and (candidates := spare.pop(plain(name), None)):
            if len(candidates) > 1:
                raise HeadraceError(f"{name!r} could be any of the checkpoint's {candidates}: choose with rename=")
            matched[name] = candidates[0]
    return matched
