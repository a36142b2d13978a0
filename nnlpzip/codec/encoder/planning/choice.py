"""What the planner returns."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.layers.plan import Plan


class PlanChoice(NamedTuple):
    plan: Plan
    rounding_plan: Plan  # The best plan for plain rounding.
    step: float  # A rough one.
    noise_share: float = 0.0  # As in `Task`.
    size_bits: np.ndarray | None = None  # The MDCT's blocks, if they are already chosen.
