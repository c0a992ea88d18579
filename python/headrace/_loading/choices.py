"""The arguments of the public functions that say something for each tensor."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from headrace._loading.catalogue import Catalogue, Framework
from headrace._loading.parts import CAST_TARGETS, Index, Part, Shape, can_cast
from headrace._native import HeadraceError

Slices: TypeAlias = Mapping[str, Index] | Callable[[str, Shape], Index]


def indexer(catalogue: Catalogue, slices: Slices | None) -> Callable[[str], Index]:
    if slices is None:
        return lambda _: None
    if isinstance(slices, Mapping):
        for name in slices:
            catalogue.entry(name)  # or a mistyped name would load a whole tensor
        return slices.get
    if not callable(slices):
        raise TypeError(f"slices must be a mapping or a function, not {type(slices).__name__}")
    return lambda name: slices(name, catalogue.tensors[name].held_shape)


def is_per_tensor(device: object) -> bool:
    return isinstance(device, Mapping) or callable(device)


def _device_of(name: str, device: Any) -> Any:
    if not isinstance(device, Mapping):
        return device(name) if callable(device) else device
    prefix = name
    while prefix not in device:
        if not prefix:
            raise HeadraceError(f'the mapping has no device for tensor {name!r}: give "" one for all the rest')
        prefix = prefix.rpartition(".")[0]
    return device[prefix]


def cast_target(framework: Framework[Any], dtype: object) -> str:
    name = framework.dtype_name(dtype)
    if name is None or name not in CAST_TARGETS:
        raise HeadraceError(f"dtype {dtype!r} is invalid: a load casts to float64, float32, float16 or bfloat16")
    return name


def group_by_device(
    catalogue: Catalogue,
    make_framework: Callable[[Any], Framework[Any]],
    device: Any,
    names: Iterable[str] | None,
    include_unlisted: bool,
    slices: Slices | None,
    dtype: object,
) -> dict[Framework[Any], dict[str, Part]]:
    index_of = indexer(catalogue, slices)
    target = None if dtype is None else cast_target(make_framework(None), dtype)
    by_spelling: dict[Any, Framework[Any]] = {}
    by_device: dict[str, Framework[Any]] = {}
    groups: dict[Framework[Any], dict[str, Part]] = {}
    for name in catalogue.choose(names, include_unlisted):
        cast = target if can_cast(catalogue.entry(name).dtype) else None
        spelling = _device_of(name, device)
        if spelling not in by_spelling:
            framework = make_framework(spelling)
            by_spelling[spelling] = by_device.setdefault(framework.device, framework)
        groups.setdefault(by_spelling[spelling], {})[name] = Part(index_of(name), cast)
    return groups
