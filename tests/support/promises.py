"""The promises of docs/targets.md, checked on decoded values without any of the codec's code."""

import numpy as np

STRETCH = 32768


def as_parts(array):
    """Real values wide enough for any difference or square; a complex array gets a last axis of two."""
    array = np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
    return (array.astype("f8") if array.dtype.name == "bfloat16" else array).astype(np.longdouble)


def rms(values):
    return np.sqrt(np.mean(values * values)) if values.size else 0


def snr_holds(original, error, ordinary, db):
    values = original[ordinary]
    deviation = rms(values - values.mean()) if values.size and np.ptp(values) else 0
    return rms(error[ordinary]) <= deviation * np.longdouble(10) ** (-db / 20) * (1 + 1e-9)


def regions(shape, kind, is_complex):
    """Each index into the parts at which `snr` promises something, and by how many dB it may fall short there."""
    yield ..., 0
    if is_complex:
        yield from (((..., part), 0) for part in (0, 1))
    if kind == "stream" and shape:
        for channel in np.ndindex(*shape[1:], *[2] * is_complex):
            yield from (((slice(start, start + STRETCH), *channel), 0) for start in range(0, shape[0], STRETCH))
    elif kind in ("grid", "matrix"):
        yield from ((slice(row, row + 1), 20) for row in range(shape[0]))
        yield from (((slice(None), column), 20) for column in range(shape[1] if kind == "matrix" else 0))


def check(original, decoded, target, *, kind=None, exact=None, n_bytes=None):
    """`exact` marks the cells that are not ordinary values: fill values and lone extremes."""
    assert decoded.shape == original.shape and decoded.dtype == original.dtype
    ((metric, value),) = target.items() if target else (("snr", 50),)
    if metric == "lossless" or original.dtype.kind == "b" or (not target and original.dtype.kind in "iu"):
        assert decoded.tobytes() == original.tobytes()
        return
    with np.errstate(all="ignore"):
        before, after = as_parts(original), as_parts(decoded)
        ordinary = np.isfinite(before)
        if exact is not None:
            ordinary &= ~(exact[..., None] if original.dtype.kind == "c" else exact)
        assert np.array_equal(before[~ordinary], after[~ordinary], equal_nan=True), "a special cell changed"
        if not ordinary.any():
            return
        low, high = before[ordinary].min(), before[ordinary].max()
        assert low <= after[ordinary].min() and after[ordinary].max() <= high, "a value left the range"
        error = np.where(ordinary, after - before, 0)
    if metric == "max_error":
        assert np.abs(error).max() <= value
    elif metric in ("rmse", "psnr"):
        assert rms(error[ordinary]) <= (value if metric == "rmse" else (high - low) * 10 ** (-value / 20))
    elif metric == "bits":
        assert 8 * n_bytes <= value * original.size
    else:
        for index, short in regions(original.shape, kind, original.dtype.kind == "c"):
            assert snr_holds(before[index], error[index], ordinary[index], value - short), f"snr fails at {index}"
