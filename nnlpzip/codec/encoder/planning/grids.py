"""Chooses the plan of a grid from thin probes of lines, one probe for each axis."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.layers.plan import Axis, Plan, Pyramid, uniform_plan
from nnlpzip.codec.bitstream.transforms.cosines import cosines_along
from nnlpzip.codec.bitstream.transforms.fourier import radices_of
from nnlpzip.codec.bitstream.transforms.matrices import along_axis
from nnlpzip.codec.encoder.planning.choice import PlanChoice
from nnlpzip.codec.encoder.planning.costs import bits_per_cell
from nnlpzip.codec.encoder.planning.principal_axes import covariance_of, principal_axes
from nnlpzip.codec.encoder.planning.probes import probe_along, wavelet_of
from nnlpzip.codec.encoder.planning.rotations import choose_rotation
from nnlpzip.codec.encoder.presets import Preset
from nnlpzip.codec.encoder.rate.water_filling import LayerTarget, WaterFilling
from nnlpzip.codec.encoder.task import Task

WINDOW = 512  # The probed part of an axis that is too long for a cosine transform.
SHORT_SIDE = 48  # A probe has enough lines to fit a rotation to an axis of this length,
LINES_PER_SIDE = 4  # if it has this many for each cell of a line.
PROBED_ROTATION_DIVISOR = 16  # Of a preset's longest rotation: the longest that it fits to a probe.
COMPONENT_LINES = 1024  # The most on which part of a long axis is rotated.
WIDE_MATRIX = 1.5  # Columns over rows. A wider matrix is rotated along its first axis.
LEAST_SCALE = 1e-9  # Keeps costs finite where all is zero.

# Fitted to the training data. Handicaps and gains are in bits for each cell at high rates.
HIGH_RATE = 2.0  # Below it, they shrink into shares of the cost.
JUDGED_LIVE = 0.08  # A sample says little about the few largest coefficients, so plans are judged with this many live.
LEAST_JUDGED_STEP = 1 / 64  # Of the real one. A polynomial leaves the wavelet only rounding noise to judge by.
COSINE_HANDICAP = 0.02
ROTATION_HANDICAP = 0.06
FFT_HANDICAP = 1 / 2500  # Times the sum of a side's factors, which the FFT's time follows.
LONE_HANDICAP = 0.03  # A pyramid of one axis has as many rows at every level, which is slow.
SHORT_AXIS_BONUS = 2.0  # Over the side: the pyramid serves a short axis worse than a wavelet of its own would.
BITS_PER_ENTRY = 16.0  # Of a rotation, with what a fit to the probe overstates.
LEAST_GAIN = 0.05  # Of the wavelet, along any axis that takes it,
LEAST_BEST_GAIN = 0.3  # and along the best.
ROUGH_GAIN = 1.0  # An axis that gains less from the wavelet may gain from a rotation,
FEW_COMPONENTS_GAIN = 0.015  # if that of a part of it saves this much.
BARELY_LIVE = 0.03  # With fewer live, a wavelet beats rounding even under a bound.
PREDICTED_LIVE = 0.15  # From here on, a masked grid is better off with a plan that skips its holes,
NEARLY_UNMASKED = 0.95  # unless this share of its cells is valid.


class _AxisCosts(NamedTuple):
    by_role: list[float]  # In the order of `Axis`, with the handicaps.
    wavelet_gain: float

    @property
    def best_role(self) -> Axis:
        return Axis(self.by_role.index(min(self.by_role)))

    @property
    def other_role(self) -> Axis:
        """What takes the axis out of the pyramid, or into it."""
        return Axis.COSINE if self.best_role == Axis.PYRAMID else Axis.PYRAMID

    @property
    def switching_cost(self) -> float:
        return self.by_role[self.other_role] - min(self.by_role)


def choose_for_grid(task: Task, grid: np.ndarray, target: LayerTarget, n_cells: int) -> PlanChoice:
    preset = task.preset
    probes = {}
    for axis, side in enumerate(grid.shape):
        if side > 1:
            length = side if side <= preset.longest_cosine else min(side, WINDOW)
            probes[axis] = probe_along(grid, axis, length, n_cells)
    wavelets = {axis: wavelet_of(lines) for axis, lines in probes.items()}
    longest_axis = max(probes, key=grid.shape.__getitem__)
    water_filling = WaterFilling(wavelets[longest_axis])
    step, live, noise_share = water_filling.choose(target)
    judged_step = min(step, max(water_filling.step_for_live(JUDGED_LIVE), step * LEAST_JUDGED_STEP))
    costs = {axis: _axis_costs(preset, grid, axis, probes[axis], wavelets[axis], judged_step) for axis in probes}

    gains = [costs[axis].wavelet_gain if axis in costs else 0.0 for axis in range(grid.ndim)]
    roles = _cheapest_roles(preset, costs, grid.ndim)
    rounding_plan = _rounding_plan(gains)
    if max(gains) < LEAST_BEST_GAIN and max(roles) <= Axis.PYRAMID:
        roles = [Axis.NOTHING] * grid.ndim
        rounding_plan = uniform_plan(Pyramid.PLAIN, grid.ndim)
    rotated_axis = _long_axis_to_rotate(preset, grid, gains, step)
    if rotated_axis is not None:
        roles[rotated_axis] = Axis.ROTATION

    has_many_holes = task.valid is not None and task.samples.moments.count < NEARLY_UNMASKED * grid.size
    if max(roles) == Axis.NOTHING or (has_many_holes and live > PREDICTED_LIVE):
        return PlanChoice(rounding_plan, rounding_plan, step)
    if max(roles) == Axis.PYRAMID and live > BARELY_LIVE:  # Under a bound, a wavelet alone is worth no second layer.
        noise_share = 0.0
    return PlanChoice(wavelet_plan(tuple(roles)), rounding_plan, step, noise_share)


def wavelet_plan(roles: tuple[Axis, ...]) -> Plan:
    """With the wavelet along the axes of the pyramid, if there are any."""
    return Plan(Pyramid.WAVELET if Axis.PYRAMID in roles else Pyramid.PLAIN, roles)


def _axis_costs(
    preset: Preset, grid: np.ndarray, axis: int, lines: np.ndarray, wavelet: np.ndarray, step: float
) -> _AxisCosts:
    side = grid.shape[axis]
    nothing = bits_per_cell(lines, step)
    pyramid = bits_per_cell(wavelet, step)
    scale = pyramid / (HIGH_RATE + pyramid) + LEAST_SCALE
    bonus = SHORT_AXIS_BONUS / side
    by_role = [nothing / scale - LEAST_GAIN, pyramid / scale, math.inf, math.inf]
    if side <= preset.longest_cosine and pyramid < nothing:
        cosine = bits_per_cell(cosines_along(lines, 1), step)
        slowness = FFT_HANDICAP * sum(radices_of(side))
        by_role[Axis.COSINE] = cosine / scale + COSINE_HANDICAP + slowness + preset.speed_penalty - bonus
    longest_rotated = min(
        SHORT_SIDE,
        len(lines) // LINES_PER_SIDE,
        max(grid.shape) // 2,
        preset.longest_rotation // PROBED_ROTATION_DIVISOR,
    )
    if side <= longest_rotated:
        rotation = _rotated_bits_per_cell(lines, step, n_lines=grid.size // side)
        by_role[Axis.ROTATION] = rotation / scale + ROTATION_HANDICAP + preset.speed_penalty - bonus
    return _AxisCosts(by_role, wavelet_gain=(nothing - pyramid) / scale)


def _rotated_bits_per_cell(lines: np.ndarray, step: float, n_lines: int) -> float:
    """Of `lines` on their principal axes, with the cost of those axes spread over `n_lines` lines."""
    side = lines.shape[1]
    weights = 1 / np.sqrt(np.einsum("ij,ij->i", lines, lines) + side * step * step)
    vectors = principal_axes(covariance_of(lines.T * weights))[1].astype(float32)
    turned = along_axis(lines, 1, np.ascontiguousarray(vectors.T), vectors)
    n_strong = np.count_nonzero(np.abs(turned).max(0) > step)
    overhead = BITS_PER_ENTRY * n_strong * (1 - n_strong / (2 * side)) / n_lines
    return bits_per_cell(turned, step) + overhead


def _cheapest_roles(preset: Preset, costs: dict[int, _AxisCosts], n_axes: int) -> list[Axis]:
    """Each axis's best, unless that leaves one axis alone in the pyramid and a cheap switch avoids it."""
    roles = [costs[axis].best_role if axis in costs else Axis.NOTHING for axis in range(n_axes)]
    if roles.count(Axis.PYRAMID) == 1 and len(costs) > 1:
        axis = min(costs, key=lambda axis: costs[axis].switching_cost)
        if costs[axis].switching_cost < LONE_HANDICAP + preset.speed_penalty:
            roles[axis] = costs[axis].other_role
    return roles


