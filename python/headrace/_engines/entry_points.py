"""The engines' entry points. They run in every process of everyone who has both packages, so they must never fail."""

import functools
import importlib
import warnings


@functools.cache  # an engine may call again, and complains of a second registration
def _register(engine: str) -> None:
    try:
        importlib.import_module(f"headrace._engines.{engine.lower()}").register()
    except Exception as error:
        warnings.warn(f"--load-format headrace is not available with this {engine}: {error!r}", stacklevel=1)


def vllm() -> None:
    _register("vLLM")


def sglang() -> None:
    _register("SGLang")
