"""What lossy coding keeps beyond its target: signs, plateaus, timestamps, labels and whole numbers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.domain import float_fields, real_shape
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.specials.axes import count_steps, long_axes, whole_slices
from nnlpzip.codec.encoder.specials.columns import (
    ColumnWatch,
    channels_of,
    has_columns,
    needs_a_column,
    spares_columns,
    table_axes,
)
from nnlpzip.codec.encoder.specials.zeros import MIN_ZERO_RUN, fit_zeroing, zero_runs

PLATEAU_METRICS = ("snr", "max_error", "rel_error")
MIN_WHOLE_SLICE = 64  # A smaller slice may hold whole numbers by chance.


def usual_sign(samples: Samples, frame: Frame) -> int:
    """With no target named, and not in audio: +1 or -1 if nearly all the array's values have that sign, or else 0."""
    if frame.settings.target.named or frame.traits.pcm:
        return 0
    return samples.census(frame).sign


def total_axes(samples: Samples, frame: Frame) -> list[int]:
    """With no target named: the axes along which the array may be a total. Complex values have no order."""
    if frame.settings.target.named or frame.values.dtype.kind == "c":
        return []
    shape = frame.values.shape
    cells = samples.by_axis(samples.working)
    surveyed = frame.findings.total_axes if frame.findings else None
    if surveyed is None:
        return [axis for axis in long_axes(shape) if count_steps(cells, samples.place_of(axis)).is_total]
    # A frame may hold more than its share of the setbacks.
    return [axis for axis in surveyed if not count_steps(cells, samples.place_of(axis)).rules_out_total(shape[axis])]


def is_all_whole(samples: Samples, frame: Frame) -> bool:
    """Whether the frame is exact for holding whole numbers only."""
    limit = _whole_limit(samples, frame)
    return bool(limit and whole_slices(samples.unscaled.reshape(1, -1), 0, limit)[0])


def keeping_signs(samples: Samples, frame: Frame) -> Samples:
    """A channel or column that is never negative stays so, though others are. That only ever lessens an error."""
    header = samples.header
    working = samples.working
    is_table = frame.kind == Kind.STREAM or (frame.kind == Kind.MATRIX and working.ndim == 2)
    if not is_table or not header.domain.low < 0 or 0 in frame.traits.fill_values:
        return samples
    cells = samples.parts if header.domain.from_low else working
    never_negative = np.fmin.reduce(cells, axis=1 if header.planar else 0) >= 0
    if not never_negative.any():
        return samples
    return replace(samples, header=replace(header, never_negative=never_negative))


def protect(samples: Samples, frame: Frame, *, zeros: bool = True) -> Samples:
    """With the cells that must stay exact among the special ones. Unless `zeros`, the caller keeps those itself."""
    masks = [
        *_plateaus(samples, frame, zeros),
        *_columns(samples, frame),
        *_whole_slices(samples, frame),
        *_borders(samples, frame),
    ]
    if frame.steps and frame.steps.exact is not None:
        masks.append(frame.steps.exact.reshape(samples.working.shape).copy())
    if not masks:
        return samples
    cells = reduce(np.logical_or, masks)
    if samples.header.valid is not None:
        cells &= samples.header.valid
    return samples.sparing(cells) if cells.any() else samples


def needs_zeroing(samples: Samples, frame: Frame) -> bool:
    """Whether `with_zeroing` should keep the zeros. Inside the range they may be scattered, which makes a mask dear."""
    domain = samples.header.domain
    if frame.settings.target.metric != "max_error" or frame.traits.pcm or domain.exponent or domain.from_low:
        return False
    has_plateau = domain.low < 0 < domain.high and 0 in samples.census(frame).plateaus
    return bool(has_plateau and (samples.working == 0).any())


def with_zeroing(samples: Samples, decoded: np.ndarray, bound: float) -> Samples:
    """`decoded` are parts within the bound. They stay so, with their zeros restored."""
    return replace(samples, header=replace(samples.header, zeroing=fit_zeroing(samples.working, decoded, bound)))


def _plateaus(samples: Samples, frame: Frame, zeros: bool) -> Iterator[np.ndarray]:
    target = frame.settings.target
    if target.metric not in PLATEAU_METRICS:
        return
    domain = samples.header.domain
    plateaus = frozenset() if frame.traits.pcm else samples.census(frame).plateaus
    for value in plateaus if zeros else plateaus - {0}:
        if float(domain.low) <= value <= float(domain.high):
            yield samples.unscaled == value
    if 0 not in plateaus and (frame.traits.pcm or not target.named):
        runs = zero_runs(samples.unscaled)
        if runs is not None:
            yield runs
        if frame.traits.pcm and samples.header.planar:
            yield from _cut_silence(samples, frame)


