"""The record of the last release, and what counts as a break of it. Run this file to record a new release."""

import json
import os
import re
import sys
from pathlib import Path

import compat_c
import compat_command
import compat_python

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("HEADRACE_BUILD", HERE.parents[2] / "build")).resolve()
PARTS = {"c": compat_c.facts, "python": compat_python.facts, "command": compat_command.facts}

# Callers get these one at a time by a pointer, and never make one.
LIBRARY_STRUCTS = {
    "hr_device_info",
    "hr_driver_info",
    "hr_file_info",
    "hr_module_info",
    "hr_setting_info",
    "hr_tensor_info",
}


def released(part):
    return json.loads((HERE / "released" / f"{part}.json").read_text())


def is_harmless_change(old, key, value):
    kind, _, name = key.partition(" ")
    if kind == "size" and value:
        return int(value) > int(old[key]) and (name in LIBRARY_STRUCTS or f"field {name}.struct_size" in old)
    return kind == "required"  # it has a default now, or else its other facts are gone too


def harm_of_addition(old, key, value):
    kind, _, name = key.partition(" ")
    if kind == "required" and f"name {name.rpartition('(')[0]}" in old:
        return "old callers do not pass it"
    struct, _, field = name.partition(".")
    if kind == "field" and "." not in field and struct not in LIBRARY_STRUCTS:
        in_padding = int(re.search(r"\d+$", value)[0]) < int(old.get(f"size {struct}", 0))
        if in_padding and old[f"type {struct}"].startswith("struct"):
            return "it lies within the released size, where old callers leave any bytes"
    return None


def breaks(old, new):
    found = []
    for key, value in old.items():
        if new.get(key) != value and not is_harmless_change(old, key, new.get(key)):
            found.append(f"{key}: was '{value}', and is " + (f"'{new[key]}'" if key in new else "gone"))
    for key in sorted(new.keys() - old.keys()):
        if harm := harm_of_addition(old, key, new[key]):
            found.append(f"{key}: is new, and {harm}")
    return found


def main():
    now = {part: gather(BUILD) for part, gather in PARTS.items()}
    paths = {part: HERE / "released" / f"{part}.json" for part in PARTS}
    if broken := [line for part in PARTS if paths[part].exists() for line in breaks(released(part), now[part])]:
        sys.exit("\n".join([*broken, "Nothing was recorded: this build breaks the last release."]))
    for part, path in paths.items():
        path.write_text(json.dumps(now[part], indent=0, sort_keys=True) + "\n")
        print(f"{path}: {len(now[part])} facts")


if __name__ == "__main__":
    main()
