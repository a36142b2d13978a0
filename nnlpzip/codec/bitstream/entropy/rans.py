"""One rANS stream that carries table-coded indices, adaptive bits and raw bits in any mix.

rANS encodes backwards, so an encoder first records its symbols and `finish` then codes them. The `code_*`
functions serve both directions: an encoder records the value that it passes, and a decoder gets it back.
"""

from typing import NamedTuple

import numpy as np
from numpy import float64, int32, int64, uint32, uint64

from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.simd import LANES, Vector, convert, load, opaque, pack, reinterpret, scratch, splat, store, where

PROB_BITS = 15
PROB_ONE = 1 << PROB_BITS
STATE_MIN = 1 << 31  # Between symbols, STATE_MIN <= state < 2**63. A symbol takes at most 15 + 16 bits.
SPARE_SYMBOLS = 1 << 14
# Interleaved states hide latency, but each costs about 6 bytes, so their number follows the stream's length.
SOME_STATES, MAX_STATES = 4, 32
SHORT_STREAM_BYTES, LONG_STREAM_BYTES = 1 << 12, 1 << 16

# The layout of `Coder.state`.
ENCODING, N_SYMBOLS, N_WORDS_READ, STATE_MASK, CHECKSUM, STATES = range(6)
CONTEXTS = STATES + MAX_STATES
N_CONTEXTS = 2304
NUMBER_CONTEXTS = 32  # Adaptive bits that one kind of number takes.
MAX_NUMBER_BITS = 62
SLOWEST_ADAPTATION = 62
_SHARES = 65536 // np.arange(2, SLOWEST_ADAPTATION + 3)


class Coder(NamedTuple):
    state: np.ndarray  # int64
    # uint32. Encoder: each symbol's interval in the first half, and its raw bits in the second.
    # Decoder: the stream and MAX_STATES zeros.
    words: np.ndarray


def new_encoder(n_symbols: int = 0) -> Coder:
    state = np.zeros(CONTEXTS + N_CONTEXTS, int64)
    state[ENCODING] = 1
    return Coder(state, np.empty(2 * n_symbols, uint32))


def reserve(coder: Coder, n_symbols: int) -> Coder:
    """The same coder, with room to record that many more symbols. A decoder that has run dry stops here."""
    if coder.state[N_WORDS_READ] > coder.words.size:
        raise CorruptError("an entropy-coded stream ends too early")
    n_used = int(coder.state[N_SYMBOLS])
    if not coder.state[ENCODING] or n_used + n_symbols + SPARE_SYMBOLS // 8 <= coder.words.size // 2:
        return coder
    words = np.empty((2, n_used + n_symbols + SPARE_SYMBOLS), uint32)
    words[:, :n_used] = coder.words.reshape(2, -1)[:, :n_used]
    return Coder(coder.state, words.reshape(-1))


@inlined
def has_room(coder: Coder, n_symbols: int) -> bool:
    return not coder.state[ENCODING] or 2 * (coder.state[N_SYMBOLS] + n_symbols) <= coder.words.size


def finish(coder: Coder) -> bytes:
    """Code what an encoder has recorded."""
    out = np.empty(int(coder.state[N_SYMBOLS]) + 2 * MAX_STATES, uint32)
    return out[_encode(*coder, out) :].astype("<u4", copy=False).tobytes()


