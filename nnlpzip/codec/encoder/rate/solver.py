"""Finds the step at which a layer uses up a budget, and learns from each try."""

import math

import numpy as np

from nnlpzip.codec.encoder.passes.analysis import Analysis
from nnlpzip.codec.encoder.rate import forecasts
from nnlpzip.codec.encoder.rate.control import BUDGET_LEFT, SPENT, STEP_CODE, RateControl
from nnlpzip.codec.encoder.rate.forecasts import FORECAST_SPACING, TINY
from nnlpzip.codec.encoder.rate.steps import MAX_STEP, MIN_STEP, changed, moved, storable, total_step_change

MAX_SOLVER_STEPS = 8
NEAR_OCTAVES = 0.2  # A step this near lies between the three of a forecast, so interpolation does the rest.
MAX_CALIBRATION = 4  # One try changes a pass's forecast by at most this factor, either way.


class StepSolver:
    """A budget is of bits if `bits` is true, and otherwise of squared error."""

    def __init__(self, analyses: list[Analysis]) -> None:
        self._analyses = analyses
        self.spent = 0.0  # Of the budget, in the last try under rate control.
        self._last_try: tuple[np.ndarray, np.ndarray] | None = None  # What was expected, and the history.
        # What earlier tries showed: a factor on each pass's forecast, and what no factor explains.
        self._calibration: tuple[np.ndarray, np.ndarray] | None = None

    def expect(self, step: float, bits: bool) -> np.ndarray:
        """For each pass in coding order, its expected squared error or bits at three steps around `step`."""
        planes = []
        for analysis in self._analyses:
            table = analysis.plane.geometry.table
            planes.append(np.empty((len(table.passes), 3)))
            forecasts.expect_passes(analysis.details, table, step, bits, planes[-1])
        modelled = planes[0] if len(planes) == 1 else np.concatenate(planes)
        if self._calibration is None:
            return modelled
        factors, extras = self._calibration
        return modelled * factors + extras

    def approach(self, budget: float, bits: bool, step: float, least: float = MIN_STEP) -> tuple[float, np.ndarray]:
        """A step near that which uses up the budget, and `expect` at that step."""
        step, expected, _ = self._iterate(budget, bits, step, least)
        return step, expected

    def solve(self, budget: float, bits: bool, step: float, least: float = MIN_STEP) -> tuple[float, np.ndarray]:
        """The step that should use up the budget, and what is expected around it."""
        step, expected, change = self._iterate(budget, bits, step, least)
        return changed(step, expected, change, least)

    def _iterate(self, budget: float, bits: bool, step: float, least: float) -> tuple[float, np.ndarray, float]:
        """As `approach`, with the factor that the step still lacks."""
        change = 1.0
        for attempt in range(MAX_SOLVER_STEPS):
            step = storable(step * change, least)
            expected = self.expect(step, bits)
            change = total_step_change(expected, budget)
            if abs(math.log2(change)) < NEAR_OCTAVES:
                break
            if attempt and not least < step * change < MAX_STEP:
                break
        return step, expected, change

    def note_try(self, budget: float, expected: np.ndarray, control: RateControl) -> None:
        self.spent = budget - float(control.balance[BUDGET_LEFT])
        self._last_try = expected, control.history

    def calibrate(self) -> None:
        """Make `expect` agree with what each pass spent in the last try under rate control."""
        assert self._last_try is not None
        expected, history = self._last_try
        spent = history[:, SPENT, None]
        foreseen = moved(expected, history[:, STEP_CODE, None] / FORECAST_SPACING)
        ratios = np.clip(spent / (foreseen + TINY), 1 / MAX_CALIBRATION, MAX_CALIBRATION)
        unexplained = np.maximum(spent - foreseen * ratios, 0)
        factors, extras = self._calibration or (1.0, 0.0)
        self._calibration = factors * ratios, extras * ratios + unexplained
