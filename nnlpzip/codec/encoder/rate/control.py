"""Rate control within a layer: each pass gets the step at which it and all later ones should use up the budget."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_STEP_CODE, MIN_OWN_STEP_VECTORS
from nnlpzip.codec.encoder.rate.forecasts import COARSER, FINER, FORECAST_SPACING, MIDDLE, TINY
from nnlpzip.kernels.jit import helper

MEMORY = 0.5  # How much each pass counts, against the next, in showing how far off the forecasts are.
TRUST = 0.15  # In the forecasts: they count as much as this share of what is left, once it is spent.
MIN_BIAS = 0.7  # Later passes are taken to spend at least this share of their forecast,
MAX_BIAS = 1.4  # and at most this.
FLAT_SLOPE = 1e-4  # A forecast that changes with the step by less than this share says nothing about it.

# The items of `RateControl.balance`.
BUDGET_LEFT = 0
RECENTLY_SPENT = 1
RECENTLY_FORESEEN = 2
PASS_ERROR = 3  # The squared error of the current pass so far.

# The columns of `RateControl.history`.
SPENT = 0
STEP_CODE = 1


class RateControl(NamedTuple):
    """A budget is of squared error or of bits."""

    balance: np.ndarray
    remaining: np.ndarray  # For each pass, what it and all later ones should spend at three steps.
    history: np.ndarray  # For each pass, once it is coded.

    def from_pass(self, first: int) -> "RateControl":
        """A view that numbers the passes from there."""
        return RateControl(self.balance, self.remaining[first:], self.history[first:])


def within_budget(budget: float, expected: np.ndarray) -> RateControl:
    """`expected` holds what each pass should spend at three steps."""
    balance = np.zeros(4)
    balance[BUDGET_LEFT] = budget
    remaining = expected[::-1].cumsum(0)[::-1].copy()
    return RateControl(balance, remaining, np.zeros((len(expected), 2)))


def at_fixed_step(n_passes: int) -> RateControl:
    """Flat forecasts never move the step."""
    return RateControl(np.zeros(4), np.zeros((n_passes, 3)), np.zeros((n_passes, 2)))


def charge_layer(control: RateControl, spent: float) -> None:
    """For a layer that was coded without passes. Each is charged in proportion to its forecast."""
    control.balance[BUDGET_LEFT] -= spent
    foreseen = -np.diff(control.remaining[:, MIDDLE], append=0) + TINY
    control.history[:, SPENT] = spent * foreseen / foreseen.sum()


@helper
def next_step_code(control: RateControl, pass_number: int, step_code: int) -> int:
    balance = control.balance
    finer = control.remaining[pass_number, FINER]
    middle = control.remaining[pass_number, MIDDLE]
    coarser = control.remaining[pass_number, COARSER]
    doubt = TRUST * middle + TINY
    bias = (balance[RECENTLY_SPENT] + doubt) / (balance[RECENTLY_FORESEEN] + doubt)
    budget = balance[BUDGET_LEFT] / min(max(bias, MIN_BIAS), MAX_BIAS)

    slope = coarser - middle if (budget > middle) == (coarser > finer) else middle - finer
    if not abs(slope) > FLAT_SLOPE * middle:
        return step_code
    return round(min(max((budget - middle) / slope * FORECAST_SPACING, -MAX_STEP_CODE), MAX_STEP_CODE))


@helper
def charge_pass(control: RateControl, pass_number: int, n_vectors: int, step_code: int, spent: float) -> None:
    balance, remaining, history = control
    balance[BUDGET_LEFT] -= spent
    history[pass_number, SPENT] = spent
    history[pass_number, STEP_CODE] = step_code
    if pass_number + 1 < len(remaining) and n_vectors >= MIN_OWN_STEP_VECTORS:
        side = COARSER if step_code > 0 else FINER
        at_middle = remaining[pass_number, MIDDLE] - remaining[pass_number + 1, MIDDLE]
        at_side = remaining[pass_number, side] - remaining[pass_number + 1, side]
        change = (at_side - at_middle) * abs(step_code) / FORECAST_SPACING
        balance[RECENTLY_SPENT] = balance[RECENTLY_SPENT] * MEMORY + spent
        balance[RECENTLY_FORESEEN] = balance[RECENTLY_FORESEEN] * MEMORY + at_middle + change
