"""Plans that treat each axis on its own: a matrix along some axes, and the pyramid along the others."""

import math

import numpy as np

from nnlpzip.codec.bitstream.constants import (
    FEW_ROWS,
    MAX_MATRIX_SIDE,
    MAX_PLANE_AXES,
    MAX_ROTATION_ENTRY,
    MIN_ROW,
    SHORT_ROW,
)
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.plan import Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.passes.pyramid import Plane
from nnlpzip.codec.bitstream.transforms.cosines import cosines_along
from nnlpzip.codec.bitstream.transforms.rotation import Rotation, count_entries
from nnlpzip.errors import CorruptError

_PLAIN_ROWS = Plan(Pyramid.PLAIN, (Axis.NOTHING, Axis.PYRAMID))
_MATRIX_ROLES = (Axis.COSINE, Axis.ROTATION)


def write_rotation(stream: EntropyStream, rotation: Rotation) -> None:
    n_entries = count_entries(rotation.side, rotation.rank)
    stream.number(rotation.rank, 0, rotation.side - 1)
    stream.numbers(rotation.entries, n_entries, -MAX_ROTATION_ENTRY, MAX_ROTATION_ENTRY)


def read_rotation(stream: EntropyStream, side: int) -> Rotation:
    rank = stream.number(None, 0, side - 1)
    entries = stream.numbers(None, count_entries(side, rank), -MAX_ROTATION_ENTRY, MAX_ROTATION_ENTRY)
    return Rotation(side, rank, entries)


def skips_holes(plan: Plan) -> bool:
    """Whether masked cells can be left out, not filled."""
    if plan.lapped or plan.pyramid == Pyramid.WAVELET:
        return False
    return not any(role in _MATRIX_ROLES for role in plan.axes)


def _active_axes(shape: tuple[int, ...], plan: Plan) -> list[int]:
    """The axes along which the pyramid halves, in the plane's order."""
    active = [axis for axis, role in enumerate(plan.axes) if role == Axis.PYRAMID]
    if not active:
        active = list(range(len(shape)))
    longest = max(shape)
    if max(shape[axis] for axis in active) < MIN_ROW <= longest:
        active.append(shape.index(longest))
    if shape[active[-1]] < SHORT_ROW:
        active.sort(key=lambda axis: shape[axis])
    return active


class Separable:
    """The arrangement of an array as one plane, with its active axes last."""

    def __init__(
        self, shape: tuple[int, ...], plan: Plan, rotations: dict[int, Rotation], valid: np.ndarray | None
    ) -> None:
        self.plan = plan
        self.rotations = rotations
        active = _active_axes(shape, plan)
        self._order = [axis for axis in range(len(shape)) if axis not in active] + active
        self._transposed_shape = [shape[axis] for axis in self._order]
        self._plane_shape: tuple[int, ...]
        if plan._replace(scanned=False) == _PLAIN_ROWS and shape[0] <= FEW_ROWS:
            self._plane_shape = (1, math.prod(shape))
            n_active = 1
        else:
            n_merged = max(len(shape) - MAX_PLANE_AXES, 0) + 1
            self._plane_shape = (math.prod(self._transposed_shape[:n_merged]), *self._transposed_shape[n_merged:])
            n_active = min(len(active), MAX_PLANE_AXES)
        plane_valid = self._arranged(valid) if valid is not None and skips_holes(plan) else None
        self.planes = [Plane(self._plane_shape, n_active, plan.pyramid, False, plane_valid)]

    def write(self, stream: EntropyStream) -> None:
        for axis in sorted(self.rotations):
            write_rotation(stream, self.rotations[axis])

    @classmethod
    def read(cls, stream: EntropyStream, shape: tuple[int, ...], plan: Plan, valid: np.ndarray | None) -> "Separable":
        for role, side in zip(plan.axes, shape, strict=True):
            if role in _MATRIX_ROLES and side > MAX_MATRIX_SIDE:
                raise CorruptError("a layer's plan does not fit its frame")
        rotated = [axis for axis, role in enumerate(plan.axes) if role == Axis.ROTATION]
        rotations = {axis: read_rotation(stream, shape[axis]) for axis in rotated}
        return cls(shape, plan, rotations, valid)

    def _arranged(self, grid: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(grid.transpose(self._order)).reshape(self._plane_shape)

    def _transformed(self, grid: np.ndarray, inverse: bool) -> np.ndarray:
        """`grid` is contiguous, and may be spoilt."""
        for axis, role in enumerate(self.plan.axes):
            if role == Axis.COSINE:
                grid = cosines_along(grid, axis, inverse, out=grid)
            elif role == Axis.ROTATION:
                grid = self.rotations[axis].along(grid, axis, inverse)
        return grid

    def forward(self, grid: np.ndarray) -> list[np.ndarray]:
        return [self._arranged(self._transformed(grid, inverse=False))]

    def inverse(self, grids: list[np.ndarray]) -> np.ndarray:
        places = [self._order.index(axis) for axis in range(len(self._order))]
        grid = grids[0].reshape(self._transposed_shape).transpose(places)
        return self._transformed(np.ascontiguousarray(grid), inverse=True)
