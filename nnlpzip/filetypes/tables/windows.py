"""Where a block's rows lie among the windows in which `snr` holds. Those count a table's data rows from its first."""

from dataclasses import dataclass

import numpy as np

from nnlpzip.filetypes.tables.numbers import Numbers

WINDOW_ROWS = 512  # Frozen: restoring refuses a longer lead.


@dataclass(frozen=True)
class RowSpan:
    start: int  # The number of data rows before the block.
    n_rows: int
    is_last: bool

    @property
    def has_one_window(self) -> bool:
        return self.start % WINDOW_ROWS + self.n_rows <= WINDOW_ROWS

    @property
    def lead(self) -> int:
        """The rows of its first window that earlier blocks hold, if they shift a border between windows."""
        return 0 if self.has_one_window else self.start % WINDOW_ROWS

    def by_row(self, numbers: Numbers) -> np.ndarray:
        """A value for each row of the lead and of the block, which is NaN where there is no number."""
        values = np.full(self.lead + self.n_rows, np.nan)
        values[self.lead + numbers.rows] = numbers.values
        return values

    def windows_of(self, numbers: Numbers) -> np.ndarray:
        return (self.lead + numbers.rows) // WINDOW_ROWS

    def counts(self, numbers: Numbers) -> np.ndarray:
        """How many of them each window holds."""
        return np.bincount(self.windows_of(numbers), minlength=-(-(self.lead + self.n_rows) // WINDOW_ROWS))

    def most_counts(self, numbers: Numbers) -> np.ndarray:
        """The same, if all the rows that other blocks hold have numbers."""
        counts = self.counts(numbers)
        counts[0] += self.lead
        if not self.is_last:
            counts[-1] += -(self.start + self.n_rows) % WINDOW_ROWS
        return counts
