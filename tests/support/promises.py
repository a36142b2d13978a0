"""The promises of docs/targets.md, checked on decoded values without any of the codec's code.

Each rule is a generator of complaints, and each complaint starts with the rule's name and a colon.
"""

from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np

STRETCH, WINDOW, TILE = 32768, 512, 16
LEAST_VALUES, LEAST_MAP_VALUES = 64, 256
LEAST_LABEL_ROWS = 33  # Any shorter column has few distinct values.
SLACK = 1 + 1e-9  # For the rounding of the sums here.
RECORDINGS = ("recording", "audio")  # Streams to which no rule for grids applies.


def as_parts(array):
    """Real values wide enough for any difference or square; a complex array gets a last axis of two."""
    array = np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
    return (array.astype("f8") if array.dtype.name == "bfloat16" else array).astype(np.longdouble)


def rms(values):
    return np.sqrt(np.mean(values * values)) if values.size else 0


@dataclass
class Trip:
    """An array before and after: no axes of length 1, a last axis for its parts, and NaN in its special cells."""

    before: np.ndarray
    after: np.ndarray
    dtype: np.dtype
    kind: str | None
    stated_time_axis: int | None

    @cached_property
    def error(self):
        return self.after - self.before

    @cached_property
    def valid(self):
        return ~np.isnan(self.before)

    @cached_property
    def changed(self):
        return self.valid & (self.before != self.after)

    @property
    def shape(self):
        return self.before.shape[:-1]

    @property
    def n_parts(self):
        return self.before.shape[-1]

    @property
    def time_axis(self):
        """None unless it is a stream."""
        if self.stated_time_axis is not None:
            return self.stated_time_axis
        if not self.shape or self.kind not in ("stream", "channels", *RECORDINGS):
            return None
        return len(self.shape) - 1 if self.kind == "channels" else 0

    def parts(self):
        """The name, the ordinary values and the decoded ones of each part that has any."""
        for part, name in enumerate(["the array"] if self.n_parts == 1 else ["the real part", "the imaginary part"]):
            if (valid := self.valid[..., part]).any():
                yield name, self.before[..., part][valid], self.after[..., part][valid]


