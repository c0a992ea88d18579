"""The files that bench/limits.py opens: valid ones of any size, and the costliest that we know past each limit."""

import json
import random
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

HEADER, DOCUMENT, ENTRIES, SHARDS = 100_000_000, 250_000_000, 2_000_000, 100_000
TINY_VALUES = [b"0,", b"1,", b"-1,", b" 1,", b"[],", b"{},", b'"",']
Pieces = Iterable[bytes]


def fill(piece: bytes, size: int) -> Iterator[bytes]:
    """As many copies as fit."""
    count = size // len(piece)
    batch = max(1, 2**20 // len(piece))
    return (piece * min(batch, count - done) for done in range(0, count, batch))


def jumble(pieces: list[bytes], size: int) -> Iterator[bytes]:
    """In an order that a processor cannot predict."""
    return fill(b"".join(random.Random(0).choices(pieces, k=200_000)), size)


def write(path: Path, *parts: bytes | Pieces, with_length: bool = False) -> Path:
    pieces = chain.from_iterable([part] if isinstance(part, bytes) else part for part in parts)
    with path.open("wb") as file:
        file.seek(8 * with_length)
        while batch := list(islice(pieces, 16)):
            file.writelines(batch)
        if with_length:
            length = file.tell() - 8
            file.seek(0)
            file.write(struct.pack("<Q", length))
    return path


def header(*parts: bytes | Pieces) -> Callable[[Path], Path]:
    return lambda path: write(path, b"{", *parts, with_length=True)


def index(*parts: bytes | Pieces) -> Callable[[Path], Path]:
    return lambda path: write(path, b'{"weight_map":{', *parts)


def string(text: bytes) -> bytes:
    return struct.pack("<Q", len(text)) + text


def gguf(tensors: int, entries: int, *parts: bytes | Pieces) -> Callable[[Path], Path]:
    return lambda path: write(path, b"GGUF" + struct.pack("<IQQ", 3, tensors, entries), *parts)


def gguf_array(kind: int, item: bytes, *rest: bytes | Pieces, tensors: int = 0) -> Callable[[Path], Path]:
    """An array that nearly fills the header, then one more entry or tensor."""
    room = DOCUMENT - 100_000
    start = string(b"a") + struct.pack("<IIQ", 9, kind, room // len(item))
    return gguf(tensors, 2 - tensors, start, fill(item, room), *rest)


def refusals() -> Iterator[tuple[str, str, Callable[[Path], Path]]]:
    """What the file is, words of its refusal, and its writer. Where a limit can be passed late, it is at the end."""
    deep, wide = b'"z":{"x":' + b"[" * 200, b'"z":["U8",[' + b"1," * 4097
    room = HEADER - 10_000
    yield "safetensors: header size", "limit of 100000000", header(fill(b" " * 100, HEADER))
    entry = b'"%014d":["U8",[0,0,0,0,0,0],[0,0]],'
    yield "safetensors: tensors", "2000000 tensors", header(entry % i for i in range(ENTRIES + 1))
    pairs = (b'"%021d":"%021d",' % (i, i) for i in range(ENTRIES + 1))
    yield "safetensors: metadata", "2000000 metadata", header(b'"__metadata__":{', pairs)
    yield "safetensors: rank", "4096 dimensions", header(fill(b'"":["U8",[' + b"0," * 4095 + b"0],[0,0]],", room), wide)
    yield "safetensors: nesting", "limit of 127", header(b'"a":{"x":[', fill(b"1,", room), b"[" * 200)
    values = jumble(TINY_VALUES, room)
    yield "safetensors: nesting, after random values", "limit of 127", header(b'"a":{"x":[', values, b"[" * 200)

    room = DOCUMENT - 10_000
    yield "index: size", "limit of 250000000", index(fill(b" " * 100, DOCUMENT))
    yield "index: tensors", "2000000 tensors", index(b'"%060d":"%058d",' % (i, i % 99_999) for i in range(ENTRIES + 1))
    files = (b'"%060d":"%058d",' % (i, i % SHARDS) for i in range(ENTRIES - 1))
    yield "index: shards", "100000 shards", index(files, b'"":"z"}}')
    yield "index: nesting, after numbers", "limit of 127", index(b'},"a":[', fill(b"1,", room), b"0],", deep)
    values = jumble(TINY_VALUES, room)
    yield "index: nesting, after random values", "limit of 127", index(b'},"a":[', values, b"0],", deep)
    keys = [b'"":', b'"" :', b'"a":', b'"\\n":', b'"weight_mop":']
    members = jumble([key + value for key in keys for value in TINY_VALUES], room)
    yield "index: nesting, after random keys", "limit of 127", index(b"},", members, deep)
    letters = [b"a", "é".encode(), b"\\n"]
    yield "index: nesting, after random text", "limit of 127", index(b'},"a":"', jumble(letters, room), b'",', deep)
    yield "index: nesting, after a random name", "limit of 127", index(b'"a":"', jumble(letters, room), b'"},', deep)
    units = jumble([*letters, *(json.dumps(letter)[1:-1].encode() for letter in "\x01\xaa\u1a2b\ua1b2😀")], room)
    yield "index: nesting, after random escapes", "limit of 127", index(b'"a":"', units, b'"},', deep)

    empty_string, empty_array = string(b""), struct.pack("<IQ", 0, 0)
    long_text = string(b"z") + struct.pack("<IQ", 8, 200_000) + bytes(200_000)
    yield "GGUF: header size, after strings", "limit of 250000000", gguf_array(8, empty_string, long_text)
    yield "GGUF: tensors", "2000000 tensors", gguf(ENTRIES + 1, 0, fill(bytes(24), HEADER))
    yield "GGUF: metadata", "2000000 metadata", gguf(0, ENTRIES + 1, fill(bytes(13), HEADER))
    nested = string(b"z") + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 20
    yield "GGUF: nesting, after arrays", "limit of 16", gguf_array(9, empty_array, nested)
    yield "GGUF: key size", "limit of 65535", gguf_array(8, string(b"token"), string(bytes(65536)))
    parts = string(b"split.count") + struct.pack("<II", 4, 65536)
    reals = (string(b"%0100d" % i) + struct.pack("<Id", 12, 1e300 / (i + 3)) for i in range(ENTRIES - 1))
    yield "GGUF: parts, after numbers", "65536 parts", gguf(0, ENTRIES, reals, parts)
    tensors = (string(b"%030d" % i) + struct.pack("<I8QIQ", 8, *[0] * 10) for i in range(ENTRIES - 1))
    yield "GGUF: rank", "4097 dimensions", gguf(ENTRIES, 0, tensors, string(b"z") + struct.pack("<I", 4097))

    yield "several files: tensors, in 21 GGUF parts", "2000000 tensors", too_many_parts


def too_many_parts(path: Path) -> Path:
    """Each is within the limits, and none says how many tensors the model has."""
    gguf_model(path.parent, 2_100_000, 21)
    return path.parent


def names(count: int) -> list[str]:
    return [f"model.layers.{i // 1000}.mlp.experts.{i % 1000}.down_proj.weight" for i in range(count)]


def safetensors_file(path: Path, tensors: list[str]) -> Path:
    """Sorted by name and not by offset, so that the reader has to sort."""
    entries = {
        name: {"dtype": "F16", "shape": [4, 4], "data_offsets": [32 * i, 32 * i + 32]} for i, name in enumerate(tensors)
    }
    return write(
        path,
        string(json.dumps(entries, separators=(",", ":"), sort_keys=True).encode()),
        fill(bytes(32), 32 * len(tensors)),
    )


def gguf_file(path: Path, tensors: list[str], split: bytes = b"") -> Path:
    entries = [string(name.encode()) + struct.pack("<IQQIQ", 2, 4, 4, 1, 32 * i) for i, name in enumerate(tensors)]
    padding = bytes(-(24 + len(split) + sum(map(len, entries))) % 32)
    return gguf(len(tensors), 2 * bool(split), split, entries, padding, bytes(32 * len(tensors)))(path)


def safetensors_model(folder: Path, tensors: int, files: int) -> None:
    every = names(tensors)
    if files == 1:
        safetensors_file(folder / "model.safetensors", every)
        return
    places = {}
    for i in range(files):
        held = every[i * tensors // files : (i + 1) * tensors // files]
        shard = safetensors_file(folder / f"model-{i + 1:05}-of-{files:05}.safetensors", held)
        places.update(dict.fromkeys(held, shard.name))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}, indent=2, sort_keys=True))


def gguf_model(folder: Path, tensors: int, files: int) -> None:
    every = names(tensors)
    for i in range(files):
        split = string(b"split.no") + struct.pack("<IH", 2, i) + string(b"split.count") + struct.pack("<IH", 2, files)
        held = every[i * tensors // files : (i + 1) * tensors // files]
        gguf_file(folder / f"model-{i + 1:05}-of-{files:05}.gguf", held, split)
