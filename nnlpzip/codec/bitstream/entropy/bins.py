"""Codes integers by their own histogram, which suits what no bell curve fits: spikes, gaps and hard edges."""

import math
from typing import NamedTuple

import numpy as np
from numpy import int64, uint64

from nnlpzip.codec.bitstream.constants import PROB_BITS, PROB_ONE, RAW_BITS_PER_SYMBOL
from nnlpzip.codec.bitstream.entropy import rans
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.entropy.rans import ENCODING, N_SYMBOLS, N_WORDS_READ, STATE_MASK, STATES, Coder
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import inlined, kernel

# Frozen, all of them.
MAX_BINS = 4096  # Each has a share of the 32,768 slots of a symbol.
MAX_BIN_BITS = 63
MAX_WEIGHT_ROOT = 1 << 16  # Keeps the sum of the weights, times the slots, within an int64.
N_SOURCES = 3  # The neighbours that a cell may copy: before it, above it, and a plane earlier.
N_FOLLOWERS = 2  # Or it may be one of the numbers that last followed the one before it.
FOLLOWER_SLOT_BITS = 10
FOLLOWER_CONTEXT = 512 * N_SOURCES  # Those below it are the neighbours'.
MIXER = uint64(0x9E3779B97F4A7C15)  # Odd, with well spread bits.
HALF_WORD_BITS = 32  # A gap may need 64 bits, which is more than a list holds.


class Bins(NamedTuple):
    """Rising ranges of numbers. Within one, all are taken as equally likely."""

    lows: np.ndarray  # Each is a multiple of its bin's size.
    n_bits: np.ndarray  # A bin holds two to the power of this many numbers.
    roots: np.ndarray  # The square roots of the weights.

    def write(self, writer: Writer) -> None:
        ends = np.append(0, self.lows + (1 << self.n_bits))[:-1]
        gaps = (self.lows - ends) >> _shared_bits(self.n_bits)
        halves = gaps >> HALF_WORD_BITS, gaps & ((1 << HALF_WORD_BITS) - 1)
        writer.varint(self.lows.size)
        writer.sized(pack_numbers(np.diff(self.n_bits, prepend=0), *halves, np.diff(self.roots, prepend=0)))

    @classmethod
    def read(cls, reader: Reader) -> "Bins":
        count = reader.varint(MAX_BINS)
        if not count:
            raise CorruptError("a frame has no bins")
        bit_changes, upper, lower, root_changes = unpack_numbers(reader.sized(), count, count, count, count)
        n_bits = bit_changes.cumsum().clip(0, MAX_BIN_BITS)
        gaps = ((upper << HALF_WORD_BITS) + lower) << _shared_bits(n_bits)
        sizes = 1 << n_bits
        return cls((gaps + sizes).cumsum() - sizes, n_bits, root_changes.cumsum().clip(1, MAX_WEIGHT_ROOT))

    @property
    def starts(self) -> np.ndarray:
        """Each bin's first slot, and last the number of slots."""
        sums = np.append(0, np.square(self.roots).cumsum())
        starts: np.ndarray = sums * (PROB_ONE - self.lows.size) // sums[-1] + np.arange(sums.size)
        return starts


def _shared_bits(n_bits: np.ndarray) -> np.ndarray:
    """The low bits that are zero in the gap before each bin."""
    shared: np.ndarray = np.minimum(n_bits, np.append(n_bits[0], n_bits[:-1]))
    return shared


