import io
import struct

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile
from stand_in import cut_to, decoded, off_by, rebuilt, restored, sound, take_apart

from nnlpzip.container.parts import ArraySpec, DecodedArray
from nnlpzip.errors import InputError
from nnlpzip.filetypes.audio.wav_header import WavHeader
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.registry import split
from nnlpzip.settings import LOSSLESS
from nnlpzip.system.streams import Source

TRAILER = b"LIST" + struct.pack("<I", 13) + b"INFOINAM\1\0\0\0x\0"


def written(subtype="PCM_16", file_format="WAV", endian="FILE", n_channels=2) -> bytes:
    stream = io.BytesIO()
    soundfile.write(stream, sound(n_channels=n_channels), 8000, subtype, endian, file_format)
    return stream.getvalue()


def made(samples: bytes, width=2, n_bits=None, *, size=None, before=b"", after=b"", tag=1) -> bytes:
    """A mono file. With `size`, the header is that of a writer that does not know the length."""
    fmt = b"fmt " + struct.pack("<IHHIIHH", 16, tag, 1, 8000, 8000 * width, width, n_bits or 8 * width)
    head = b"WAVE" + before + fmt + b"data" + struct.pack("<I", len(samples) if size is None else size)
    body = samples + bytes(len(samples) % 2) + after if size is None else samples
    riff_size = len(head) + len(body) if size is None else min(len(head) + size, 0xFFFFFFFF)
    return b"RIFF" + struct.pack("<I", riff_size) + head + body


RAMP = np.arange(-1000, 1001, dtype="<i2")


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize(
    ("file_format", "endian"), [("WAV", "FILE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")]
)
@pytest.mark.parametrize("pipe", [False, True])
def test_samples_are_those_of_libsndfile_and_the_file_returns(subtype, file_format, endian, pipe):
    data = written(subtype, file_format, endian, n_channels=3)
    array, values = take_apart(data, pipe=pipe)[1][1]
    scale = 1 if values.dtype.kind == "f" else 2.0 ** (8 * (array.spec.sample_bytes or values.itemsize) - 1)
    assert np.array_equal(values / scale - (subtype == "PCM_U8"), soundfile.read(io.BytesIO(data))[0])
    assert array.spec.sample_rate == 8000
    assert rebuilt(data, pipe=pipe) == rebuilt(data, pipe=pipe, to_pipe=True) == data


@pytest.mark.parametrize("width", [3, 5, 6, 7, 8])
def test_wide_samples_reach_full_scale(width):
    numbers = [-(1 << 8 * width - 1), (1 << 8 * width - 1) - 1, -1, 0, 0x1234, -0x654321]
    data = made(b"".join(number.to_bytes(width, "little", signed=True) for number in numbers), width)
    assert take_apart(data)[1][1][1].tolist() == numbers
    assert rebuilt(data) == data


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("before", [b"bext\3\0\0\0abc\0", b"bext\3\0\0\0abc"], ids=["padded", "unpadded"])
def test_other_chunks_survive_lossy_coding(pipe, before):
    data = made(RAMP.tobytes(), before=before, after=TRAILER)
    result = rebuilt(data, off_by(3), pipe=pipe)
    start = data.index(b"data") + 8
    assert (result[:start], result[start + RAMP.nbytes :]) == (data[:start], TRAILER)
    assert np.abs(np.frombuffer(result, "<i2", RAMP.size, start) - RAMP).max() == 3


@pytest.mark.parametrize("pipe", [False, True])
def test_padding_bits_stay_zero(pipe):
    result = wavfile.read(io.BytesIO(rebuilt(made((RAMP << 4).tobytes(), n_bits=12), off_by(40), pipe=pipe)))[1]
    assert not np.any(result & 15)
    assert np.abs(result - (RAMP << 4)).max() == 32


