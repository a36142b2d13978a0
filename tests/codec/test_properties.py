"""Seeded random arrays, masks, fills, frames, writers, targets and efforts.

A failure names its rules and seeds. Run one with NNLPZIP_SEED=123, and set NNLPZIP_CASES=20000 for a long run.
"""

import os
from functools import partial

import ml_dtypes
import numpy as np
import promises
import pytest
from cases import pick, run_seeds, through_a_writer, tiny_frames

import nnlpzip
from nnlpzip.api import compress_with
from nnlpzip.arrays import ArrayTraits
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.settings import Settings, Target

N_CASES, N_BATCHES = int(os.environ.get("NNLPZIP_CASES", "600")), 20
FLOATS = ["f4"] * 6 + ["f8"] * 3 + ["f2", ml_dtypes.bfloat16, "c8", "c16"]
INTEGERS = ["i1", "u1", "i2", "i2", "u2", "i4", "u4", "i8", "u8", "?"]


def random_shape(rng):
    size = 2 ** rng.uniform(0, 17.5 if rng.random() < 0.15 else 14)
    shares = rng.dirichlet(np.ones(pick(rng, [1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5, 8])))
    return () if rng.random() < 0.005 else tuple(int(size**share) for share in shares)


def random_texture(rng, shape):
    values = rng.standard_t(pick(rng, [2, 5, 100]), shape)
    for axis in range(len(shape)):
        for _ in range(pick(rng, [0, 0, 1, 1, 2])):
            values = np.cumsum(values, axis)
    values = np.array(values / (np.std(values) or 1))
    match rng.integers(9):
        case 0:
            values = np.maximum(values, 0)
        case 1:
            values = np.rint(values * 2 ** rng.uniform(0, 10)) * 0.0137
        case 2 if shape:
            axis = rng.integers(len(shape))
            scales = 10 ** rng.uniform(-9, 0, shape[axis])
            values *= pick(rng, [scales, np.sort(scales)]).reshape(-1, *[1] * (len(shape) - 1 - axis))
        case 3 if shape:
            values[rng.integers(shape[0]) :] *= pick(rng, [0, 1e-9, 1e-3, 1e6])
        case 4:
            values = np.sin(np.arange(values.size) * rng.uniform(0, 3)).reshape(shape) + 1e-4 * values
    return np.array(values)