def new_decoder(data: bytes | memoryview) -> Coder:
    first_flag, second_flag = (len(data) > at and data[at] & 0x80 for at in (7, 15))
    n_states = 1 if not first_flag else MAX_STATES if second_flag else SOME_STATES
    if len(data) % 4 or len(data) < 8 * n_states:
        raise CorruptError("an entropy-coded stream is incomplete")
    words = np.zeros(len(data) // 4 + MAX_STATES, uint32)
    words[:-MAX_STATES] = np.frombuffer(data, "<u4")
    state = np.zeros(CONTEXTS + N_CONTEXTS, int64)
    state[N_WORDS_READ], state[STATE_MASK] = 2 * n_states, n_states - 1
    state[STATES : STATES + n_states] = np.frombuffer(data, "<i8", n_states) & (2**63 - 1)
    return Coder(state, words)


def check_end(coder: Coder) -> None:
    """A decoder must end where the encoder began: on states that hold the checksum of the coded indices."""
    state = coder.state[:CONTEXTS].tolist()
    final_states = set(state[STATES : STATES + state[STATE_MASK] + 1])
    if state[N_WORDS_READ] != coder.words.size - MAX_STATES or final_states != {
        STATE_MIN + state[CHECKSUM] % STATE_MIN
    }:
        raise CorruptError("the decoded indices do not match their checksum")


@inlined
def _encode_one(records: np.ndarray, symbol: int, states: np.ndarray, mask: int, out: np.ndarray, at: int) -> int:
    interval, extra = uint64(records[uint64(symbol)]), uint64(records[uint64(symbol + (records.size >> 1))])
    frequency, n_raw, slot = interval >> uint64(16), extra >> uint64(16), uint64(symbol & mask)
    value = uint64(states[slot])
    overflows = uint64(opaque(value >= frequency << uint64(63 - PROB_BITS) >> n_raw))
    out[uint64(at - 1)] = uint32(value)  # Branch-free: kept only if it overflows.
    value = (value >> (overflows << uint64(5))) << n_raw | extra & uint64(0xFFFF)
    # A dividend that is always wide keeps the CPU from guessing which division to use.
    quotient = (value + (frequency << uint64(32))) // frequency - uint64(1 << 32)
    states[slot] = value + quotient * (uint64(PROB_ONE) - frequency) + (interval & uint64(0xFFFF))
    return at - int(int64(overflows))


@inlined
def _encode_at_once(records: np.ndarray, symbol: int, values: Vector, out: np.ndarray, at: int) -> tuple[Vector, int]:
    """`_encode_one` for one symbol of each state. A float division is short by one at most."""
    intervals, extras = load(records, symbol), load(records, symbol + (records.size >> 1))
    interval, extra = reinterpret(intervals, int32), reinterpret(extras, int32)
    frequency, n_raw = convert(interval >> 16 & 0xFFFF, int64), convert(extra >> 16, int64)
    overflows = values >> 63 - PROB_BITS - n_raw >= frequency
    at = pack(out, at, convert(values, uint32), overflows)
    values = where(overflows, values >> 32, values) << n_raw | convert(extra & 0xFFFF, int64)
    quotient = convert(convert(values, float64) * (1 / convert(frequency, float64)) - 0.5, int64)
    quotient = where(values - frequency >= quotient * frequency, quotient + 1, quotient)
    return values + convert(interval & 0xFFFF, int64) + quotient * (PROB_ONE - frequency), at


@helper
def recorded_bits(records: np.ndarray, start: int, end: int, stride: int) -> float:
    """What those symbols will take, judged by one in `stride`."""
    bits, share, count = 0.0, 1.0, 0
    for symbol in range(start, end, stride):
        bits += PROB_BITS + (records[uint64(symbol + (records.size >> 1))] >> 16)
        share, count = share * (records[uint64(symbol)] >> 16), count + 1
        if count & 63 == 0:
            bits, share = bits - np.log2(share), 1.0
    return float(bits - np.log2(share)) * stride


@kernel
def _encode(state: np.ndarray, records: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` from its end, and return where the stream starts."""
    n_bytes = recorded_bits(records, 0, state[N_SYMBOLS], state[N_SYMBOLS] // 512 | 1) / 8
    n_states = 1 if n_bytes < SHORT_STREAM_BYTES else SOME_STATES if n_bytes < LONG_STREAM_BYTES else MAX_STATES
    states, at = scratch(MAX_STATES, int64), out.size
    store(states, 0, splat(STATE_MIN + state[CHECKSUM] % STATE_MIN, int64))
    n_at_once = state[N_SYMBOLS] & -LANES if n_states == LANES else 0
    for symbol in range(state[N_SYMBOLS] - 1, n_at_once - 1, -1):
        at = _encode_one(records, symbol, states, n_states - 1, out, at)
    values = load(states, 0)
    for symbol in range(n_at_once - LANES, -1, -LANES):
        values, at = _encode_at_once(records, symbol, values, out, at)
    store(states, 0, values)
    at -= 2 * n_states
    for index in range(n_states):
        out[at + 2 * index], out[at + 2 * index + 1] = uint32(states[index]), states[index] >> 32
    for index in range(int(n_states > 1) + int(n_states > SOME_STATES)):
        out[at + 2 * index + 1] |= 1 << 31
    return at


@inlined
def record(words: np.ndarray, symbol: int, start: int, frequency: int, raw: int, n_raw: int) -> None:
    words[uint64(symbol)] = start | frequency << 16
    words[uint64(symbol + (words.size >> 1))] = raw | n_raw << 16


@inlined
def refill(words: np.ndarray, value: int, n_read: int) -> tuple[int, int]:
    """Top a decoder's state up. Past the end it reads zeros, and `check_end` then fails."""
    low = opaque(value < STATE_MIN)
    word = int64(words[uint64(min(n_read, words.size - 1))])
    return value << (low << 5) | word & -low, n_read + low


@inlined
def _code_choice(coder: Coder, zero_frequency: int, bit: int, raw: int, n_raw: int) -> int:
    """One binary symbol with up to 16 raw bits. Returns `raw << 1 | bit`."""
    state, words = coder
    symbol = state[N_SYMBOLS]
    state[N_SYMBOLS] += 1
    slot = uint64(STATES + (symbol & state[STATE_MASK]))
    value = state[slot]
    if not state[ENCODING]:
        bit = int(value & (PROB_ONE - 1) >= zero_frequency)
    start, frequency = (zero_frequency, PROB_ONE - zero_frequency) if bit else (0, zero_frequency)
    if state[ENCODING]:
        record(words, symbol, start, frequency, raw, n_raw)
    else:
        value = frequency * (value >> PROB_BITS) + (value & (PROB_ONE - 1)) - start
        raw = value & ((1 << n_raw) - 1)
        state[slot], state[N_WORDS_READ] = refill(words, value >> n_raw, state[N_WORDS_READ])
    return raw << 1 | bit


@helper
def code_raw(coder: Coder, value: int, n_bits: int) -> int:
    result = 0
    for done in range(0, n_bits, 16):
        count = min(n_bits - done, 16)
        result |= _code_choice(coder, PROB_ONE, 0, value >> done & ((1 << count) - 1), count) >> 1 << done
    return result


@helper
def code_bit(coder: Coder, context: int, bit: int) -> int:
    """A bit whose probability is learnt. A context holds its lean from one half, above a count of its uses."""
    slot = uint64(CONTEXTS + context)
    lean, uses = coder.state[slot] >> 8, coder.state[slot] & 0xFF
    zero_frequency = min(max(PROB_ONE // 2 + (lean >> 7), 8), PROB_ONE - 8)
    bit = _code_choice(coder, zero_frequency, bit, 0, 0)
    lean += ((1 - 2 * bit << 21) - lean) * _SHARES[uint64(uses)] >> 16
    coder.state[slot] = lean << 8 | min(uses + 1, SLOWEST_ADAPTATION)
    return bit


@helper
def code_unsigned(coder: Coder, context: int, value: int) -> int:
    """Exp-Golomb: the length of value + 1 in adaptive unary, its second bit adaptive, and the rest raw."""
    value += 1
    length = 0
    while length < MAX_NUMBER_BITS and code_bit(coder, context + min(length, 19), int64(value >> length > 1)):
        length += 1
    if length == 0:
        return 0
    second = code_bit(coder, context + 19 + min(length, 11), value >> (length - 1) & 1)
    return ((2 + second) << (length - 1) | code_raw(coder, value, length - 1)) - 1


@helper
def code_signed(coder: Coder, context: int, value: int) -> int:
    size = code_unsigned(coder, context, abs(value))
    return -size if size and code_bit(coder, context + NUMBER_CONTEXTS - 1, int64(value < 0)) else size
