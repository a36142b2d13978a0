"""Which integer arrays a target spares in a file of several arrays, where most are labels, counts or indices."""

import math
import re
from collections.abc import Iterable

from nnlpzip.arrays import is_bfloat16
from nnlpzip.container.parts import ArraySpec
from nnlpzip.filetypes.base import TargetFor
from nnlpzip.filetypes.left_alone import LeftAlone
from nnlpzip.filetypes.plain import MIN_VALUES

# As SciPy, PyData Sparse, AnnData and MATLAB name what places the `data` of a sparse matrix.
_SPARSE_INDEX = re.compile(r"(?P<matrix>(.*[/_.])?)(indices|indptr|row|col|coords|offsets|shape|compressed_axes|ir|jc)")


class IntegerRule:
    """Arrays are given with the type that a reader sees, so a packed variable is a float array."""

    def __init__(self, arrays: Iterable[ArraySpec] | None, target_for: TargetFor, left_alone: LeftAlone) -> None:
        """`arrays` are all those of the file, coded or not. None if they cannot be known, as on a pipe."""
        self._target_for = target_for
        self._left_alone = left_alone
        self._names: set[str] = set()
        self._most_floats = math.inf if arrays is None else 0
        for spec in arrays or ():
            self._names.add(spec.name)
            if _is_float(spec):
                self._most_floats = max(self._most_floats, n_values(spec))

    def spares(self, spec: ArraySpec) -> bool:
        """Whether to keep the array exact although its target allows loss."""
        if spec.dtype.kind not in "iu" or self.leaves_to_target(spec):
            return False
        if n_values(spec) >= MIN_VALUES and not self._is_sparse_index(spec.name):
            self._left_alone.add(spec.name, "integers beside other arrays; --set gives them a target")
        return True

    def leaves_to_target(self, spec: ArraySpec) -> bool:
        """Whether the array holds numbers that are not spared. Unlike `spares`, this tells the user nothing."""
        if spec.dtype.kind not in "iu":
            return _is_float(spec)
        if self._is_sparse_index(spec.name):
            return False
        target = self._target_for(spec.name)
        is_general = target.named and not target.by_name and target.metric != "lossless"
        return not is_general or n_values(spec) > self._most_floats

    def _is_sparse_index(self, name: str) -> bool:
        match = _SPARSE_INDEX.fullmatch(name)
        return match is not None and f"{match['matrix']}data" in self._names


def _is_float(spec: ArraySpec) -> bool:
    return spec.dtype.kind in "fc" or is_bfloat16(spec.dtype)


def n_values(spec: ArraySpec) -> int:
    return math.prod(size or 0 for size in spec.shape)