@pytest.mark.parametrize("pipe", [False, True])
def test_padding_bits_that_are_in_use_are_kept(pipe):
    data = made(RAMP.tobytes(), n_bits=12)
    assert rebuilt(data, pipe=pipe) == data


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x7FFFEFFC, 0x80000000, 0])
@pytest.mark.parametrize("pipe", [False, True])
def test_unknown_length_is_read_to_the_end_and_gets_true_sizes(size, pipe):
    data = made(RAMP.tobytes(), size=size)
    assert rebuilt(data, pipe=pipe) == made(RAMP.tobytes())
    assert rebuilt(data, pipe=True, to_pipe=True) == rebuilt(data, target=LOSSLESS) == data


def test_an_empty_recording_does_not_swallow_its_last_chunk():
    data = made(b"", after=TRAILER)
    assert take_apart(data, pipe=True)[1][1][1].size == 0
    assert rebuilt(data, pipe=True) == data


def test_a_recording_cut_short():
    data = made(RAMP.tobytes(), after=TRAILER)[: 44 + 1001]
    assert rebuilt(data) == data
    assert rebuilt(data, pipe=True) == made(RAMP[:500].tobytes())


@pytest.mark.parametrize("to_pipe", [False, True])
@pytest.mark.parametrize(("n_before", "n_after"), [(11, 4), (10, 5), (11, 5)])
def test_a_cut_has_true_sizes_and_padding(n_before, n_after, to_pipe):
    data = made(bytes(range(n_before)), 1, after=TRAILER)
    assert rebuilt(data, cut_to(n_after), to_pipe=to_pipe) == made(bytes(range(n_after)), 1, after=TRAILER)


@pytest.mark.parametrize(("file_format", "endian"), [("RF64", "FILE"), ("WAV", "BIG")])
@pytest.mark.filterwarnings("ignore:Chunk")
def test_a_cut_of_other_kinds_opens(file_format, endian):
    data = written("FLOAT", file_format, endian)
    assert np.array_equal(wavfile.read(io.BytesIO(rebuilt(data, cut_to(77))))[1], sound()[:77].astype("f4"))


def test_a_piped_recording_past_4_gib_becomes_rf64():
    file_format, parts = take_apart(made(RAMP.tobytes(), size=0xFFFFFFFF), pipe=True)
    huge = DecodedArray(ArraySpec(RAMP.dtype, (3 << 30,)), iter(()))
    data = restored(file_format, iter([next(decoded(parts)), huge]), to_pipe=True)
    header = WavHeader.parse(lambda n_bytes: data[:n_bytes])
    assert header.is_rf64
    assert header.sizes == ((6 << 30) + len(data) - 8, 6 << 30)


def test_a_size_that_wrapped_past_4_gib(tmp_path):
    with (tmp_path / "long.wav").open("wb") as stream:
        stream.write(made(RAMP.tobytes()))
        stream.truncate(stream.tell() + (1 << 32))  # Sparse.
    with Source.open(tmp_path / "long.wav") as source:
        _, parts = split(source)
        next(parts)
        assert next(parts).spec.shape == ((1 << 31) + RAMP.size,)


def test_compressed_samples_are_stored_exactly():
    with pytest.raises(StoreExactly, match="already compressed"):
        take_apart(written("ULAW"), pipe=True)


@pytest.mark.parametrize(("width", "n_bits"), [(4, 24), (4, 16), (2, 17)])
def test_samples_that_readers_disagree_on_are_stored_exactly(width, n_bits):
    with pytest.raises(StoreExactly, match="ambiguous"):
        take_apart(made(RAMP.tobytes(), width, n_bits))


def test_a_row_size_of_zero_follows_from_the_bits():
    assert np.array_equal(take_apart(made(RAMP.tobytes(), 0, 16))[1][1][1], RAMP)


@pytest.mark.parametrize("data", [made(b"")[:30], made(b"", 0), made(b"", 3, tag=3)])
def test_a_damaged_header_is_refused(data):
    with pytest.raises(InputError, match="damaged WAV"):
        take_apart(data)
