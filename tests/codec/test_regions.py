"""Partitions, and the two ways in which a layer follows them: gain maps and patches."""

import numpy as np
import pytest

import nnlpzip
from nnlpzip.arrays import Kind, Rule
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.codec.encoder.promises.region_sums import summarise_regions
from nnlpzip.container.payloads import decode_frame
from nnlpzip.errors import CorruptError
from nnlpzip.pipeline.coders import encode_frame
from nnlpzip.settings import Settings, Target

AT_50_DB = Settings(Target("snr", 50, named=True))


def smooth(shape, seed=0):
    field = np.random.default_rng(seed).standard_normal(shape)
    for axis in range(len(shape)):
        field = field.cumsum(axis)
    return field / field.std()


def snr_db(x, y, axes):
    return 10 * np.log10(x.astype("f8").var(axes) / np.square(y - x.astype("f8")).mean(axes).clip(1e-300))


def coded(x):
    encoded = encode_frame(Frame(x, classify(x.shape, x), AT_50_DB))
    headers = Outline.read(Reader(encoded.payload[1:])).headers
    return encoded, headers, decode_frame(encoded.payload, x.shape, x.dtype, None)


def levels():
    scales = np.array([900, 10, 0.002])[:, None, None]
    return ((smooth((4, 3, 32, 48)) + 30) * scales).astype("f4")


def quiet_corner():
    x = np.random.default_rng(1).standard_normal((128, 160)).cumsum(1).cumsum(0)
    x[:32, :48] = 5 + 1e-3 * np.random.default_rng(2).standard_normal((32, 48))
    return x.astype("f4")


@pytest.mark.parametrize("seed", range(40))
def test_a_partition_lists_sums_and_spreads_the_same_cells(seed):
    rng = np.random.default_rng(seed)
    view = (int(rng.integers(1, 5)), int(rng.integers(1, 9)), int(rng.integers(1, 400)))
    sides = tuple(int(rng.choice([1, size, rng.integers(1, size + 3)])) for size in view)
    partition = Partition(view, sides, tuple(int(rng.integers(side)) for side in sides))
    boxes = [(index + lead) // side for index, side, lead in zip(np.indices(view), sides, partition.lead, strict=True)]
    numbers = np.ravel_multi_index(boxes, partition.grid)
    values = (rng.standard_normal(view) * 10.0 ** -(numbers % 3 * 5) + numbers % 2).astype("f8")
    values[rng.random(view) < 0.1] = np.nan

    regions = np.arange(partition.n_regions)
    assert (partition.spread(regions) == numbers).all()
    positions, edges = partition.cells_in(regions)
    assert np.array_equal(positions, np.argsort(numbers.ravel(), kind="stable"))
    summary = summarise_regions(values, partition)
    for region in regions[:: regions.size // 20 + 1]:
        cells = values.ravel()[positions[edges[region] : edges[region + 1]]]
        cells = cells[~np.isnan(cells)]
        assert summary.counts[region] == cells.size
        if cells.size:
            assert summary.deviations[region] == pytest.approx(cells.std(), rel=1e-4, abs=0)


def test_levels_of_any_scale_cost_what_they_cost_alone():
    x = levels()
    encoded, headers, y = coded(x)
    assert headers[0].mapped and encoded.rule == Rule.MAPS
    assert snr_db(x, y, (2, 3)).min() >= 50
    assert len(encoded.payload) < 1.2 * sum(len(nnlpzip.compress(x[:, level], snr=50)) for level in range(3))


def test_a_quiet_corner_is_patched_and_the_rest_does_not_pay():
    x = quiet_corner()
    encoded, headers, y = coded(x)
    assert headers[-1].patch
    assert snr_db(x.reshape(8, 16, 10, 16), y.reshape(8, 16, 10, 16), (1, 3)).min() >= 20
    assert len(encoded.payload) < len(nnlpzip.compress(x, rmse=1e-4)) / 3


@pytest.mark.parametrize("arrange", [lambda x: x, lambda x: x.T.copy(), lambda x: x[None], lambda x: x.T[None].copy()])
def test_a_loud_event_does_not_spend_the_precision_of_the_time_around_it(arrange):
    x = np.random.default_rng(3).standard_normal((2 * 32768, 3)).astype("f4")
    x[40000:41000] *= 1e4
    decoded = nnlpzip.decompress(nnlpzip.compress(arrange(x), snr=50)).squeeze()
    y = decoded if decoded.shape == x.shape else decoded.T
    assert snr_db(x.reshape(2, -1, 3), y.reshape(2, -1, 3), 1).min() >= 50
    assert snr_db(x.reshape(-1, 512, 3), y.reshape(-1, 512, 3), 1).min() >= 20


def test_regions_hold_across_frames(monkeypatch):
    monkeypatch.setattr("nnlpzip.arrays.USUAL_FRAME_VALUES", 3000)
    x = quiet_corner()[::-1, ::-1].copy()
    y = nnlpzip.decompress(nnlpzip.compress(x, snr=50))
    assert snr_db(x.reshape(8, 16, 10, 16), y.reshape(8, 16, 10, 16), (1, 3)).min() >= 20
    assert min(snr_db(x, y, 0).min(), snr_db(x, y, 1).min()) >= 30


def test_channels_that_are_rows_are_a_stream():
    x = np.random.default_rng(4).standard_normal((3, 5000)).cumsum(1)
    assert classify(x.shape, x) == Kind.CHANNELS
    assert classify((64, 640), smooth((64, 640))) == Kind.GRID


@pytest.mark.parametrize("make", [levels, quiet_corner])
def test_damaged_regions_are_refused_or_decode(make):
    x = make()
    payload = coded(x)[0].payload
    n_refused = 0
    for at in [*range(1, 60), *range(60, len(payload), len(payload) // 40)]:
        damaged = payload[:at] + bytes([payload[at] ^ 0x81]) + payload[at + 1 :]
        try:
            with np.errstate(all="ignore"):
                assert decode_frame(damaged, x.shape, x.dtype, None).shape == x.shape
        except CorruptError:
            n_refused += 1
    assert n_refused > 50
