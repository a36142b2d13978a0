"""A restored file is what its name and its chunks say, takes no original's place, and stops no other."""

import io
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

from nnlpzip.container.formats import Format
from nnlpzip.container.index import read_index
from nnlpzip.container.records import Type
from nnlpzip.filetypes import registry
from nnlpzip.system.streams import Source

pytestmark = pytest.mark.usefixtures("work")
FLAC_OF_FORMAT_1 = Path(__file__).parent / "files" / "format1-768khz.flac.nlz"
SOUND = 0.7 * np.sin(np.arange(16000)[:, None] * [0.02, 0.05])


def chunks_of(data: bytes) -> dict[bytes, bytes]:
    assert struct.unpack_from("<I", data, 4) == (len(data) - 8,)
    chunks = {}
    position = 12
    while position < len(data):
        name, size = struct.unpack_from("<4sI", data, position)
        chunks[name] = data[position + 8 : position + 8 + size]
        position += 8 + size + size % 2
    assert position == len(data)
    return chunks


def timed_chunks(time: int, cues: list[tuple[int, int]], loops: list[tuple[int, int]]) -> dict[bytes, bytes]:
    stamp = b"<TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_%b>%d</TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_%b>"
    points = [struct.pack("<II4s8xI", number, row, b"data", row) for number, row in cues]
    return {
        b"bext": bytes(338) + struct.pack("<Q", time) + bytes(256),
        b"iXML": stamp % (b"HI", time >> 32, b"HI") + stamp % (b"LO", time % 2**32, b"LO"),
        b"cue ": struct.pack("<I", len(cues)) + b"".join(points),
        b"smpl": struct.pack("<28xI4x", len(loops)) + b"".join(struct.pack("<8xII8x", *loop) for loop in loops),
    }


@pytest.mark.parametrize("after_samples", [False, True])
@pytest.mark.parametrize(("pipe_in", "pipe_out"), [(False, False), (False, True), (True, False)])
def test_a_range_moves_the_times(cli, after_samples, pipe_in, pipe_out):
    soundfile.write("plain.wav", SOUND, 8000)
    plain = chunks_of(Path("plain.wav").read_bytes())
    timed = timed_chunks(2**32 - 1000, [(1, 10), (2, 4500), (3, 9000)], [(5000, 6000), (3000, 5000)])
    timed[b"PEAK"] = bytes(24)
    chunks = plain | timed if after_samples else timed | plain
    body = b"".join(name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) for name, data in chunks.items())
    original = b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body
    Path("a.wav").write_bytes(original)
    assert cli("c", "-" if pipe_in else "a.wav", "--lossless", "-o", "a.nlz", stdin=original).code == 0
    result = cli("d", "a.nlz", "--range", "0.5:1", "-o", "-" if pipe_out else "cut.wav")
    expected = timed_chunks(2**32 + 3000, [(2, 500)], [(1000, 2000)]) | plain | {b"data": plain[b"data"][16000:32000]}
    assert chunks_of(result.stdout or Path("cut.wav").read_bytes()) == expected
    assert cli("d", "a.nlz", "--range", "0:", "-c").stdout == original


def test_a_range_moves_the_time_reference_of_a_flac(cli):
    soundfile.write("a.flac", SOUND, 8000)
    plain = Path("a.flac").read_bytes()
    comments = struct.pack("<III", 0, 1, 19) + b"time_reference=9000"
    Path("a.flac").write_bytes(
        plain[:42] + b"\x84" + len(comments).to_bytes(3) + comments + plain[plain.index(b"\xff\xf8", 42) :]
    )
    assert cli("c", "a.flac", "--lossless").code == 0
    assert cli("d", "a.flac.nlz", "--range", "0.5:", "-o", "cut.flac").code == 0
    assert b"\x14\0\0\0time_reference=13000" in Path("cut.flac").read_bytes()
    assert np.array_equal(soundfile.read("cut.flac")[0], soundfile.read("a.flac")[0][4000:])


@pytest.mark.parametrize("kind", ["flac PCM_S8", "flac PCM_24", "aiff PCM_24", "caf FLOAT", "w64 PCM_U8"])
def test_a_wav_name_gets_a_wav(cli, kind):
    suffix, subtype = kind.split()
    soundfile.write(f"a.{suffix}", SOUND, 8000, subtype)
    assert cli("c", f"a.{suffix}", "--lossless", "-o", "a.nlz").code == 0
    assert "written as WAV" in cli("d", "a.nlz", "-o", "b.WAV").stderr
    assert set(chunks_of(Path("b.WAV").read_bytes())) == {b"fmt ", b"data"}
    assert np.array_equal(soundfile.read("b.WAV")[0], soundfile.read(f"a.{suffix}")[0])
    assert "its name" not in cli("d", "a.nlz", "-o", f"b.{suffix}").stderr


