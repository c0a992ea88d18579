"""Finding the files behind mapped memory, such as the weights of a model that was loaded on the CPU.

To copy from a mapping is to fault its pages in, and later to take them out again on one thread. Where the page cache
has small pages, that alone takes longer than the link does. A read of the file gives the same bytes without either, as
long as no page has been written to.
"""

import bisect
import contextlib
import functools
import mmap
import os
import re
import stat
import sys
import weakref
from collections.abc import Sequence
from typing import NamedTuple

_PRIVATE_FILE = re.compile(rb"^(\w+)-(\w+) r..p (\w+) (\w+):(\w+) (\d+) +(/.*)$", re.MULTILINE)

# On these a read and a mapping have the same pages. On an overlay, as in a container, a mapping keeps the image's bytes
# after the file is rewritten, though its device and inode stay the same. FUSE may read past the mapping's cache.
_COHERENT = re.compile(rb"^\d+ \d+ (\d+):(\d+) .* - (?:ext[234]|xfs|f2fs|tmpfs|nfs4?) ", re.MULTILINE)
_MOUNTS = "/proc/self/mountinfo"

# /proc/self/pagemap has eight bytes for each page, and these bits in the highest of them.
_ENTRY = 8
_HIGHEST = _ENTRY - 1 if sys.byteorder == "little" else 0
_PRESENT, _SWAPPED, _OF_A_FILE = 0x80, 0x40, 0x20
_UNWRITTEN = bytes(bits for bits in range(256) if bits & _OF_A_FILE or not bits & (_PRESENT | _SWAPPED))
_PAGES_AT_ONCE = 8192


class _File:
    """Open for as long as it lives."""

    def __init__(self, path: bytes) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self.facts = os.fstat(self.descriptor)


class Place(NamedTuple):
    file: _File
    offset: int


def _open(devices: set[int], major: bytes, minor: bytes, inode: bytes, path: bytes) -> _File | None:
    """None unless the path still leads to that file, on one of `devices`. Only a regular file is opened."""
    device = os.makedev(int(major, 16), int(minor, 16))
    with contextlib.suppress(OSError):
        if device in devices and stat.S_ISREG(os.stat(path).st_mode):
            file = _File(path)
            if (file.facts.st_dev, file.facts.st_ino) == (device, int(inode)):
                return file
    return None


def _is_written(pages: _File, address: int, size: int) -> bool:
    end = (address + size - 1) // mmap.PAGESIZE + 1
    for first in range(address // mmap.PAGESIZE, end, _PAGES_AT_ONCE):
        wanted = min(end - first, _PAGES_AT_ONCE) * _ENTRY
        if len(entries := os.pread(pages.descriptor, wanted, first * _ENTRY)) < wanted:
            raise OSError("the page map is cut short")
        if entries[_HIGHEST::_ENTRY].translate(None, _UNWRITTEN):
            return True
    return False


def find(ranges: Sequence[tuple[int, int]]) -> list[Place | None]:
    """For each address and size, where a file has the same bytes. None where none has, or the system does not tell."""

    def place_of(address: int, size: int) -> Place | None:
        if not (after := bisect.bisect(rows, address, key=lambda row: int(row[0], 16))):
            return None
        begin, end, offset = (int(field, 16) for field in rows[after - 1][:3])
        offset += address - begin
        if address + size > end or (file := opened(*rows[after - 1][3:])) is None:
            return None
        return None if offset + size > file.facts.st_size or _is_written(pages, address, size) else Place(file, offset)

    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps, open(_MOUNTS, "rb") as mounts:
        devices = {os.makedev(int(major), int(minor)) for major, minor in _COHERENT.findall(mounts.read())}
        opened = functools.cache(functools.partial(_open, devices))
        pages, rows = _File(b"/proc/self/pagemap"), _PRIVATE_FILE.findall(maps.read())
        if _is_written(pages, id(rows), 1):  # a sandbox may answer with zeros
            return [place_of(address, size) for address, size in ranges]
    return [None] * len(ranges)
