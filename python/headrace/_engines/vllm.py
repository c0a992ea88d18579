"""vLLM's default loader, with lazy tensors in place of those that it would map."""

import copy
import time
from collections.abc import Callable
from typing import Any

from vllm.model_executor.model_loader import register_model_loader, weight_utils
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

from headrace._engines.options import split_options
from headrace._engines.stock import OWN_FILES, run_with_reader
from headrace._engines.versions import Opening
from headrace._engines.weights import Weights, natural_order, one_load, read_checkpoint, read_files

_STOCK_READERS = (
    "safetensors_weights_iterator",
    "multi_thread_safetensors_weights_iterator",
    "pt_weights_iterator",
    "multi_thread_pt_weights_iterator",
)
# A draft model, and a reload from another path, inherit the options. So they note the first model that is loaded.
_OWNER = "weights_of"


class HeadraceModelLoader(DefaultModelLoader):  # type: ignore[misc]
    """`--load-format headrace`."""

    def __init__(self, load_config: Any) -> None:
        self._extra = load_config.model_loader_extra_config
        if not isinstance(self._extra, dict):
            raise ValueError(f"model_loader_extra_config must be a dict, not {type(self._extra).__name__}")
        self._options, rest = split_options(self._extra)
        rest.pop(_OWNER, None)
        stock_config = copy.copy(load_config)
        stock_config.load_format = "auto"  # the default loader refuses a format or an option that it does not know
        stock_config.model_loader_extra_config = rest
        super().__init__(stock_config)
        self._role: str | None = None
        # Were the class to override `reload_model`, vLLM would reuse this loader, with its options and its experts.
        for name in ("load_weights", "reload_model"):
            if hasattr(self, name):
                setattr(self, name, one_load()(getattr(self, name)))

    def _elsewhere(self, model: str) -> str | None:
        """Where the model's weights are, unless vLLM is to find them."""
        if self._options.weights is not None and self._extra.setdefault(_OWNER, model) == model:
            return self._options.weights
        return model if "://" in model else None

    def _is_wanted(self, name: str) -> bool:
        return not weight_utils.should_skip_weight(name, self.local_expert_ids)

    def get_all_weights(self, model_config: Any, model: Any) -> Weights:
        self._role = getattr(model_config, "runner_type", None)  # a draft may have its target's path, on fewer ranks
        yield from super().get_all_weights(model_config, model)

    def download_model(self, model_config: Any) -> None:
        if self._elsewhere(model_config.model) is None:
            super().download_model(model_config)

    def _get_weights_iterator(self, source: Any) -> Weights:
        opening = Opening(self._role, source.model_or_path, source.subfolder, source.allow_patterns_overrides)

        def read(stock: Callable[..., Weights], files: list[str], *arguments: Any, **options: Any) -> Weights:
            files = sorted(files, key=natural_order)
            return read_files(
                files, self._options, opening, self._is_wanted, lambda file: stock([file], *arguments, **options)
            )

        # torchao's reader assembles tensors of its own classes from several in the file.
        torchao = self.load_config.safetensors_load_strategy == "torchao"
        if (path := self._elsewhere(source.model_or_path)) is None:
            readers = () if torchao else _STOCK_READERS
            return run_with_reader(DefaultModelLoader._get_weights_iterator, readers, read, self, source)
        if torchao or source.subfolder or source.allow_patterns_overrides:
            raise ValueError(OWN_FILES)
        self.counter_before_loading_weights: float = self.counter_before_loading_weights or time.perf_counter()
        weights = read_checkpoint(path, self._options, opening, self._is_wanted)
        return ((source.prefix + name, tensor) for name, tensor in weights)


def register() -> None:
    register_model_loader("headrace")(HeadraceModelLoader)
