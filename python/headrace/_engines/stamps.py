"""Telling whether an engine's own reader, which takes a path, gets the version of a file that headrace opened."""

import os


def stamp_of(path: str) -> tuple[int, ...] | None:
    """Changes when the path leads to another file, or the file is written to."""
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