def source_distances(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """In the flat array."""
    return 1, shape[-1], math.prod(shape[-2:])


def encode_cells(bins: Bins, copies: bool, numbers: np.ndarray, valid: np.ndarray) -> bytes:
    """`numbers` are int64, and 0 in the special cells. `valid` is flat, or empty if all are."""
    symbols_per_cell = 1 + int(bins.n_bits.max()) // RAW_BITS_PER_SYMBOL + (N_SOURCES + N_FOLLOWERS) * copies
    coder = rans.new_encoder(symbols_per_cell * numbers.size)
    _run(coder, bins, copies, numbers, valid)
    return rans.finish(coder)


def decode_cells(data: memoryview, bins: Bins, copies: bool, shape: tuple[int, ...], valid: np.ndarray) -> np.ndarray:
    coder = rans.new_decoder(data)
    numbers = np.zeros(shape, int64)
    _run(coder, bins, copies, numbers, valid)
    rans.check_end(coder)
    return numbers


def _run(coder: Coder, bins: Bins, copies: bool, numbers: np.ndarray, valid: np.ndarray) -> None:
    starts = bins.starts
    owners = np.arange(bins.lows.size, dtype=np.int16).repeat(np.diff(starts))
    distances = source_distances(numbers.shape)
    followers = np.zeros((copies << FOLLOWER_SLOT_BITS, N_FOLLOWERS), int64)
    _code_cells(coder, (bins.lows, bins.n_bits, starts), owners, followers, distances, valid, numbers.reshape(-1))


@inlined
def _bin_of(lows: np.ndarray, number: int) -> int:
    first = 0
    count = lows.size
    while count > 1:
        half = count >> 1
        first += half * int(lows[uint64(first + half)] <= number)
        count -= half
    return first


@inlined
def _code_number(coder: Coder, table: tuple[np.ndarray, ...], owners: np.ndarray, number: int) -> int:
    """The bin's symbol carries the first raw bits."""
    lows, n_bits, starts = table
    state, words = coder
    symbol = state[N_SYMBOLS]
    state[N_SYMBOLS] += 1
    lane = uint64(STATES + (symbol & state[STATE_MASK]))
    slot = state[lane] & (PROB_ONE - 1)
    index = uint64(_bin_of(lows, number) if state[ENCODING] else int64(owners[uint64(slot)]))
    start = starts[index]
    frequency = starts[index + uint64(1)] - start
    n_carried = min(n_bits[index], RAW_BITS_PER_SYMBOL)
    offset = number - lows[index]
    carried = offset & ((1 << n_carried) - 1)
    if state[ENCODING]:
        rans.record(words, symbol, start, frequency, carried, n_carried)
    else:
        value = frequency * (state[lane] >> PROB_BITS) + slot - start
        carried = value & ((1 << n_carried) - 1)
        state[lane], state[N_WORDS_READ] = rans.refill(words, value >> n_carried, state[N_WORDS_READ])
    if n_bits[index] > n_carried:
        carried |= rans.code_raw(coder, offset >> n_carried, n_bits[index] - n_carried) << n_carried
    return int(lows[index] + carried)


@inlined
def _earlier(numbers: np.ndarray, cell: int, distance: int, otherwise: int) -> int:
    return int(numbers[uint64(cell - distance)] if 0 < distance <= cell else otherwise)


@inlined
def _slot_of(number: int) -> int:
    return int(uint64(number) * MIXER >> uint64(64 - FOLLOWER_SLOT_BITS))


@inlined
def _code_copy(
    coder: Coder, numbers: np.ndarray, cell: int, distances: tuple[int, int, int], followers: np.ndarray, is_due: bool
) -> tuple[bool, int]:
    """Whether the cell is a copy, and of what number. It `is_due` to change if this run is as long as the last."""
    _, row, plane = distances
    before = _earlier(numbers, cell, 1, 0)
    above = _earlier(numbers, cell, row, before)
    behind = _earlier(numbers, cell, plane, before)
    corner = _earlier(numbers, cell, row + 1, before)
    context = int64(is_due)
    for is_equal in (
        before == above,
        before == corner,
        above == corner,
        above == _earlier(numbers, cell, row - 1, before),
        before == _earlier(numbers, cell, 2, before),
        behind == before,
        behind == above,
        behind == _earlier(numbers, cell, plane + 1, before),
    ):
        context = 2 * context + is_equal
    context *= N_SOURCES
    number = numbers[uint64(cell)]
    if rans.code_bit(coder, context, int64(number == before)):
        return True, before
    if above != before and rans.code_bit(coder, context + 1, int64(number == above)):
        return True, above
    if behind != before and behind != above and rans.code_bit(coder, context + 2, int64(number == behind)):
        return True, behind
    slot = _slot_of(before)
    for age in range(N_FOLLOWERS):
        follower = followers[slot, age]
        is_untried = follower != before and follower != above and follower != behind
        if is_untried and rans.code_bit(coder, FOLLOWER_CONTEXT + age, int64(number == follower)):
            return True, follower
    return False, number


@kernel
def _code_cells(
    coder: Coder,
    table: tuple[np.ndarray, ...],
    owners: np.ndarray,
    followers: np.ndarray,
    distances: tuple[int, int, int],
    valid: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """There are no copies if `followers` is empty."""
    copies = followers.size > 0
    run = last_run = 0
    for cell in range(numbers.size):
        if valid.size and not valid[cell]:
            continue
        is_copy = False
        number = numbers[cell]
        if copies:
            is_copy, number = _code_copy(coder, numbers, cell, distances, followers, run == last_run)
        if not is_copy:
            number = _code_number(coder, table, owners, number)
        numbers[cell] = number
        before = _earlier(numbers, cell, 1, 0)
        if copies and number != before:
            slot = _slot_of(before)
            if followers[slot, 0] != number:
                followers[slot, 1] = followers[slot, 0]
                followers[slot, 0] = number
            last_run = run
            run = 0
        run += 1
