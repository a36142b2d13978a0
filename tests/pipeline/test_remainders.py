"""The correction in Python: every bit comes back, whatever the array and its target."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from forging import flipped, records_of, smooth, stream_of

import nnlpzip
from nnlpzip.container.records import Type

FIELD = smooth(60, 70)
SCATTERED = np.random.default_rng(2).random(FIELD.shape) < 0.6
COUNTS = np.rint(smooth(3000, 2) * 900 + np.random.default_rng(1).normal(0, 30, (3000, 2)))


def odd_values():
    values = FIELD.copy()
    values[5:20, 8:30] = np.nan
    values.flat[[1, 2, 3, 4, 5]] = np.inf, -0.0, 1e30, 1e-42, -np.inf
    values.view("u4")[0, 9] = 0xFFC12345  # A NaN with a sign and a payload.
    return values


CASES = {
    "float32": (FIELD, {}),
    "float64": (smooth(60, 70, dtype="f8"), {"max_error": 0.01}),
    "float16": (FIELD.astype("f2"), {"snr": 20}),
    "bfloat16": (FIELD.astype(ml_dtypes.bfloat16), {"snr": 15}),
    "complex": ((FIELD + 1j * FIELD[::-1]).astype(">c8"), {"snr": 30}),
    "fortran": (np.asfortranarray(smooth(9, 20, 30)), {"psnr": 40}),
    "odd values": (odd_values(), {}),
    "huge": (smooth(60, 70, dtype="f8") * 1e300, {"snr": 30}),
    "tiny": (smooth(60, 70, dtype="f8") * 1e-310, {"snr": 30}),
    "relative": (np.exp(9 * FIELD), {"rel_error": 0.01}),
    "sparse": (np.where(SCATTERED, FIELD, 0), {"snr": 20}),
    "sparse complex": (np.where(SCATTERED, FIELD + 3j * FIELD**2, np.nan).astype(">c16"), {"snr": 30}),
    "lattice": ((COUNTS / 32768).astype("f4"), {"snr": 20}),
    "few levels": (np.sinh(np.rint(COUNTS / 30) / 29).astype("f4"), {"snr": 15}),
    "integers": (COUNTS.astype(">i2"), {"snr": 20}),
    "multiples": (COUNTS.astype("i4") * 256, {"snr": 20}),
    "wide integers": ((FIELD / abs(FIELD).max() * 9e18).astype("i8"), {"bits": 3}),
    "unsigned": ((FIELD / abs(FIELD).max() * 127 + 128).astype("u1"), {"max_error": 9}),
    "budget": (FIELD, {"bits": 2}),
    "channels": (smooth(2000, 3), {"snr": 30, "channels": {1: {"lossless": True}}}),
    "few values": (smooth(90), {"snr": 10}),
    "scalar": (np.float32(1.5), {}),
    "empty": (np.zeros((0, 3)), {}),
    "text": (np.array(["a", "bc"]), {}),
    "lossless": (FIELD, {"lossless": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_pair_gives_every_bit_and_leaves_the_lossy_copy_as_it_is(case):
    values, options = CASES[case]
    blob, correction = nnlpzip.compress(values, correction=True, verify=True, **options)
    assert blob == nnlpzip.compress(values, **options)
    restored = nnlpzip.decompress(blob, correction=correction)
    assert (restored.dtype, restored.shape, restored.tobytes()) == (values.dtype, values.shape, values.tobytes())


@pytest.mark.parametrize("case", ["float32", "float64", "relative", "sparse", "lattice", "integers", "multiples"])
def test_the_pair_is_little_larger_than_lossless(case):
    values, options = CASES[case]
    n_bytes = sum(map(len, nnlpzip.compress(values, correction=True, **options)))
    assert n_bytes < 1.12 * len(nnlpzip.compress(values, lossless=True))


@pytest.mark.parametrize("values", [FIELD, np.ones_like(FIELD) + (FIELD > 1)], ids=["lossy", "exact but for the mask"])
def test_what_lies_under_a_mask_comes_back(values):
    masked = np.ma.masked_array(values, FIELD > 1)
    blob, correction = nnlpzip.compress(masked, correction=True, verify=True)
    assert blob == nnlpzip.compress(masked)
    restored = nnlpzip.decompress(blob, correction=correction)
    assert restored.data.tobytes() == values.tobytes()
    assert np.array_equal(restored.mask, masked.mask)


def test_threads_change_nothing(small_frames, monkeypatch):
    monkeypatch.setattr("nnlpzip.arrays.USUAL_FRAME_VALUES", 4096)
    monkeypatch.setattr("nnlpzip.system.parallel.LIGHT_VALUES", 1)
    values = smooth(150, 150)
    blob, correction = nnlpzip.compress(values, correction=True, threads=3)
    assert (blob, correction) == nnlpzip.compress(values, correction=True, threads=1)
    assert nnlpzip.decompress(blob, 3, correction=correction).tobytes() == values.tobytes()


def test_joined_pairs_are_a_pair():
    first, second = (nnlpzip.compress(values, correction=True) for values in (FIELD, -FIELD))
    restored = nnlpzip.decompress(first[0] + second[0], correction=first[1] + second[1])
    assert np.array_equal(restored, np.concatenate([FIELD, -FIELD]))
    for blob, correction in [(first[0] + second[0], first[1]), (first[0], first[1] + second[1])]:
        with pytest.raises(nnlpzip.CorruptError, match="another file"):
            nnlpzip.decompress(blob, correction=correction)


@pytest.mark.parametrize("other", [(FIELD, {"snr": 49}), (-FIELD, {}), (FIELD, {"lossless": True}), (FIELD[:9], {})])
def test_that_of_another_array_or_target_is_refused(other):
    _, correction = nnlpzip.compress(other[0], correction=True, **other[1])
    with pytest.raises(nnlpzip.CorruptError, match="another file"):
        nnlpzip.decompress(nnlpzip.compress(FIELD), correction=correction)


def test_damage_never_passes():
    blob, correction = nnlpzip.compress(FIELD[:12, :20], snr=30, correction=True)
    for position in range(len(correction)):
        for damaged in (correction[:position], flipped(correction, position, position % 8)):
            with pytest.raises(nnlpzip.CorruptError, match="the correction cannot be used"):
                nnlpzip.decompress(blob, correction=damaged)


@pytest.mark.parametrize("case", ["float32", "sparse", "lattice", "few levels", "integers", "multiples"])
def test_a_forged_remainder_is_refused_or_harmless(case):
    values, options = CASES[case]
    blob, correction = nnlpzip.compress(values, correction=True, **options)
    (twin,) = records_of(correction)
    for position in range(60):
        forged = stream_of((Type.TWIN, flipped(bytes(twin.body), position, position % 8)))
        try:
            restored = nnlpzip.decompress(blob, correction=forged)
        except nnlpzip.CorruptError:
            continue
        assert restored.tobytes() == values.tobytes()


def test_a_writer_makes_a_pair_that_open_slices(tmp_path, small_frames, monkeypatch):
    values = smooth(200, 70)
    monkeypatch.chdir(tmp_path)
    with nnlpzip.open("a.nlz", "w", snr=30, correction=True, verify=True) as writer:
        writer.append(values[:77])
        writer.flush()
        writer.append(values[77:])
    with nnlpzip.open("a.nlz") as exact, nnlpzip.open("a.nlz", correction=False) as lossy:
        monkeypatch.chdir(tmp_path.parent)
        assert np.array_equal(pickle.loads(pickle.dumps(exact))[70:90, 3], values[70:90, 3])
        assert np.array_equal(pickle.loads(pickle.dumps(lossy)), lossy)
        assert not np.array_equal(lossy, values)
    (tmp_path / "a.nlzc").rename(tmp_path / "elsewhere")
    assert np.array_equal(nnlpzip.open(tmp_path / "a.nlz", correction=tmp_path / "elsewhere"), values)
    with pytest.raises(nnlpzip.ArgumentError, match=r"a\.nlzc does not exist"):
        nnlpzip.open(tmp_path / "a.nlz", correction=True)


def test_a_writer_that_fails_leaves_the_old_pair(tmp_path):
    with nnlpzip.open(tmp_path / "a.nlz", "w", correction=True) as writer:
        writer.append(FIELD)
    with pytest.raises(KeyError), nnlpzip.open(tmp_path / "a.nlz", "w", correction=True) as writer:
        writer.append(-FIELD)
        writer.flush()
        raise KeyError
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nlz", "a.nlzc"]
    assert np.array_equal(nnlpzip.open(tmp_path / "a.nlz"), FIELD)
