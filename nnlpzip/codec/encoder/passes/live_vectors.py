"""The encoder's choice of the vectors that get indices."""

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.passes.geometry import OWN_START
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.passes.side import PADDING
from nnlpzip.codec.encoder.passes.design import load_target
from nnlpzip.kernels.jit import helper
from nnlpzip.kernels.simd import LANES, count_true, load, magnitude, maximum, opaque, splat, total

LIVE_ENERGY = 2.2  # Below this, in steps squared above a floor of 1, a vector is not worth its indices.
MOSTLY_LIVE = 0.97  # Past this share, flags cost as much as the zeros that they skip.


@helper
def choose_live(
    phases: Phases, columns: np.ndarray, step: float, rounding: bool, flags: np.ndarray
) -> tuple[bool, bool, float]:
    """Set the candidates' `flags`. Return whether any is live, whether all are, and the others' squared error."""
    start = columns[OWN_START]
    per_step = float32(1) / step
    n_live = n_candidates = 0
    errors = splat(0, float32)
    for vector in range(flags.size):
        if flags[vector] == PADDING:
            continue
        at = start + vector * LANES
        residual = load_target(phases, at) - load(phases.values, at)
        energy = residual * residual * (per_step * per_step)
        if rounding:
            flag = int(count_true(magnitude(residual) > step) > 0)
        else:
            flag = opaque(total(maximum(energy - 1, 0)) > LIVE_ENERGY)
        errors += energy * float32(1 - flag)
        flags[vector] = flag
        n_live += flag
        n_candidates += 1
    all_live = n_live > MOSTLY_LIVE * n_candidates
    error = 0.0 if all_live else total(errors) * step * step
    return n_live > 0, all_live, error
