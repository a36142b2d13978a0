"""Codes quantizer indices by rANS, with the tables that the network chose.

Under RMD an index k stands for the point 2k - z sign(k). It carries q_c, which is so stored. The parity bit z
is q_v, which is not: it follows from H, so both sides read it off the trellis state of the sample's lane.
"""

import numpy as np
from numpy import int16, int32, int64, uint32, uint64

from nnlpzip.codec.bitstream.constants import (
    ALPHABET,
    CHECKSUM_FACTOR,
    ESCAPE,
    ESCAPE_LENGTH_BITS,
    MAX_INDEX,
    PLAIN_ROUNDING_TABLE,
    PROB_BITS,
    PROB_ONE,
    STATE_MIN,
    TABLES_PER_CONTEXT,
)
from nnlpzip.codec.bitstream.entropy.rans import (
    CHECKSUM,
    N_SYMBOLS,
    N_WORDS_READ,
    STATE_MASK,
    STATES,
    Coder,
    code_raw,
    refill,
)
from nnlpzip.codec.bitstream.trellis import Code, next_states
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANE_NUMBERS,
    LANES,
    Vector,
    convert,
    count_true,
    gather_words,
    load,
    load_up_to,
    maximum,
    minimum,
    opaque,
    reinterpret,
    scratch,
    splat,
    store,
    store_up_to,
    total,
    unpack,
    where,
    word_at,
)

RECORDS_PER_INDEX = 4  # Encoder only: the most symbols that one index takes, with an escape.

# A sample's `table` is an int16, which no file sees. From the top, it holds:
CONTEXT_SHIFT = 6  # its context,
LATTICE = 0x20  # whether that is on a lattice (see LATTICE_SCALES),
LOW_BITS_MASK = 0x1F  # and the number of low bits that are sent raw.
EMPTY = 1  # That number is never 1, which so marks a cell that is not valid.


@inlined
def _unpacked(table: Vector, parity: Vector, code: Code) -> tuple[Vector, Vector]:
    """Where the sample's row starts in `bounds`, as an unsigned number, and how many low bits it has."""
    within_context = parity if code.n_states > 1 else splat(PLAIN_ROUNDING_TABLE, int16)
    row = (table >> CONTEXT_SHIFT) * TABLES_PER_CONTEXT + within_context
    n_low = table & LOW_BITS_MASK
    return row * ALPHABET, where(n_low > EMPTY, n_low, 0)


@helper
def _code_excesses(coder: Coder, symbols: np.ndarray, n_lanes: int) -> None:
    """How far beyond the escape each escaped symbol of a step lies. A decoder's symbols get that added."""
    for lane in range(n_lanes):
        if symbols[lane] >= ESCAPE:
            excess = int64(symbols[lane]) - ESCAPE
            length = 0
            while (excess + 1) >> length > 1:
                length += 1
            length = code_raw(coder, length, ESCAPE_LENGTH_BITS)
            below_top = code_raw(coder, excess + 1, length)
            symbols[lane] = min(ESCAPE + (1 << length | below_top) - 1, MAX_INDEX)


@inlined
def _add_to_checksum(coder: Coder, sums: Vector, n_lanes: int) -> None:
    lanes = load(LANE_NUMBERS, 0)
    weighted = where(lanes < n_lanes, sums * (2 * lanes + 1), 0)
    coder.state[CHECKSUM] = CHECKSUM_FACTOR * coder.state[CHECKSUM] + total(weighted)


@helper
def write_points(
    coder: Coder,
    bounds: np.ndarray,
    tables: np.ndarray,
    points: np.ndarray,
    parities: np.ndarray,
    code: Code,
    n_lanes: int,
    start: int,
    end: int,
) -> None:
    """Record one block, in which sample i belongs to trellis lane i mod `n_lanes`."""
    state, words = coder
    symbols = scratch(LANES, int32)
    sums = splat(0, int32)
    for sample in range(start, end, n_lanes):
        point = load_up_to(points, sample, n_lanes)
        table = load_up_to(tables, sample, n_lanes)
        parity = load_up_to(parities, sample, n_lanes) & 1
        row, n_low = _unpacked(table, parity, code)
        # 0, 1, -1, 2, ... become 0, 1, 2, 3, ... Wide tables are lattices, where an odd point is never zero.
        folded = (maximum(point, 0 - point) + 1 & -2) - convert(point > 0, int32)
        folded -= convert(where(n_low > 0, parity, 0), int32)
        symbol = where(n_low > 0, folded, folded + 1) >> convert(maximum(n_low, 1), int32)
        coded = convert(minimum(symbol, ESCAPE), int16)
        n_raw = convert(maximum(n_low, minimum(coded, 1)), int32)
        pair = gather_words(bounds, row + coded)
        first = (pair + 1) & (PROB_ONE - 1)
        at = state[N_SYMBOLS]
        # As `rans.record` lays them out. The high half of `pair` is the interval's last value.
        interval = first | (pair & -0x10000) - (first - 1 << 16)
        raw = folded & ((1 << n_raw) - 1)
        store(words, at, reinterpret(interval, uint32))
        store(words, at + (words.size >> 1), reinterpret(raw | n_raw << 16, uint32))
        state[N_SYMBOLS] = at + n_lanes
        sums = CHECKSUM_FACTOR * sums + point
        if count_true(coded == ESCAPE):
            store(symbols, 0, symbol)
            _code_excesses(coder, symbols, n_lanes)
    _add_to_checksum(coder, sums, n_lanes)


@inlined
def _symbol_at(bounds: np.ndarray, row: int, remainder: int) -> int:
    return count_true(load(bounds, uint64(row + 1)) < remainder)


