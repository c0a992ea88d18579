"""SGLang's default loader, with lazy tensors in place of those that it would map.

SGLang has no registry of loaders, and its formats are a closed set. So "headrace" becomes "auto" with one more key in
the extra options, which every copy of the configuration then carries, and hooks on the default loader look for it.
"""

import contextvars
import pkgutil
from collections.abc import Callable
from typing import Any

from sglang.srt.arg_groups.choices import add_load_format_choices
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from headrace._engines.options import Options, split_options
from headrace._engines.stock import OWN_FILES, run_with_reader
from headrace._engines.versions import Opening
from headrace._engines.weights import Weights, one_load, read_checkpoint, read_files

_NAME = "headrace"
_LOADER = "sglang.srt.model_loader.loader"
_UPDATER = "sglang.srt.model_executor.model_runner_components.weight_updater.WeightUpdater"
_STOCK_READERS = (
    "safetensors_weights_iterator",
    "buffered_multi_thread_safetensors_weights_iterator",
    "pt_weights_iterator",
    "multi_thread_pt_weights_iterator",
)

# A draft model inherits the options, and an update from disk drops them. So "weights" is kept for the first model that
# this process loads with it, and for no other.
_addresses: dict[str, str] = {}

# What the update from disk that is under way has opened.
_update: contextvars.ContextVar[list[Opening]] = contextvars.ContextVar("update")


def _options_of(loader: Any) -> Options | None:
    extra = loader.load_config.model_loader_extra_config
    return Options(**extra[_NAME]) if extra and _NAME in extra else None


def _elsewhere(model: str, options: Options) -> str | None:
    """Where the model's weights are, unless SGLang is to find them."""
    if options.weights is not None and options.weights not in _addresses.values():
        _addresses[model] = options.weights
    return _addresses.get(model, model if "://" in model else None)


def _is_wanted(name: str) -> bool:
    return True


def _opening_of(source: Any) -> Opening:
    update = _update.get([])
    if update:  # the update has failed, and this rank alone goes back to the former weights
        return Opening()
    update.append(Opening(source.model_config.is_draft_model, source.model_or_path, source.allow_patterns_overrides))
    return update[0]


def _get_weights_iterator(stock_method: Any, loader: Any, source: Any, **keywords: Any) -> Any:
    # A LoRA adapter comes with no model's configuration. Its tensors are kept as they come, so they must hold bytes.
    if (options := _options_of(loader)) is None or source.model_config is None:
        return stock_method(loader, source, **keywords)
    opening = _opening_of(source)

    def read(stock: Callable[..., Weights], files: list[str], **settings: Any) -> Weights:
        return read_files(files, options, opening, _is_wanted, lambda file: stock([file], **settings))

    if (path := _elsewhere(source.model_or_path, options)) is None:
        return run_with_reader(stock_method, _STOCK_READERS, read, loader, source, **keywords)
    if source.allow_patterns_overrides:
        raise ValueError(OWN_FILES)
    weights = read_checkpoint(path, options, opening, _is_wanted)
    if (draft := loader.load_config.draft_model_idx) is not None:
        return loader._filter_mtp_weights(weights, source.prefix, draft)
    return ((source.prefix + name, tensor) for name, tensor in weights)


def _prepare_weights(stock_method: Any, loader: Any, model_name_or_path: str, *arguments: Any, **keywords: Any) -> Any:
    """Some features open the model's files themselves. They must not take those beside its configuration."""
    if (options := _options_of(loader)) is not None and _elsewhere(model_name_or_path, options) is not None:
        raise ValueError(OWN_FILES)
    return stock_method(loader, model_name_or_path, *arguments, **keywords)


def _load_weights(stock_function: Any, *arguments: Any, **keywords: Any) -> Any:
    with one_load():
        return stock_function(*arguments, **keywords)


def _update_from_disk(stock_method: Any, *arguments: Any, **keywords: Any) -> Any:
    """SGLang would roll back just the rank that saw another version, report the first rank's success, and serve."""
    openings: list[Opening] = []
    token = _update.set(openings)
    try:
        outcome = stock_method(*arguments, **keywords)
    finally:
        _update.reset(token)
    if openings and openings[0].mismatch is not None:
        raise openings[0].mismatch
    return outcome


def _validate_options(stock_function: Any, *, extra_config: dict[str, Any], **keywords: Any) -> Any:
    return stock_function(extra_config={key: extra_config[key] for key in extra_config if key != _NAME}, **keywords)


def _take_the_format(config: Any) -> None:
    if isinstance(config.load_format, str) and config.load_format.lower() == _NAME:
        options, rest = split_options(config.model_loader_extra_config or {})
        config.load_format, config.model_loader_extra_config = "auto", rest | {_NAME: vars(options)}


_HOOKS: dict[str, tuple[Callable[..., Any], Any]] = {
    "sglang.srt.configs.load_config.LoadConfig._verify_load_format": (_take_the_format, HookType.BEFORE),
    f"{_LOADER}.DefaultModelLoader._get_weights_iterator": (_get_weights_iterator, HookType.AROUND),
    f"{_LOADER}.DefaultModelLoader._prepare_weights": (_prepare_weights, HookType.AROUND),
    f"{_LOADER}.DefaultModelLoader.load_weights_only": (_load_weights, HookType.AROUND),
    f"{_UPDATER}.update_weights_from_disk": (_update_from_disk, HookType.AROUND),
    f"{_LOADER}._validate_default_loader_extra_config": (_validate_options, HookType.AROUND),
}


def register() -> None:
    for target in _HOOKS:
        pkgutil.resolve_name(target)  # SGLang only logs a hook that has no target, and would run with the others
    for target, (hook, kind) in _HOOKS.items():
        HookRegistry.register(target, hook, kind)
    add_load_format_choices([_NAME])
