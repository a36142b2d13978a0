"""One rANS stream that carries table-coded indices, adaptive bits and raw bits in any mix.

rANS encodes backwards, so an encoder first records its symbols and `finish` then codes them. The `code_*`
functions serve both directions: an encoder records the value that it passes, and a decoder gets it back.
"""

from typing import NamedTuple

import numpy as np
from numpy import float64, int32, int64, uint32, uint64

from nnlpzip.codec.bitstream.constants import (
    ADAPTATION_SHARE_BITS,
    CERTAIN_LEAN_BITS,
    LAST_LENGTH_CONTEXT,
    LEAN_FRACTION_BITS,
    MAX_NUMBER_BITS,
    MAX_RANS_STATES,
    MIN_BIT_FREQUENCY,
    N_BIT_CONTEXTS,
    PROB_BITS,
    PROB_ONE,
    RAW_BITS_PER_SYMBOL,
    SECOND_BIT_CONTEXTS,
    SIGN_CONTEXT,
    SLOWEST_ADAPTATION,
    SOME_RANS_STATES,
    STATE_MIN,
)
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.simd import LANES, Vector, convert, load, opaque, pack, reinterpret, scratch, splat, store, where

# Interleaved states hide latency, but each costs about 6 bytes, so their number follows the stream's length.
SHORT_STREAM_BYTES = 1 << 12  # Encoder only: a shorter stream has one state.
LONG_STREAM_BYTES = 1 << 16  # Encoder only: a stream this long has the most.
SIZING_SYMBOLS = 512  # Encoder only: about this many symbols show which a stream is.
SPARE_SYMBOLS = 1 << 14  # Speed only: extra room for recording, so that it seldom grows.

# The layout of `Coder.state`, which no file sees.
ENCODING = 0
N_SYMBOLS = 1
N_WORDS_READ = 2
STATE_MASK = 3  # The number of rANS states, less one.
CHECKSUM = 4
STATES = 5
CONTEXTS = STATES + MAX_RANS_STATES  # Each holds its lean above a byte that counts its uses.

_SHARES = (1 << ADAPTATION_SHARE_BITS) // np.arange(2, SLOWEST_ADAPTATION + 3)  # 1 / (uses + 2)


class Coder(NamedTuple):
    state: np.ndarray  # int64
    # uint32. Encoder: each symbol's interval in the first half, and its raw bits in the second.
    # Decoder: the stream and MAX_RANS_STATES zeros.
    words: np.ndarray


def new_encoder(n_symbols: int = 0) -> Coder:
    state = np.zeros(CONTEXTS + N_BIT_CONTEXTS, int64)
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
    out = np.empty(int(coder.state[N_SYMBOLS]) + 2 * MAX_RANS_STATES, uint32)
    start = _encode(coder.state, coder.words, out)
    return out[start:].astype("<u4", copy=False).tobytes()


def _count_states(data: bytes | memoryview) -> int:
    """A state needs 63 bits. The top bits of the first two say how many states there are."""
    if len(data) < 8 or not data[7] & 0x80:
        return 1
    if len(data) < 16 or not data[15] & 0x80:
        return SOME_RANS_STATES
    return MAX_RANS_STATES