def _rounding_plan(gains: list[float]) -> Plan:
    """A prediction along the axes that gain from the wavelet."""
    roles = tuple(Axis.PYRAMID if gain > LEAST_GAIN else Axis.NOTHING for gain in gains)
    if Axis.PYRAMID in roles:
        return Plan(Pyramid.PREDICTION, roles)
    return uniform_plan(Pyramid.PLAIN, len(gains))


def _long_axis_to_rotate(preset: Preset, grid: np.ndarray, gains: list[float], step: float) -> int | None:
    """The axis of a matrix that is too long to judge on its probe, and has few components."""
    if grid.ndim != 2 or len(grid) == 1:
        return None
    axis = 0 if grid.shape[1] > WIDE_MATRIX * grid.shape[0] else 1
    is_candidate = SHORT_SIDE < grid.shape[axis] <= preset.longest_rotation and gains[axis] < ROUGH_GAIN
    if is_candidate and _has_few_components(grid, axis, gains[1 - axis] > LEAST_GAIN, step):
        return axis
    return None


def _has_few_components(grid: np.ndarray, axis: int, other_is_smooth: bool, step: float) -> bool:
    """Whether some of a long axis, rotated, saves enough to expect that all of it will."""
    thinning = -(-grid.shape[axis] // SHORT_SIDE)
    lines = np.moveaxis(grid, axis, 0)[::thinning]
    stride = lines.shape[1] // COMPONENT_LINES + 1
    sampled = lines[:, ::stride]
    if other_is_smooth:
        sampled = (lines[:, 1::stride] - lines[:, :-1:stride]) * float32(0.5)
    _, saved_bits = choose_rotation([sampled], step)
    return saved_bits > FEW_COMPONENTS_GAIN * sampled.size
