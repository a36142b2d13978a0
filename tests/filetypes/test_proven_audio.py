"""Bytes are coded as samples only if their place and type are certain, and the file can be made again."""

import io
import struct

import numpy as np
import pytest
import soundfile
from stand_in import Pipe, cut_to, off_by, read_whole, rebuilt, sound, take_apart

from nnlpzip.filetypes import registry
from nnlpzip.filetypes.audio import libsndfile
from nnlpzip.filetypes.base import Intake, StoreExactly
from nnlpzip.settings import LOSSLESS, Target
from nnlpzip.system.streams import Source

ID3 = b"ID3\3\0\0\0\0\0\x0dTIT2\0\0\0\3\0\0\0hi"
ID3_WITH_FOOTER = b"ID3\4\0\x10\0\0\0\0" + b"3DI\4\0\x10\0\0\0\0"
ID3V1 = b"TAG".ljust(128)
GUID_TAIL = bytes.fromhex("00001000800000aa00389b71")
W64_TAIL = bytes.fromhex("f3acd3118cd100c04f8edb8a")


def written(file_format: str, subtype="PCM_16", values=None) -> bytes:
    stream = io.BytesIO()
    soundfile.write(stream, sound(3000) if values is None else values, 8000, subtype, format=file_format)
    return stream.getvalue()


def values_of(data: bytes, **options) -> np.ndarray:
    return next(part[1] for part in take_apart(data, **options)[1] if not isinstance(part, bytes))


def riff(*chunks: bytes) -> bytes:
    body = b"WAVE" + b"".join(chunks)
    return b"RIFF" + struct.pack("<I", len(body)) + body


def chunk(name: bytes, body: bytes) -> bytes:
    return name + struct.pack("<I", len(body)) + body


def extensible(tag: int, width: int, guid_tail: bytes = GUID_TAIL) -> bytes:
    fields = (0xFFFE, 2, 8000, 16000 * width, 2 * width, 8 * width, 22, 8 * width, 3, tag)
    return struct.pack("<HHIIHHHHII", *fields) + guid_tail


def wave64(fmt: bytes, *runs: bytes) -> bytes:
    chunks = [(b"fmt ", fmt), *((b"data", run) for run in runs)]
    body = b"".join(name + W64_TAIL + struct.pack("<Q", 24 + len(data)) + data for name, data in chunks)
    return written("W64")[:16] + struct.pack("<Q", 40 + len(body)) + b"wave" + W64_TAIL + body


def ape_tag() -> bytes:
    item = struct.pack("<II", 5, 0) + b"Title\0Hello"
    header, footer = (struct.pack("<8sIIII8x", b"APETAGEX", 2000, len(item) + 32, 1, f << 28) for f in (0xA, 0x8))
    return header + item + footer


def with_rate(flac: bytes, rate: int) -> bytes:
    return flac[:18] + (rate << 4 | flac[20] & 15).to_bytes(3) + flac[21:]


def with_length(flac: bytes, n_rows: int) -> bytes:
    """And with no MD5."""
    return flac[:22] + n_rows.to_bytes(4) + bytes(16) + flac[42:]


def voc_in_two_blocks() -> bytes:
    header = written("VOC")[:26]
    first = struct.pack("<IBBH4x", 8000, 16, 2, 4) + bytes(range(200))
    return header + b"\x09" + len(first).to_bytes(3, "little") + first + b"\2\xc8\0\0" + bytes(range(200)) + b"\0"


FLAC = written("FLAC")
FMT = chunk(b"fmt ", extensible(1, 2))
DATA = chunk(b"data", bytes(range(200)))
UNPROVEN = {
    "several blocks": voc_in_two_blocks(),
    "several chunks": riff(FMT, DATA, chunk(b"JUNK", b"ab"), DATA),
    "a list of several": riff(FMT, chunk(b"LIST", b"wavl" + DATA + chunk(b"slnt", b"\1\0\0\0") + DATA)),
    "2 data chunks": wave64(extensible(1, 2), bytes(80), bytes(80)),
    "one after another": written("MPC2K"),
    "unknown format": riff(chunk(b"fmt ", extensible(1, 2, bytes(12))), DATA),
    "GUID": wave64(extensible(1, 2, bytes(12)), bytes(80)),
    "already compressed": wave64(extensible(0x92, 2), bytes(80)),
    "chunk 'mark'": written("CAF", "ALAC_16").replace(b"pakt", b"mark" + bytes(8) + b"pakt"),
    "768000 Hz": with_rate(FLAC, 768000),
    "78125 Hz": with_rate(FLAC, 78125),
    "MD5": FLAC[:30] + bytes([FLAC[30] ^ 1]) + FLAC[31:],
}


