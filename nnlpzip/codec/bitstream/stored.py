"""The stored payload: any array's exact bytes, as they are or packed by zstandard."""

import math
from enum import IntEnum

import numpy as np
import zstandard

from nnlpzip.codec.bitstream.constants import MAX_SHUFFLED_ITEM_BYTES
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError


class Form(IntEnum):
    """The second byte of a stored payload."""

    RAW = 0
    CONSTANT = 1  # One value stands for all.
    PACKED = 2
    SHUFFLED = 3  # The first byte of every value, then the second, and so on.
    DIFFERENCES = 4  # Shuffled differences between neighbours, taken as little-endian unsigned integers.
    NARROW = 5  # Integers less the least of them, in fewer bytes: 24-bit noise.
    COLUMNS = 6  # As PACKED, with the first axis fastest: channels that each repeat in their own way.


def items_of(values: np.ndarray) -> np.ndarray:
    """(value, byte); a view if the values are contiguous."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(values.size, values.itemsize)


def packed_forms(itemsize: int) -> list[Form]:
    """The forms that use zstandard, and suit values of that size."""
    forms = [Form.PACKED]
    if 1 < itemsize <= MAX_SHUFFLED_ITEM_BYTES:
        forms.append(Form.SHUFFLED)
    if itemsize in (1, 2, 4, 8):
        forms.append(Form.DIFFERENCES)
    return forms


def pack(items: np.ndarray, form: Form, zstd_level: int) -> bytes:
    if form == Form.DIFFERENCES:
        numbers = items.view(f"<u{items.shape[1]}")
        differences = numbers.copy()
        differences[1:] -= numbers[:-1]
        items = differences.view(np.uint8)
    return zstandard.compress(items.tobytes() if form == Form.PACKED else items.T.tobytes(), zstd_level)


def _unpack(data: memoryview, form: Form, items: np.ndarray) -> None:
    """Undo `pack`, into `items`."""
    count, itemsize = items.shape
    try:
        if form not in packed_forms(itemsize) or zstandard.frame_content_size(data) != items.size:
            raise CorruptError("stored values have the wrong size")
        unpacked = np.frombuffer(zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False), np.uint8)
    except zstandard.ZstdError as error:
        raise CorruptError(f"stored values do not unpack: {error}") from None
    items[:] = unpacked.reshape(items.shape) if form == Form.PACKED else unpacked.reshape(-1, count).T
    if form == Form.DIFFERENCES:
        numbers = items.view(f"<u{itemsize}")[:, 0]
        np.cumsum(numbers, dtype=numbers.dtype.type, out=numbers)


def narrow(values: np.ndarray) -> bytes:
    low = values.min()
    n_bits = (int(values.max()) - int(low)).bit_length()
    width = -(-n_bits // 8)
    counts = np.append(low, values - low).astype(f"<u{values.itemsize}")
    return bytes([width]) + counts[:1].tobytes() + items_of(counts[1:])[:, :width].tobytes()


def _widen(reader: Reader, count: int, dtype: np.dtype) -> np.ndarray:
    """Undo `narrow`."""
    if dtype.kind not in "iu":
        raise CorruptError("a stored frame's form does not suit its type")
    width = reader.varint(dtype.itemsize)
    counts = np.zeros(count, f"<u{dtype.itemsize}")
    low = np.frombuffer(reader.take(dtype.itemsize), counts.dtype)
    items_of(counts)[:, :width] = np.frombuffer(reader.take(count * width), np.uint8).reshape(count, width)
    return (counts + low).astype(dtype)


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    form = Form(reader.varint(max(Form)))
    count = math.prod(shape)
    values = np.zeros(shape, dtype)
    if not values.nbytes:
        return values
    if form == Form.NARROW:
        return _widen(reader, count, dtype).reshape(shape)
    items = items_of(values)
    if form == Form.COLUMNS:
        _unpack(reader.rest(), Form.PACKED, items)
        return np.ascontiguousarray(values.reshape(shape[::-1]).T).reshape(shape)
    if form in (Form.RAW, Form.CONSTANT):
        n_stored = count if form == Form.RAW else 1
        items[:] = np.frombuffer(reader.take(n_stored * dtype.itemsize), np.uint8).reshape(-1, dtype.itemsize)
    else:
        _unpack(reader.rest(), form, items)
    return values


def describe(reader: Reader) -> str:
    return "constant" if reader.byte() == Form.CONSTANT else "stored"
