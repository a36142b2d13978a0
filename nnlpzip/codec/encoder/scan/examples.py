"""What a scan's network met, kept so that it can be fitted."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.scan.constants import LAYER_WIDTH, N_SCAN_INPUTS

MOST_EXAMPLES = 1 << 19

# The columns of `ScanExamples.labels`, in steps.
RESIDUAL_LABEL = 0  # The sample less its linear mean.
BASE_LABEL = 1

# The items of `ScanExamples.tally`.
N_KEPT = 0
CREDIT = 1  # Rises by the room with each cell. One is kept whenever it reaches the number of cells.
N_CELLS = 2


class ScanExamples(NamedTuple):
    """Cells that are evenly spread over the last layer that was scanned."""

    inputs: np.ndarray
    operands: np.ndarray
    labels: np.ndarray
    tally: np.ndarray

    @classmethod
    def with_room(cls, n_examples: int) -> "ScanExamples":
        inputs = np.empty((n_examples, N_SCAN_INPUTS), np.uint8)
        operands = np.empty((n_examples, LAYER_WIDTH), np.float32)
        return cls(inputs, operands, np.empty((n_examples, 2), np.float32), np.zeros(3, np.int64))

    def restart(self, n_cells: int) -> None:
        self.tally[:] = 0
        self.tally[N_CELLS] = n_cells

    def kept(self) -> "ScanExamples":
        count = self.tally[N_KEPT]
        return ScanExamples(self.inputs[:count], self.operands[:count], self.labels[:count], self.tally)
