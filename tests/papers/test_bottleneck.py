"""The bottleneck autoencoder: its exact decoder half, its training, and its promises."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch

import nnlpzip
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import ArgumentError
from nnlpzip.papers.bottleneck import fit as autoencoder_fit
from nnlpzip.papers.bottleneck import shapes
from nnlpzip.papers.bottleneck.autoencoder import DecoderHalf, sigmoid
from nnlpzip.system.devices import one_torch_thread

PATTERNS = np.array([[1] * 10, [0] * 10, [1] * 5 + [0] * 5, [0] * 5 + [1] * 5], np.uint8)


def tanh_table(n_rows, n_free=3, width=30):
    random = np.random.default_rng(0)
    sums = random.uniform(-1, 1, (n_rows, n_free)) @ random.standard_normal((n_free, width))
    return np.tanh(sums + random.normal(0, 0.5, width)).astype(np.float32)


def test_the_sigmoid_is_tanh():
    sums = np.r_[np.linspace(-9, 9, 10001), -1e300, 1e300]
    assert np.abs(sigmoid(sums) / 2**24 - np.tanh(sums)).max() < 3e-5


def expand_by_the_specification(network, row):
    """docs/format-published.md, with Python's own integers and floats."""
    table = [round(2**24 * math.tanh((min(k, 1024) - 512) / 64)) for k in range(1026)]
    values, n_bits = [max(-(2**24), min(2**24, round(16 * value))) for value in row], 4
    for weights, biases in network.layers:
        outputs = []
        for column, bias in zip(weights.numbers.T, biases.numbers, strict=True):
            total = sum(value * int(weight) for value, weight in zip(values, column, strict=True))
            total = total * Fraction(2) ** (weights.exponent - n_bits) + int(bias) * Fraction(2) ** biases.exponent
            place = (max(-8, min(8, float(total))) + 8) * 64
            k = math.floor(place)
            outputs.append(round(table[k] + (place - k) * (table[k + 1] - table[k])))
        values, n_bits = outputs, 24
    columns = zip(network.offsets, network.gains, values, network.exponents.tolist(), strict=True)
    return [math.ldexp(offset + gain * value / 2**24, exponent) for offset, gain, value, exponent in columns]


def test_the_decoder_half_follows_its_specification_to_the_bit():
    random = np.random.default_rng(1)
    layers = [(random.normal(0, 0.5, pair), random.normal(0, 1, pair[1])) for pair in ((3, 20), (20, 9))]
    offsets, gains = random.normal(size=(2, 9)) * np.geomspace(1e-30, 1e30, 9)
    DecoderHalf.nearest(layers, offsets, gains, 16).write(writer := Writer())
    network = DecoderHalf.read(Reader(writer), (3, 20, 9))
    codes = np.r_[random.normal(0, 2, (50, 3)), [[1e30, -1e30, 0]]]
    rows = network.expand(codes)
    assert rows.tolist() == [expand_by_the_specification(network, row) for row in codes]
    plain = np.tanh(np.tanh(np.rint(codes[:50] * 16) / 16 @ layers[0][0] + layers[0][1]) @ layers[1][0] + layers[1][1])
    assert np.abs((rows[:50] - offsets) / gains - plain).max() < 1e-3


@pytest.mark.parametrize("shape", ["10-3-3-10", "10-8-5-3-3-5-8-10"])
def test_the_articles_patterns_come_back_through_the_network_alone(cli, work, shape):
    np.save("rows.npy", rows := PATTERNS[np.random.default_rng(0).integers(4, size=100_000)])
    assert cli("c", "--bottleneck", shape, "--lossless", "rows.npy").code == 0
    assert cli("d", "rows.npy.nlz", "-c").stdout == (work / "rows.npy").read_bytes()
    assert (work / "rows.npy.nlz").stat().st_size < rows.nbytes / 3
    assert f"bottleneck {shape} with no correction".encode() in cli("info", "rows.npy.nlz").stdout


def test_patterns_held_as_floats_need_no_correction_either():
    rows = PATTERNS[np.random.default_rng(0).integers(4, size=5000)].astype(float)
    blob = nnlpzip.compress(rows, bottleneck="10-3-3-10", lossless=True)
    assert nnlpzip.decompress(blob).tobytes() == rows.tobytes() and len(blob) < rows.size / 8


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_long_array_of_one_axis_is_cut_into_rows(dtype):
    values = tanh_table(90_002, 1, 7).ravel().view(dtype)[:-1]
    blob = nnlpzip.compress(values, bottleneck="7-1-7", max_error=0.02, effort="fast")
    assert np.abs((nnlpzip.decompress(blob) - values).view(np.float32)).max() <= 0.02
    assert 8 * len(blob) < 90_002 * 9


