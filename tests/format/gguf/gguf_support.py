"""A GGUF writer for the files that the gguf package cannot make, and for machines without it."""

import struct


def string(text):
    content = text if isinstance(text, bytes) else text.encode()
    return struct.pack("<Q", len(content)) + content


def write_raw(path, tensors=(), entries=None, alignment=32):
    """`tensors` are (name, type number, shape, bytes), and `entries` maps keys to a type number and a value, packed."""
    entries = dict(entries or {})
    if alignment != 32:
        entries["general.alignment"] = struct.pack("<II", 4, alignment)
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(entries))
    header += b"".join(string(key) + value for key, value in entries.items())
    data = bytearray()
    for name, number, shape, content in tensors:
        header += string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), number, len(data))
        data += content + b"\xee" * (-len(content) % alignment)
    path.write_bytes(header + bytes(-len(header) % alignment) + data)
    return path


def write_split(folder, parts, alignments):
    total = sum(map(len, parts))
    for number, (tensors, alignment) in enumerate(zip(parts, alignments, strict=True)):
        entries = {
            "split.no": struct.pack("<IH", 2, number),
            "split.count": struct.pack("<IH", 2, len(parts)),
            "split.tensors.count": struct.pack("<Ii", 5, total),
        }
        write_raw(folder / f"model-{number + 1:05}-of-{len(parts):05}.gguf", tensors, entries, alignment)
    return folder


def mixed_parts(random):
    """Two parts, with tensors large enough for every route and sizes that leave padding."""
    kinds = [(12, 256, 144, 20_001), (8, 32, 34, 3), (30, 1, 2, 7), (39, 32, 17, 70_001), (0, 1, 4, 0)]
    return [
        [
            (f"{part}.{number}", number, (rows, 3 * block), random.randbytes(rows * 3 * size))
            for number, block, size, rows in kinds
        ]
        for part in range(2)
    ]