def test_any_other_wrong_name_is_remarked_on(cli):
    soundfile.write("a.flac", SOUND, 8000)
    Path("a.flac").write_bytes(Path("a.flac").read_bytes() * 2)
    assert "stored exactly" in cli("c", "a.flac", "signal.wav", "field.npy").stderr
    for name, output, held in (
        ("a.flac", "b.wav", "FLAC"),
        ("signal.wav", "b.mp3", "WAV"),
        ("field.npy", "b.h5", "npy"),
    ):
        assert f"restored as it was compressed, in {held}" in cli("d", f"{name}.nlz", "-o", output).stderr
    assert "its name" not in cli("d", "field.npy.nlz", "-o", "b.copy").stderr


def test_a_flac_of_format_1_that_libsndfile_cannot_write(cli):
    result = cli("d", FLAC_OF_FORMAT_1, "-o", "a")
    assert result.code == 0 and "restored as WAV" in result.stderr
    values, rate = soundfile.read("a", dtype="int16")
    assert rate == 768000
    assert np.array_equal(values, np.arange(2000)[:, None] * [7, -11] % 4001)


@pytest.mark.parametrize("command", ["d a.nlz -o tree/a.flac", "d tree.nlz", "d twice.nlz -o twice"])
def test_exact_samples_in_other_bytes_do_not_replace_the_original(cli, command):
    Path("tree").mkdir()
    soundfile.write("tree/a.flac", SOUND, 8000, compression_level=0)
    original = Path("tree/a.flac").read_bytes()
    assert cli("c", "tree/a.flac", "--lossless", "-o", "a.nlz").code == 0
    assert cli("c", "-r", "tree", "--lossless", "-o", "tree.nlz").code == 0
    Path("twice.nlz").write_bytes(Path("a.nlz").read_bytes() * 2)
    Path("twice").write_bytes(original * 2)
    result = cli(*command.split(), "-f")
    assert result.code == 1 and "is the original, and is never replaced by other bytes" in result.stderr
    assert Path("tree/a.flac").read_bytes() * 2 == Path("twice").read_bytes() == original * 2


def test_the_same_bytes_may_replace_the_original(cli):
    assert cli("c", "signal.wav", "--lossless").code == cli("d", "-f", "signal.wav.nlz").code == 0


@pytest.fixture
def archive(cli):
    Path("tree").mkdir()
    Path("tree/a").write_bytes(b"\0\1" * 50)
    soundfile.write("tree/b.wav", SOUND[:800], 8000)
    shutil.copy("signal.wav", "tree/c.wav")
    Path("tree/d").symlink_to("a")
    assert cli("c", "-r", "tree", "--lossless", "-o", "tree.nlz").code == 0
    return Path("tree.nlz")


def extracted() -> set[str]:
    return {path.name for path in Path("out").iterdir()}


@pytest.mark.parametrize("options", [[], ["--salvage"]])
def test_an_error_in_a_library_stops_no_other_member(cli, archive, monkeypatch, options):
    restore = registry.restore
    monkeypatch.setattr(
        registry, "restore", lambda kind, *rest: {}[0] if kind == Format.STORED else restore(kind, *rest)
    )
    result = cli("d", archive, "-o", "out", *options)
    assert result.code == 1 and "a: cannot be restored" in result.stderr
    assert extracted() == {"b.wav", "c.wav", "d"}


def test_a_range_that_misses_one_member_stops_no_other(cli, archive):
    result = cli("d", archive, "-o", "out", "--range", "1:")
    assert result.code == 1 and "holds no samples" in result.stderr
    assert extracted() == {"a", "c.wav", "d"}


@pytest.mark.parametrize("n_threads", [1, 2])
def test_damage_to_one_member_stops_no_other(cli, archive, n_threads):
    data = archive.read_bytes()
    entries = read_index(Source(io.BytesIO(data)))
    frame = next(entry for entry in entries if entry.type == Type.SAMPLES)
    start = [entry for entry in entries[: frame.number] if entry.type == Type.MEMBER][-1]
    for entry in (frame, start):
        damaged = bytearray(data)
        damaged[entries[entry.number + 1].offset - 1] ^= 1
        archive.write_bytes(damaged)
        shutil.rmtree("out", ignore_errors=True)
        result = cli("d", archive, "-o", "out", "-T", n_threads)
        assert result.code == 1 and result.stderr.count("--salvage") == 1
        assert extracted() == {"a", "c.wav", "d"}
        assert Path("out/c.wav").read_bytes() == Path("signal.wav").read_bytes()
    result = cli("d", "-o", "piped", stdin=bytes(damaged))
    assert result.code == 1 and "--salvage" in result.stderr
