"""What all numberings share, and the simplest."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.samples import Restorer, Samples
from nnlpzip.errors import CorruptError

MAX_NUMBER = 1 << 50


class Numbering(Protocol):
    """Takes int64 numbers in the working shape back to the frame's parts. Special cells may hold any number."""

    def write(self, writer: Writer) -> None: ...

    def parts(self, numbers: np.ndarray, restorer: Restorer) -> np.ndarray: ...


@dataclass(frozen=True)
class Multiples:
    """Integers, counted from the least in multiples of their common factor."""

    factor: int

    @classmethod
    def fit(cls, samples: Samples) -> "tuple[Multiples, np.ndarray] | None":
        domain, valid = samples.restorer.domain, samples.restorer.valid
        counts = (samples.parts - domain.low).view(f"u{domain.part.itemsize}")
        if valid is not None:
            counts *= valid
        flat = counts.reshape(-1)
        factor = int(np.gcd.reduce(flat[:: flat.size // 256 | 1]))
        factor = factor if factor == 1 else int(np.gcd.reduce(flat)) or 1
        if (int(domain.high) - int(domain.low)) // factor > MAX_NUMBER:
            return None
        return cls(factor), counts // counts.dtype.type(factor) if factor > 1 else counts

    def write(self, writer: Writer) -> None:
        writer.varint(self.factor)

    @classmethod
    def read(cls, reader: Reader, restorer: Restorer) -> "Multiples":
        if not restorer.domain.integer:
            raise CorruptError("a frame's numbering does not suit its type")
        return cls(reader.varint((1 << 8 * restorer.domain.part.itemsize) - 1))

    def parts(self, numbers: np.ndarray, restorer: Restorer) -> np.ndarray:
        part = restorer.domain.part
        counts = numbers.astype(f"u{part.itemsize}")
        counts *= counts.dtype.type(self.factor)
        parts = counts.view(part) + restorer.domain.low
        return np.minimum(parts, 1) if restorer.dtype.kind == "b" else parts
