"""Audio and headerless samples as recorders and other programs really write them."""

import io
import json
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

import nnlpzip
from nnlpzip.container import payloads

pytestmark = pytest.mark.usefixtures("work")
TIME = np.arange(40000)[:, None]
SOUND = 0.7 * np.sin(TIME * [0.02, 0.05]) + np.random.default_rng(0).normal(0, 0.02, (len(TIME), 2))


def written(sound=SOUND, rate=8000, **options) -> bytes:
    stream = io.BytesIO()
    soundfile.write(stream, sound, rate, **{"format": "WAV", **options})
    return stream.getvalue()


def samples(data: bytes) -> np.ndarray:
    return soundfile.read(io.BytesIO(data), always_2d=True)[0]


def lowest_snr_db(original: np.ndarray, decoded: np.ndarray) -> float:
    pairs = [(original[at : at + 32768], decoded[at : at + 32768]) for at in range(0, len(original), 32768)]
    return min((10 * np.log10(a.var(0) / np.maximum(np.mean((b - a) ** 2, 0), 1e-300))).min() for a, b in pairs)


def there_and_back(cli, data: bytes, *options, pipe: bool = False) -> bytes:
    Path("TAKE.WAV").write_bytes(data)
    result = cli("c", "-f", "-o", "a.nlz", "-" if pipe else "TAKE.WAV", *options, stdin=data)
    assert result.code == 0, result.stderr
    assert cli("d", "-f", "a.nlz").code == 0
    return Path("a").read_bytes()


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize(
    "kind",
    [
        "WAV PCM_16 FILE",
        "WAV PCM_24 BIG",
        "WAVEX PCM_32 FILE",
        "RF64 FLOAT FILE",
        "FLAC PCM_24 FILE",
        "AIFF DOUBLE FILE",
    ],
)
def test_formats_come_back_within_the_default_promise(cli, kind, pipe):
    data = written(**dict(zip(("format", "subtype", "endian"), kind.split(), strict=True)))
    result = there_and_back(cli, data, pipe=pipe)
    with soundfile.SoundFile(io.BytesIO(result)) as file:
        assert f"{file.format} {file.subtype} {file.endian}" == kind
    assert 50 <= lowest_snr_db(samples(data), samples(result)) < 53
    assert Path("a.nlz").stat().st_size < SOUND.size


@pytest.mark.parametrize("target", [[], ["--snr", 20], ["--max-error", 3000], ["--bits", 2], ["--effort", "fast"]])
def test_clipped_pcm_does_not_wrap_around(cli, target):
    data = written(np.clip(3 * SOUND, -1, 1))
    assert 0 < np.abs(samples(there_and_back(cli, data, *target)) - samples(data)).max() < 1  # A wrap is off by 2.


def test_floats_above_one_and_ultrasound_are_neither_clipped_nor_filtered(cli):
    tone = np.sin(2 * np.pi * 60000 / 192000 * TIME)
    data = written(5 * SOUND + 0.1 * tone, 192000, subtype="FLOAT")
    result = samples(there_and_back(cli, data))
    assert result.max() > 3.5
    assert 2 * np.mean(result * tone, 0) == pytest.approx(2 * np.mean(samples(data) * tone, 0), rel=0.01)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32"])
def test_noise_hardly_grows(cli, subtype):
    data = written(np.random.default_rng(0).uniform(-1, 1, SOUND.shape), subtype=subtype)
    assert there_and_back(cli, data, "--lossless") == data
    assert Path("a.nlz").stat().st_size <= 1.001 * len(data) + 128


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0])
def test_a_pipe_of_unknown_length_gets_true_sizes(cli, size):
    data = written()
    piped = data[:4] + struct.pack("<I", min(size + 36, 0xFFFFFFFF)) + data[8:40] + struct.pack("<I", size) + data[44:]
    result = there_and_back(cli, piped, pipe=True)
    assert (result[:44], len(result)) == (data[:44], len(data))
    assert cli("d", "-c", "a.nlz").stdout == result
    assert cli("d", stdin=Path("a.nlz").read_bytes()).stdout == piped[:44] + result[44:]


@pytest.mark.parametrize("pipe", [False, True])
def test_other_chunks_and_a_recording_cut_short(cli, pipe):
    data, before, after = written(), b"bext\3\0\0\0abc\0", b"LIST\4\0\0\0INFO"
    body = data[8:12] + before + data[12:] + after
    whole = b"RIFF" + struct.pack("<I", len(body)) + body
    result = there_and_back(cli, whole, pipe=pipe)
    assert (result[:56], result[-12:], len(result)) == (whole[:56], after, len(whole))
    assert lowest_snr_db(samples(data)[:999], samples(there_and_back(cli, whole[:4055], pipe=pipe))) >= 50


