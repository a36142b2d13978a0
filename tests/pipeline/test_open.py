import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from forging import records_of, smooth, spoiled

import nnlpzip

pytestmark = pytest.mark.usefixtures("work", "small_frames")
VALUES = smooth(30, 40, 25)
KEYS = [
    7,
    (-1, 3, 4),
    (slice(5, 28, 3), ..., slice(None, None, -2)),
    (None, slice(9, 9)),
    ([29, 0, 0, 15], slice(2, 30)),
    ([1, 20], slice(None), [3, 24]),
    VALUES[:, 0, 0] > 0,
    VALUES > 1,
    (),
]


@pytest.mark.parametrize("order", ["C", "F"])
def test_indexing_is_that_of_numpy(order):
    Path("a.nlz").write_bytes(blob := nnlpzip.compress(VALUES.copy(order), max_error=0.01))
    expected = nnlpzip.decompress(blob)
    with nnlpzip.open("a.nlz") as array:
        assert (array.shape, array.dtype, len(array), array.nbytes) == (VALUES.shape, "f4", 30, VALUES.nbytes)
        for key in KEYS:
            np.testing.assert_array_equal(array[key], expected[key], strict=True)
        assert np.array_equal(np.asarray(pickle.loads(pickle.dumps(array))), expected)
        for key in (30, (0, 0, 0, 0), 1.5, [0, -31]):
            with pytest.raises(IndexError):
                array[key]


def test_a_slice_decodes_only_the_frames_that_it_touches(decoded_shapes):
    blob = nnlpzip.compress(VALUES, lossless=True)
    Path("a.nlz").write_bytes(spoiled(blob, records_of(blob)[-3]))
    decoded_shapes.clear()
    with nnlpzip.open("a.nlz") as array:
        assert np.array_equal(array[:2, :3, :4], VALUES[:2, :3, :4])
        assert array[1, 1, 1] == VALUES[1, 1, 1]
        assert len(decoded_shapes) == 1
        with pytest.raises(nnlpzip.CorruptError, match="frame"):
            array[:]


def test_arrays_by_name_in_files_and_archives(cli):
    assert cli("c", "-r", "signal.wav", "weather.nc", "-o", "a.nlz", "--lossless").code == 0
    with pytest.raises(nnlpzip.ArgumentError, match=r"weather\.nc/rain"):
        nnlpzip.open("a.nlz")
    assert nnlpzip.open("a.nlz", name="weather.nc/rain").shape == (8, 32, 48)
    recording = nnlpzip.open("a.nlz", name="signal.wav")
    assert recording.sample_rate == 22050
    assert np.array_equal(recording[9000:9100], soundfile.read("signal.wav", dtype="i2")[0][9000:9100])


@pytest.mark.parametrize("flush", [False, True])
def test_a_writer_takes_blocks_of_any_length(monkeypatch, flush):
    monkeypatch.setattr("nnlpzip.pipeline.appender.SAMPLE_VALUES", 5000)
    with nnlpzip.open("a.nlz", "w", max_error=0.01) as writer:
        for block in np.split(VALUES.copy(), [1, 1, 4, 23]):
            writer.append(block)
            block[:] = np.nan  # The caller may reuse its memory.
            if flush:
                writer.flush()
    array = nnlpzip.open("a.nlz")
    assert array.shape == VALUES.shape
    assert 0 < np.abs(array[:].astype("f8") - VALUES).max() <= 0.01
    assert np.array_equal(nnlpzip.decompress(Path("a.nlz").read_bytes())[3:25:7], array[3:25:7])


def test_what_a_writer_wrote_restores_as_npy(cli):
    with nnlpzip.open("a.npy.nlz", "x", lossless=True) as writer:
        writer.append(VALUES)
    assert cli("d", "a.npy.nlz").code == 0
    assert np.array_equal(np.load("a.npy"), VALUES)
    assert cli("d", stdin=Path("a.npy.nlz").read_bytes()).stdout == Path("a.npy").read_bytes()


def test_a_writer_keeps_to_bits():
    with nnlpzip.open("a.nlz", "w", bits=6) as writer:
        writer.append(VALUES)
    assert 5 < 8 * Path("a.nlz").stat().st_size / VALUES.size <= 6


def test_an_exception_keeps_a_new_recording_and_spares_an_old_file(cli):
    for values in (VALUES[:5], VALUES[5:]):
        with pytest.raises(KeyboardInterrupt), nnlpzip.open("a.nlz", "w", lossless=True) as writer:
            writer.append(values)
            raise KeyboardInterrupt
        assert np.array_equal(nnlpzip.open("a.nlz"), VALUES[:5])
    assert "interrupted" in cli("t", "a.nlz").stderr
    assert not list(Path().glob("*.partial"))


def test_a_writers_mistakes():
    with pytest.raises(FileExistsError):
        nnlpzip.open("field.npy", "x")
    for mode, options in (("a", {}), ("r", {"snr": 3}), ("w", {"quality": 3})):
        with pytest.raises(nnlpzip.ArgumentError):
            nnlpzip.open("a.nlz", mode, **options)
    with nnlpzip.open("a.nlz", "w") as writer:
        writer.append(VALUES[:2])
        for block in (VALUES[0], VALUES.astype("f8"), np.ma.masked_array(VALUES), 1.0):
            with pytest.raises(nnlpzip.ArgumentError):
                writer.append(block)
    with pytest.raises(nnlpzip.ArgumentError, match="closed"):
        writer.append(VALUES)
    assert nnlpzip.open("a.nlz").shape == (2, 40, 25)
