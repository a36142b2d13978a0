"""Finds the regions that a layer has left too noisy for corrections, and codes a patch on them."""

import math

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_PATCH_PARTITIONS
from nnlpzip.codec.bitstream.layers.patch import Patch, PatchedRegions
from nnlpzip.codec.bitstream.layers.plan import Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.layers.scaling import LayerScaling
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.encoder.layers.layer import Layer
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import region_scales
from nnlpzip.codec.encoder.promises.limits import Limit
from nnlpzip.codec.encoder.promises.verification import Measurement
from nnlpzip.codec.encoder.rate.aims import CORRECTED_HEADROOM, headrooms, luck_margin
from nnlpzip.codec.encoder.rate.noise import layer_rms
from nnlpzip.codec.encoder.rate.noise_layers import MAX_PEAK
from nnlpzip.codec.encoder.statistics import moments_of, summarise
from nnlpzip.codec.encoder.task import Task

MIN_PATCHED_BITS = 200  # What a patch must have to say, to pay for its header.
MIN_REGION_BITS = 12  # Likewise for a region and its gain.
PATCH_FRACTION_BITS = 3  # Of a gain's code. A region is too small to pay for more.
PATCH_LUCK = 0.4  # See `luck_margin`. What a patch misses by is cheap to correct.
# RMD on Gaussian noise: for two shares of its rms that it is to leave, the step over what it leaves.
KEPT_SHARES = (0.6, 0.85)
STEPS_PER_KEPT = (1.92, 1.7)


def regions_to_patch(task: Task, measurement: Measurement) -> dict[Limit, np.ndarray]:
    """Empty if corrections will do."""
    chosen: dict[Limit, np.ndarray] = {}
    n_bits = 0.0
    for limit in task.promise.local_limits:
        ratios = headrooms(limit, measurement)
        if ratios.min() >= CORRECTED_HEADROOM:
            continue
        bits = limit.signal.counts * -np.log2(ratios)
        regions = np.flatnonzero((ratios < CORRECTED_HEADROOM) & (bits > MIN_REGION_BITS))
        if regions.size and len(chosen) < MAX_PATCH_PARTITIONS:
            chosen[limit] = regions
            n_bits += bits[regions].sum()
    return chosen if n_bits >= MIN_PATCHED_BITS else {}


def add_patch(task: Task, stack: Stack, chosen: dict[Limit, np.ndarray]) -> Stack | None:
    """None if a layer cannot resolve what is asked."""
    assert stack.estimate is not None
    estimate = stack.estimate.copy()
    groups = [_scaled(task, estimate, limit, regions) for limit, regions in chosen.items()]
    patch = Patch(groups, estimate, task.valid)
    residual = patch.residual(task.samples.working)
    moments = moments_of(residual)
    if moments.count < residual.size or moments.peak > 4 * MAX_PEAK:
        return None
    plan = Plan(Pyramid.PLAIN, (Axis.NOTHING,) * (residual.ndim - 1) + (Axis.PYRAMID,))
    scaling = LayerScaling(residual.dtype, 0, 0)
    arrangement = Separable(patch.shape, plan, {}, None)
    layer = Layer(scaling, arrangement, arrangement.forward(scaling.apply(residual)), 1.0)
    return stack.patched(patch, estimate, layer, task.engine, 1.0)


def _scaled(task: Task, estimate: np.ndarray, limit: Limit, regions: np.ndarray) -> PatchedRegions:
    """Each region's unit is the step that should leave it its limit."""
    positions, edges = limit.partition.cells_in(regions)
    residual = summarise(task.samples.working.reshape(-1)[positions] - estimate.reshape(-1)[positions], edges)
    deviations = limit.signal.deviations[regions]
    restarts = deviations < residual.rms
    rms = np.where(restarts, deviations, residual.rms)
    wanted = layer_rms(task.domain, limit, 1.0)[regions] / luck_margin(residual.counts, PATCH_LUCK)
    steps = wanted * np.interp(wanted / rms, KEPT_SHARES, STEPS_PER_KEPT)
    steps = np.maximum(steps, rms * np.sqrt(residual.counts) / MAX_PEAK)  # The next patch can do the rest.
    exponent = math.frexp(steps.max())[1]
    centres = np.where(restarts, limit.signal.means[regions], 0)
    scales = region_scales(steps, centres, math.ldexp(1, exponent), PATCH_FRACTION_BITS)
    return PatchedRegions(limit.partition, regions, restarts, exponent, scales)
