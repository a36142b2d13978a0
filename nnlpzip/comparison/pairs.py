"""Restores each file of a compressed stream, and pairs its arrays with those of the original."""

import filecmp
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from nnlpzip import formats
from nnlpzip.arrays import ArrayTraits, Kind, is_bfloat16
from nnlpzip.codecs.dispatch import classify, survey
from nnlpzip.container.bodies import Node
from nnlpzip.container.catalog import final_length
from nnlpzip.container.decode import Abandoned, read_members
from nnlpzip.container.parts import ArraySource, Region
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import InputError
from nnlpzip.files.unpack import restore_member
from nnlpzip.formats.base import Format, Intake
from nnlpzip.formats.plain import array_at, blocks
from nnlpzip.parallel import Workers
from nnlpzip.settings import Target
from nnlpzip.streams import Sink, Source

_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Block:
    """The same region of both arrays as float64, in the user's units, with a last axis for real and imaginary parts.

    Where the original is no ordinary value (NaN, an infinity, a fill value, a lone extreme), both are NaN.
    """

    region: Region
    original: np.ndarray
    decoded: np.ndarray
    n_specials_changed: int
    is_exact: bool


@dataclass(frozen=True)
class ArrayPair:
    original: ArraySource
    decoded: ArraySource

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in self.decoded.spec.shape)

    def is_stream(self) -> bool:
        if len(self.shape) != 2 or 0 in self.shape or not _is_numeric(self.original.spec.dtype):
            return len(self.shape) == 1
        kind = self.original.traits.kind
        if kind is None:
            kind = classify(self.shape, self.original.read(next(blocks(self.decoded.spec, _BLOCK_VALUES))))
        return kind == Kind.STREAM

    def blocks(self) -> Iterator[Block]:
        for region in blocks(self.decoded.spec, _BLOCK_VALUES):
            original, decoded = self.original.read(region), self.decoded.read(region)
            if original.shape != decoded.shape:
                raise InputError("the original is shorter than what was compressed")
            is_exact = self.original.unit == self.decoded.unit and original.tobytes() == decoded.tobytes()
            if not _is_numeric(original.dtype):
                nothing = np.full((*original.shape, 1), np.nan)
                yield Block(region, nothing, nothing, int(not is_exact), is_exact)
                continue
            before, after = _parts(original), _parts(decoded)
            is_special = ~_is_ordinary(before, self.original.traits)
            before, after = before * self.original.unit, after * self.decoded.unit
            n_changed = np.sum(is_special & (before != after) & ~(np.isnan(before) & np.isnan(after)))
            before[is_special] = after[is_special] = np.nan
            yield Block(region, before, after, int(n_changed), is_exact)


@dataclass(frozen=True)
class FilePair:
    """Valid until the next is asked for."""

    original: Path
    restored: Path
    summary: MemberSummary

    def is_identical(self) -> bool:
        return filecmp.cmp(self.original, self.restored, shallow=False)

    def arrays(self) -> Iterator[ArrayPair]:
        with Source.open(self.original) as first, Source.open(self.restored) as second:
            try:
                for original, decoded in itertools.zip_longest(self._arrays(first), self._arrays(second)):
                    yield _paired(original, decoded)
            except InputError as error:
                raise InputError(f"{self.original}: {error}") from None

    def _arrays(self, source: Source) -> Iterator[ArraySource]:
        file_format = self.summary.start.format
        if file_format == Format.RAW:
            spec = replace(self.summary.arrays[0].spec, shape=self.summary.arrays[0].shape)
            yield array_at(source, spec, ArrayTraits())
        elif file_format == Format.CSV:
            from nnlpzip.formats.csv import numeric_columns

            yield from numeric_columns(source)
        elif file_format != Format.STORED:
            unique = itertools.count(1)  # With targets that all differ, no two variables are merged.
            _, parts = formats.split(source, None, Intake(lambda name: Target("snr", next(unique))))
            yield from (part for part in parts if isinstance(part, ArraySource))


def file_pairs(original: Path, compressed: Path, workers: Workers) -> Iterator[FilePair]:
    """`original` is a file, or for an archive the folder that was archived."""
    with Source.open(compressed) as source, tempfile.TemporaryDirectory() as folder:
        restored = Path(folder) / "restored"
        n_rows = final_length(source)
        for member in read_members(source, workers):
            if member.start.node != Node.FILE:
                continue
            try:
                with restored.open("wb") as stream:
                    summary = restore_member(member, Sink(stream, restored), n_rows=n_rows)
            except Abandoned:
                continue
            filecmp.clear_cache()
            yield FilePair(_original_of(original, member.start.path), restored, summary)


def _original_of(original: Path, member_path: str) -> Path:
    if not member_path:
        return original
    parts = PurePosixPath(member_path).parts
    if not original.is_dir() or ".." in parts or member_path.startswith("/"):
        raise InputError(f"{original}: an archive is compared with the folder that it was made from")
    return original.joinpath(*parts)


def _paired(original: ArraySource | None, decoded: ArraySource | None) -> ArrayPair:
    if original and decoded:
        shape = original.spec.shape
        shape = decoded.spec.shape[:1] + shape[1:] if original.spec.open_ended else shape
        fields = ("name", "dtype", "fortran")
        if shape == decoded.spec.shape and all(getattr(original.spec, f) == getattr(decoded.spec, f) for f in fields):
            return ArrayPair(original, decoded)
    raise InputError("it does not hold the same arrays as the compressed file")


def _is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc" or is_bfloat16(dtype)


def _parts(values: np.ndarray) -> np.ndarray:
    parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
    return np.stack([part.astype(np.float64) for part in parts], axis=-1)


def _is_ordinary(values: np.ndarray, traits: ArrayTraits) -> np.ndarray:
    moments = survey(values.reshape(-1), replace(traits, exact=False))
    return np.asarray((moments.low <= values) & (values <= moments.high) & ~np.isin(values, traits.fill_values))
