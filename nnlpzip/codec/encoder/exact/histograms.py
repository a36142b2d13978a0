"""Fits bins to numbers, and says from a few cells what all would take in them."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import float64, int64

from nnlpzip.codec.bitstream.entropy.bins import MAX_BIN_BITS, MAX_BINS, MAX_WEIGHT_ROOT, Bins, source_distances
from nnlpzip.codec.encoder.specials.axes import SAMPLE_STRIDE
from nnlpzip.kernels.intrinsics import leading_zeros
from nnlpzip.kernels.jit import helper, kernel
from nnlpzip.kernels.simd import scratch

BIN_BITS = 9.0  # What a bin's size and weight cost, about.
ROOT_SCALE = 0.6  # Of the square root of a count. Rounding it then costs under a bit for each bin.
WORD_BITS = 64
STACK_SIZE = 96  # A tree of bit prefixes is no deeper than a word is long.

CELLS_PER_SAMPLED = 16
MIN_SAMPLED = 256
MAX_SAMPLED = 4096
MIN_COPIED_SHARE = 0.2  # With fewer equal neighbours, copies are not worth their flags.
FLAG_DISCOUNT = 0.6  # What contexts leave of the flags' entropy.
CHANCE_EXCESS = 0.9  # Copies pay only if neighbours differ less than this share as often as unrelated cells do.


class BinnedPrice(NamedTuple):
    """In bytes."""

    plain: float
    with_copies: float


@functools.lru_cache(maxsize=16)
def sampled_cells(shape: tuple[int, ...]) -> np.ndarray:
    """Flat positions: a row of scattered cells, and a row for each neighbour that they could copy."""
    size = math.prod(shape)
    count = min(max(size // CELLS_PER_SAMPLED, MIN_SAMPLED), MAX_SAMPLED, size)
    # One from each of even shares, so none comes twice; and anywhere in it, so no period fits.
    cells = np.arange(count) * size // count + (np.arange(count) * SAMPLE_STRIDE % 1 * (size // count)).astype(int64)
    distances = [distance for distance in source_distances(shape) if distance < size]
    return np.array([cells - distance for distance in (0, *distances)]) % size


def valid_sampled_cells(shape: tuple[int, ...], valid: np.ndarray | None) -> np.ndarray:
    cells = sampled_cells(shape)
    return cells if valid is None else cells[:, valid.take(cells[0])]


def price(sampled: np.ndarray, n_cells: int) -> BinnedPrice:
    """Of that many numbers, from those at `sampled_cells`."""
    own = sampled[0]
    if not own.size:
        return BinnedPrice(math.inf, math.inf)
    plain = _bytes_of(own, n_cells / own.size)
    is_new = (sampled[1:] != own).all(0)
    n_changes = np.count_nonzero(sampled[1] != own)
    n_by_chance = np.count_nonzero(own != np.roll(own, own.size // 3))
    if np.count_nonzero(is_new) > (1 - MIN_COPIED_SHARE) * own.size:
        return BinnedPrice(plain, math.inf)
    if min(np.count_nonzero(neighbours != own) for neighbours in sampled[1:]) > CHANCE_EXCESS * n_by_chance:
        return BinnedPrice(plain, math.inf)
    change_share = (n_changes + 1) / (own.size + 2)
    flag_bits = -sum(share * math.log2(share) for share in (change_share, 1 - change_share))
    flag_bytes = flag_bits * FLAG_DISCOUNT * n_cells / 8
    return BinnedPrice(plain, flag_bytes + _bytes_of(own[is_new], n_cells / own.size))


def _bytes_of(numbers: np.ndarray, thinning: float) -> float:
    if not numbers.size:
        return 0.0
    starts = np.empty(numbers.size, int64)
    bits, _ = _partition(np.sort(numbers.astype(int64)), BIN_BITS, thinning, starts)
    return float(bits) * thinning / 8


def fit_bins(numbers: np.ndarray) -> Bins:
    """Those that code these flat int64 numbers in the fewest bits, their own included."""
    ordered = np.sort(numbers) if numbers.size else np.zeros(1, int64)
    starts = np.empty(ordered.size, int64)
    bin_bits = BIN_BITS
    while (count := _partition(ordered, bin_bits, 1.0, starts)[1]) > MAX_BINS:
        bin_bits *= 2
    edges = np.append(starts[:count], ordered.size)
    firsts = ordered[edges[:-1]]
    n_bits = np.array([spread.bit_length() for spread in (firsts ^ ordered[edges[1:] - 1]).tolist()])
    roots = np.rint(np.sqrt(np.diff(edges)) * ROOT_SCALE).clip(1, MAX_WEIGHT_ROOT).astype(int64)
    return Bins(firsts >> n_bits << n_bits, n_bits, roots)


@helper
def _bits_apart(first: int, second: int) -> int:
    """The size of the least aligned range that holds both, as a power of two."""
    return int(WORD_BITS - leading_zeros(first ^ second)) if first != second else 0


@kernel
def _partition(ordered: np.ndarray, bin_bits: float, thinning: float, starts: np.ndarray) -> tuple[float, int]:
    """Prunes the tree of the numbers' bit prefixes from the leaves up. Returns the bits, and the count of `starts`.

    If each number stands for `thinning` cells, a value that repeats is taken as real, and its bin is paid only once.
    """
    firsts = scratch(STACK_SIZE, int64)  # For each subtree that waits for its sibling: its first number,
    n_earlier = scratch(STACK_SIZE, int64)  # the count of the bins before it,
    costs = scratch(STACK_SIZE, float64)  # and its bits.
    depth = n_bins = end = 0
    while end < ordered.size:
        first = end
        while end < ordered.size and ordered[end] == ordered[first]:
            end += 1
        earlier = n_bins
        starts[n_bins] = first
        n_bins += 1
        share = 1 / thinning if end - first > 1 else 1.0
        cost = (end - first) * np.log2(ordered.size / (end - first)) + bin_bits * share
        n_bits = 0
        next_bits = _bits_apart(ordered[end - 1], ordered[end]) if end < ordered.size else WORD_BITS + 1
        while depth and _bits_apart(ordered[first - 1], ordered[first]) < next_bits:
            depth -= 1
            joint_bits = _bits_apart(ordered[first - 1], ordered[first])
            cost += costs[depth] + _place_bits(joint_bits, n_bits) * share
            first, earlier, n_bits, share = firsts[depth], n_earlier[depth], joint_bits, 1.0
            as_one = (end - first) * (np.log2(ordered.size / (end - first)) + n_bits) + bin_bits
            if as_one <= cost and n_bits <= MAX_BIN_BITS:
                cost = as_one
                n_bins = earlier + 1
        firsts[depth] = first
        n_earlier[depth] = earlier
        costs[depth] = cost + (_place_bits(next_bits, n_bits) * share if end < ordered.size else 0.0)
        depth += 1
    return costs[0], n_bins


@helper
def _place_bits(parent_bits: int, n_bits: int) -> int:
    """What it costs to say where a range lies within its half of the parent's. Two signs lie next to each other."""
    return parent_bits - 1 - n_bits if parent_bits < WORD_BITS else 0