def boxes(cells, sides):
    """(*number of the box, cell), for the aligned boxes with these sides. NaN pads those at the far edges."""
    sides = [*sides, cells.shape[-1]]
    padding = [(0, -size % side) for size, side in zip(cells.shape, sides, strict=True)]
    padded = np.pad(cells, padding, constant_values=np.nan)
    counts = [size // side for size, side in zip(padded.shape, sides, strict=True)]
    split = padded.reshape([size for pair in zip(counts, sides, strict=True) for size in pair])
    return split.transpose([*range(0, split.ndim, 2), *range(1, split.ndim, 2)]).reshape(*counts[:-1], -1)


def snrs(values, errors):
    """In dB, over the last axis."""
    counts = np.maximum((~np.isnan(values)).sum(-1), 1)
    shifted = values - np.fmin.reduce(values, -1)[..., None]  # So that a constant has a deviation of exactly 0.
    centred = shifted - (np.nansum(shifted, -1) / counts)[..., None]
    noise = np.nansum(errors * errors, -1)
    return np.where(noise > 0, 10 * np.log10(np.nansum(centred * centred, -1) * SLACK**2 / noise), np.inf)


def partitions(trip):
    """The name of each sort of region, its sides, the dB that it may fall short, and the least values it needs."""
    shape = trip.shape
    n_axes = len(shape)
    if trip.time_axis is not None:
        for name, length, short, least in (("stretch", STRETCH, 0, 1), ("window", WINDOW, 30, LEAST_VALUES)):
            sides = [min(length, size) if axis == trip.time_axis else 1 for axis, size in enumerate(shape)]
            yield name, sides, short, least
    if n_axes < 2 or trip.kind in RECORDINGS:
        return
    outer = [1] * (n_axes - 2)
    if outer:
        yield "map", [*outer, *shape[-2:]], 0, LEAST_MAP_VALUES
    for axis in range(n_axes):
        yield "slice", [*shape[:axis], 1, *shape[axis + 1 :]], 10 if outer else 20, LEAST_VALUES
    yield "tile", [*outer, *(min(TILE, size) for size in shape[-2:])], 30, LEAST_VALUES


def snr_rules(trip, db):
    for name, before, after in trip.parts():
        if (found := snrs(before, after - before)) < db:
            yield f"snr: {name} has {found:.2f} dB, not {db:.2f}"
    for name, sides, short, least in partitions(trip):
        values = boxes(trip.before, sides)
        is_promised = (~np.isnan(values)).sum(-1) >= least * trip.n_parts
        found = np.where(is_promised, snrs(values, boxes(trip.error, sides)), np.inf)
        if found.min() < db - short:
            corner = np.multiply(np.unravel_index(found.argmin(), found.shape), sides).tolist()
            yield f"{name}: that of sides {sides} at {corner} has {found.min():.2f} dB, not {db - short:.2f}"


def target_rules(trip, target, n_bytes):
    error = trip.error[trip.valid]
    if "rel_error" in target:
        allowed = np.maximum(target["rel_error"] * np.abs(trip.before[trip.valid]), target.get("max_error", 0))
        if n_over := np.count_nonzero(np.abs(error) > allowed):
            yield f"rel_error: {n_over} values are off by too much"
    elif "max_error" in target and np.abs(error).max() > target["max_error"]:
        yield f"max_error: a value is off by {np.abs(error).max()}"
    for name, before, after in trip.parts():
        rmse = rms(after - before)
        if "rmse" in target and rmse > target["rmse"]:
            yield f"rmse: {name} has {rmse}"
        if "psnr" in target and rmse > np.ptp(before) * 10 ** (-target["psnr"] / 20):
            yield f"psnr: {name} has {20 * np.log10(np.ptp(before) / rmse):.2f} dB"
    if "bits" in target and 8 * n_bytes > target["bits"] * trip.before.size / trip.n_parts:
        yield f"bits: it takes {n_bytes} bytes"
    if "snr" in target:
        yield from snr_rules(trip, target["snr"])


def range_rule(trip):
    for name, before, after in trip.parts():
        if not before.min() <= after.min() <= after.max() <= before.max():
            yield f"range: a value of {name} left it"


def plateau_rules(trip):
    values = trip.before[trip.valid]
    plateaus = {"zeros": trip.before == 0}
    if trip.kind == "audio":
        plateaus = {"silence": silence(trip.before)}
    elif trip.n_parts == 1:
        plateaus |= {"lowest plateau": trip.before == values.min(), "highest plateau": trip.before == values.max()}
    for name, cells in plateaus.items():
        if cells.sum() >= max(0.01 * values.size, 2) and trip.changed[cells].any():
            yield f"{name}: {trip.changed[cells].sum()} of {cells.sum()} values changed"


def silence(samples):
    """The cells in runs of at least `LEAST_VALUES` zeros along the first axis."""
    time = np.arange(len(samples)).reshape(-1, *[1] * (samples.ndim - 1))
    last_sound = np.maximum.accumulate(np.where(samples != 0, time, -1))
    next_sound = np.minimum.accumulate(np.where(samples != 0, time, len(samples))[::-1])[::-1]
    return next_sound - last_sound > LEAST_VALUES


def label_rule(trip):
    if len(trip.shape) != 2 or trip.n_parts > 1:
        return
    before, changed = (np.moveaxis(cells[..., 0], trip.time_axis or 0, 1) for cells in (trip.before, trip.changed))
    are_labels = np.array([is_label(channel[~np.isnan(channel)]) for channel in before])
    is_gradient = trip.time_axis is None and are_labels.mean() > 0.25
    if before.shape[1] >= LEAST_LABEL_ROWS and not are_labels.all() and not is_gradient:
        yield from (f"labels: channel {number} changed" for number in np.flatnonzero(are_labels & changed.any(1)))


def is_label(values):
    steps = np.diff(values)
    return (steps >= 0).all() or (steps <= 0).all() or np.unique(values).size <= 16


def one_sign_rule(trip):
    n_signed = np.count_nonzero(trip.before[trip.valid])
    for cells in (trip.before < 0, trip.before > 0):
        if cells.any() and cells.sum() >= 0.99 * n_signed:
            share = np.abs(trip.error[cells] / trip.before[cells]).max()
            if share > 0.01:
                yield f"one sign: a value is off by {share:.5f} of itself"


def whole_number_rule(trip):
    too_coarse = 2.0 ** (ml_dtypes.finfo(trip.dtype).nmant - 1)
    is_whole = ~trip.valid | ((trip.before == np.rint(trip.before)) & (np.abs(trip.before) < too_coarse))
    if is_whole.all() and trip.changed.any():
        yield "whole numbers: the array changed"
    for axis in range(len(trip.shape)):
        across = tuple(other for other in range(trip.before.ndim) if other != axis)
        is_promised = is_whole.all(across) & (trip.valid.sum(across) >= LEAST_VALUES * trip.n_parts)
        if (broken := np.flatnonzero(is_promised & trip.changed.any(across))).size:
            yield f"whole numbers: slice {broken[0]} of axis {axis} changed"


def total_rule(trip):
    for axis, size in enumerate(trip.shape):
        steps, decoded_steps = np.diff(trip.before, axis=axis), np.diff(trip.after, axis=axis)
        if size >= 8 and not (steps < 0).any():
            if (decoded_steps < 0).any():
                yield f"totals: it falls along axis {axis}"
            if (decoded_steps[steps == 0] != 0).any():
                yield f"totals: a flat step along axis {axis} is flat no more"


def band_rule(trip, n_bands=7, length=4096):
    """For long streams with no holes. A spectrum is an estimate, so 9 dB passes for the 10 that are promised."""
    taper = np.kaiser(length, 20)

    def powers(cells):
        samples = np.moveaxis(cells, trip.time_axis, -1).astype("f8")
        segments = np.lib.stride_tricks.sliding_window_view(samples, length, -1)[..., :: length // 4, :]
        spectra = np.abs(np.fft.rfft((segments - segments.mean(-1, keepdims=True)) * taper)) ** 2
        return np.array(
            [spectra[..., length >> band + 2 : length >> band + 1].sum((-2, -1)) for band in range(n_bands)]
        )

    found = 10 * np.log10(powers(trip.before) / powers(trip.error))
    if (found < 9).any():
        yield f"bands: octave {np.argwhere(found < 9)[0, 0]} from the top has {np.nanmin(found):.1f} dB"


def default_rules(trip):
    if trip.kind == "audio":
        return
    yield from whole_number_rule(trip)
    if trip.n_parts == 1:
        yield from one_sign_rule(trip)
        yield from total_rule(trip)


def complaints(original, decoded, target, kind, time_axis, exact, n_bytes, bands):
    is_integer = original.dtype.kind in "iu" and kind != "audio"
    if "lossless" in target or original.dtype.kind == "b" or (not target and is_integer):
        if decoded.tobytes() != original.tobytes():
            yield "exact: the bytes differ"
        return
    shape = (*np.squeeze(original).shape, 2 if original.dtype.kind == "c" else 1)
    before, after = (as_parts(array).reshape(shape) for array in (original, decoded))
    special = ~np.isfinite(before)
    if exact is not None:
        special |= exact.reshape(*shape[:-1], 1)
    if not np.array_equal(before[special], after[special], equal_nan=True):
        yield "special cells: one changed"
    if special.all():
        return
    if kind is None and original.ndim == 1:
        kind = "stream"
    if time_axis is not None:
        time_axis = sum(size > 1 for size in original.shape[:time_axis])
    before, after = (np.where(special, np.nan, cells) for cells in (before, after))
    trip = Trip(before, after, original.dtype, kind, time_axis)
    yield from range_rule(trip)
    yield from target_rules(trip, target or {"snr": 50}, n_bytes)
    yield from label_rule(trip)
    if not target or {"snr", "max_error", "rel_error"} & set(target):
        yield from plateau_rules(trip)
    if not target:
        yield from default_rules(trip)
    if bands and not target:
        yield from band_rule(trip)


def broken(original, decoded, target, *, kind=None, time_axis=None, exact=None, n_bytes=None, bands=False):
    """A complaint for each broken promise.

    `kind` is "stream" or "channels" if time is the first or the last axis, or one of `RECORDINGS`; any other adds no
    promise. `exact` marks the cells that are not ordinary values: fill values and lone extremes. `bands` says that the
    stream is long and steady enough for its spectrum to be measured.
    """
    assert decoded.shape == original.shape and decoded.dtype == original.dtype
    with np.errstate(all="ignore"):
        return list(complaints(original, decoded, target, kind, time_axis, exact, n_bytes, bands))


def check(original, decoded, target, **facts):
    found = broken(original, decoded, target, **facts)
    assert not found, f"{'; '.join(found)} ({original.dtype} {original.shape}, {facts.get('kind')}, {target})"
