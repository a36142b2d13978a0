"""Seeded arrays that provoke each rule of docs/targets.md, through frames, writers, pipes and WAV files.

A failure names its rules and seeds. Run one with `NNLPZIP_SEED=3 pytest tests/codec/test_rules.py -k quiet_tiles`,
and set NNLPZIP_CASES=20000 for a long run.
"""

import io
import os
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np
import promises
import pytest
import soundfile
from cases import pick, run_seeds, through_a_writer, tiny_frames

import nnlpzip

N_SEEDS = int(os.environ.get("NNLPZIP_CASES", "600")) // 50
WIDE_FLOATS = ("f4", "f4", "f8")
FLOATS = (*WIDE_FLOATS, "f4", "f2", ml_dtypes.bfloat16)
DEFAULT = ("none",)
REGIONAL = ("none", "snr", "snr")
KEEPING_ZEROS = ("none", "snr", "max_error", "rel_error", "both")
EVERY_TARGET = (*KEEPING_ZEROS, "psnr", "rmse", "bits")


@dataclass
class Provocation:
    values: np.ndarray
    targets: tuple[str, ...]
    kind: str | None = None
    dtypes: tuple = WIDE_FLOATS
    time_axis: int | None = None  # Stated, where the values do not show it.
    bands: bool = False


def sizes(rng, *ranges):
    return tuple(int(rng.integers(low, high + 1)) for low, high in ranges)


def texture(rng, shape, axes=None):
    """Of deviation 1, and smooth along those axes."""
    values = rng.standard_normal(shape)
    for axis in range(len(shape)) if axes is None else axes:
        values = np.cumsum(values, axis)
    return (values - values.mean()) / values.std() + rng.standard_normal(shape) * pick(rng, [0.003, 0.03])


def any_shape(rng):
    return sizes(rng, *pick(rng, [[(3000, 40000)], [(70, 160), (70, 160)], [(8, 14), (20, 50), (20, 50)]]))


def scales_along(rng, shape, axis, decades):
    return 10 ** rng.uniform(-decades, 0, [size if other == axis else 1 for other, size in enumerate(shape)])


def bursts(rng, n_samples, n_channels):
    """(time, channel): a quiet floor, with loud events that start and end anywhere."""
    gains = np.ones((n_samples, n_channels))
    for _ in range(rng.integers(1, 4) * n_channels):
        start = rng.integers(n_samples)
        gains[start : start + rng.integers(300, 5000), rng.integers(n_channels)] = 10 ** rng.uniform(1.5, 4)
    return rng.standard_normal(gains.shape) * gains / 1e4


def levels(rng):
    shape = sizes(rng, *[(2, 5)] * rng.integers(1, 3), (16, 50), (16, 50))
    axis = rng.integers(len(shape) - 2)
    values = texture(rng, shape) * scales_along(rng, shape, axis, 4) + scales_along(rng, shape, axis, 2) - 0.1
    return Provocation(np.expand_dims(values, pick(rng, [(), 0, 1, -1])), REGIONAL, dtypes=(*FLOATS, "c8"))


def quiet_slices(rng):
    shape = sizes(rng, *pick(rng, [[(64, 150)] * 2, [(9, 30)] * 3, [(5, 11)] * 4]))
    values = texture(rng, shape, pick(rng, [None, ()]))
    for axis in rng.choice(len(shape), rng.integers(1, 3), replace=False):
        values *= scales_along(rng, shape, axis, 3)
    return Provocation(values, REGIONAL, dtypes=(*FLOATS, "c8"))


def quiet_tiles(rng):
    shape = sizes(rng, *[(2, 4)] * rng.integers(2), (60, 130), (60, 130))
    values = texture(rng, shape)
    for _ in range(rng.integers(1, 4)):
        row, column, height, width = sizes(rng, (0, shape[-2] - 32), (0, shape[-1] - 32), (32, 50), (32, 50))
        values[..., row : row + height, column : column + width] *= pick(rng, [0, 1e-2, 1e-4])
    return Provocation(values + pick(rng, [0, 0.5]), REGIONAL, dtypes=(*FLOATS, "c8"))


def time_first(rng):
    values = bursts(rng, *sizes(rng, (33000, 70000), (1, 3)))
    return Provocation(np.squeeze(values), REGIONAL, "stream", (*WIDE_FLOATS, "c8"))


def time_last(rng):
    return Provocation(bursts(rng, *sizes(rng, (5000, 40000), (2, 4))).T, REGIONAL, "channels")


