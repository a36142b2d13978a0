"""A remainder: what takes the values of a lossy frame to the original's. It lies in the correction file."""

import math
import zlib
from enum import IntEnum
from functools import partial

import numpy as np

from nnlpzip.codec.bitstream import numbered
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.constants import MAX_NUMBERS_MIDDLE
from nnlpzip.codec.bitstream.domain import float_fields, frame_of, part_type, parts_of, real_shape, words_of
from nnlpzip.codec.bitstream.numberings.base import Numbering
from nnlpzip.codec.bitstream.numberings.floats import SplitFloats
from nnlpzip.codec.bitstream.numberings.lattices import Lattices
from nnlpzip.codec.bitstream.numberings.multiples import Multiples
from nnlpzip.codec.bitstream.numberings.ranks import Ranks
from nnlpzip.codec.bitstream.payload import decode_nested, decode_payload
from nnlpzip.codec.bitstream.samples_header import SamplesHeader, check_has_samples
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError

CHECK_BYTES = 4
MAX_KEPT_WORDS = 4
GUESSABLE = (Multiples, SplitFloats, Lattices, Ranks)  # The numberings that `guessed_numbers` can invert.


class RemainderForm(IntEnum):
    WHOLE = 0  # The original values, with no help from the lossy ones.
    WORDS = 1  # The differences between their bit patterns.
    NUMBERS = 2  # The differences between their numbers.
    GATHERED = 3  # Any other form, for only those parts whose lossy value is not one that is always right.


def check_of(values: np.ndarray) -> bytes:
    """The CRC-32 of their bytes in C order."""
    return zlib.crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data).to_bytes(CHECK_BYTES, "little")


def add_remainder(lossy: np.ndarray, remainder: memoryview) -> np.ndarray:
    """The original values, as a new C-ordered array."""
    reader = Reader(remainder)
    check = reader.take(CHECK_BYTES)
    values = _add(lossy, reader, max(RemainderForm))
    if check_of(values) != check:
        raise CorruptError("the values that it gives do not match their checksum")
    return values


def _add(lossy: np.ndarray, reader: Reader, last_form: int) -> np.ndarray:
    form = reader.varint(last_form)
    if form == RemainderForm.WHOLE:
        return decode_payload(reader, lossy.shape, lossy.dtype)
    check_has_samples(lossy.shape, lossy.dtype)
    if form == RemainderForm.WORDS:
        return _add_words(lossy, reader)
    if form == RemainderForm.NUMBERS:
        return _add_numbers(lossy, reader)
    return _add_gathered(lossy, reader)


def words_in(values: np.ndarray) -> np.ndarray:
    """The bit patterns of a frame's parts, in its real shape."""
    return words_of(parts_of(values, planar=False)).reshape(real_shape(values.shape, values.dtype))


def _add_words(lossy: np.ndarray, reader: Reader) -> np.ndarray:
    words = words_in(lossy)
    words = words + decode_payload(reader, words.shape, words.dtype.newbyteorder("<"))
    return frame_of(words.view(part_type(lossy.dtype)), lossy.shape, lossy.dtype, planar=False)


def _add_numbers(lossy: np.ndarray, reader: Reader) -> np.ndarray:
    if Codec.read(reader) != Codec.NUMBERED:
        raise CorruptError("it holds a payload that it may not")
    decode = partial(numbered.decode, decode_nested=decode_nested, guess=partial(guessed_numbers, lossy))
    with np.errstate(all="ignore"):
        return decode(reader, lossy.shape, lossy.dtype, None)


def gathered(words: np.ndarray, cells: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Those parts of a frame of that type, as a frame of one axis."""
    return words[cells].view(part_type(dtype))


def _add_gathered(lossy: np.ndarray, reader: Reader) -> np.ndarray:
    words = words_in(lossy).copy()
    n_kept = reader.varint(MAX_KEPT_WORDS)
    kept = np.frombuffer(reader.take(n_kept * words.itemsize), words.dtype.newbyteorder("<"))
    cells = cells_other_than(words, kept)
    others = gathered(words, cells, lossy.dtype)
    check_has_samples(others.shape, others.dtype)
    words[cells] = words_of(_add(others, reader, RemainderForm.NUMBERS))
    return frame_of(words.view(part_type(lossy.dtype)), lossy.shape, lossy.dtype, planar=False)


def cells_other_than(words: np.ndarray, kept: np.ndarray) -> np.ndarray:
    cells = np.ones(words.shape, bool)
    for word in kept:
        cells &= words != word
    return cells


def guessed_numbers(lossy: np.ndarray, numbering: Numbering, header: SamplesHeader) -> np.ndarray:
    """The numbers that lie nearest to the lossy values, in the working shape."""
    low = float(header.domain.low)
    guesses: np.ndarray = parts_of(lossy, header.planar).astype(np.float64)
    np.fmax(guesses, low, out=guesses)  # This takes NaN too.
    np.minimum(guesses, float(header.domain.high), out=guesses)
    if isinstance(numbering, Ranks):
        table = numbering.table.astype(np.float64)
        borders = np.maximum.accumulate(np.nan_to_num(table[:-1] / 2 + table[1:] / 2))
        return np.searchsorted(borders, guesses)
    if isinstance(numbering, Multiples):
        guesses -= low
        guesses /= float(numbering.factor)
    elif isinstance(numbering, Lattices):
        lines = numbering.lines.of(guesses)
        lines -= numbering.origins[:, None]
        lines /= numbering.spacings[:, None]
    elif isinstance(numbering, SplitFloats):
        guesses /= _quantum(numbering, header)
    else:
        raise CorruptError("it holds a numbering that it may not")
    np.fmax(guesses, -MAX_NUMBERS_MIDDLE, out=guesses)
    np.minimum(guesses, MAX_NUMBERS_MIDDLE, out=guesses)
    return np.rint(guesses, out=guesses).astype(np.int64)


def _quantum(numbering: SplitFloats, header: SamplesHeader) -> float:
    n_bits, n_exponent_bits = float_fields(header.domain.part)
    bias = (1 << (n_exponent_bits - 1)) - 1
    return math.ldexp(1, min(numbering.level - n_bits - bias, bias))
