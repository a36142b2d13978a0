import hashlib
import io
import struct

import numpy as np
import pytest
import soundfile
from stand_in import cut_to, off_by, rebuilt, sound, take_apart

from nnlpzip.errors import InputError
from nnlpzip.filetypes.audio.libsndfile import SUBTYPES
from nnlpzip.filetypes.base import StoreExactly

FORMATS = ["AIFF", "AU", "AVR", "CAF", "FLAC", "HTK", "IRCAM", "MAT4", "MAT5", "MPC2K", "NIST", "PAF", "PVF", "SVX"]
CASES = [
    (name, subtype)
    for name in (*FORMATS, "VOC", "W64")
    for subtype in soundfile.available_subtypes(name)
    if subtype in SUBTYPES
]


def written(tmp_path, file_format, subtype="PCM_16", values=None, endian="FILE", **tags) -> bytes:
    values = sound(3000, 1 if file_format in ("HTK", "SVX", "MPC2K") else 2) if values is None else values
    with soundfile.SoundFile(tmp_path / "in", "w", 8000, values.shape[1], subtype, endian, file_format) as file:
        for key, text in tags.items():
            setattr(file, key, text)
        file.write(values)
    return (tmp_path / "in").read_bytes()


def samples(data: bytes, dtype="float64") -> np.ndarray:
    return soundfile.read(io.BytesIO(data), dtype=dtype)[0]


@pytest.mark.parametrize(("file_format", "subtype"), CASES)
def test_every_lossless_format(tmp_path, file_format, subtype):
    data = written(tmp_path, file_format, subtype)
    assert rebuilt(data, pipe=True, to_pipe=True) == data
    kind, width = SUBTYPES[subtype]
    step, expected = (2.0**-10, 2.0**-10) if kind == "f" else (1, 2.0 ** (1 - 8 * width))
    assert np.abs(samples(rebuilt(data, off_by(step))) - samples(data)).max() == pytest.approx(expected, rel=1e-3)
    assert np.array_equal(samples(rebuilt(data, cut_to(1000))), samples(data)[:1000])


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
def test_the_byte_order_is_found_after_a_long_silence(tmp_path, endian):
    values = np.concatenate([np.zeros((70000, 1)), sound(100, 1)])
    data = written(tmp_path, "AIFF", values=values, endian=endian)
    assert np.array_equal(take_apart(data)[1][2][1], samples(data, "int16"))


@pytest.mark.parametrize(("file_format", "subtype"), [("AIFF", "PCM_24"), ("FLAC", "PCM_16"), ("CAF", "ALAC_16")])
@pytest.mark.parametrize("change", [off_by(2), cut_to(100)], ids=["lossy", "cut"])
def test_tags_survive(tmp_path, file_format, subtype, change):
    data = written(tmp_path, file_format, subtype, title="Dawn", artist="A wren")
    with soundfile.SoundFile(io.BytesIO(rebuilt(data, change))) as file:
        assert (file.title, file.artist) == ("Dawn", "A wren")


def test_chunks_after_the_samples_are_not_samples(tmp_path):
    chunk = b"ANNO" + struct.pack(">I", 16) + b"kept as it was  "
    aiff = written(tmp_path, "AIFF") + chunk
    aiff = b"FORM" + struct.pack(">I", len(aiff) - 8) + aiff[8:]
    assert rebuilt(aiff, off_by(5)).endswith(chunk)
    chunk = b"junk\xf3\xac\xd3\x11\x8c\xd1\0\xc0\x4f\x8e\xdb\x8a" + struct.pack("<Q", 32) + b"12345678"
    assert rebuilt(written(tmp_path, "W64") + chunk, off_by(5)).endswith(chunk)
    with pytest.raises(StoreExactly, match="more than the samples"):
        take_apart(written(tmp_path, "MAT5") + b"another variable")


def test_twelve_bit_aiff_keeps_its_padding(tmp_path):
    data = written(tmp_path, "AIFF", values=(sound() * 2000).astype(np.int16) << 4)
    result = samples(rebuilt(data, off_by(20)), "int16")
    assert not np.any(result & 15)
    assert np.abs(result - samples(data, "int16")).max() == 16


@pytest.mark.parametrize(("file_format", "subtype"), [("AIFF", "ULAW"), ("CAF", "ALAC_24"), ("AU", "G721_32")])
def test_what_cannot_be_written_again_is_stored_exactly(tmp_path, file_format, subtype):
    with pytest.raises(StoreExactly):
        take_apart(written(tmp_path, file_format, subtype, sound(n_channels=1)))


def block(kind: int, body: bytes) -> bytes:
    return bytes([kind]) + len(body).to_bytes(3) + body


def test_flac_keeps_its_blocks_and_gets_a_true_checksum_and_seek_table(tmp_path):
    plain = written(tmp_path, "FLAC", values=sound(20000))
    table = struct.pack(">QQHQQH", 0, 0, 4096, 9000, 12345, 4096)
    application, id3, id3v1 = block(2, b"test" + bytes(range(200))), b"ID3\3\0\0\0\0\0\4\0\0\0\0", b"TAG".ljust(128)
    data = id3 + plain[:42] + block(3, table) + application + plain[42:] + id3v1
    result = rebuilt(data, off_by(100))
    assert result.startswith(id3)
    assert result.endswith(id3v1)
    flac = result[len(id3) :]
    assert flac[82:].startswith(application)
    assert flac[26:42] == hashlib.md5(samples(flac, "int16").tobytes()).digest()
    first, offset, n_samples = struct.unpack_from(">QQH", flac, 46 + 18)
    frame = flac[flac.index(b"\xff\xf8", 82) + offset :]
    assert (first, n_samples, frame[:2], frame[4]) == (8192, 4096, b"\xff\xf8", 2)


def test_flac_of_unknown_length(tmp_path):
    known = written(tmp_path, "FLAC")
    assert rebuilt(known[:22] + bytes(20) + known[42:]) == known


def test_flac_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        take_apart(written(tmp_path, "FLAC", values=sound(20000))[:-3000])