def test_a_budget_too_small_for_a_network_goes_to_the_default_codec():
    table = tanh_table(100)
    assert nnlpzip.compress(table, bits=0.5, bottleneck="fast", effort="fast") == nnlpzip.compress(
        table, bits=0.5, effort="fast"
    )


def test_rows_with_three_degrees_of_freedom_beat_the_default_codec():
    table = tanh_table(20_000)
    rmse = table.std() * 10 ** (-30 / 20)
    blob = nnlpzip.compress(table, rmse=rmse, bottleneck="30-3-3-30")
    assert np.mean((nnlpzip.decompress(blob) - table.astype(float)) ** 2) <= rmse**2
    assert 1.5 * len(blob) < len(nnlpzip.compress(table, rmse=rmse))


@pytest.mark.parametrize("target", ["snr", "psnr", "rmse", "max_error", "bits", "lossless", None])
def test_every_target_holds_where_the_network_alone_cannot_meet_it(target):
    table = tanh_table(1500, n_free=4, width=8)
    value = {"snr": 40, "psnr": 60, "rmse": 1e-3, "max_error": 1e-3, "bits": 3, "lossless": True, None: 50}[target]
    blob = nnlpzip.compress(table, bottleneck="8-2-2-8", effort="fast", **({target: value} if target else {}))
    errors = nnlpzip.decompress(blob) - table.astype(float)
    rmse = np.mean(errors**2) ** 0.5
    assert {
        "psnr": rmse <= np.ptp(table.astype(float)) * 10 ** (-value / 20),
        "rmse": rmse <= value,
        "max_error": np.abs(errors).max() <= value,
        "bits": 8 * len(blob) <= value * table.size and rmse < 0.1,
        "lossless": not errors.any(),
    }.get(target, rmse <= table.std(dtype=float) * 10 ** (-value / 20))


def test_integers_stay_exact_by_default():
    table = (tanh_table(500, 2, 8) * 1000).astype(np.int32)
    assert (nnlpzip.decompress(nnlpzip.compress(table, bottleneck="fast", effort="fast")) == table).all()


def test_auto_tries_both_shapes_and_the_neck_that_the_rows_suggest():
    assert shapes.candidates("auto", PATTERNS.astype(float)) == [(10, 3, 3, 10)]  # Too few rows to pay for more.
    assert shapes.candidates("auto", PATTERNS.repeat(100, 0).astype(float)) == [
        (10, 3, 3, 10),
        (10, 8, 5, 3, 3, 5, 8, 10),
    ]
    for n_free in (1, 2, 3, 5):
        assert (30, n_free, n_free, 30) in shapes.candidates("auto", tanh_table(3000, n_free).astype(float))


def test_auto_keeps_the_smaller_result():
    table = tanh_table(3000, 2, 12)
    sizes = [len(nnlpzip.compress(table, snr=30, bottleneck=name, effort="fast")) for name in ("auto", "fast")]
    assert sizes[0] < sizes[1]


def test_a_bad_start_is_abandoned_and_plateaus_halve_the_learning_rate(monkeypatch):
    class DeadAtFirst(autoencoder_fit.Autoencoder):
        def __init__(self, sizes, rows, weights, seed):
            super().__init__(sizes, rows, weights, seed)
            if seed == 0:
                self.encoder[0][1].data += 1000  # Saturated, so that no gradient passes.

    monkeypatch.setattr(autoencoder_fit, "Autoencoder", DeadAtFirst)
    rows = torch.tensor(autoencoder_fit.standardise(PATTERNS.astype(float))[0])
    with one_torch_thread():  # As the encoder does. On a busy machine, several take minutes.
        network, n_starts = autoencoder_fit.train_with_restarts((10, 3, 3, 10), rows, torch.ones(10), 300)
    assert n_starts == 2 and network.loss < 1e-3 and network.n_halvings > 0


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("10-3-3-9", (50, 10), "first and last"),
        ("10-10-10", (50, 10), "narrowest layer"),
        ("10-0-10", (50, 10), "narrowest layer"),
        ("10-500-3-10", (50, 10), "hidden layer"),
        ("10,3,10", (50, 10), "layer sizes such as"),
        ("10-3-3-10", (50, 12), "these hold 12"),
        ("auto", (500,), "needs rows"),
        ("auto", (3, 5000), "2 to 4096"),
    ],
)
def test_shapes_that_do_not_fit_name_their_cause(text, shape, message):
    with pytest.raises(ArgumentError, match=message):
        nnlpzip.compress(np.random.default_rng(0).standard_normal(shape), bottleneck=text)