def stated_time_axis(rng):
    shape = sizes(rng, (1100, 1500), *pick(rng, [[(70, 90)], [(70, 90)], [(2, 5), (2, 9)]]))
    values = bursts(rng, shape[0], np.prod(shape[1:])).reshape(shape)
    axis = int(rng.integers(-len(shape), len(shape)))
    return Provocation(np.moveaxis(values, 0, axis), REGIONAL, time_axis=axis)


def audio(rng):
    values = bursts(rng, *sizes(rng, (20000, 50000), (1, 2))) / 6
    start = rng.integers(len(values) - 3000)
    values[start : start + rng.integers(600, 3000)] = 0
    return Provocation(np.squeeze(values), ("none", "none", "snr", "max_error"), "audio", ("f4", "i2"))


def weak_bands(rng):
    n_samples = int(rng.integers(30000, 60000))
    frequencies = np.fft.rfftfreq(n_samples)
    gains = 1 / (1 + (frequencies / 10 ** rng.uniform(-2.3, -1)) ** 8) + 10 ** rng.uniform(-4.5, -3)
    values = np.fft.irfft(np.fft.rfft(rng.standard_normal(n_samples)) * gains, n_samples)
    return Provocation(values, DEFAULT, "stream", bands=True)


def plateaus(rng):
    values = texture(rng, any_shape(rng), pick(rng, [None, ()]))
    low, high = np.quantile(values, [pick(rng, [0.012, 0.1, 0.7]), pick(rng, [0.8, 0.988, 1])])
    values = (values.clip(low, high) - low) * pick(rng, [1, 37.3, -1]) + pick(rng, [0, 0, -1.8])
    return Provocation(values, KEEPING_ZEROS, dtypes=FLOATS)


def scattered_zeros(rng):
    values = texture(rng, any_shape(rng))
    values[rng.random(values.shape) < pick(rng, [0.015, 0.1, 0.6])] = 0
    return Provocation(values, KEEPING_ZEROS, dtypes=FLOATS)


def totals(rng):
    shape = any_shape(rng)
    rates = np.maximum(texture(rng, shape, ()) - pick(rng, [-1, 0, 1]), 0) ** 3
    return Provocation(np.cumsum(rates, rng.integers(len(shape))) + pick(rng, [0, -20.3, 1000]), DEFAULT)


def whole_numbers(rng):
    shape = any_shape(rng)
    values = texture(rng, shape) * 10 ** rng.uniform(1, 5)
    axis = rng.integers(len(shape))
    cells = ... if len(shape) == 1 or rng.random() < 0.2 else (*[slice(None)] * axis, rng.integers(shape[axis]))
    values[cells] = np.rint(values[cells])
    return Provocation(values, DEFAULT)


