"""vLLM's default loader, with headrace reading the safetensors files that it chooses."""

import copy
import types
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from vllm.model_executor.model_loader import register_model_loader, weight_utils
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

from headrace._engines.vllm_files import Weights, read_files
from headrace._frameworks.torch import Torch, best_device
from headrace._loading.catalogue import CheckpointWarning
from headrace._loading.iterate import DEFAULT_BUDGET

_STOCK_READERS = ("safetensors_weights_iterator", "multi_thread_safetensors_weights_iterator")


def _with_globals(function: Any, replacements: dict[str, Any]) -> Callable[..., Any]:
    """A copy of `function` that sees other values for some of its module's names. The module stays as it is."""
    names = function.__globals__ | replacements
    result = types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


class HeadraceModelLoader(DefaultModelLoader):  # type: ignore[misc]
    """`--load-format headrace`. Its extra options are "budget" and "device"."""

    def __init__(self, load_config: Any) -> None:
        stock_config = copy.copy(load_config)
        stock_config.load_format = "auto"  # the default loader refuses a format or an option that it does not know
        options = {}
        if isinstance(extra := load_config.model_loader_extra_config, dict):
            options = {key: extra[key] for key in ("budget", "device") if key in extra}
            stock_config.model_loader_extra_config = {key: extra[key] for key in extra if key not in options}
        super().__init__(stock_config)

        self._budget = options.get("budget", DEFAULT_BUDGET)
        self._device = options.get("device", "auto")
        if type(self._budget) is not int or self._budget < 0:
            raise ValueError(f'headrace\'s "budget" must be a number of bytes, not {self._budget!r}')
        if self._device not in ("auto", "cpu"):
            raise ValueError(f'headrace\'s "device" must be "auto" or "cpu", not {self._device!r}')

    def _target(self) -> Torch:
        if self._device == "cpu" or torch.device(self.load_config.device or "cuda").type != "cuda":
            return Torch("cpu")
        return Torch(best_device())

    def _get_weights_iterator(self, source: Any) -> Weights:
        """Runs the default loader's own method, so that its choice of files holds in every release."""
        stock_method = DefaultModelLoader._get_weights_iterator
        reached = False

        def read(stock: Callable[..., Weights], files: list[str], *arguments: Any, **options: Any) -> Iterator[Any]:
            nonlocal reached
            reached = True
            experts = options.get("local_expert_ids")
            return read_files(
                files,
                self._target,
                self._budget,
                wanted=lambda name: experts is None or not weight_utils.should_skip_weight(name, experts),
                stock=lambda file: stock([file], *arguments, **options),
            )

        # torchao's reader assembles tensors of its own classes from several in the file.
        torchao = getattr(self.load_config, "safetensors_load_strategy", None) == "torchao"
        readers = {
            name: partial(read, stock) for name in _STOCK_READERS if (stock := stock_method.__globals__.get(name))
        }
        weights: Weights = _with_globals(stock_method, {} if torchao else readers)(self, source)
        if not reached:
            warnings.warn(
                f"vLLM's own loader reads {source.model_or_path}: its weights are not plain safetensors files, "
                "or this release of vLLM opens them in a way that headrace does not know",
                CheckpointWarning,
                stacklevel=1,
            )
        return weights


def register() -> None:
    register_model_loader("headrace")(HeadraceModelLoader)
