"""A refinement moves cells by whole steps along a curve.

How many steps a cell is likely to need follows from how far its estimate stands above the noise around it. That is
its *class*, and each class names one of the shipped model's rANS tables.
"""

from typing import NamedTuple

import numpy as np
from numpy import float64, int16, int32, int64

from nnlpzip.arrays import LOOK_UP_SIZE
from nnlpzip.codec.bitstream.constants import (
    FIRST_WIDE_LOW_BITS,
    MAX_NOISE_CODE,
    N_PLAIN_SCALES,
    N_REFINEMENT_CLASSES,
    N_REFINEMENT_SCALES,
    N_SHAPES,
    REFINEMENT_MODEL,
    REFINEMENT_RUN_CELLS,
    SCALES_PER_OCTAVE,
)
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.entropy import rans
from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT, EMPTY, RECORDS_PER_INDEX, read_points, write_points
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.entropy.rans import ENCODING, Coder
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.bitstream.stages.curve import Bends, Curve, level_of, value_of
from nnlpzip.codec.bitstream.trellis import ROUNDING, Code
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import (
    LANE_NUMBERS,
    LANES,
    Vector,
    convert,
    count_true,
    load,
    load_up_to,
    look_up,
    magnitude,
    maximum,
    minimum,
    reinterpret,
    scratch,
    splat,
    store,
    store_up_to,
    where,
)

_HALF_OCTAVE_SHIFT = 51  # Leaves a float64's exponent and the first bit of its mantissa.
_RUNS_AT_ONCE = 64  # Speed only: room for the records of so many runs is reserved at a time.


