"""Finds the cells that must stay exact."""

import math

import numpy as np
from numpy import float64

from nnlpzip.codecs.statistics import moments_within, range_within
from nnlpzip.jit import helper, kernel
from nnlpzip.simd import LANES, count_true, load, scratch

EXTREME_DEVIATIONS = 100
MAX_FILL_VALUES = 4
CUSTOMARY_FILLS = np.array([999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535, 2**31])
MAX_LABELS = 16
MIN_ZERO_RUN = 2 * LANES  # So every such run holds a whole aligned vector.


def ordinary_ranges(rows: np.ndarray, find_fills: bool) -> np.ndarray:
    """For each row, the count, mean, deviation, least and greatest without fill values and lone extremes."""
    results = np.empty((5, len(rows)))
    _ordinary_ranges(rows.reshape(-1), rows.shape[1], find_fills, results)
    return results


@helper
def _is_customary(value: float) -> bool:
    """Whether programs commonly mark missing data so."""
    for marker in CUSTOMARY_FILLS:
        if abs(abs(value) - marker) < 1e-6 * marker:
            return True
    return abs(value) > 9e19


@helper
def _without_fills(values: np.ndarray, start: int, end: int, kept: tuple[float, ...]) -> tuple[float, ...]:
    """A fill value is repeated, and further from the rest than the rest is wide. A customary one stands apart."""
    for _ in range(MAX_FILL_VALUES):
        count, _, _, low, high = kept
        next_low, next_high = range_within(values, start, end, low, high)
        next_low, next_high = (next_low, next_high) if next_low <= next_high else (high, low)
        width, below, above = max(next_high / 2 - next_low / 2, 0.0), next_low / 2 - low / 2, high / 2 - next_high / 2
        marked_below, marked_above = _is_customary(low) and below > width / 8, _is_customary(high) and above > width / 8
        far_below, far_above = marked_below or below > width > 0, marked_above or above > width > 0
        if not (far_below or far_above):
            break
        floor = low if far_below else np.nextafter(low, -math.inf)
        ceiling = high if far_above else np.nextafter(high, math.inf)
        rest = moments_within(values, start, end, floor, ceiling)
        if not rest[0] or not (marked_below or marked_above or count - rest[0] >= 2 + (far_below and far_above)):
            break
        kept = rest
    return kept


@helper
def _without_extremes(values: np.ndarray, start: int, end: int, kept: tuple[float, ...]) -> tuple[float, ...]:
    """Trim the furthest values while they are few. Those trimmed are extremes if the rest is then far narrower."""
    count, mean, deviation, low, high = kept
    few = min(count // 4, 8 + count // 1000)
    if few < 1 or max(high - mean, mean - low) < 0.6 * math.sqrt(count / few) * deviation:
        return kept
    core = kept
    for _ in range(64):
        _, mean, _, least, greatest = core
        reach = max(greatest / 2 - mean / 2, mean / 2 - least / 2)
        floor = max(mean - reach, np.nextafter(least, -math.inf))
        trimmed = moments_within(values, start, end, floor, min(mean + reach, np.nextafter(greatest, math.inf)))
        if count - trimmed[0] > few:
            break
        core = trimmed
    reach = EXTREME_DEVIATIONS * core[2]
    floor, ceiling = min(core[1] - reach, core[3]), max(core[1] + reach, core[4])
    if floor <= low and high <= ceiling:
        return kept
    floor, ceiling = np.nextafter(max(floor, low), -math.inf), np.nextafter(min(ceiling, high), math.inf)
    return moments_within(values, start, end, floor, ceiling)


@kernel
def _ordinary_ranges(values: np.ndarray, length: int, find_fills: bool, results: np.ndarray) -> None:
    for row in range(results.shape[1]):
        start, end = row * length, (row + 1) * length
        kept = moments_within(values, start, end, -math.inf, math.inf)
        for _ in range(2):  # Either kind can hide the other.
            count = kept[0]
            if find_fills:
                kept = _without_fills(values, start, end, kept)
            kept = _without_extremes(values, start, end, kept)
            if kept[0] == count:
                break
        for index, result in enumerate(kept):
            results[index, row] = result


def labels_and_clocks(values: np.ndarray, n_lines: int, interleaved: bool) -> np.ndarray:
    """Which lines are monotonic or hold few distinct values. They are rows, or columns if `interleaved`."""
    found, length = np.empty(n_lines, bool), values.size // n_lines
    _labels_and_clocks(values.reshape(-1), length, *((1, n_lines) if interleaved else (length, 1)), found)
    return found


@kernel
def _labels_and_clocks(values: np.ndarray, length: int, pitch: int, stride: int, found: np.ndarray) -> None:
    labels = scratch(MAX_LABELS, float64)
    for line in range(found.size):
        n_labels, rises, falls, last = 0, False, False, math.nan
        for at in range(line * pitch, line * pitch + length * stride, stride):
            value = float(float64(values[at]))
            if value != value or value == last:
                continue
            rises, falls, last = rises or value > last, falls or value < last, value
            if n_labels <= MAX_LABELS:
                index = 0
                while index < n_labels and labels[index] != value:
                    index += 1
                if index == n_labels:
                    labels[min(index, MAX_LABELS - 1)] = value
                    n_labels += 1
            elif rises and falls:
                break
        found[line] = n_labels <= MAX_LABELS or not (rises and falls)


def zero_runs(values: np.ndarray) -> np.ndarray | None:
    """The cells in long runs of zeros, or None if there are none."""
    found = np.zeros(values.shape, bool)
    return found if _mark_zero_runs(values.reshape(-1), found.reshape(-1)) else None


@kernel
def _mark_zero_runs(values: np.ndarray, found: np.ndarray) -> bool:
    any_found, end = False, 0
    for at in range(0, values.size - LANES + 1, LANES):
        if at < end or count_true(load(values, at) == 0) < LANES:
            continue
        start, end = at, at + LANES
        while start > 0 and values[start - 1] == 0:
            start -= 1
        while end < values.size and values[end] == 0:
            end += 1
        if end - start >= MIN_ZERO_RUN:
            any_found = True
            for cell in range(start, end):
                found[cell] = True
    return any_found
