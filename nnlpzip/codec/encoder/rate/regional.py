"""Chooses between a finer step, a gain map and patches, for regions that may have less error than the whole."""

import math

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.encoder.promises.limits import Limit
from nnlpzip.codec.encoder.rate.noise import Noise

# Tiles and windows are too small for gains of their own in a transform, so they are only ever patched.
MAPPED_RULES = (Rule.TARGET, Rule.MAPS, Rule.SLICES)
LIVE_SHARE = 0.5  # What a cell of a usual field pays for each halving of the noise, in bits. A patch pays 1.
CORRECTED_SHARE = 0.25  # Of the regions: where all nearly hold, so many are left to corrections.
SAMPLED_REGIONS = 256  # About this many regions tell what a noise costs,
N_CANDIDATES = 24  # and this many noises are tried.
LEAST_RATIO = 2.0**-1000  # Keeps logarithms finite.
CORRECTED_HEADROOM = 0.88  # Corrections are cheaper than a patch for a smaller miss.
PATCH_EXCESS_BITS = 0.5  # For each cell: what a patch costs beyond a gain in the first layer.
REGION_SCALE_BITS = 28  # A region's gain and offset.
LEAST_MAP_SAVING = 0.15  # In bits for each cell. Gains make a field a little harder to predict.
NAMED_SHORTFALL = 0.8  # A rule is said to set the size if it asks for less than this share of the noise.
MAX_NOISE_RAISE = 64  # Of a loud region's noise over the rms of all.


def regional_noise(wanted: dict[Limit, np.ndarray], rms: float) -> Noise:
    """The noise for all at which layer and patches cost least, or a gain map on the limit where that saves most."""
    even = {limit: rms * cheapest_factor(limit, wanted[limit], rms, most=1.0) for limit in wanted}
    even_rms = min(even.values(), default=rms)
    strictest = min(even, key=even.__getitem__, default=None)
    best = Noise(even_rms, rule=strictest.rule if strictest and even_rms < NAMED_SHORTFALL * rms else Rule.TARGET)
    best_saving = LEAST_MAP_SAVING
    for limit in wanted:
        if limit.rule not in MAPPED_RULES or (wanted[limit].min() > even_rms and even[limit] > even_rms):
            continue
        counts = limit.signal.counts
        others = min((even[other] for other in even if other is not limit), default=rms)
        by_region = _filled_up_to(wanted[limit], counts, others)
        octaves = np.log2(by_region / even_rms)
        bits = np.where(octaves < math.log2(CORRECTED_HEADROOM), PATCH_EXCESS_BITS, octaves)
        saving = (np.dot(bits, counts) - REGION_SCALE_BITS * counts.size) / counts.sum()
        if saving > best_saving:
            typical = even_rms * 2 ** (np.dot(octaves, counts) / counts.sum())
            rule = limit.rule if typical < NAMED_SHORTFALL * rms else Rule.TARGET
            best = Noise(float(by_region.max()), leader=limit, by_region=by_region, rule=rule)
            best_saving = saving
    return best


def cheapest_factor(limit: Limit, allowed: np.ndarray, errors: np.ndarray | float, most: float) -> float:
    """The factor on the regions' errors at which a layer and the patches that it needs take the fewest bits."""
    ratios = np.fmin(allowed / errors, most)
    least = float(ratios.min())
    if least >= CORRECTED_HEADROOM * most:
        return max(float(np.sort(ratios)[int(CORRECTED_SHARE * ratios.size)]), least)
    sampled = slice(None, None, ratios.size // SAMPLED_REGIONS | 1)
    octaves = np.log2(np.maximum(ratios[sampled], LEAST_RATIO))
    candidates = np.append(np.sort(octaves)[:: octaves.size // N_CANDIDATES + 1], math.log2(most))[:, None]
    above_noise = np.log2(np.fmax((limit.signal.deviations / errors)[sampled], LEAST_RATIO)) - candidates
    misses = np.maximum(candidates - octaves, 0)
    patch_bits = np.maximum(misses + np.minimum(above_noise, 0), 0) + np.minimum(misses, PATCH_EXCESS_BITS)
    bits = LIVE_SHARE * np.maximum(above_noise, 0) + patch_bits
    return float(2 ** candidates[(bits @ limit.signal.counts[sampled]).argmin(), 0])


def _filled_up_to(wanted: np.ndarray, counts: np.ndarray, rms: float) -> np.ndarray:
    """Reverse water-filling: each region's noise, up to the level at which all together have that rms."""
    order = np.argsort(wanted)
    energies = np.square(np.minimum(wanted[order], MAX_NOISE_RAISE * rms) / rms)
    cells = counts[order]
    below = np.cumsum(energies * cells) - energies * cells
    above = np.cumsum(cells[::-1])[::-1]
    levels = (counts.sum() - below) / np.maximum(above, 1)
    capped = (levels < energies) & (above > 0)
    if capped.any():
        return np.minimum(wanted, rms * math.sqrt(levels[capped.argmax()]))
    loudest = wanted[wanted < math.inf].max(initial=0) or rms
    return np.minimum(wanted, min(loudest, MAX_NOISE_RAISE * rms))
