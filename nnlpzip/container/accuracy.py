"""What a lossy frame records about its array: the quality reached, and the promise that was made."""

import functools
import math
import struct
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.settings import Metric, Target

FIGURE_BYTES = 5  # The SNR and the largest error.
MAX_DB = 327.0  # Its hundredths fit 16 bits.
TYPED_DIGITS = 6  # A value of up to this many digits is recorded as it is.
COMPUTED_DIGITS = 4  # A longer one was computed, and is cut to these, which take two bytes.
MAX_TARGET_EXPONENT = 400
_METRICS: tuple[Metric, ...] = ("snr", "psnr", "rmse", "max_error", "bits", "rel_error")  # As they are numbered.
_UNNAMED = 0  # The code of the default target. Those of the metrics follow it.
_KIND_BITS = 2
_PIECEMEAL = 32


@dataclass(frozen=True)
class Terms:
    """The target in the user's units, and the kind of array that it was applied to."""

    target: Target
    kind: Kind
    piecemeal: bool = False  # It was judged slab by slab, as on a pipe.

    @classmethod
    def read(cls, reader: Reader) -> "Terms":
        piecemeal, rest = divmod(reader.varint(2 * _PIECEMEAL - 1), _PIECEMEAL)
        code, kind = divmod(rest, 1 << _KIND_BITS)
        if code > len(_METRICS) or kind > max(Kind):
            raise CorruptError("its target is unknown")
        if code == _UNNAMED:
            return cls(Target(), Kind(kind), bool(piecemeal))
        metric = _METRICS[code - 1]
        value = _read_figure(reader)
        floor = _read_figure(reader) if metric == "rel_error" else 0.0
        return cls(Target(metric, value, named=True, floor=floor), Kind(kind), bool(piecemeal))


@functools.lru_cache(maxsize=64)
def pack_terms(terms: Terms) -> bytes:
    """A value with many digits is rounded towards the weaker promise, so that what is recorded holds."""
    target = terms.target
    flags = int(terms.kind)
    if terms.piecemeal:
        flags |= _PIECEMEAL
    if not target.named:
        return bytes([_UNNAMED << _KIND_BITS | flags])
    writer = Writer([(1 + _METRICS.index(target.metric)) << _KIND_BITS | flags])
    _write_figure(writer, target.value, ROUND_FLOOR if target.metric in ("snr", "psnr") else ROUND_CEILING)
    if target.metric == "rel_error":
        _write_figure(writer, target.floor, ROUND_CEILING)
    return bytes(writer)


def _write_figure(writer: Writer, figure: float, rounding: str) -> None:
    value = Decimal(repr(float(figure)))
    is_typed = Context(TYPED_DIGITS).normalize(value) == value
    context = Context(TYPED_DIGITS if is_typed else COMPUTED_DIGITS, rounding)
    _, digits, exponent = context.normalize(value).as_tuple()
    writer.varint(int("".join(map(str, digits))))
    writer.signed(int(exponent))


def _read_figure(reader: Reader) -> float:
    digits = reader.varint(10**TYPED_DIGITS)
    exponent = reader.signed(MAX_TARGET_EXPONENT)
    return float(f"{digits}e{exponent}")


@dataclass(frozen=True)
class Accuracy:
    """Both figures are rounded down in the file."""

    snr_db: float
    max_error: float
    terms: Terms | None = None  # Format 1 does not record them.

    def pack(self) -> bytes:
        assert self.terms is not None
        hundredths = math.floor(100 * max(-MAX_DB, min(self.snr_db, MAX_DB)))
        return struct.pack("<h", hundredths) + struct.pack("<d", self.max_error)[-3:] + pack_terms(self.terms)

    @classmethod
    def read(cls, reader: Reader, version: int) -> "Accuracy":
        figures = bytes(reader.take(FIGURE_BYTES))
        (hundredths,) = struct.unpack("<h", figures[:2])
        (max_error,) = struct.unpack("<d", bytes(5) + figures[2:])
        return cls(hundredths / 100, max_error, Terms.read(reader) if version > 1 else None)
