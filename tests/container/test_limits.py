"""Each limit of docs/limits.md is refused by a process that may take only 2 GB."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import zstandard
from forging import frame_declaring, stream_of

import nnlpzip
from nnlpzip import limits
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.container.bodies import MemberEnd, MemberStart
from nnlpzip.container.records import SIGNATURE, Type

MEMORY_CAP = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))"


def fields(*values: int | bytes) -> bytes:
    writer = Writer()
    for value in values:
        writer.varint(value) if isinstance(value, int) else writer.sized(value)
    return bytes(writer)


def stored_member(body: bytes) -> bytes:
    return stream_of((Type.MEMBER, MemberStart(2).pack()), (Type.BYTES, body), (Type.END, MemberEnd().pack()))


def npy_header(shape: tuple[int, ...]) -> bytes:
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


def check_refusals(spawn, command: list[str], cases: dict[str, tuple[bytes, str]]) -> None:
    for name, (contents, _) in cases.items():
        Path(name).write_bytes(contents)
    process = spawn(*command, *cases, setup=MEMORY_CAP)
    lines = process.communicate(timeout=60)[1].decode().splitlines()
    assert (process.returncode, len(lines)) == (1, len(cases)), lines
    for line, (name, (_, message)) in zip(lines, cases.items(), strict=True):
        assert line.startswith(f"nnlpzip: {name}: ") and message in line


@pytest.mark.parametrize("command", [["d", "-c"], ["t"]])
def test_small_files_that_declare_too_much(work, spawn, command):
    huge_type = json.dumps({"fields": [], "itemsize": limits.MAX_ITEM_BYTES + 1}).encode()
    cases = {
        "size": (stream_of(frame_declaring((1 << 30, 1 << 30), (8, 8))), "the array's size in bytes"),
        "frame": (stream_of(frame_declaring((1 << 40,))), "the number of values in a frame"),
        "frame-bytes": (stream_of(frame_declaring((1 << 20,), dtype="V4096")), "a frame's size in bytes"),
        "slab": (stream_of(frame_declaring((1 << 10, 1 << 30), (1 << 10, 8))), "a slab's size in bytes"),
        "rank": (stream_of(frame_declaring((1,) * 33)), "the number of dimensions"),
        "channels": (stream_of(frame_declaring((None, 1 << 30), (1, 8))), "the size of one row in bytes"),
        "item": (stream_of((Type.SAMPLES, fields(0, huge_type, 0))), "its type"),
        "type": (stream_of((Type.SAMPLES, fields(0, 1 << 40))), "the most allowed"),
        "name": (stream_of((Type.MEMBER, fields(2, 1 << 40))), "the most allowed"),
        "record": (SIGNATURE + fields(1 << 40, 0, 0, 0, 0, 0, 0), "its type or length is impossible"),
        "bytes": (stored_member(b"\1" + zstandard.compress(bytes(limits.MAX_PART_BYTES + 1))), "too many"),
        "model": (
            stream_of((Type.MODEL, bytes(limits.MAX_MODEL_BYTES + 1)), frame_declaring((1,))),
            "the model's size",
        ),
    }
    check_refusals(spawn, command, cases)


def test_inputs_that_declare_too_much(work, spawn):
    cases = {
        "size.npy": (npy_header((1 << 40,)) + bytes(64), "cut short"),
        "rank.npy": (npy_header((1,) * 33) + bytes(4), "the number of dimensions"),
        "header.safetensors": (struct.pack("<Q", 1 << 31) + b'{"a":' + bytes(64), "damaged safetensors"),
    }
    check_refusals(spawn, ["c", "-c"], cases)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ([], npy_header((1 << 40,)) + bytes(64), "ends in the middle"),
        ([], npy_header((1 << 30, 1 << 30)), "the limit is"),
        (["--raw", "f64", "--channels", 1 << 24], bytes(64), "the limit is"),
        (["--model", "/dev/zero"], b"", "the limit is"),
    ],
    ids=["short", "size", "channels", "model"],
)
def test_pipes_that_declare_too_much(work, spawn, options, data, message):
    process = spawn("c", "-o", "a.nlz", *options, setup=MEMORY_CAP)
    assert message in process.communicate(data, timeout=60)[1].decode()
    assert process.returncode == 1
    assert not list(work.glob("a.nlz*"))


def test_the_array_interface_refuses_before_it_allocates():
    with pytest.raises(nnlpzip.CorruptError, match="frames are missing"):
        nnlpzip.decompress(stream_of(frame_declaring((1 << 40,), (1 << 20,))))
    for values in (np.broadcast_to(np.float32(0), (1 << 25, 1 << 25)), np.zeros((1,) * 33), np.zeros(0, "V20000000")):
        with pytest.raises(nnlpzip.LimitError, match="the limit is"):
            nnlpzip.compress(values)
