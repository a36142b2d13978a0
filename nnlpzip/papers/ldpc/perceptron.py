"""The one network shape of NN-LP-LDPC: a hidden layer of ReLUs beside a linear path.

Across a block's positions it is the paper's MLP. Across one sample's channels it is the paper's CNN of kernel size 1.
"""

from typing import Any, NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer

UNIT = 2.0**-10  # Weights, and the values passed between networks, are 16-bit multiples of this.
MAX_HIDDEN = 32


class Perceptron(NamedTuple):
    """Holds NumPy arrays or torch tensors; `apply` is the same code for both."""

    skip: Any  # (n_in,): a gain per position, or with one output a weight per channel.
    hidden_weights: Any  # (n_in, n_hidden)
    hidden_bias: Any  # (n_hidden,)
    output_weights: Any  # (n_hidden, n_out)
    output_bias: Any  # (n_out,)

    def apply(self, inputs: Any) -> Any:
        """(n, n_in) -> (n, n_out).

        Exact in float64, in any order of summing, for both uses in a decoder. In units of their last place, an MLP
        of 512 inputs of ±1 reaches 2**(15 + 9 + 15 + 5), and a CNN of 4 16-bit inputs 2**(15 + 15 + 2 + 15 + 5).
        """
        hidden = (inputs @ self.hidden_weights + self.hidden_bias).clip(min=0)
        linear = inputs * self.skip if len(self.output_bias) > 1 else inputs @ self.skip[:, None]
        return hidden @ self.output_weights + linear + self.output_bias

    def write(self, writer: Writer) -> None:
        writer.varint(len(self.hidden_bias))
        for part in self:
            write_fixed(writer, part)

    @classmethod
    def read(cls, reader: Reader, n_in: int, n_out: int) -> "Perceptron":
        n_hidden = reader.varint(MAX_HIDDEN)
        return cls(*(read_fixed(reader, shape) for shape in cls.shapes(n_in, n_hidden, n_out)))

    @staticmethod
    def shapes(n_in: int, n_hidden: int, n_out: int) -> tuple[tuple[int, ...], ...]:
        return (n_in,), (n_in, n_hidden), (n_hidden,), (n_hidden, n_out), (n_out,)


def round_to_fixed(values: np.ndarray) -> np.ndarray:
    """Round to the nearest 16-bit multiple of `UNIT`; ties go to even."""
    return np.rint(values / UNIT).clip(-(2**15), 2**15 - 1) * UNIT


def write_fixed(writer: Writer, values: np.ndarray) -> None:
    writer.extend((round_to_fixed(values) / UNIT).astype("<i2").tobytes())


def read_fixed(reader: Reader, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(reader.take(2 * int(np.prod(shape))), "<i2").reshape(shape) * UNIT
