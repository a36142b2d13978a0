"""Chooses a layer's plan from thin probes of lines, one probe for each axis."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.layers.plan import MAX_MATRIX_SIDE, MDCT, Axis, Plan, Pyramid, uniform_plan
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.bitstream.transforms.cosines import cosines_along
from nnlpzip.codec.bitstream.transforms.fourier import radices_of
from nnlpzip.codec.bitstream.transforms.matrices import along_axis
from nnlpzip.codec.encoder.planning.blocks import choose_blocks, probed_channels, rough_bits
from nnlpzip.codec.encoder.planning.principal_axes import covariance_of, principal_axes
from nnlpzip.codec.encoder.planning.probes import cost_of, probe_along, wavelet_of
from nnlpzip.codec.encoder.planning.rotations import choose_rotation
from nnlpzip.codec.encoder.rate.water_filling import Aim, WaterFilling
from nnlpzip.codec.encoder.task import Task

MIN_PROBE, MAX_PROBE = 1 << 12, 1 << 15
MIN_PLANNED = 256  # Fewer cells are not worth a look.
MIN_LAPPED = 256
WINDOW = 512  # Of an axis that is too long for a cosine transform.
PIECE, MIN_PIECES = 2048, 8  # Of a stream.
FEW_CHANNELS = 4  # More are worth the MDCT plan for its rotation alone.
SHORT_SIDE = 48  # A probe has enough lines to fit a rotation to an axis of this length.
MOSTLY_LIVE = 0.8  # Below it, PCM audio is sure to want the MDCT.
SEARCH_LUCK = 0.03  # Bits for each cell that the search for blocks seems to save even on noise.
BLOCKS_HANDICAP, BLOCKS_BITS = 1.02, 500  # What the MDCT takes beyond its rough cost, against the wavelet.

# Fitted to the training data. Handicaps are in bits for each cell at high rates, and shrink below HIGH_RATE.
JUDGED_LIVE = 0.08
HIGH_RATE = 2.0
COSINE_HANDICAP, ROTATION_HANDICAP = 0.02, 0.06
SLOWNESS = 1 / 2500  # The FFT takes time in proportion to the sum of a side's factors.
LONE_HANDICAP = 0.03  # A pyramid of one axis has as many rows at every level, which is slow.
SHORT_AXIS_BONUS = 2.0  # Over the side: the pyramid serves a short axis worse than a wavelet of its own would.
BITS_PER_ENTRY = 16.0  # Of a rotation, with what a fit to the probe overstates.
LEAST_GAIN, LEAST_BEST_GAIN = 0.05, 0.3  # Of the wavelet: along any axis that takes it, and along the best.
ROUGH_GAIN = 1.0  # An axis that gains less from the wavelet may gain from a rotation,
FEW_COMPONENTS_GAIN = 0.015  # if that of a part of it saves this much.
PREDICTED_LIVE = 0.15  # From here on, a masked grid is better off with a plan that skips its holes.


class Choice(NamedTuple):
    plan: Plan
    step: float  # A rough one.
    live: float = 1.0  # The share of the coefficients that will not be zero.
    noise_share: float = 0.0  # As in `Task`.
    rounded: Plan | None = None  # The best plan for plain rounding.
    size_bits: np.ndarray | None = None  # The MDCT's blocks, if they are already chosen.


def choose(task: Task, grid: np.ndarray, aim: Aim) -> Choice:
    plain = uniform_plan(Pyramid.PLAIN, grid.ndim)
    if grid.size < MIN_PLANNED:
        plan = uniform_plan(Pyramid.PREDICTION, grid.ndim) if _is_smooth(grid) else plain
        return (
            Choice(plan, *WaterFilling(grid).choose(aim)[:2], 0.0, plan)
            if aim.bits
            else Choice(plan, 2 * (aim.rms or aim.bound), 1.0, 0.0, plan)
        )
    n_cells = int(min(max(grid.size * task.preset.planning_share, MIN_PROBE), MAX_PROBE))
    if grid.ndim == 2 and grid.shape[1] >= MIN_LAPPED and (task.planar or grid.shape[1] >= 128 * len(grid)):
        return _choose_for_stream(task, grid, aim, n_cells)
    return _choose_for_grid(task, grid, aim, n_cells)


def _is_smooth(grid: np.ndarray) -> bool:
    flat = grid.reshape(-1)
    return bool(np.square(flat[1:] - flat[:-1]).sum() < np.square(flat).sum())


def _choose_for_stream(task: Task, grid: np.ndarray, aim: Aim, n_cells: int) -> Choice:
    """A few pieces give the step. Bursts can lie anywhere, so the plans are compared on whole channels."""
    length = min(1 << grid.shape[1].bit_length() - 1, PIECE)
    n_pieces = min(max(n_cells // length, MIN_PIECES), grid.size // length)
    places = (np.arange(n_pieces) + 0.5) / n_pieces
    rows, starts = (places * 7 % 1 * len(grid)).astype(int), (places * (grid.shape[1] - length)).astype(int)
    pieces = np.array([grid[row, start : start + length] for row, start in zip(rows, starts, strict=True)])
    step, live, share = WaterFilling(
        mdct.even_spectra(pieces, max(length // 8, 1 << mdct.MIN_BLOCK_BITS))[:, 1:-1]
    ).choose(aim)

    probed, steps = probed_channels(task, grid, np.full((len(grid), -(-grid.shape[1] // STRETCH_SAMPLES)), step))
    size_bits, lapped = choose_blocks(probed, steps, task.preset.n_block_sizes)
    along_time = Plan(Pyramid.PREDICTION, (Axis.NOTHING, Axis.PYRAMID))
    if len(grid) > FEW_CHANNELS or task.samples.restorer.dtype.kind == "c" or (task.pcm and live < MOSTLY_LIVE):
        return Choice(MDCT, step, live, share, along_time, size_bits)
    wavelet, plain = rough_bits(wavelet_of(probed, 10), step), rough_bits(probed, step)
    as_it_is = Plan(Pyramid.PLAIN, along_time.axes)
    plan, rounded = MDCT, along_time if wavelet < 0.9 * plain else as_it_is
    if plain < min(lapped + SEARCH_LUCK * probed.size * live, wavelet) * 1.005 and len(grid) == 1:
        plan, share = as_it_is, 0.0
    elif wavelet < lapped * BLOCKS_HANDICAP + BLOCKS_BITS:
        plan, share = along_time._replace(pyramid=Pyramid.WAVELET), share * (live < 0.3)
    return Choice(plan, step, live, share, rounded, size_bits)


def _rotation_saving(lines: np.ndarray, step: float, n_lines: int) -> tuple[np.ndarray, float]:
    """`lines` on their principal axes, and the bits that those axes would take for each cell of `n_lines` lines."""
    side = lines.shape[1]
    weights = 1 / np.sqrt(np.einsum("ij,ij->i", lines, lines) + side * step * step)
    vectors = principal_axes(covariance_of(lines.T * weights))[1].astype(float32)
    turned = along_axis(lines, 1, np.ascontiguousarray(vectors.T), vectors)
    n_strong = np.count_nonzero(np.abs(turned).max(0) > step)
    return turned, BITS_PER_ENTRY * n_strong * (1 - n_strong / (2 * side)) / n_lines


def _axis_costs(
    task: Task, grid: np.ndarray, axis: int, lines: np.ndarray, wavelet: np.ndarray, step: float
) -> list[float]:
    """Rough bits for each cell, in the order of `Axis`."""
    side, nothing, pyramid = grid.shape[axis], cost_of(lines, step), cost_of(wavelet, step)
    cosine = rotation = math.inf
    if side <= task.preset.longest_cosine and pyramid < nothing:
        cosine = cost_of(cosines_along(lines, 1), step)
    if 1 < side <= min(SHORT_SIDE, len(lines) // 4, max(grid.shape) // 2, task.preset.longest_rotation // 16):
        turned, overhead = _rotation_saving(lines, step, grid.size // side)
        rotation = cost_of(turned, step) + overhead
    return [nothing, pyramid, cosine, rotation]


def _has_few_components(grid: np.ndarray, axis: int, smooth: bool, step: float) -> bool:
    """Whether some of a long axis, rotated, saves enough to expect that all of it will. The other may be `smooth`."""
    lines = np.moveaxis(grid, axis, 0)[:: -(-grid.shape[axis] // SHORT_SIDE)]
    stride = lines.shape[1] // 1024 + 1
    lines = (lines[:, 1::stride] - lines[:, :-1:stride]) * float32(0.5) if smooth else lines[:, ::stride]
    return choose_rotation([lines], step)[1] > FEW_COMPONENTS_GAIN * lines.size


def _choose_for_grid(task: Task, grid: np.ndarray, aim: Aim, n_cells: int) -> Choice:
    longest, speed_penalty = task.preset.longest_cosine, task.preset.speed_penalty
    probes = {
        axis: probe_along(grid, axis, side if side <= longest else min(side, WINDOW), n_cells)
        for axis, side in enumerate(grid.shape)
        if side > 1
    }
    wavelets = {axis: wavelet_of(lines) for axis, lines in probes.items()}
    water = WaterFilling(wavelets[max(wavelets, key=grid.shape.__getitem__)])
    step, live, share = water.choose(aim)
    judged = min(step, water.step_for_live(JUDGED_LIVE))
    roles, gains, extras = [Axis.NOTHING] * grid.ndim, [0.0] * grid.ndim, {}
    for axis, lines in probes.items():
        nothing, pyramid, cosine, rotation = _axis_costs(task, grid, axis, lines, wavelets[axis], judged)
        scale = pyramid / (HIGH_RATE + pyramid) + 1e-9  # Handicaps are shares at low rates, and bits at high ones.
        side = grid.shape[axis]
        slowness = SLOWNESS * sum(radices_of(side)) if side <= longest else 0
        costs = [
            nothing / scale - LEAST_GAIN,
            pyramid / scale,
            cosine / scale + COSINE_HANDICAP + slowness + speed_penalty - SHORT_AXIS_BONUS / side,
            rotation / scale + ROTATION_HANDICAP + speed_penalty - SHORT_AXIS_BONUS / side,
        ]
        roles[axis], gains[axis] = Axis(costs.index(min(costs))), (nothing - pyramid) / scale
        other = Axis.COSINE if roles[axis] == Axis.PYRAMID else Axis.PYRAMID
        extras[axis, other] = costs[other] - min(costs)
    if roles.count(Axis.PYRAMID) == 1 < len(probes) and min(extras.values()) < LONE_HANDICAP + speed_penalty:
        axis, other = min(extras, key=extras.__getitem__)
        roles[axis] = other
    smooth = tuple(Axis.PYRAMID if gain > LEAST_GAIN else Axis.NOTHING for gain in gains)
    rounded = Plan(Pyramid.PREDICTION, smooth) if Axis.PYRAMID in smooth else uniform_plan(Pyramid.PLAIN, grid.ndim)
    if max(gains) < LEAST_BEST_GAIN and max(roles) <= Axis.PYRAMID:
        roles, rounded = [Axis.NOTHING] * grid.ndim, uniform_plan(Pyramid.PLAIN, grid.ndim)
    if grid.ndim == 2:
        axis = int(grid.shape[1] <= 1.5 * grid.shape[0])
        if SHORT_SIDE < grid.shape[axis] <= task.preset.longest_rotation and gains[axis] < ROUGH_GAIN and len(grid) > 1:
            roles[axis] = (
                Axis.ROTATION if _has_few_components(grid, axis, gains[1 - axis] > LEAST_GAIN, step) else roles[axis]
            )
    if not any(roles):
        return Choice(rounded, step, live, 0.0, rounded)
    plan = Plan(Pyramid.WAVELET if Axis.PYRAMID in roles else Pyramid.PLAIN, tuple(roles))
    if task.valid is not None and live > PREDICTED_LIVE and task.samples.moments.count < 0.95 * grid.size:
        plan = rounded
    if plan == rounded or max(roles) == Axis.PYRAMID:  # Under a bound, a wavelet alone is worth no second layer.
        share = 0.0
    return Choice(plan, step, live, share, rounded)


def all_plans(shape: tuple[int, ...]) -> list[Plan]:
    """Every plan worth a real trial."""
    options = [
        (Axis.NOTHING,) if size == 1 else (Axis.PYRAMID, Axis.COSINE) if size <= MAX_MATRIX_SIDE else (Axis.PYRAMID,)
        for size in shape
    ]
    everywhere = tuple(roles[0] for roles in options)
    found = [
        Plan(Pyramid.WAVELET if Axis.PYRAMID in roles else Pyramid.PLAIN, roles)
        for roles in itertools.product(*options)
    ]
    found += [Plan(Pyramid.PREDICTION, everywhere), uniform_plan(Pyramid.PLAIN, len(shape))]
    for axis, size in enumerate(shape):
        for role in (Axis.NOTHING, Axis.COSINE, Axis.ROTATION) if size > 1 else ():
            roles = (*everywhere[:axis], role, *everywhere[axis + 1 :])
            if Axis.PYRAMID in roles and (role == Axis.NOTHING or size <= MAX_MATRIX_SIDE):
                found += [Plan(Pyramid.WAVELET, roles), Plan(Pyramid.PREDICTION, roles)]
        if len(shape) == 2 and 1 < size <= MAX_MATRIX_SIDE:
            found.append(Plan(Pyramid.PLAIN, (Axis.NOTHING, Axis.ROTATION) if axis else (Axis.ROTATION, Axis.NOTHING)))
    if len(shape) == 2 and shape[1] >= MIN_LAPPED:
        found.append(MDCT)
    return list(dict.fromkeys(found))
