"""Lists of integers in the rANS stream. A decoder passes zeros, or any list of the right length."""

import numpy as np
from numpy import int64

from nnlpzip.codec.bitstream.constants import (
    FIRST_LIST_CONTEXT,
    LIST_MEMORY_BITS,
    MAX_NUMBER_BITS,
    MAX_PACKED_NUMBER,
    MAX_RECENT_MAGNITUDE,
    N_LIST_CLASSES,
    NUMBER_CONTEXTS,
    SHORT_LIST,
)
from nnlpzip.codec.bitstream.entropy.rans import (
    CONTEXTS,
    ENCODING,
    Coder,
    check_end,
    code_signed,
    finish,
    new_decoder,
    new_encoder,
    reserve,
)
from nnlpzip.kernels.jit import kernel

_EXTRA_SYMBOLS = 9  # Encoder only: the room that a number needs beyond one symbol for each of its bits.


class EntropyStream:
    """A `Coder` that makes room as it goes. Code written against it serves the encoder and the decoder alike."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder
        self.encoding = bool(coder.state[ENCODING])

    def fork(self) -> "EntropyStream":
        """A stream that goes on from here. It shares memory, so it is spoilt once this one or a later fork grows."""
        state, words = self.coder
        return EntropyStream(Coder(state.copy(), words))

    def reserve(self, n_symbols: int) -> Coder:
        self.coder = reserve(self.coder, n_symbols)
        return self.coder

    def numbers(
        self, values: np.ndarray | None, count: int, low: int, high: int, differences: bool = False
    ) -> np.ndarray:
        """Code `count` numbers; a decoder gives None and gets them, clipped to `low` and `high`."""
        coded = np.zeros(count, int64) if values is None else values.astype(int64).ravel()
        n_bits = MAX_NUMBER_BITS
        if self.encoding and count > SHORT_LIST:  # Worth a look, to reserve less.
            n_bits = int(np.abs(coded).max()).bit_length()
        coder = self.reserve(count * (n_bits + _EXTRA_SYMBOLS))
        _code_numbers(coder, coded, low, high, differences)
        return coded

    def number(self, value: int | None, low: int, high: int) -> int:
        """Code one number from `low` to `high`; a decoder gives None."""
        given = None if value is None else np.array([value - low])
        (above_low,) = self.numbers(given, 1, 0, high - low).tolist()
        return low + above_low


@kernel
def _code_numbers(coder: Coder, values: np.ndarray, low: int, high: int, differences: bool) -> None:
    """Each list learns afresh. In a long one, the recent magnitude picks the context."""
    for context in range(FIRST_LIST_CONTEXT, FIRST_LIST_CONTEXT + N_LIST_CLASSES * NUMBER_CONTEXTS):
        coder.state[CONTEXTS + context] = 0
    recent = 0  # The running mean of the magnitudes, times 2**LIST_MEMORY_BITS.
    last = 0  # Stays 0 unless the list is coded by differences.
    for index in range(values.size):
        size_class = 0
        if values.size > SHORT_LIST:
            while size_class < N_LIST_CLASSES - 1 and recent >> (size_class + LIST_MEMORY_BITS):
                size_class += 1
        value = code_signed(coder, FIRST_LIST_CONTEXT + size_class * NUMBER_CONTEXTS, values[index] - last)
        recent += min(abs(value), MAX_RECENT_MAGNITUDE) - (recent >> LIST_MEMORY_BITS)
        values[index] = min(max(last + value, low), high)
        if differences:
            last += value


def pack_numbers(*lists: np.ndarray) -> bytes:
    """A stream of its own for these lists; nothing if all are empty."""
    stream = EntropyStream(new_encoder())
    for values in lists:
        stream.numbers(values, values.size, -MAX_PACKED_NUMBER, MAX_PACKED_NUMBER)
    return finish(stream.coder) if any(values.size for values in lists) else b""


def unpack_numbers(data: memoryview, *counts: int) -> list[np.ndarray]:
    if not any(counts) and not data:
        return [np.empty(0, int64) for _ in counts]
    stream = EntropyStream(new_decoder(data))
    lists = [stream.numbers(None, count, -MAX_PACKED_NUMBER, MAX_PACKED_NUMBER) for count in counts]
    check_end(stream.coder)
    return lists
