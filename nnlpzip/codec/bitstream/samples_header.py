"""The samples header: the layout, range, special cells and signs that turn an estimate into a frame."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnlpzip.codec.bitstream import domain as domains
from nnlpzip.codec.bitstream.constants import (
    MAX_SAMPLES_FLAGS,
    SAMPLES_HAVE_PART_RANGES,
    SAMPLES_HAVE_SIGNS,
    SAMPLES_HAVE_SPECIALS,
    SAMPLES_HAVE_ZEROING,
    SAMPLES_PLANAR,
)
from nnlpzip.codec.bitstream.domain import Domain, real_shape
from nnlpzip.codec.bitstream.special_cells import NestedDecoder, NestedEncoder, SpecialCells
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.bitstream.zeroing import Zeroing
from nnlpzip.errors import CorruptError


@dataclass(frozen=True)
class SamplesHeader:
    """A samples header, with the shape and type of its frame."""

    shape: tuple[int, ...]
    dtype: np.dtype
    planar: bool
    domain: Domain
    specials: SpecialCells | None
    never_negative: np.ndarray | None = None  # For each channel if planar, and otherwise for each of the last axis.
    zeroing: Zeroing | None = None
    part_ranges: tuple[Domain, ...] = ()  # Of the real and of the imaginary parts.

    @property
    def working_shape(self) -> tuple[int, ...]:
        return domains.working_shape(real_shape(self.shape, self.dtype), self.planar)

    @cached_property
    def valid(self) -> np.ndarray | None:
        """The cells that are not special, or None if that is all of them."""
        return None if self.specials is None else ~self.specials.mask

    def write(self, writer: Writer, encode_nested: NestedEncoder) -> None:
        flags = SAMPLES_PLANAR if self.planar else 0
        if self.specials:
            flags |= SAMPLES_HAVE_SPECIALS
        if self.never_negative is not None:
            flags |= SAMPLES_HAVE_SIGNS
        if self.part_ranges:
            flags |= SAMPLES_HAVE_PART_RANGES
        if self.zeroing:
            flags |= SAMPLES_HAVE_ZEROING
        writer.append(flags)
        _write_range(writer, self.domain)
        if self.specials:
            self.specials.write(writer, encode_nested)
        if self.never_negative is not None:
            writer.extend(np.packbits(self.never_negative, bitorder="little").tobytes())
        if self.zeroing:
            self.zeroing.write(writer)
        for part_range in self.part_ranges:
            _write_range(writer, part_range)

    @classmethod
    def read(
        cls, reader: Reader, shape: tuple[int, ...], dtype: np.dtype, decode_nested: NestedDecoder
    ) -> "SamplesHeader":
        check_has_samples(shape, dtype)
        part = domains.part_type(dtype)
        flags = reader.varint(MAX_SAMPLES_FLAGS)
        domain = _read_range(reader, part)
        planar = bool(flags & SAMPLES_PLANAR)
        working_shape = domains.working_shape(real_shape(shape, dtype), planar)
        specials = None
        if flags & SAMPLES_HAVE_SPECIALS:
            specials = SpecialCells.read(reader, working_shape, part, decode_nested)
        never_negative = None
        if flags & SAMPLES_HAVE_SIGNS:
            n_columns = working_shape[0 if planar else -1]
            packed = np.frombuffer(reader.take(-(-n_columns // 8)), np.uint8)
            never_negative = np.unpackbits(packed, count=n_columns, bitorder="little").view(bool)
        zeroing = Zeroing.read(reader, working_shape) if flags & SAMPLES_HAVE_ZEROING else None
        part_ranges: tuple[Domain, ...] = ()
        if flags & SAMPLES_HAVE_PART_RANGES:
            if dtype.kind != "c":
                raise CorruptError("a frame of real values has ranges for two parts")
            part_ranges = (_read_range(reader, part), _read_range(reader, part))
        return cls(shape, dtype, planar, domain, specials, never_negative, zeroing, part_ranges)

    def one_part(self, cells: np.ndarray, index: int) -> np.ndarray:
        """A view of the real (0) or imaginary (1) cells of a complex frame's working array."""
        return cells[index::2] if self.planar else cells[..., index]

    def assemble(self, parts: np.ndarray) -> np.ndarray:
        """The frame, from parts in the working shape. Their special cells are overwritten."""
        if self.zeroing:
            self.zeroing.apply(parts, self.valid)
        if self.never_negative is not None:
            columns = self.never_negative[:, None] if self.planar else self.never_negative
            parts[(parts < 0) & columns] = 0
        for index, part_range in enumerate(self.part_ranges):
            cells = self.one_part(parts, index)
            cells[cells < part_range.low] = part_range.low
            cells[cells > part_range.high] = part_range.high
        if self.specials:
            parts[self.specials.mask] = self.specials.values
        return domains.frame_of(parts, self.shape, self.dtype, self.planar)

    def arranged(self, real: np.ndarray) -> np.ndarray:
        """An estimate in the frame's `real_shape`, as a stack starts from it."""
        return domains.arrange(real, self.planar).clip(*self.domain.bounds).astype(self.domain.real, order="C")

    def restore(self, real: np.ndarray) -> np.ndarray:
        """The frame, from an estimate in its `real_shape`."""
        estimate = np.ascontiguousarray(domains.arrange(real, self.planar))
        return self.assemble(self.domain.to_parts(estimate))


def check_has_samples(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Any other frame can only be stored."""
    if not domains.is_numeric(dtype) or not math.prod(shape):
        raise CorruptError("a frame's codec does not suit its type or shape")


def _write_range(writer: Writer, domain: Domain) -> None:
    ends = np.array([domain.low, domain.high])
    writer.extend(ends.view(f"u{ends.itemsize}").astype(f"<u{ends.itemsize}").tobytes())


def _read_range(reader: Reader, part: np.dtype) -> Domain:
    ends = np.frombuffer(reader.take(2 * part.itemsize), f"<u{part.itemsize}")
    low, high = ends.astype(f"u{part.itemsize}").view(part)
    # Large integers that differ may be equal as floats, so they are also compared as they are.
    if not -math.inf < float(low) <= float(high) < math.inf or low > high:
        raise CorruptError("a frame's range is impossible")
    return Domain(low, high)