@inlined
def _read_in_turn(
    coder: Coder, bounds: np.ndarray, rows: np.ndarray, symbols: np.ndarray, raws: np.ndarray, count: int
) -> None:
    """`raws` comes with each sample's count of low bits."""
    state, words = coder
    turn = state[N_SYMBOLS]
    n_read = state[N_WORDS_READ]
    mask = state[STATE_MASK]
    for lane in range(uint64(count)):
        slot = uint64(STATES + ((turn + int64(lane)) & mask))
        remainder = state[slot] & (PROB_ONE - 1)
        symbol = _symbol_at(bounds, rows[lane], remainder)
        at = uint64(rows[lane] + symbol)
        first = (int64(bounds[at]) + 1) & (PROB_ONE - 1)
        frequency = int64(bounds[at + uint64(1)]) + 1 - first
        value = frequency * (state[slot] >> PROB_BITS) + remainder - first
        n_raw = raws[lane] + opaque((raws[lane] == 0) & (symbol != 0))
        symbols[lane] = symbol
        raws[lane] = value & ((1 << n_raw) - 1)
        state[slot], n_read = refill(words, value >> n_raw, n_read)
    state[N_SYMBOLS] = turn + count
    state[N_WORDS_READ] = n_read


@inlined
def _read_at_once(coder: Coder, bounds: np.ndarray, row: Vector, n_low: Vector, states: Vector) -> tuple[Vector, ...]:
    """`_read_in_turn` when every lane has a state of its own. Return the symbols, the raw bits and the states."""
    state, words = coder
    rows = scratch(LANES, int32)
    remainders = scratch(LANES, int16)
    found = scratch(LANES, int32)
    pairs = scratch(LANES, int32)
    remainder = convert(states, int32) & (PROB_ONE - 1)
    store(rows, 0, row)
    store(remainders, 0, convert(remainder, int16))
    for first_lane in range(0, opaque(LANES), 8):  # Unrolled whole, it would pick at the lanes in their registers.
        for offset in range(8):
            lane = uint64(first_lane + offset)
            found[lane] = _symbol_at(bounds, rows[lane], remainders[lane])
            pairs[lane] = word_at(bounds, rows[lane] + found[lane])
    symbol = load(found, 0)
    pair = load(pairs, 0)
    first = (pair + 1) & (PROB_ONE - 1)
    n_raw = maximum(n_low, minimum(symbol, 1))
    frequency = (pair >> 16) + 1 - first
    states = convert(frequency, int64) * (states >> PROB_BITS) + convert(remainder - first, int64)
    raw = convert(states, int32) & ((1 << n_raw) - 1)
    states = states >> convert(n_raw, int64)
    low = states < STATE_MIN
    n_read = min(state[N_WORDS_READ], words.size - LANES)
    fresh = convert(unpack(words, n_read, low), int64)
    state[N_SYMBOLS] = state[N_SYMBOLS] + LANES
    state[N_WORDS_READ] = state[N_WORDS_READ] + count_true(low)
    return symbol, raw, where(low, states << 32 | fresh, states)


@helper
def _swap_states(coder: Coder, in_turn: np.ndarray) -> None:
    """Exchange the coder's 32 states with `in_turn`, where the next symbol's comes first."""
    for lane in range(LANES):
        slot = uint64(STATES + ((coder.state[N_SYMBOLS] + lane) & (LANES - 1)))
        in_turn[lane], coder.state[slot] = coder.state[slot], in_turn[lane]


@helper
def read_points(
    coder: Coder,
    bounds: np.ndarray,
    tables: np.ndarray,
    points: np.ndarray,
    code: Code,
    n_lanes: int,
    start: int,
    end: int,
) -> None:
    """Undo `write_points`."""
    rows = scratch(LANES, int32)
    symbols = scratch(LANES, int32)
    raws = scratch(LANES, int32)
    trellis_states = splat(0, int32)
    sums = splat(0, int32)
    at_once = n_lanes == LANES and coder.state[STATE_MASK] == LANES - 1
    states = scratch(LANES, int64)
    store(symbols, 0, sums)
    if at_once:
        _swap_states(coder, states)
    for sample in range(start, end, n_lanes):
        table = load_up_to(tables, sample, n_lanes)
        parity = trellis_states & 1
        row, n_low = _unpacked(table, convert(parity, int16), code)
        row = convert(row, int32) & 0xFFFF
        n_low = convert(n_low, int32)
        if at_once:
            symbol, raw, following = _read_at_once(coder, bounds, row, n_low, load(states, 0))
            store(states, 0, following)
        else:
            store(rows, 0, row)
            store(raws, 0, n_low)
            _read_in_turn(coder, bounds, rows, symbols, raws, n_lanes)
            symbol = load(symbols, 0)
            raw = load(raws, 0)
        if count_true(symbol == ESCAPE):
            store(symbols, 0, symbol)
            if at_once:
                _swap_states(coder, states)
            _code_excesses(coder, symbols, n_lanes)
            if at_once:
                _swap_states(coder, states)
            symbol = minimum(load(symbols, 0), MAX_INDEX >> n_low)
        raw += where(n_low > 0, parity, 0)
        index = where(n_low > 0, ((symbol << n_low) + raw + 1) >> 1, symbol)
        point = maximum(2 * index - parity, 0) * (2 * (raw & 1) - 1)
        store_up_to(points, sample, point, n_lanes)
        sums = CHECKSUM_FACTOR * sums + point
        mirrored = where(table & LATTICE != 0, parity & (raw ^ 1), 0)  # On a lattice, negative odd points flip q_c.
        trellis_states = next_states(code, trellis_states, (index ^ mirrored) & 1)
    if at_once:
        _swap_states(coder, states)
    _add_to_checksum(coder, sums, n_lanes)
