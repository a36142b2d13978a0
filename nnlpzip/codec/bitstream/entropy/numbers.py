"""Lists of integers in the rANS stream. A decoder passes zeros, or any list of the right length."""

import numpy as np
from numpy import int64

from nnlpzip.codec.bitstream.entropy.rans import (
    CONTEXTS,
    ENCODING,
    MAX_NUMBER_BITS,
    NUMBER_CONTEXTS,
    Coder,
    check_end,
    code_signed,
    finish,
    new_decoder,
    new_encoder,
    reserve,
)
from nnlpzip.kernels.jit import kernel

FIRST_CONTEXT = 24 * NUMBER_CONTEXTS
N_CLASSES = 24
MAX_NUMBER = 1 << 61
SHORT_LIST = 200


class Stream:
    """A `Coder` that makes room as it goes. Code written against it serves the encoder and the decoder alike."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder
        self.encoding = bool(coder.state[ENCODING])

    def fork(self) -> "Stream":
        """A stream that goes on from here. It shares memory, so it is spoilt once this one or a later fork grows."""
        state, words = self.coder
        return Stream(Coder(state.copy(), words))

    def reserve(self, n_symbols: int) -> Coder:
        self.coder = reserve(self.coder, n_symbols)
        return self.coder

    def numbers(
        self, values: np.ndarray | None, count: int, low: int, high: int, differences: bool = False
    ) -> np.ndarray:
        """Code `count` numbers; a decoder gives None and gets them, clipped to `low` and `high`."""
        coded = np.zeros(count, int64) if values is None else values.astype(int64).ravel()
        n_bits = int(np.abs(coded).max()).bit_length() if values is not None and count > SHORT_LIST else MAX_NUMBER_BITS
        _code_numbers(self.reserve(count * (n_bits + 9)), coded, low, high, differences)
        return coded

    def number(self, value: int | None, low: int, high: int) -> int:
        return low + int(self.numbers(None if value is None else np.array([value - low]), 1, 0, high - low)[0])


@kernel
def _code_numbers(coder: Coder, values: np.ndarray, low: int, high: int, differences: bool) -> None:
    """Each list learns afresh. In a long one, the recent magnitude picks the context."""
    for context in range(FIRST_CONTEXT, FIRST_CONTEXT + N_CLASSES * NUMBER_CONTEXTS):
        coder.state[CONTEXTS + context] = 0
    recent = last = 0  # `recent` is eight times a running mean.
    for index in range(values.size):
        size_class = 0
        while size_class < N_CLASSES - 1 and recent >> (size_class + 3):
            size_class += 1
        context = FIRST_CONTEXT + size_class * NUMBER_CONTEXTS * (values.size > SHORT_LIST)
        value = code_signed(coder, context, values[index] - last)
        recent += min(abs(value), 1 << 40) - (recent >> 3)
        values[index] = min(max(last + value, low), high)
        last += value * differences


def pack_numbers(*lists: np.ndarray) -> bytes:
    """A stream of its own for these lists; nothing if all are empty."""
    stream = Stream(new_encoder())
    for values in lists:
        stream.numbers(values, values.size, -MAX_NUMBER, MAX_NUMBER)
    return finish(stream.coder) if any(values.size for values in lists) else b""


def unpack_numbers(data: memoryview, *counts: int) -> list[np.ndarray]:
    if not any(counts) and not data:
        return [np.empty(0, int64) for _ in counts]
    stream = Stream(new_decoder(data))
    lists = [stream.numbers(None, count, -MAX_NUMBER, MAX_NUMBER) for count in counts]
    check_end(stream.coder)
    return lists
