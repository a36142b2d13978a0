"""Coded audio that poses as PCM is never coded as samples, and real audio is not taken for it."""

import io

import numpy as np
import pytest
import soundfile
from stand_in import rebuilt, sound, take_apart

from nnlpzip.errors import InputError
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.settings import LOSSLESS

N_ROWS = 4096
BURST_WORDS = 1024
SYNCS = {
    "a DTS": (16, [0x7FFE, 0x8001, 0xFC3C]),
    "14-bit DTS": (16, [0x1FFF, 0xE800, 0x07F1]),
    "IEC 61937": (16, [0xF872, 0x4E1F, 0x0001]),
    "20-bit SMPTE 337": (20, [0x6F872, 0x54E1F, 0x0003C]),
    "24-bit SMPTE 337": (24, [0x96F872, 0xA54E1F, 0x00005C]),
}


def bursts(name: str, n_channels: int = 2) -> np.ndarray:
    """As the top bits of 32, with no silence between them."""
    n_bits, sync = SYNCS[name]
    words = np.random.default_rng(0).integers(0, 1 << n_bits, N_ROWS * n_channels, np.uint32)
    words.reshape(-1, BURST_WORDS)[:, : len(sync)] = sync
    return (words << 32 - n_bits).view(np.int32).reshape(-1, n_channels)


def dop() -> np.ndarray:
    markers = np.where(np.arange(N_ROWS) % 2, 0xFA, 0x05)[:, None]
    return (markers << 24 | np.random.default_rng(0).integers(0, 1 << 16, (N_ROWS, 2)) << 8).astype("u4").view("i4")


def music(n_rows: int, n_channels: int = 2) -> np.ndarray:
    return (sound(n_rows, n_channels) * 2**31).astype(np.int32)


def written(words: np.ndarray, file_format="WAV", subtype="PCM_24") -> bytes:
    stream = io.BytesIO()
    soundfile.write(stream, words / 2**31 if subtype == "FLOAT" else words, 48000, subtype, format=file_format)
    return stream.getvalue()


@pytest.mark.parametrize("name", [*SYNCS, "DoP"])
@pytest.mark.parametrize("kind", ["WAV", "WAV FLOAT", "WAV PCM_32", "AIFF", "CAF", "W64", "FLAC", "PAF"])
@pytest.mark.parametrize("pipe", [False, True])
def test_a_bitstream_is_stored_exactly(name, kind, pipe):
    with pytest.raises(StoreExactly, match=name):
        take_apart(written(dop() if name == "DoP" else bursts(name), *kind.split()), pipe=pipe)


@pytest.mark.parametrize("name", ["a DTS", "14-bit DTS", "IEC 61937"])
def test_either_byte_order(name):
    words = (bursts(name) >> 16).astype(np.int16)
    for values in (words, words.byteswap()):
        with pytest.raises(StoreExactly, match=name):
            take_apart(written(values, subtype="PCM_16"))


@pytest.mark.parametrize("name", ["a DTS", "20-bit SMPTE 337", "DoP"])
@pytest.mark.parametrize("n_channels", [1, 2])
@pytest.mark.parametrize("pipe", [False, True])
def test_late_and_in_only_some_channels(name, n_channels, pipe):
    words = music(70001 + N_ROWS, 6)
    words[70001:, 2 : 2 + n_channels] = dop()[:, :n_channels] if name == "DoP" else bursts(name, n_channels)
    with pytest.raises(StoreExactly, match=name):
        take_apart(written(words), pipe=pipe)


def test_too_late_on_a_pipe_it_is_an_error_unless_lossless(monkeypatch):
    monkeypatch.setattr("nnlpzip.filetypes.audio.wav_pipe.PROBE_BYTES", 600)
    data = written(np.concatenate([music(1000), bursts("a DTS")]))
    with pytest.raises(InputError, match=r"part way through.*DTS"):
        take_apart(data, pipe=True)
    assert rebuilt(data, pipe=True, target=LOSSLESS) == data


def test_sound_is_not_mistaken():
    time = np.arange(1 << 18)
    noise = np.random.default_rng(0).integers(-(2**31), 2**31, len(time), np.int32)
    noise[1000:1002] = bursts("IEC 61937")[0]  # Once, by chance.
    square = np.where(time // 50 % 2, 0x7FFE0000, -0x7FFF0000).astype(np.int32)
    sweep = (np.cos(np.pi * time**2 / (2 * len(time))) * 2**30).astype(np.int32)
    for words in (noise, square, sweep, np.stack([square, -square - 0x10000], 1)):
        assert np.array_equal(take_apart(written(words))[1][1][1], words >> 8)
