"""What the audio formats share: a recording as an array, less the padding bits of its samples."""

from dataclasses import replace

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.container.parts import ArraySource, ArraySpec, DecodedArray, Region, blocks
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.plain import value_bytes

AUDIO = ArrayTraits(Kind.STREAM, pcm=True)


def recording_spec(kind: str, width: int, order: str, n_rows: int | None, n_channels: int, rate: int) -> ArraySpec:
    """`kind` is NumPy's letter, `width` a sample's bytes in the file, and `order` is "<" or ">"."""
    itemsize = 1 << (width - 1).bit_length()
    shape = (n_rows,) if n_channels == 1 else (n_rows, n_channels)
    dtype = np.dtype(f"{order}{kind}{itemsize}")
    return ArraySpec(dtype, shape, sample_rate=rate, sample_bytes=0 if width == itemsize else width)


def has_clear_padding(values: np.ndarray, n_bits: int) -> bool:
    return not np.bitwise_or.reduce(values, axis=None) & ((1 << n_bits) - 1)


def without_padding(array: ArraySource, n_bits: int) -> ArraySource:
    """Drop low bits that are always zero, so that they are still zero after lossy coding."""

    def read(region: Region) -> np.ndarray:
        values = array.read(region)
        if not has_clear_padding(values, n_bits):
            raise InputError("its samples have more bits than its header declares; compress it from a file")
        return (values >> n_bits).astype(values.dtype, copy=False)

    return replace(array, read=read, unit=float(1 << n_bits)) if n_bits else array


def with_padding(array: DecodedArray, n_bits: int) -> DecodedArray:
    if not n_bits:
        return array
    if array.spec.dtype.kind not in "iu" or n_bits >= 8 * value_bytes(array.spec):
        raise CorruptError("a recording has more padding than bits")
    slabs = ((region, (slab << n_bits).astype(slab.dtype, copy=False)) for region, slab in array.slabs)
    return replace(array, slabs=slabs)


def padding_in_use(array: ArraySource, most_bits: int) -> int:
    """How many low bits, up to `most_bits`, are zero in every sample. Reads no further than the first odd one."""
    for region in blocks(array.spec):
        values = array.read(region)
        while not has_clear_padding(values, most_bits):
            most_bits -= 1
        if not most_bits:
            break
    return most_bits