def _cut_silence(samples: Samples, frame: Frame) -> Iterator[np.ndarray]:
    """Zeros at a border between frames may be the short end of a long run."""
    working = samples.unscaled
    is_last = not frame.array_shape or frame.start + working.shape[1] == frame.array_shape[0]
    for is_border, inwards in ((frame.start > 0, 1), (not is_last, -1)):
        silent = np.logical_and.accumulate(working[:, ::inwards][:, :MIN_ZERO_RUN] == 0, axis=1)
        if is_border and silent.any():
            mask = np.zeros(working.shape, bool)
            mask[:, ::inwards][:, :MIN_ZERO_RUN] = silent
            yield mask


def _columns(samples: Samples, frame: Frame) -> Iterator[np.ndarray]:
    """Timestamps and labels."""
    working = samples.working
    if not samples.header.planar and not frame.settings.target.named:
        # An array of labels, or one that only rises, is so in each frame too.
        watch = ColumnWatch(1, working.dtype.type, working.size, strict=True)
        watch.add(working, slice(None), planar=True)
        if watch.found.any():
            yield np.ones(working.shape, bool)
            return
    found = frame.findings.exact_columns if frame.findings else None
    if found is None:
        found = _judge_columns(samples, frame)
    if not found.any():
        return
    n_cells = working.size // found.size
    if frame.kind == Kind.CHANNELS:
        yield found.reshape(len(frame.values), 1, -1).repeat(n_cells, 1).reshape(working.shape)
    else:
        spread = np.repeat if samples.header.planar else np.tile
        yield spread(found, n_cells).reshape(working.shape)


def _judge_columns(samples: Samples, frame: Frame) -> np.ndarray:
    target = frame.settings.target
    shape = frame.values.shape
    if not has_columns(shape, frame.kind):
        return np.zeros(0, bool)
    cells = samples.working
    planar = samples.header.planar
    if frame.kind == Kind.CHANNELS:
        cells = channels_of(cells, len(frame.values), cells.size // frame.values.size)
        planar = True
    n_rows = cells.shape[-1] if planar else shape[table_axes(shape)[0]]
    if not spares_columns(target, cells.size // n_rows):
        return np.zeros(0, bool)
    watch = ColumnWatch(cells.size // n_rows, cells.dtype.type, n_rows)
    watch.add(cells, slice(None), planar=planar)
    return watch.verdict(frame.kind, named=needs_a_column(target))


def _whole_limit(samples: Samples, frame: Frame) -> float:
    """The size from which the type holds no fraction; 0 if whole numbers mean nothing here."""
    domain = samples.header.domain
    if frame.settings.target.named or frame.traits.pcm or domain.integer:
        return 0
    return 2.0 ** float_fields(domain.part)[0]


def _whole_slices(samples: Samples, frame: Frame) -> Iterator[np.ndarray]:
    """A frame's share of a slice of whole numbers holds only those, so the frame can tell by itself."""
    limit = _whole_limit(samples, frame)
    if not limit:
        return
    shape = real_shape(frame.values.shape, frame.values.dtype)
    sizes = [MIN_WHOLE_SLICE if size is None else size for size in frame.array_shape or ()]
    sizes += shape[len(sizes) :]
    cells = samples.by_axis(samples.unscaled)
    for axis, size in enumerate(sizes):
        if math.prod(sizes) // size < MIN_WHOLE_SLICE:
            continue
        place = samples.place_of(axis)
        found = whole_slices(cells, place, limit)
        if found.any():
            mask = np.zeros(cells.shape, bool)
            np.moveaxis(mask, place, 0)[found] = True
            yield mask.reshape(samples.working.shape)


def _borders(samples: Samples, frame: Frame) -> Iterator[np.ndarray]:
    """Where a total goes on in another frame, the outermost value of each line. Exact values keep their order."""
    if not frame.array_shape or not frame.origin:
        return
    for axis in total_axes(samples, frame):
        place = samples.place_of(axis)
        valid = np.moveaxis(~np.isnan(samples.by_axis(samples.working)), place, 0)
        mask = np.zeros(samples.working.shape, bool)
        lines = np.moveaxis(samples.by_axis(mask), place, 0)
        if frame.origin[axis]:
            np.put_along_axis(lines, valid.argmax(0, keepdims=True), True, 0)
        if frame.origin[axis] + len(valid) != frame.array_shape[axis]:
            np.put_along_axis(lines[::-1], valid[::-1].argmax(0, keepdims=True), True, 0)
        yield mask