class Refinement(NamedTuple):
    curve: Curve
    bound: float  # In levels. A step is twice this.
    runs: np.ndarray  # Those in which any cell moves, rising.
    noises: np.ndarray  # For each of them, in half octaves.
    scales: np.ndarray  # For each class, up to the last that moves;
    shapes: np.ndarray  # the same.
    points: np.ndarray  # int32 (run, cell): the moves, in bounds. They are even.

    def write(self, writer: Writer, estimate: np.ndarray, valid: np.ndarray | None) -> None:
        self.curve.write(writer)
        writer.float64(self.bound)
        n_runs = count_runs(estimate.size)
        n_spare = _RUNS_AT_ONCE * REFINEMENT_RUN_CELLS * RECORDS_PER_INDEX + rans.SPARE_SYMBOLS
        stream = EntropyStream(rans.new_encoder(self.points.size + self.points.size // 8 + n_spare))
        moves = np.zeros(n_runs, bool)
        moves[self.runs] = True
        stream.numbers(moves, n_runs, 0, 1)
        stream.numbers(self.noises, self.runs.size, 0, MAX_NOISE_CODE, differences=True)
        stream.number(self.scales.size, 0, N_REFINEMENT_CLASSES)
        stream.numbers(self.scales, self.scales.size, 0, N_REFINEMENT_SCALES - 1, differences=True)
        stream.numbers(self.shapes, self.scales.size, 0, N_SHAPES - 1)
        self._code_points(stream, estimate, valid)
        writer.extend(rans.finish(stream.coder))

    @classmethod
    def read(cls, reader: Reader, estimate: np.ndarray, valid: np.ndarray | None) -> "Refinement":
        curve = Curve.read(reader)
        bound = reader.float64()
        if not 0 < bound < 1:
            raise CorruptError("a frame's refinement has an invalid step")
        stream = EntropyStream(rans.new_decoder(reader.rest()))
        runs = np.flatnonzero(stream.numbers(None, count_runs(estimate.size), 0, 1))
        noises = stream.numbers(None, runs.size, 0, MAX_NOISE_CODE, differences=True)
        n_classes = stream.number(None, 0, N_REFINEMENT_CLASSES)
        scales = stream.numbers(None, n_classes, 0, N_REFINEMENT_SCALES - 1, differences=True)
        shapes = stream.numbers(None, n_classes, 0, N_SHAPES - 1)
        points = np.empty((runs.size, REFINEMENT_RUN_CELLS), int32)
        refinement = cls(curve, bound, runs, noises, scales, shapes, points)
        refinement._code_points(stream, estimate, valid)
        rans.check_end(stream.coder)
        return refinement

    def _code_points(self, stream: EntropyStream, estimate: np.ndarray, valid: np.ndarray | None) -> None:
        contexts, n_low_bits = tables_of(self.scales, self.shapes)
        tables = np.zeros(LOOK_UP_SIZE, int16)
        tables[: contexts.size] = contexts << CONTEXT_SHIFT | n_low_bits
        bounds = models.load(models.shipped(REFINEMENT_MODEL)).bounds
        cells = estimate.reshape(-1)
        flags = np.empty(0, np.int8) if valid is None else valid.reshape(-1).view(np.int8)
        for first in range(0, self.runs.size, _RUNS_AT_ONCE):
            some = slice(first, first + _RUNS_AT_ONCE)
            points = self.points[some]
            coder = stream.reserve(points.size * RECORDS_PER_INDEX)
            _code_runs(coder, bounds, ROUNDING, tables, cells, flags, self.runs[some], self.noises[some], points)

    def apply(self, estimate: np.ndarray, domain: Domain) -> None:
        """In place. The estimate lies within the domain's bounds, and stays so."""
        _move(estimate.reshape(-1), self.curve.bends, self.bound, domain.bounds, self.runs, self.points)


def count_runs(n_cells: int) -> int:
    return -(-n_cells // REFINEMENT_RUN_CELLS)


def tables_of(scales: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their contexts, and how many low bits each sends raw."""
    octaves, within = np.divmod(scales - N_PLAIN_SCALES, SCALES_PER_OCTAVE)
    is_wide = octaves >= 0
    contexts = np.where(is_wide, N_PLAIN_SCALES + within, scales) * N_SHAPES + shapes
    return contexts, np.where(is_wide, octaves + FIRST_WIDE_LOW_BITS, 0)


@inlined
def half_octaves(values: Vector) -> Vector:
    return convert(reinterpret(magnitude(convert(values, float64)), int64) >> _HALF_OCTAVE_SHIFT, int16)


@inlined
def classes_of(estimates: Vector, noise: int) -> Vector:
    return minimum(maximum(half_octaves(estimates) - noise, 0), N_REFINEMENT_CLASSES - 1)


@kernel
def _code_runs(
    coder: Coder,
    bounds: np.ndarray,
    code: Code,
    table_of_class: np.ndarray,
    estimate: np.ndarray,
    valid: np.ndarray,
    runs: np.ndarray,
    noises: np.ndarray,
    points: np.ndarray,
) -> None:
    tables = scratch(REFINEMENT_RUN_CELLS, int16)
    parities = scratch(REFINEMENT_RUN_CELLS, int16)
    for index, run in enumerate(runs):
        start = run * REFINEMENT_RUN_CELLS
        count = min(estimate.size - start, REFINEMENT_RUN_CELLS)
        for x in range(0, count, LANES):
            classes = classes_of(load_up_to(estimate, start + x, count - x), noises[index])
            is_valid = load(LANE_NUMBERS, 0) < count - x
            if valid.size:
                is_valid = load_up_to(valid, start + x, count - x) != 0
            store(tables, x, where(is_valid, look_up(table_of_class, classes), EMPTY))
            store(parities, x, splat(0, int16))
        if coder.state[ENCODING]:
            write_points(coder, bounds, tables, points[index], parities, code, LANES, 0, count)
        else:
            read_points(coder, bounds, tables, points[index], code, LANES, 0, count)


@kernel
def _move(
    estimate: np.ndarray, bends: Bends, bound: float, ends: tuple[float, float], runs: np.ndarray, points: np.ndarray
) -> None:
    for index, run in enumerate(runs):
        start = run * REFINEMENT_RUN_CELLS
        count = min(estimate.size - start, REFINEMENT_RUN_CELLS)
        for x in range(0, count, LANES):
            point = load(points, index * REFINEMENT_RUN_CELLS + x)
            if count_true(point != 0):
                cells = load_up_to(estimate, start + x, count - x)
                level = level_of(convert(cells, float64), bends) + convert(point, float64) * bound
                moved = convert(minimum(ends[1], maximum(ends[0], value_of(level, bends))), estimate.dtype)
                store_up_to(estimate, start + x, where(point != 0, moved, cells), count - x)
