"""Plans that treat each axis on its own: a matrix along some axes, and the pyramid along the others."""

import math

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.plan import MAX_MATRIX_SIDE, Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.passes.pyramid import Plane
from nnlpzip.codec.bitstream.transforms.cosines import cosines_along
from nnlpzip.codec.bitstream.transforms.matrices import along_axis
from nnlpzip.codec.bitstream.transforms.rotation import Rotation, count_entries
from nnlpzip.errors import CorruptError

SHORT_ROW = 24  # Rows shorter than this would leave most lanes of a vector idle.
MIN_ROW = 8  # Rows shorter than this would be mostly padding, so the longest axis joins the pyramid.
FEW_ROWS = 16  # So few plain rows are joined end to end, since the padding around them would outweigh them.
MAX_ENTRY = 1 << 26


def code_rotation(stream: Stream, side: int, rotation: Rotation | None) -> Rotation:
    rank = stream.number(rotation and rotation.rank, 0, side - 1)
    entries = stream.numbers(rotation and rotation.entries, count_entries(side, rank), -MAX_ENTRY, MAX_ENTRY)
    return rotation or Rotation(side, rank, entries)


def skips_holes(plan: Plan) -> bool:
    """Whether masked cells can be left out, not filled."""
    return plan.pyramid != Pyramid.WAVELET and max(plan.axes, default=Axis.COSINE) < Axis.COSINE


class Separable:
    def __init__(
        self, shape: tuple[int, ...], plan: Plan, rotations: dict[int, Rotation], valid: np.ndarray | None
    ) -> None:
        self.plan, self.rotations = plan, rotations
        active = [axis for axis, role in enumerate(plan.axes) if role == Axis.PYRAMID] or list(range(len(shape)))
        if max(shape[axis] for axis in active) < MIN_ROW <= max(shape):
            active.append(shape.index(max(shape)))
        if shape[active[-1]] < SHORT_ROW:
            active.sort(key=shape.__getitem__)
        self._order = [axis for axis in range(len(shape)) if axis not in active] + active
        self._sizes = [shape[axis] for axis in self._order]
        n_merged = max(len(shape) - 2, 1)
        self._shape = (math.prod(self._sizes[:n_merged]), *self._sizes[n_merged:])
        if plan == Plan(Pyramid.PLAIN, (Axis.NOTHING, Axis.PYRAMID)) and shape[0] <= FEW_ROWS:
            self._shape, active = (1, math.prod(shape)), active[-1:]
        valid = self._arranged(valid) if valid is not None and skips_holes(plan) else None
        self.planes = [Plane(self._shape, min(len(active), 3), plan.pyramid, False, valid)]

    def write(self, stream: Stream) -> None:
        for _, rotation in sorted(self.rotations.items()):
            code_rotation(stream, rotation.side, rotation)

    @classmethod
    def read(cls, stream: Stream, shape: tuple[int, ...], plan: Plan, valid: np.ndarray | None) -> "Separable":
        if any(role >= Axis.COSINE and side > MAX_MATRIX_SIDE for role, side in zip(plan.axes, shape, strict=True)):
            raise CorruptError("a layer's plan does not fit its frame")
        rotated = [axis for axis, role in enumerate(plan.axes) if role == Axis.ROTATION]
        return cls(shape, plan, {axis: code_rotation(stream, shape[axis], None) for axis in rotated}, valid)

    def _arranged(self, grid: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(grid.transpose(self._order)).reshape(self._shape)

    def _turned(self, grid: np.ndarray, inverse: bool) -> np.ndarray:
        """`grid` is contiguous, and may be spoilt."""
        for axis, role in enumerate(self.plan.axes):
            if role == Axis.COSINE:
                grid = cosines_along(grid, axis, inverse, out=grid)
            elif role == Axis.ROTATION:
                grid = along_axis(grid, axis, *self.rotations[axis].matrices[:: -1 if inverse else 1])
        return grid

    def forward(self, grid: np.ndarray) -> list[np.ndarray]:
        return [self._arranged(self._turned(grid, inverse=False))]

    def inverse(self, grids: list[np.ndarray]) -> np.ndarray:
        grid = grids[0].reshape(self._sizes).transpose([self._order.index(axis) for axis in range(len(self._order))])
        return self._turned(np.ascontiguousarray(grid), inverse=True)