@pytest.mark.parametrize("pipe", [False, True])
def test_bits_holds_for_the_file(cli, pipe):
    there_and_back(cli, written(), "--bits", 3, pipe=pipe)
    assert 2.9 <= 8 * Path("a.nlz").stat().st_size / SOUND.size <= 3


def test_bits_holds_on_a_long_pipe(cli, small_frames, monkeypatch):
    monkeypatch.setattr("nnlpzip.archive.pack.SHORT_PIPE_BYTES", 0)
    monkeypatch.setattr("nnlpzip.system.parallel.LIGHT_VALUES", 0)
    one, three = (cli("c", "--bits", 4, "-T", n_threads, stdin=written()).stdout for n_threads in (1, 3))
    assert one == three
    assert 3.6 <= 8 * len(one) / SOUND.size <= 4


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize(
    ("options", "dtype"), [("--raw f32 --channels 2", "<f4"), ("--raw f64be --shape 400,200", ">f8")]
)
def test_headerless_samples(cli, options, dtype, pipe):
    result = there_and_back(cli, SOUND.astype(dtype).tobytes(), *options.split(), "--max-error", 0.01, pipe=pipe)
    assert 0 < np.abs(np.frombuffer(result, dtype).astype("f8") - SOUND.astype(dtype).ravel()).max() <= 0.01


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (written(format="OGG"), "ffmpeg"),
        (written(format="MP3"), "ffmpeg"),
        (SOUND.tobytes(), "--raw f32"),
        (b"\x8eNZ\1", "already"),
    ],
    ids=["ogg", "mp3", "unknown", "nlz"],
)
def test_refusals_say_what_to_do(cli, data, advice):
    Path("take").write_bytes(data)
    result = cli("c", "take")
    assert result.code == 1 and result.stderr.startswith("nnlpzip: take: ") and advice in result.stderr
    assert not list(Path().glob("take.*"))


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("file_format", ["WAV", "FLAC", "AIFF"])
@pytest.mark.parametrize(("span", "rows"), [("1.5:2", slice(12000, 16000)), ("0:04-", slice(32000, None))])
def test_a_range_decodes_only_its_frames(cli, small_frames, monkeypatch, file_format, span, rows, pipe):
    data = written(format=file_format)
    there_and_back(cli, data, "--lossless", pipe=pipe)
    n_values, decode_frame = [], payloads.decode_frame
    monkeypatch.setattr(
        payloads, "decode_frame", lambda *given: n_values.append(np.prod(given[1])) or decode_frame(*given)
    )
    result = cli("d", "-" if pipe else "a.nlz", "--range", span, "-o", "cut", stdin=Path("a.nlz").read_bytes())
    assert result.code == 0, result.stderr
    assert np.array_equal(samples(Path("cut").read_bytes()), samples(data)[rows])
    assert sum(n_values) <= SOUND[rows].size + 2 * 4096


def test_a_range_that_holds_nothing(cli):
    assert cli("c", "signal.wav", "field.npy").code == 0
    assert "lasts 2 s" in cli("d", "signal.wav.nlz", "--range", "5:6", "-o", "cut").stderr
    assert "no sample rate" in cli("d", "field.npy.nlz", "--range", "0:1", "-o", "cut").stderr
    assert not list(Path().glob("cut*"))


def test_a_type_that_npy_cannot_hold(cli):
    blob = nnlpzip.compress(np.zeros(3, "f4,i2")[["f1", "f0"]])
    assert "use nnlpzip.decompress" in cli("d", stdin=blob).stderr
    assert nnlpzip.decompress(blob).dtype.names == ("f1", "f0")


def test_files_and_arrays_are_one_format(cli):
    blob = cli("c", "-c", "field.npy").stdout
    assert np.array_equal(nnlpzip.decompress(blob), np.load(io.BytesIO(cli("d", stdin=blob).stdout)))
    blob = nnlpzip.compress(masked := np.ma.masked_greater(SOUND, 0.5), lossless=True)
    assert json.loads(cli("info", "--json", stdin=blob).stdout)["members"][0]["format"] == "masked"
    assert np.array_equal(np.load(io.BytesIO(cli("d", stdin=blob).stdout))["mask"], masked.mask)