def new_decoder(data: bytes | memoryview) -> Coder:
    n_states = _count_states(data)
    if len(data) % 4 or len(data) < 8 * n_states:
        raise CorruptError("an entropy-coded stream is incomplete")
    words = np.zeros(len(data) // 4 + MAX_RANS_STATES, uint32)
    words[:-MAX_RANS_STATES] = np.frombuffer(data, "<u4")
    state = np.zeros(CONTEXTS + N_BIT_CONTEXTS, int64)
    state[N_WORDS_READ] = 2 * n_states
    state[STATE_MASK] = n_states - 1
    state[STATES : STATES + n_states] = np.frombuffer(data, "<i8", n_states) & (2**63 - 1)
    return Coder(state, words)


def check_end(coder: Coder) -> None:
    """A decoder must end where the encoder began: on states that hold the checksum of the coded indices."""
    state = coder.state[:CONTEXTS].tolist()
    final_states = set(state[STATES : STATES + state[STATE_MASK] + 1])
    all_words_read = state[N_WORDS_READ] == coder.words.size - MAX_RANS_STATES
    if not all_words_read or final_states != {STATE_MIN + state[CHECKSUM] % STATE_MIN}:
        raise CorruptError("the decoded indices do not match their checksum")


@inlined
def _encode_one(records: np.ndarray, symbol: int, states: np.ndarray, mask: int, out: np.ndarray, at: int) -> int:
    interval = uint64(records[uint64(symbol)])
    extra = uint64(records[uint64(symbol + (records.size >> 1))])
    frequency = interval >> uint64(16)
    n_raw = extra >> uint64(16)
    slot = uint64(symbol & mask)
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
    intervals = load(records, symbol)
    extras = load(records, symbol + (records.size >> 1))
    interval = reinterpret(intervals, int32)
    extra = reinterpret(extras, int32)
    frequency = convert(interval >> 16 & 0xFFFF, int64)
    n_raw = convert(extra >> 16, int64)
    overflows = values >> 63 - PROB_BITS - n_raw >= frequency
    at = pack(out, at, convert(values, uint32), overflows)
    values = where(overflows, values >> 32, values) << n_raw | convert(extra & 0xFFFF, int64)
    quotient = convert(convert(values, float64) * (1 / convert(frequency, float64)) - 0.5, int64)
    quotient = where(values - frequency >= quotient * frequency, quotient + 1, quotient)
    return values + convert(interval & 0xFFFF, int64) + quotient * (PROB_ONE - frequency), at


@helper
def recorded_bits(records: np.ndarray, start: int, end: int, stride: int) -> float:
    """What those symbols will take, judged by one in `stride`."""
    bits = 0.0
    share = 1.0
    count = 0
    for symbol in range(start, end, stride):
        bits += PROB_BITS + (records[uint64(symbol + (records.size >> 1))] >> 16)
        share = share * (records[uint64(symbol)] >> 16)
        count = count + 1
        if count & 63 == 0:  # One logarithm serves as many frequencies as a float64 can multiply.
            bits = bits - np.log2(share)
            share = 1.0
    return float(bits - np.log2(share)) * stride


@kernel
def _encode(state: np.ndarray, records: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` from its end, and return where the stream starts."""
    n_bytes = recorded_bits(records, 0, state[N_SYMBOLS], state[N_SYMBOLS] // SIZING_SYMBOLS | 1) / 8
    if n_bytes < SHORT_STREAM_BYTES:
        n_states = 1
    elif n_bytes < LONG_STREAM_BYTES:
        n_states = SOME_RANS_STATES
    else:
        n_states = MAX_RANS_STATES
    states = scratch(MAX_RANS_STATES, int64)
    at = out.size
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
        out[at + 2 * index] = uint32(states[index])
        out[at + 2 * index + 1] = states[index] >> 32
    if n_states > 1:  # See `_count_states`.
        out[at + 1] |= 1 << 31
    if n_states > SOME_RANS_STATES:
        out[at + 3] |= 1 << 31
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
    start = zero_frequency if bit else 0
    frequency = PROB_ONE - zero_frequency if bit else zero_frequency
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
    for done in range(0, n_bits, RAW_BITS_PER_SYMBOL):
        count = min(n_bits - done, RAW_BITS_PER_SYMBOL)
        given = value >> done & ((1 << count) - 1)
        raw = _code_choice(coder, PROB_ONE, 0, given, count) >> 1  # The symbol itself is certain, and so free.
        result |= raw << done
    return result


@helper
def code_bit(coder: Coder, context: int, bit: int) -> int:
    """A bit whose probability is learnt. Its context's lean is how far that of a 0 lies above one half."""
    slot = uint64(CONTEXTS + context)
    lean = coder.state[slot] >> 8
    uses = coder.state[slot] & 0xFF
    zero_frequency = PROB_ONE // 2 + (lean >> LEAN_FRACTION_BITS)
    zero_frequency = min(max(zero_frequency, MIN_BIT_FREQUENCY), PROB_ONE - MIN_BIT_FREQUENCY)
    bit = _code_choice(coder, zero_frequency, bit, 0, 0)
    certain = (1 - 2 * bit) << CERTAIN_LEAN_BITS
    lean += (certain - lean) * _SHARES[uint64(uses)] >> ADAPTATION_SHARE_BITS
    coder.state[slot] = lean << 8 | min(uses + 1, SLOWEST_ADAPTATION)
    return bit


@helper
def code_unsigned(coder: Coder, context: int, value: int) -> int:
    """Exp-Golomb: the length of value + 1 in adaptive unary, its second bit adaptive, and the rest raw."""
    value += 1
    length = 0
    while length < MAX_NUMBER_BITS:
        is_longer = code_bit(coder, context + min(length, LAST_LENGTH_CONTEXT), int64(value >> length > 1))
        if not is_longer:
            break
        length += 1
    if length == 0:
        return 0
    n_raw = length - 1
    second = code_bit(coder, context + LAST_LENGTH_CONTEXT + min(length, SECOND_BIT_CONTEXTS), value >> n_raw & 1)
    raw = code_raw(coder, value, n_raw)
    return ((2 + second) << n_raw | raw) - 1


@helper
def code_signed(coder: Coder, context: int, value: int) -> int:
    size = code_unsigned(coder, context, abs(value))
    if size == 0:
        return 0
    negative = code_bit(coder, context + SIGN_CONTEXT, int64(value < 0))
    return -size if negative else size
