"""PEFT reads an adapter with `load_file`."""

import importlib

from headrace._libraries import files
from headrace._libraries.hook import Hook


def create() -> Hook:
    loading = importlib.import_module("peft.utils.save_and_load")
    hook = Hook()
    hook.wrap(loading, "safe_load_file", files.on_load_file, ["filename", "device"])
    return hook
