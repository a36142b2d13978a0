"""What lossy coding keeps beyond its target: signs, timestamps, labels and long runs of zeros."""

from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.specials.columns import ColumnWatch, has_columns
from nnlpzip.codec.encoder.specials.zeros import zero_runs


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


def protect(samples: Samples, frame: Frame) -> Samples:
    """With no target named: also keep timestamps, labels and long runs of zeros exact."""
    working = samples.working
    cells = zero_runs(working)
    found = _exact_columns(samples, frame)
    if found.any():
        spread = np.repeat if samples.header.planar else np.tile
        columns = spread(found, working.size // found.size).reshape(working.shape)
        cells = columns if cells is None else cells | columns
    return samples if cells is None else samples.sparing(cells)


def _exact_columns(samples: Samples, frame: Frame) -> np.ndarray:
    """For each column, or one for all the cells."""
    working = samples.working
    planar = samples.header.planar
    if not planar:
        # An array of labels, or one that only rises, is so in each frame too.
        watch = ColumnWatch(1, working.dtype.type, working.size, strict=True)
        watch.add(working, slice(None), planar=True)
        if watch.found.any():
            return watch.found
    if frame.findings and frame.findings.exact_columns is not None:
        return frame.findings.exact_columns
    if not has_columns(frame.values.shape, frame.kind):
        return np.zeros(0, bool)
    n_rows = working.shape[1] if planar else len(frame.values)
    watch = ColumnWatch(working.size // n_rows, working.dtype.type, n_rows)
    watch.add(working, slice(None), planar=planar)
    return watch.verdict(frame.kind)
