"""What a lossy frame records about its array: the quality reached, and the promise that was made."""

import functools
import math
import struct
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.limits import MAX_RANK
from nnlpzip.settings import ChannelTarget, Metric, Target

FIGURE_BYTES = 5  # The SNR and the largest error.
MAX_DB = 327.0  # Its hundredths fit 16 bits.
TYPED_DIGITS = 6  # A value of up to this many digits is recorded as it is.
COMPUTED_DIGITS = 4  # A longer one was computed, and is cut to these, which take two bytes.
MAX_TARGET_EXPONENT = 400
# In the order of their codes. A lossy array is recorded as lossless if only some of its channels are lossy.
_METRICS: tuple[Metric, ...] = ("snr", "psnr", "rmse", "max_error", "bits", "rel_error", "lossless")
_UNNAMED = 0  # The code of the default target. Those of the metrics follow it.
_KIND_BITS = 2
_PIECEMEAL = 32
_HAS_TIME_AXIS = 64
_HAS_CHANNELS = 128


@dataclass(frozen=True)
class Terms:
    """The target in the user's units, and the kind of array that it was applied to."""

    target: Target  # Any channels with targets of their own are named by number.
    kind: Kind
    piecemeal: bool = False  # It was judged slab by slab, as on a pipe.
    time_axis: int | None = None  # As `ArrayTraits.time_axis`.

    @classmethod
    def read(cls, reader: Reader) -> "Terms":
        flags = reader.varint(2 * _HAS_CHANNELS - 1)
        code, kind = divmod(flags % _PIECEMEAL, 1 << _KIND_BITS)
        target = _read_target(reader, code)
        time_axis = reader.varint(MAX_RANK - 1) if flags & _HAS_TIME_AXIS else None
        if flags & _HAS_CHANNELS:
            n_choices = reader.varint(reader.n_left)
            target = replace(target, channels=tuple(_read_channel_target(reader) for _ in range(n_choices)))
        return cls(target, Kind(kind), bool(flags & _PIECEMEAL), time_axis)


def _read_channel_target(reader: Reader) -> ChannelTarget:
    channels = bytes(reader.sized()).decode("ascii", "replace")
    target = _read_target(reader, reader.varint(len(_METRICS)))
    choice = ChannelTarget(channels, replace(target, by_name=True))
    if choice.runs() is None:
        raise CorruptError("its channels are unknown")
    return choice


def _read_target(reader: Reader, code: int) -> Target:
    if code == _UNNAMED:
        return Target()
    metric = _METRICS[code - 1]
    value = 0.0 if metric == "lossless" else _read_figure(reader)
    floor = _read_figure(reader) if metric == "rel_error" else 0.0
    return Target(metric, value, named=True, floor=floor)


@functools.lru_cache(maxsize=64)
def pack_terms(terms: Terms) -> bytes:
    target = terms.target
    flags = _code_of(target) << _KIND_BITS | terms.kind
    if terms.piecemeal:
        flags |= _PIECEMEAL
    if terms.time_axis is not None:
        flags |= _HAS_TIME_AXIS
    if target.channels:
        flags |= _HAS_CHANNELS
    writer = Writer()
    writer.varint(flags)
    _write_figures(writer, target)
    if terms.time_axis is not None:
        writer.varint(terms.time_axis)
    if target.channels:
        writer.varint(len(target.channels))
    for choice in target.channels:
        writer.sized(choice.channels.encode("ascii"))
        writer.varint(_code_of(choice.target))
        _write_figures(writer, choice.target)
    return bytes(writer)


def _code_of(target: Target) -> int:
    return 1 + _METRICS.index(target.metric) if target.named else _UNNAMED


def _write_figures(writer: Writer, target: Target) -> None:
    """A value with many digits is rounded towards the weaker promise, so that what is recorded holds."""
    if target.named and target.metric != "lossless":
        _write_figure(writer, target.value, ROUND_FLOOR if target.metric in ("snr", "psnr") else ROUND_CEILING)
    if target.metric == "rel_error":
        _write_figure(writer, target.floor, ROUND_CEILING)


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
