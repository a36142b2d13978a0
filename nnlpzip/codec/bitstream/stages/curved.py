"""A curved stage: a stack that estimates a curve's levels, with the signs among them or in a mask."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import LEVELS_ARE_FLOAT64, LEVELS_HAVE_SIGNS, MAX_LEVEL_OCTAVES
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.masks import decode_mask, encode_mask
from nnlpzip.codec.bitstream.stages.curve import Curve
from nnlpzip.codec.bitstream.wire import Reader, Writer


class LevelsHeader(NamedTuple):
    curve: Curve
    n_octaves: int  # No level is larger in size than 2**n_octaves.
    is_float64: bool
    negative: np.ndarray | None  # If given, the levels are those of magnitudes.

    @property
    def domain(self) -> Domain:
        reach = (np.float64 if self.is_float64 else np.float32)(1 << self.n_octaves)
        return Domain(-reach, reach)

    def write(self, writer: Writer) -> None:
        writer.varint(LEVELS_ARE_FLOAT64 * self.is_float64 | LEVELS_HAVE_SIGNS * (self.negative is not None))
        writer.varint(self.n_octaves)
        self.curve.write(writer)
        if self.negative is not None:
            writer.sized(encode_mask(self.negative))

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...]) -> "LevelsHeader":
        flags = reader.varint(LEVELS_ARE_FLOAT64 | LEVELS_HAVE_SIGNS)
        n_octaves = reader.varint(MAX_LEVEL_OCTAVES)
        curve = Curve.read(reader)
        negative = decode_mask(reader.sized(), shape) if flags & LEVELS_HAVE_SIGNS else None
        return cls(curve, n_octaves, bool(flags & LEVELS_ARE_FLOAT64), negative)

    def estimate(self, levels: np.ndarray, domain: Domain) -> np.ndarray:
        """Of the frame's values, within its bounds."""
        values = self.curve.values(levels, domain.real)
        if self.negative is not None:
            values *= 1 - 2 * self.negative.view(np.int8)
        return np.clip(values, *domain.bounds, out=values)
