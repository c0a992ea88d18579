"""Of all the files one changed byte or one cut away from a valid one, headrace reads those that the gguf package reads,
with equal contents, with these exceptions. It refuses a file that is big-endian or truncated, whose tensors overlap or
are misaligned, or that is one part of a split model without the others. It refuses a model that the package split with
a custom alignment where the bytes would be wrong, since only the first part records the alignment. It takes Q8_1 in
blocks of 36 bytes, as ggml does, where the package takes 40."""

import itertools
import math
import struct
from collections import Counter

import gguf
import numpy as np
import pytest
from gguf_support import string, write_raw

import headrace

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")

ENTRIES = {
    "n": struct.pack("<Ih", 3, -2),
    "flags": struct.pack("<IIQ2?", 9, 7, 2, True, False),
    "none": struct.pack("<IIQ", 9, 4, 0),
    "words": struct.pack("<IIQ", 9, 8, 2) + string("é") + string(""),
    "split.no": struct.pack("<IH", 2, 0),
    "general.alignment": struct.pack("<II", 4, 32),
    "text": struct.pack("<I", 8) + string("end"),
}
TENSORS = [("a", 0, (2, 3), bytes(range(24))), ("b", 8, (1, 32), bytes(range(34))), ("c", 1, (0, 2), b"")]


class Reader(gguf.GGUFReader):
    """The package reads on past the end of a file, for as long as a damaged count tells it to."""

    cut_short = 0

    def _get(self, offset, dtype, count=1, override_order=None):
        found = super()._get(offset, dtype, count, override_order)
        self.cut_short += len(found) < count
        if self.cut_short > 100:
            raise ValueError("it would not finish")
        return found


def overlap(reader):
    ranges = sorted((tensor.data_offset, tensor.n_bytes) for tensor in reader.tensors)
    return any(start + size > following for (start, size), (following, _) in itertools.pairwise(ranges))


def offsets(reader):
    return [int(tensor.field.parts[-1][0]) for tensor in reader.tensors]


def past_the_end(reader):
    places = zip(offsets(reader), reader.tensors, strict=True)
    return reader.cut_short or any(int(reader.data_offset) + at + t.n_bytes > len(reader.data) for at, t in places)


def unknown_item_type(reader):
    arrays = [field for field in reader.fields.values() if field.types == [gguf.GGUFValueType.ARRAY]]
    return any(field.parts[3][0] > max(gguf.GGUFValueType) for field in arrays)


def too_large(reader):
    sizes = [math.prod(size or 1 for size in tensor.shape.tolist()) for tensor in reader.tensors]
    return max(sizes + offsets(reader)) >= 2**63


def has_surplus(reader):
    alignment = int(reader.alignment)
    padded = sum(-(-tensor.n_bytes // alignment) * alignment for tensor in reader.tensors)
    return int(reader.data_offset) + padded < len(reader.data)


# Words of our refusal, and how the package's own reading must show the same flaw.
EXCEPTIONS = {
    " overlap": overlap,
    "no multiple of the alignment": lambda reader: any(at % int(reader.alignment) for at in offsets(reader)),
    "it is truncated": past_the_end,
    "has the unknown type": unknown_item_type,
    "belong to no tensor": has_surplus,
    "overflows 63 bits": too_large,
    "its split.no": lambda reader: repr(reader.fields["split.no"].contents()) != "0",
}


def variants(content, header_size):
    for at in range(header_size):
        for byte in sorted({0, 1, 9, 32, 0x80, (content[at] + 1) % 256} - {content[at]}):
            yield content[:at] + bytes([byte]) + content[at + 1 :]
    yield from (content[:size] for size in range(1, len(content) + 1))


def value_of(field):
    """As contents() gives it, which fails on text that is not UTF-8."""
    if field.types[-1] != gguf.GGUFValueType.STRING:
        return field.contents()
    texts = [field.parts[part].tobytes().decode(errors="surrogateescape") for part in field.data]
    return texts if len(field.types) > 1 else texts[0]


def flattened(value):
    return [leaf for item in value for leaf in flattened(item)] if isinstance(value, list) else [value]


def compare(path):
    try:
        reader = Reader(path)
    except (IndexError, KeyError, OverflowError, ValueError):
        return "the package refuses"
    if any(tensor.tensor_type == gguf.GGMLQuantizationType.Q8_1 for tensor in reader.tensors):
        return "Q8_1, whose size the package has wrong"
    try:
        info = headrace.inspect(path)
    except headrace.HeadraceError as error:
        listed = [words for words, shows in EXCEPTIONS.items() if words in str(error) and shows(reader)]
        assert listed, error
        return listed[0]

    theirs = {key: flattened(value_of(field)) for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    assert repr({key: flattened(value) for key, value in info.metadata.items()}) == repr(theirs)
    loaded = headrace.load(path, framework="numpy")
    assert {name: (entry.dtype, entry.shape, loaded[name].tobytes()) for name, entry in info.tensors.items()} == {
        tensor.name: (tensor.tensor_type.name, tuple(tensor.shape[::-1]), np.asarray(tensor.data).tobytes())
        for tensor in reader.tensors
    }
    return "equal"


def test_what_the_package_reads_of_damaged_files_is_read_alike_or_is_a_listed_exception(tmp_path):
    outcomes = Counter()
    path = tmp_path / "model.gguf"
    for tensors in (TENSORS, []):
        content = write_raw(path, tensors, ENTRIES).read_bytes()
        header_size = int(Reader(path).data_offset)
        for variant in variants(content, header_size if tensors else 0):
            path.unlink()  # some file systems flush a file that is truncated in place
            path.write_bytes(variant)
            outcomes[compare(path)] += 1
    print(outcomes)
    assert outcomes.keys() == {"equal", "the package refuses", "Q8_1, whose size the package has wrong", *EXCEPTIONS}
    assert outcomes["equal"] > 300