def random_array(rng):
    shape, dtype = random_shape(rng), np.dtype(pick(rng, FLOATS if rng.random() < 0.75 else INTEGERS))
    values = random_texture(rng, shape)
    if dtype.kind == "b":
        return np.array(values > 0)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        middle, reach = pick(rng, [0, info.max // 2, info.max // 2]), 2 ** rng.uniform(0, 8 * dtype.itemsize)
        values = np.clip(np.longdouble(middle) + values.astype(np.longdouble) * reach, info.min, info.max)
        return np.array(values.astype(dtype))
    if dtype.kind == "c":
        values = values + 1j * random_texture(rng, shape) * pick(rng, [0, 1, 1, 1e-3])
    info = ml_dtypes.finfo(dtype)
    scale = pick(rng, [1] * 6 + [1e-3, 300, float(info.max) / 64, float(info.smallest_normal), 2.0**-150])
    values = np.array((values + pick(rng, [0, 0, 0, 3, 1e4, 1e9])) * scale).astype(dtype)
    if rng.random() < 0.2:
        holes = pick(rng, [rng.random(shape) < 0.03, random_texture(rng, shape) > 0.3])
        values[holes] = pick(rng, [np.nan, np.nan, np.inf, -np.inf, -0.0])
    return values


def random_layout(rng, array):
    match rng.integers(8):
        case 0:
            return np.array(array, order="F")
        case 1 if array.ndim:
            return np.repeat(array, 2, axis=-1)[..., ::-2]
        case 2 if array.dtype.kind != "V":
            return array.astype(array.dtype.newbyteorder())
    array.flags.writeable = False
    return array


def random_target(rng, array):
    values = promises.as_parts(array)
    values = values[np.isfinite(values)]
    deviation = promises.rms(values - values.mean()) if values.size else 0
    error = float(
        np.clip(
            (deviation or 1) * 10 ** -pick(rng, [rng.uniform(-0.5, 4), rng.uniform(4, 12)] + [rng.uniform(0, 4)] * 3),
            1e-320,
            1e300,
        )
    )
    db, bits = rng.uniform(1, pick(rng, [70, 70, 160])), 2 ** rng.uniform(-2, 5.3)
    targets = [{}, {"snr": db}, {"psnr": db}, {"rmse": error}, {"max_error": error}, {"bits": bits}, {"lossless": True}]
    share = 10 ** rng.uniform(-pick(rng, [4, 4, 16]), -0.1)
    return pick(rng, [*targets, {}, {"rel_error": share}, {"rel_error": share, "max_error": error}])


def with_markers(rng, array):
    """Plants lone extremes or an undeclared fill value in a copy. Also returns those values."""
    if array.dtype.str[1:] not in ("f4", "f8") or array.size < 2000 or rng.random() > 0.3:
        return array, None
    peak = np.abs(array[np.isfinite(array)]).max(initial=0).astype("f8")
    if not 1e-20 < peak < 1e20 or np.isfinite(array).mean() < 0.9 or len(array) < 100:
        return array, None
    is_fill = rng.random() < 0.5
    count = int(rng.integers(2, array.size // 2 if is_fill else 9))
    start = rng.integers(array.size - count)
    cells = pick(rng, [np.arange(start, start + count), rng.choice(array.size, count, replace=False)])
    array = array.copy()
    array.flat[cells] = -1e30 if is_fill else peak * rng.uniform(1e4, 1e7, count)
    return array, array.flat[cells]


def with_a_mask(rng, array, options):
    """Also returns the array as the codec gets it, and the cells that must be exact."""
    mask = random_texture(rng, array.shape) > rng.uniform(-1, 2)
    fill = pick(rng, [None, array.flat[rng.integers(array.size)]])
    blob = nnlpzip.compress(np.ma.masked_array(array, mask, fill_value=fill), **options)
    decoded = nnlpzip.decompress(blob)
    assert np.array_equal(np.ma.getmaskarray(decoded), mask)
    return blob, np.where(mask, decoded.data, array).astype(array.dtype), mask


def with_a_declared_fill(rng, array, target, effort):
    fill = np.sort(array, axis=None)[array.size // 2]
    settings = Settings(Target.from_keywords(**target), effort)
    blob = compress_with(array, settings, traits=ArrayTraits(fill_values=(fill.item(),)), verify=True)
    assert np.array_equal(nnlpzip.decompress(blob) == fill, array == fill)
    return blob, array == fill


def run_case(seed, folder):
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        array = random_array(rng)
        target = random_target(rng, array)
        array, markers = with_markers(rng, array)
        array = random_layout(rng, array)
    exact = None if markers is None else np.isin(array, markers)
    effort = pick(rng, ["fast", "default", "default", "best" if array.size < 2000 and rng.random() < 0.3 else "fast"])
    options = {"effort": effort, "verify": True, **target}
    has_fills = array.ndim and array.dtype.kind in "iuf" and exact is None
    route = pick(rng, ["plain", "plain", *["writer"] * bool(array.ndim), *["mask", "fill"] * bool(has_fills)])
    n_frames = pick(rng, [1, 1, 2, 3, 6])
    untouched, expected, kind = array.tobytes(), array, classify(array.shape, array).name.lower()
    try:
        with tiny_frames(max(array.size // n_frames, 1)):
            if route == "writer":
                blob, kind = through_a_writer(rng, array, options, folder), None
            elif route == "mask":
                (blob, expected, exact), kind = with_a_mask(rng, array, options), None
            elif route == "fill":
                blob, exact = with_a_declared_fill(rng, array, target, effort)
            else:
                blob = nnlpzip.compress(array, **options)
    except nnlpzip.ArgumentError:
        assert "bits" in target
        n_header_bytes = 200 if (route, n_frames) == ("plain", 1) else 3000
        share = 0.6 if route == "plain" else 1.1
        assert array.dtype.kind == "b" or target["bits"] * array.size / 8 < n_header_bytes + share * array.nbytes
        return
    assert array.tobytes() == untouched
    if n_frames == 1 and route in ("plain", "fill"):
        assert len(blob) <= 1.001 * array.nbytes + 128
    if route == "writer" and "bits" in target:
        exact = None  # The first rows cannot be known for extremes, and there are no bits to spare for doubt.
    promises.check(expected, np.asarray(nnlpzip.decompress(blob)), target, kind=kind, exact=exact, n_bytes=len(blob))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batch", range(N_BATCHES))
def test_the_promise_holds(batch, tmp_path):
    run_seeds(partial(run_case, folder=tmp_path), range(batch, N_CASES, N_BATCHES))