@pytest.mark.parametrize("reason", UNPROVEN)
def test_what_is_not_proven_is_stored_exactly(reason):
    with pytest.raises(StoreExactly, match=reason):
        take_apart(UNPROVEN[reason])


@pytest.mark.parametrize("pipe", [False, True])
def test_tags_after_samples_of_no_size_are_not_samples(pipe):
    data = b"RIFF\xff\xff\xff\xffWAVE" + FMT + b"data\0\0\xff\x7f" + bytes(400) + chunk(b"LIST", b"INFO")
    with pytest.raises(StoreExactly, match="no declared size"):
        take_apart(data, pipe=pipe)


def test_every_sample_must_be_where_libsndfile_reads_it(monkeypatch):
    read = libsndfile.Recording.read
    data = written("AIFF", values=sound(300000, 1))
    monkeypatch.setattr(libsndfile.Recording, "read", lambda self, n, **how: read(self, n, **how) * (n > 100000))
    with pytest.raises(StoreExactly, match="do not lie where"):
        take_apart(data)


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
def test_extensible_wave64_floats_are_floats(dtype):
    values = sound().astype(dtype)
    data = wave64(extensible(3, values.itemsize), values.tobytes())
    assert np.array_equal(values_of(data), values)
    assert rebuilt(data) == data
    assert np.array_equal(soundfile.read(io.BytesIO(rebuilt(data, cut_to(10))))[0], values[:10])


def test_bytes_after_nist_samples_are_not_samples():
    assert rebuilt(written("NIST") + b"a signature.", off_by(5)).endswith(b"a signature.")


@pytest.mark.parametrize("tail", [ape_tag(), ape_tag() + ID3V1, ID3V1], ids=["ape", "both", "id3v1"])
@pytest.mark.parametrize("flac", [FLAC, with_length(FLAC, 0)], ids=["known", "unknown length"])
def test_tags_after_a_flac_are_kept(flac, tail):
    assert rebuilt(flac + tail) == FLAC + tail


@pytest.mark.parametrize(
    "data",
    [FLAC + FLAC, FLAC + b"\0", FLAC + b"notes" + ID3V1, with_length(FLAC, 2999), with_length(FLAC, 0) + FLAC],
    ids=["second stream", "zero", "before a tag", "more samples", "unknown length"],
)
def test_anything_else_after_a_flac_is_never_dropped(data):
    with pytest.raises(StoreExactly):
        take_apart(data)


@pytest.mark.parametrize("file_format", ["WAV", "AIFF", "FLAC"])
@pytest.mark.parametrize("tags", [ID3, ID3 + ID3], ids=["one", "two"])
@pytest.mark.parametrize("pipe", [False, True])
def test_a_recording_behind_id3_tags(file_format, tags, pipe):
    data = written(file_format)
    assert np.array_equal(values_of(tags + data, pipe=pipe), values_of(data))
    assert rebuilt(tags + data, pipe=pipe) == tags + data


def test_a_cut_wav_keeps_its_id3_tag():
    data = written("WAV")
    assert rebuilt(ID3_WITH_FOOTER + data, cut_to(7), pipe=True) == ID3_WITH_FOOTER + rebuilt(data, cut_to(7))


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("target", [LOSSLESS, Target()], ids=["lossless", "lossy"])
def test_verbatim_is_claimed_only_for_the_same_bytes(pipe, target):
    wav = written("WAV")
    whole = [wav, ID3 + wav, written("AIFF"), written("W64")]
    others = [wav[:1001], wav[:44], wav[:40] + b"\xff" * 4 + wav[44:], with_length(FLAC, 0), written("CAF", "ALAC_16")]
    for data in whole + others:
        intake = Intake(lambda name: target)
        with Source((Pipe if pipe else io.BytesIO)(data)) as source:
            for part in registry.split(source, None, intake)[1]:
                if not isinstance(part, bytes):
                    read_whole(part)
        assert intake.verbatim or data not in whole
        assert not intake.verbatim or rebuilt(data, pipe=pipe, target=target) == data
