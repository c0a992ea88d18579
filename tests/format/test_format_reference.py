"""The catalogue against the safetensors package: the same verdict and, for a valid file, the same contents."""

import json
import math
import random
import struct

import pytest
import safetensors
from format_probe import damage, json_values, run_probe, seeded
from hypothesis import given, settings
from hypothesis import strategies as st

probe = pytest.fixture(scope="module")(run_probe)

NAMES_BY_BITS = {
    4: "F4",
    6: "F6_E2M3 F6_E3M2",
    8: "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
    16: "I16 U16 F16 BF16",
    32: "I32 U32 F32",
    64: "C64 F64 I64 U64",
}
BITS = {name: bits for bits, names in NAMES_BY_BITS.items() for name in names.split()}


def contents(catalogue):
    found = {}
    for tensor in catalogue["tensors"]:
        with open(tensor["path"], "rb") as file:
            file.seek(tensor["offset"])
            found[tensor["name"]] = {
                "dtype": tensor["dtype"],
                "shape": tensor["shape"],
                "data": file.read(tensor["size"]),
            }
    assert len(found) == len(catalogue["tensors"])
    return found


def agree(probe, header, data_size):
    """Returns whether both took the file."""
    blob = struct.pack("<Q", len(header)) + header + random.Random(0).randbytes(data_size)
    path = probe.write(blob)
    answer = probe.ask("open", path)
    try:
        metadata = safetensors.safe_open(path, "numpy").metadata()
    except safetensors.SafetensorError:
        assert answer["error"].startswith(f"{path}: "), header
        return False
    assert "value" in answer, header
    catalogue = answer["value"]
    assert not catalogue["warned"]
    assert contents(catalogue) == dict(safetensors.deserialize(blob))
    if metadata is None:
        assert catalogue["metadata"] is None
    else:
        assert sorted(map(tuple, catalogue["metadata"])) == sorted(metadata.items())
    ranges = [(tensor["offset"], tensor["size"]) for tensor in catalogue["tensors"]]
    assert ranges == sorted(ranges)
    return True


FIELDS = "'dtype':'U8','shape':[4],'data_offsets':[0,4]"
A = f"'a':{{{FIELDS}}}"
EMPTY = "'e':['U8',[0],[4,4]]"


def after_a(shape, offsets="0,0", dtype="U8"):
    """A second entry as the reference writes it, for which the reader has a shorter way."""
    return f"{{{A},'e':{{'dtype':'{dtype}','shape':[{shape}],'data_offsets':[{offsets}]}}}}"


# Each header goes with four bytes of data, and ' stands for ".
ACCEPTED = [
    f"{{{A}}}",
    f" \t\r\n{{{A}}} \n",
    f"{{'a':['F64',[5],[9,4]],{A}}}",
    f"{{'a':['U8',[{2**64 - 1},4],[0,4]],{A}}}",
    f"{{'__metadata__':null,{A}}}",
    f"{{{A},'__metadata__':{{}}}}",
    f"{{{A},'__metadat\\u0061__':{{'k':'1','k':'2\\u0000','':''}}}}",
    f"{{'a':{{'x':[{{'dtype':1e308}}],{FIELDS},'x':-0}}}}",
    f"{{'a':{{{FIELDS},'x':{'[' * 125}{']' * 125}}}}}",
    "{'a':{'d\\u0074ype' : '\\u00558' , 'data_offsets' : [ 0 , 4 ] , 'shape' : [ 4 ] } }",
    "{'':['F32',[],[0,4]]}",
    "{'a\\u0000b':['BOOL',[1],[0,1]],'a\\u0000c':['I16',[1],[1,3]],'\\ud83d\\ude00é\x7f':['F4',[2,1],[3,4]]}",
    "{'a':[{'U8':null},[4],[0,4]]}",
    f"{{'a':['F32',[{','.join('1' * 1001)}],[0,4]]}}",
    f"{{{EMPTY},'f':['U8',[0],[4,4]],{A},'g':['F32',[0],[0,0]]}}",
    f"{{{A},'e':['U8',[0,{2**64 - 1}],[0,0]]}}",
    f"{{{A},'e':['U8',[0,{2**40},{2**40}],[0,0]]}}",
    *map(after_a, ["0", "3,0,10", "0,1,2,3,4,5,6,7", "0,1,2,3,4,5,6,7,8", f"0,{10**19 - 1}", f"0,{2**64 - 1}"]),
    after_a("0", "4,4", "I8"),
]
REJECTED = [
    *map(after_a, ["", "00", "0,01", "0,", ",0", "0,1.0", "0,1e1", f"0,{2**64}", f"0,{10**20}"]),
    *(after_a("0", offsets) for offsets in ["0", "0,", "04,4", "4,04", "4,4,4", f"{2**64},{2**64}"]),
    *(after_a("0", dtype=dtype) for dtype in ["U", "U88"]),
    "",
    "[]",
    "{}",
    f"{{{A}}}\0",
    f"\ufeff{{{A}}}",
    f"{{{A},}}",
    f"{{{A},'b':{{{FIELDS}}}}}",
    f"{{{A},'a':['U8',[2],[0,2]]}}",
    f"{{'a':['XX',[4],[0,4]],{A}}}",
    f"{{'a':1,{A}}}",
    f"{{{A},'e':['U8',[0],[2,2]]}}",
    f"{{{A},'e':['U8',[0],[5,5]]}}",
    f"{{{A},'e':['U8',[{2**40},{2**40},0],[0,0]]}}",
    f"{{{A},'e':['U8',[0,{2**64}],[0,0]]}}",
    f"{{{A},'e':['U8',[0,{10**20}],[0,0]]}}",
    f"{{{A},'e':['U8',[-0],[0,0]]}}",
    f"{{{A},'__metadata__':null,'__metadata__':null}}",
    *(f"{{{A},'__metadata__':{value}}}" for value in ["[]", "{'k':1}", "{'k':null}", "{'k':{}}", "{'k':1,'k':''}"]),
    f"{{'a':{{'dtype':'U8',{FIELDS}}}}}",
    *(f"{{'a':{{{FIELDS},'x':{value}}}}}" for value in ["1e999", "NaN", "'\\ud800'", "01", "[" * 126 + "]" * 126]),
    *(f"{{'a':['U8',[{dimension}],[0,4]]}}" for dimension in ["4.0", "4e0", "-4", "04", "'4'", "5"]),
    *(f"{{'a':[{dtype},[4],[0,4]]}}" for dtype in ["'u8'", "4", "{}", "{'U8':{}}", "{'U8':null,'U8':null}"]),
    *(f"{{'a':['U8',{rest}]}}" for rest in ["[4]", "[4],[0,4],1", "[4],[0,4,4]", "[3],[1,4]", "[5],[0,5]"]),
    "{'\\udc00':['U8',[4],[0,4]]}",
    "{'a':['F6_E2M3',[6],[0,4]]}",
]


