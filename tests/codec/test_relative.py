"""The relative bound in one frame: `rel_error`, and the 1% rule with no target named."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
import scipy.ndimage

from nnlpzip.arrays import ArrayTraits, Kind, Rule
from nnlpzip.codec.bitstream.stages.curve import Curve
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.encoder import default
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.container.payloads import decode_frame, describe_frame
from nnlpzip.errors import CorruptError
from nnlpzip.papers.bottleneck.correcting import encode_correction
from nnlpzip.papers.bottleneck.correction import decode_correction
from nnlpzip.settings import LOSSLESS, Settings, Target

FLOAT64 = np.dtype("f8")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def smooth(*shape):
    values = scipy.ndimage.gaussian_filter(noise(*shape), 2.5, mode="wrap", truncate=8)
    return values / values.std()


def relative(share, floor=0.0):
    return Target("rel_error", share, named=True, floor=floor)


def code(array, target, effort="default", traits=None):
    kind = Kind.STREAM if array.ndim == 1 else Kind.GRID
    with np.errstate(all="ignore"):
        encoded = default.encode(Frame(array, kind, Settings(target, effort), traits or ArrayTraits()))
    return encoded, decode_frame(encoded.payload, array.shape, array.dtype)


def parts(array):
    return np.stack([array.real, array.imag]).astype("f8") if array.dtype.kind == "c" else array.astype("f8")


def assert_within(array, decoded, share, floor=0.0):
    wanted, found = parts(array), parts(decoded)
    finite = np.isfinite(wanted)
    assert np.array_equal(wanted[~finite], found[~finite], equal_nan=True)
    wanted, found = wanted[finite], found[finite]
    assert (np.abs(found - wanted) <= np.maximum(share * np.abs(wanted), floor)).all()
    assert floor or np.array_equal(np.signbit(wanted), np.signbit(found))


def with_specials(array):
    array = array.copy()
    array.flat[5:500:100] = 0, -0.0, np.nan, np.inf, 0
    return array


WIDE = np.exp(3 * noise(60, 70).cumsum(1) / 8)
FIELDS = {
    "wide": WIDE,
    "negative": -WIDE,
    "smooth": smooth(64, 90),
    "noise": noise(3001),
    "volume": with_specials(smooth(10, 24, 31)),
    "tiny": noise(30),
}


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", ">f8", "c8"])
@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize(("share", "floor"), [(0.004, 0), (3.0, 0), (1e-6, 0), (0.02, 0.01), (1e-5, 0.1)])
def test_every_value_is_within_its_allowance(dtype, name, share, floor):
    with np.errstate(all="ignore"):
        array = FIELDS[name].astype(dtype)
    if array.dtype.kind == "c":
        array.imag = np.flip(array.real) * 1e-5
    assert_within(array, code(array, relative(share, floor))[1], share, floor)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("f2", -8, 4.8), ("f4", -46, 38), ("f8", -324, 308), ("f8", -324, -290)]
)
@pytest.mark.parametrize("target", [relative(0.01), Target()])
def test_a_ramp_over_the_whole_range_of_the_type(dtype, low, high, target):
    array = (10.0 ** np.minimum(np.linspace(low, high, 4000) + noise(4000), high)).astype(dtype).reshape(50, 80)
    kept = (array != 0) | target.named
    assert_within(array[kept], code(array, target)[1][kept], 0.01)


@pytest.mark.parametrize(("dtype", "scale"), [("i2", 3000), ("i4", 1e7), ("i8", 1e17), ("i1", 20)])
@pytest.mark.parametrize("floor", [0, 2.5])
def test_integers(dtype, scale, floor):
    array = (smooth(64, 64) * scale).astype(dtype)
    assert_within(array, code(array, relative(0.05, floor))[1], 0.05, floor)


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
@pytest.mark.parametrize(("name", "start", "most_bits"), [("wide", "logarithms", 8.5), ("smooth", "", 4.0)])
def test_the_recipe_suits_the_data(effort, name, start, most_bits):
    array = FIELDS[name].astype("f4")
    encoded, decoded = code(array, relative(0.004), effort)
    assert_within(array, decoded, 0.004)
    description = describe_frame(encoded.payload[:64])
    assert description.startswith(start) if start else description.endswith("then refined")
    assert 8 * len(encoded.payload) / array.size < most_bits
    assert encoded.quality.max_error == pytest.approx(np.abs(decoded - array).max())


@pytest.mark.parametrize("array", [WIDE, -WIDE, smooth(64, 90) + 2.7, WIDE.ravel(), np.exp(smooth(6, 32, 40))])
def test_the_default_keeps_one_percent_and_its_snr(array):
    array = array.astype("f4")
    decoded = code(array, Target())[1]
    usual = np.sign(array) == np.sign(np.median(array))
    assert_within(array[usual], decoded[usual], 0.01)
    assert np.sqrt(np.mean(np.square(parts(decoded) - array))) <= parts(array).std() * 10**-2.5


def test_a_trace_of_the_other_sign_does_not_lift_the_rule():
    rain = np.where(np.random.default_rng(1).random(WIDE.shape) < 0.1, -1e-7 * WIDE.std(), WIDE).astype("f4")
    decoded = code(rain, Target())[1]
    assert_within(rain[rain > 0], decoded[rain > 0], 0.01)


def test_a_short_stream_says_why_it_is_exact():
    encoded = code(smooth(200).astype("f4"), Target())[0]
    assert encoded.quality.exact and encoded.rule == Rule.SHORT_STREAMS


def test_the_rule_is_named_only_where_it_sets_the_size():
    assert code(WIDE, Target())[0].rule == Rule.RELATIVE
    assert code(WIDE, relative(0.01))[0].rule == Rule.TARGET
    assert code(smooth(64, 90) + 100, Target())[0].rule != Rule.RELATIVE


def test_a_named_snr_has_no_relative_rule():
    assert np.abs(code(WIDE, Target("snr", 50, named=True))[1] / WIDE - 1).max() > 1


def test_no_value_becomes_a_fill_value():
    array = (smooth(64, 64) * 300).astype("i2")
    array[array == 100] = 101
    decoded = code(array, relative(0.05), traits=ArrayTraits(fill_values=(100,)))[1]
    assert_within(array, decoded, 0.05)
    assert not (decoded == 100).any()


@pytest.mark.parametrize("target", [relative(0.01), Target()])
def test_the_correction_layer_keeps_the_bound(target):
    array = np.exp(smooth(64, 64)).astype("f4")
    estimate = array + 0.05 * noise(64, 64)
    with np.errstate(all="ignore"):
        payload = encode_correction(Frame(array, Kind.GRID, Settings(target)), estimate).payload
    assert_within(array, decode_correction(Reader(payload), estimate, array.dtype), 0.01)
    assert len(payload) < len(code(array, LOSSLESS)[0].payload) / 2


def test_the_curve_is_a_logarithm_between_two_lines():
    curve = Curve(floor_code=-64, knee_code=640)
    sizes = np.geomspace(1e-3, 1e5, 1001)
    ratios = sizes * 2
    expected = np.select([ratios < 1, ratios < 1024], [ratios, 1 + np.log(ratios)], np.log(1024) + ratios / 1024)
    assert np.allclose(curve.levels(-sizes, FLOAT64), -expected, rtol=1e-13, atol=0)
    assert np.allclose(curve.values(expected, FLOAT64), sizes, rtol=1e-13, atol=0)


@pytest.mark.parametrize("name", ["wide", "smooth"])
def test_damage_is_refused_or_harmless(name):
    array = FIELDS[name].astype("f4")
    payload = code(array, relative(0.004))[0].payload
    for at in [*range(1, 48), *range(48, len(payload), 23)]:
        with pytest.raises(CorruptError):
            decode_frame(payload[:at], array.shape, array.dtype)
        damaged = payload[:at] + bytes([payload[at] ^ 1 << at % 8]) + payload[at + 1 :]
        with contextlib.suppress(CorruptError):
            assert decode_frame(damaged, array.shape, array.dtype).shape == array.shape
