"""SGLang with its plug-ins loaded, as far as it goes with no GPU."""

import importlib.util
import os
import sys
import types

import pytest

if importlib.util.find_spec("sglang") is None:
    pytest.skip("needs SGLang: make test-sglang", allow_module_level=True)

from engine_support import OFFLINE

os.environ.update(OFFLINE)

from sglang.srt.plugins import load_plugins

load_plugins()
importlib.import_module("sglang.srt.models.registry")  # it imports every model, which each fork would otherwise do

# With no GPU, the rotary embedding imports a kernel from vLLM as it is built. No model is run here.
sys.modules["vllm._custom_ops"] = types.SimpleNamespace(rotary_embedding=None)