def label_channels(rng):
    n_samples, n_channels = sizes(rng, (2000, 5000), (8, 12))
    values = texture(rng, (n_samples, n_channels), [0])
    clock, labels = rng.choice(n_channels, 2, replace=False)
    values[:, clock] = np.cumsum(rng.random(n_samples) < 0.3) * pick(rng, [0.001, -0.001])
    values[:, labels] = (np.arange(n_samples) // rng.integers(20, 200) * 7 % pick(rng, [2, 16])) * 0.137
    if rng.random() < 0.3:
        return Provocation(values.T, EVERY_TARGET, "channels")
    return Provocation(values, EVERY_TARGET, "stream")


def wide_range(rng):
    values = np.exp(texture(rng, any_shape(rng)) * rng.uniform(0.3, 3)) * pick(rng, [1, -1])
    values[rng.random(values.shape) < pick(rng, [0, 0, 0.005])] *= -1
    values[rng.random(values.shape) < pick(rng, [0, 0.002, 0.2])] = 0
    return Provocation(values, ("none", "none", "rel_error", "both"), dtypes=FLOATS)


def both_signs(rng):
    shape = any_shape(rng)
    values = texture(rng, shape) * np.exp(texture(rng, shape) * rng.uniform(0, 2))
    values[rng.random(shape) < 0.002] = 0
    values *= pick(rng, [1, 1, 1e-6, 1e-38])  # The last two reach the denormals of float16 and of float32.
    return Provocation(values, ("rel_error", "both"), dtypes=(*FLOATS, "c8", "c16"))


PROVOCATIONS = [
    *(levels, quiet_slices, quiet_tiles, time_first, time_last, stated_time_axis, audio, weak_bands),
    *(plateaus, scattered_zeros, totals, whole_numbers, label_channels, wide_range, both_signs),
]


def as_array(rng, case):
    """In one of its types, and perhaps with holes."""
    dtype = np.dtype(pick(rng, case.dtypes))
    values = case.values
    if dtype.kind == "i":
        return (values * 2**15).astype(dtype)
    if dtype.kind == "c":
        values = values * (1 + 1j * rng.standard_normal(values.shape) * pick(rng, [1, 0.01]))
    array = np.array(values.astype(dtype), order=pick(rng, "CCCF"))
    if case.kind != "audio" and not case.bands and rng.random() < 0.3:
        array[pick(rng, [rng.random(array.shape) < 0.03, texture(rng, array.shape) > 0.7])] = np.nan
    return array


def random_target(rng, names, array):
    values = promises.as_parts(array)
    error = float((promises.rms(values[np.isfinite(values)]) or 1) * 10 ** rng.uniform(-3, -1))
    share = 10 ** rng.uniform(-5, -0.5)
    db = rng.uniform(32, 65)
    figures = {"snr": db, "psnr": db, "rmse": error, "max_error": error, "rel_error": share, "bits": 8.0}
    keys = {"none": [], "both": ["rel_error", "max_error"]}.get(name := pick(rng, names), [name])
    return {key: figures[key] for key in keys}


def flags_of(options):
    return [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]


def piped(cli, data, *flags):
    packed = cli("c", "--verify", *flags, stdin=data)
    if packed.code:
        raise AssertionError(packed.stderr.strip())
    return packed.stdout, cli("d", stdin=packed.stdout).stdout


def as_a_wav_file(cli, array, options):
    soundfile.write(file := io.BytesIO(), array, 8000, "PCM_16" if array.dtype.kind == "i" else "FLOAT", format="WAV")
    blob, restored = piped(cli, file.getvalue(), *flags_of(options))
    return blob, soundfile.read(io.BytesIO(restored), dtype=array.dtype.name)[0]


def as_raw_samples(cli, array, options):
    layout = "--raw", f"f{8 * array.itemsize}", "--channels", array[0].size
    blob, restored = piped(cli, array.tobytes(), *layout, *flags_of(options))
    return blob, np.frombuffer(restored, array.dtype).reshape(array.shape)


def run_case(provoke, cli, folder, seed):
    rng = np.random.default_rng([seed, *provoke.__name__.encode()])
    with np.errstate(all="ignore"):
        case = provoke(rng)
        array = as_array(rng, case)
        target = random_target(rng, case.targets, array)
    options = {"effort": pick(rng, ["fast", "default"]), **target}
    routes = ["plain", "plain"]
    if case.time_axis is not None:
        options["time_axis"] = case.time_axis
    elif case.kind != "channels" and "bits" not in target:  # A writer cannot know that its rows are few.
        routes += ["writer", *["pipe"] * (array.ndim < 3 and array.dtype.str[1:] in ("f4", "f8"))]
    route = "wav" if case.kind == "audio" else pick(rng, routes)
    n_frames = pick(rng, [1, 1, 3, 7])
    kind = case.kind
    if rng.random() < 0.25 and "bits" not in target and not case.bands and route in ("plain", "writer"):
        options["chunks"] = [max(1, size // pick(rng, [1, 2, 3, 9][: 6 - array.ndim])) for size in array.shape]
    try:
        with tiny_frames(array.size // n_frames):
            if route == "wav":
                blob, decoded = as_a_wav_file(cli, array, options)
            elif route == "pipe":
                (blob, decoded), kind = as_raw_samples(cli, array, options), "recording"
            elif route == "writer":
                blob = through_a_writer(rng, array, options | {"verify": True}, folder)
                decoded = nnlpzip.decompress(blob)
            else:
                blob = nnlpzip.compress(array, verify=True, **options)
                decoded = nnlpzip.decompress(blob)
        promises.check(array, decoded, target, kind=kind, time_axis=case.time_axis, n_bytes=len(blob), bands=case.bands)
    except (AssertionError, nnlpzip.VerifyError) as error:
        raise AssertionError(f"{error} [{route}, {n_frames} frames, {array.dtype} {array.shape}, {options}]") from error


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("provoke", PROVOCATIONS, ids=lambda provoke: provoke.__name__)
def test_every_rule_holds(provoke, cli, tmp_path):
    run_seeds(partial(run_case, provoke, cli, tmp_path), range(N_SEEDS))
