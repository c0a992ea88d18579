"""vLLM's entry point. It runs in every process of everyone who has both packages, so it must never fail."""

import functools
import warnings


@functools.cache  # vLLM may call it again, and complains of a second registration
def register() -> None:
    try:
        from headrace._engines import vllm as _vllm

        _vllm.register()
    except Exception as error:
        warnings.warn(f"--load-format headrace is not available with this vLLM: {error!r}", stacklevel=1)
