"""Whatever happens to a file, the result is an error that names a frame, and never wrong values."""

from pathlib import Path

import numpy as np
import pytest
from forging import flipped, records_of, smooth, stream_of

import nnlpzip
from nnlpzip.container.records import Type

CODECS = {
    "stored": (np.array(["exact", "text"]), {}),
    "default": (smooth(24, 24), {"rmse": 0.05}),
    "bounded": (smooth(300), {"max_error": 0.05}),
    "lossless": ((50 * smooth(300)).astype("i2"), {"lossless": True}),
    "published": (smooth(400), {"code": "ar3a", "bits": 1}),
    "bottleneck": (smooth(40, 6), {"bottleneck": "6-2-6", "snr": 15, "effort": "fast"}),
    "masked": (np.ma.masked_less(smooth(40), 0), {}),
    "tiled": (np.zeros((100, 100), "f4"), {}),
}


def damaged_copies(blob):
    yield from (blob[:length] for length in range(len(blob)))
    yield from (flipped(blob, position, bit) for position in range(len(blob)) for bit in range(8))


@pytest.mark.parametrize("codec", CODECS)
def test_every_truncation_and_every_flip_is_detected(small_frames, codec):
    values, options = CODECS[codec]
    blob = nnlpzip.compress(values, **options)
    assert nnlpzip.decompress(blob).shape == values.shape
    for copy in damaged_copies(blob):
        with pytest.raises(nnlpzip.CorruptError, match=r"record \d+ \((a frame, )?at byte \d"):
            nnlpzip.decompress(copy, threads=1)


def test_only_a_record_of_samples_is_called_a_frame(small_frames):
    blob = nnlpzip.compress(smooth(100, 150), lossless=True)
    _, frame, *_, index = records_of(blob)
    with pytest.raises(nnlpzip.CorruptError, match=rf"record 2 \(a frame, at byte {frame.offset:,}\) is damaged"):
        nnlpzip.decompress(flipped(blob, frame.offset + 50))
    with pytest.raises(nnlpzip.TruncatedError, match=r"record 2 \(a frame, "):
        nnlpzip.decompress(blob[: frame.offset + 50])
    with pytest.raises(nnlpzip.CorruptError, match=rf"record 5 \(at byte {index.offset:,}\) is damaged"):
        nnlpzip.decompress(flipped(blob, len(blob) - 1))


def test_a_lazy_array_never_gives_wrong_values(tmp_path, small_frames):
    """Only the index and what is wanted are read, so damage elsewhere may go unseen."""
    values = np.arange(3, dtype="u1").repeat(4000)
    n_refused = 0
    for copy in damaged_copies(nnlpzip.compress(values)):
        (tmp_path / "a.nlz").write_bytes(copy)
        try:
            with nnlpzip.open(tmp_path / "a.nlz", threads=1) as array:
                assert np.array_equal(array[:], values)
        except nnlpzip.CorruptError:
            n_refused += 1
    assert n_refused > 500


def test_the_commands_find_damage_in_every_byte_of_an_archive(cli, work):
    Path("tree").mkdir()
    Path("tree/note").write_text("a note")
    np.save("tree/a.npy", np.arange(5))
    blob = cli("c", "-r", "tree", "-c").stdout
    for position in range(0, len(blob), 3):
        for command, copy in ((["t"], blob[:position]), (["d", "-c"], flipped(blob, position, position % 8))):
            result = cli(*command, stdin=copy)
            assert result.code == 1
            assert result.stderr.startswith("nnlpzip: stdin: ") and "record" in result.stderr


def test_frames_that_are_lost_repeated_or_swapped(small_frames):
    blob = nnlpzip.compress(smooth(100, 150), lossless=True)
    records = records_of(blob)
    pieces = [blob[record.offset : record.offset + record.n_bytes] for record in records]
    bodies = [(record.type, bytes(record.body)) for record in records if record.type == Type.SAMPLES]
    assert len(bodies) == 4
    for order in ([1, 2, 3], [0, 1, 3], [0, 1, 2], [0, 1, 1, 2, 3], [0, 2, 1, 3]):
        for copy in (b"".join(pieces[n] for n in (*order, 4)), stream_of(*(bodies[n] for n in order))):
            with pytest.raises(nnlpzip.CorruptError, match="record"):
                nnlpzip.decompress(copy)


def test_truncation_foreign_data_and_newer_formats_are_told_apart():
    blob = nnlpzip.compress(smooth(50))
    with pytest.raises(nnlpzip.TruncatedError):
        nnlpzip.decompress(blob[:-1])
    for copy, message in {
        b"RIFF" + blob: r"not an \.nlz file",
        blob + bytes(20): "what follows the end of the stream",
        blob[:3] + b"\3" + blob[4:]: "newer nnlpzip",
    }.items():
        with pytest.raises(nnlpzip.CorruptError, match=message):
            nnlpzip.decompress(copy)