@pytest.mark.parametrize("header", ACCEPTED + REJECTED, ids=lambda header: ascii(header)[-60:])
def test_edge_cases_get_the_reference_verdict(probe, header):
    assert agree(probe, header.replace("'", '"').encode(), 4) == (header in ACCEPTED)


def test_a_file_may_hold_nothing(probe):
    assert agree(probe, b"{}", 0)


@pytest.mark.parametrize("dtype", BITS)
def test_every_dtype_has_the_reference_width(probe, dtype):
    assert agree(probe, json.dumps({"a": [dtype, [8], [0, BITS[dtype]]]}).encode(), BITS[dtype])


@st.composite
def files(draw):
    """Mostly valid ones, in every form that an entry can take."""
    members = []
    end = 0
    for name in draw(st.lists(st.text(max_size=10), max_size=6)):
        dtype = draw(st.sampled_from(sorted(BITS)))
        shape = draw(st.lists(st.integers(0, 4), max_size=3))
        begin, end = end, end + math.prod(shape) * BITS[dtype] // 8
        fields = [("dtype", dtype), ("shape", shape), ("data_offsets", [begin, end])]
        if draw(st.booleans()):
            members.append((name, [value for _, value in fields]))
        else:
            unknown = draw(st.lists(st.tuples(st.text(max_size=2), json_values), max_size=1))
            members.append((name, dict(draw(st.permutations(fields + unknown)))))
    if draw(st.booleans()):
        members.append(("__metadata__", draw(st.none() | st.dictionaries(st.text(), st.text(), max_size=3))))
    style = {"ensure_ascii": draw(st.booleans()), "separators": draw(st.sampled_from([(",", ":"), (" ,\n", " : ")]))}
    pairs = [
        f"{json.dumps(key, **style)}:{json.dumps(value, **style)}" for key, value in draw(st.permutations(members))
    ]
    return f"{{{','.join(pairs)}}}".encode(), end


@settings(seeded, max_examples=300)
@given(file=files())
def test_generated_files_read_as_the_reference_reads_them(probe, file):
    agree(probe, *file)


def test_damaged_headers_get_the_reference_verdict(probe):
    rng = random.Random(2)
    samples = [header.replace("'", '"').encode() for header in ACCEPTED if len(header) < 200]
    verdicts = [agree(probe, damage(rng.choice(samples), rng), 4) for _ in range(6000)]
    assert 100 < sum(verdicts) < 5000


def test_shards_that_transformers_wrote_hold_what_the_reference_finds(probe, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=64, n_positions=16)
    transformers.GPT2Model(config).save_pretrained(tmp_path, max_shard_size="8KB")
    shards = list(tmp_path.glob("*.safetensors"))
    assert len(shards) > 2

    catalogue = probe.ask("open", tmp_path)["value"]
    assert contents(catalogue) == {n: t for shard in shards for n, t in safetensors.deserialize(shard.read_bytes())}
    assert not catalogue["warned"]
