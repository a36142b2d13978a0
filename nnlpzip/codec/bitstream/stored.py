"""Exact coding of any array by zstandard: what every other codec falls back on."""

import functools
import math
from enum import IntEnum

import numpy as np
import zstandard

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError
from nnlpzip.settings import Effort

SAMPLE_BYTES, N_SAMPLE_RUNS = 1 << 15, 2
MAX_SHUFFLED_ITEM = 16
MIN_PACKED_BYTES = 24
FORMS_APART = 3  # One form seldom takes more than this many times the bytes of another.
_LEVELS = {"fast": (1, 1), "default": (15, 3), "best": (19, 12)}  # For small and for large arrays.
SMALL_BYTES, TINY_BYTES = 1 << 17, 1 << 11


class Form(IntEnum):
    RAW = 0
    CONSTANT = 1  # One value stands for all.
    PACKED = 2
    SHUFFLED = 3  # The first byte of every value, then the second, and so on.
    DIFFERENCES = 4  # Shuffled differences between neighbours, taken as little-endian unsigned integers.
    NARROW = 5  # Integers less the least of them, in fewer bytes: 24-bit noise.


def _items(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(values.size, values.itemsize)


def _forms(itemsize: int) -> list[Form]:
    forms = [Form.PACKED, Form.SHUFFLED] if 1 < itemsize <= MAX_SHUFFLED_ITEM else [Form.PACKED]
    return [*forms, Form.DIFFERENCES] if itemsize in (1, 2, 4, 8) else forms


def _packed(items: np.ndarray, form: Form, level: int) -> bytes:
    if form == Form.DIFFERENCES:
        numbers = items.view(f"<u{items.shape[1]}")
        items = numbers.copy()
        items[1:] -= numbers[:-1]
        items = items.view(np.uint8)
    return zstandard.compress(items.tobytes() if form == Form.PACKED else items.T.tobytes(), level)


def _sample(values: np.ndarray, most_bytes: int = SAMPLE_BYTES) -> np.ndarray:
    n_bytes = max(min(values.nbytes // 128, most_bytes, SAMPLE_BYTES), TINY_BYTES)
    if values.nbytes <= n_bytes:
        return _items(values)
    length = max(n_bytes // N_SAMPLE_RUNS // values.itemsize, 1)
    starts = [(values.size - length) * (run + 1) // (N_SAMPLE_RUNS + 1) for run in range(N_SAMPLE_RUNS)]
    flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
    return np.concatenate([_items(flat[start : start + length]) for start in starts])


def _estimate(sample: np.ndarray, form: Form) -> float:
    """Roughly how many bytes a value takes."""
    return len(_packed(sample, form, 1)) / len(sample)


def _best_form(values: np.ndarray) -> Form:
    return min(_forms(values.itemsize), key=functools.partial(_estimate, _sample(values)))


def may_beat(values: np.ndarray, n_bytes: float) -> bool:
    """Whether storage might take fewer bytes than that."""
    if n_bytes <= MIN_PACKED_BYTES:
        return False
    sample, wanted = _sample(values, int(n_bytes) // 16), n_bytes / values.size
    for form in reversed(_forms(values.itemsize)):
        if not wanted <= (estimate := _estimate(sample, form)) < FORMS_APART * wanted:
            return estimate < wanted
    return False


def is_constant(values: np.ndarray) -> bool:
    if values.flat[:1].tobytes() != values.flat[-1:].tobytes():
        return False
    data = _items(values).reshape(-1)
    return bool((data[values.itemsize :] == data[: -values.itemsize]).all())


def _narrow(values: np.ndarray) -> bytes:
    low = values.min()
    width = -(-(int(values.max()) - int(low)).bit_length() // 8)
    counts = np.append(low, values - low).astype(f"<u{values.itemsize}")
    return bytes([width]) + counts[:1].tobytes() + _items(counts[1:])[:, :width].tobytes()


def _widened(reader: Reader, count: int, dtype: np.dtype) -> np.ndarray:
    if dtype.kind not in "iu":
        raise CorruptError("a stored frame's form does not suit its type")
    width, counts = reader.varint(dtype.itemsize), np.zeros(count, f"<u{dtype.itemsize}")
    low = np.frombuffer(reader.take(dtype.itemsize), counts.dtype)
    _items(counts)[:, :width] = np.frombuffer(reader.take(count * width), np.uint8).reshape(count, width)
    return (counts + low).astype(dtype)


def encode(values: np.ndarray, effort: Effort) -> bytes:
    if not values.nbytes:
        return bytes([Codec.STORED, Form.RAW])
    if is_constant(values):
        return bytes([Codec.STORED, Form.CONSTANT]) + values.flat[:1].tobytes()
    items, level = _items(values), _LEVELS[effort][not TINY_BYTES < values.nbytes <= SMALL_BYTES]
    forms = _forms(values.itemsize) if effort == "best" else [_best_form(values)]
    trials = [(form, _packed(items, form, level)) for form in forms]
    if min(len(data) for _, data in trials) >= items.size:
        trials.append((Form.RAW, items.tobytes()))
    if values.dtype.kind in "iu" and values.itemsize > 1:
        trials.append((Form.NARROW, _narrow(values)))
    form, data = min(trials, key=lambda trial: len(trial[1]))
    return bytes([Codec.STORED, form]) + data


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    form, count = Form(reader.varint(max(Form))), math.prod(shape)
    values = np.zeros(shape, dtype)
    if not values.nbytes:
        return values
    if form == Form.NARROW:
        return _widened(reader, count, dtype).reshape(shape)
    items = _items(values)
    if form in (Form.RAW, Form.CONSTANT):
        data = reader.take(dtype.itemsize * (count if form == Form.RAW else 1))
        items[:] = np.frombuffer(data, np.uint8).reshape(-1, dtype.itemsize)
        return values
    try:
        data = reader.rest()
        if form not in _forms(dtype.itemsize) or zstandard.frame_content_size(data) != values.nbytes:
            raise CorruptError("stored values have the wrong size")
        unpacked = np.frombuffer(zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False), np.uint8)
    except zstandard.ZstdError as error:
        raise CorruptError(f"stored values do not unpack: {error}") from None
    items[:] = unpacked.reshape(items.shape) if form == Form.PACKED else unpacked.reshape(-1, count).T
    if form == Form.DIFFERENCES:
        numbers = items.view(f"<u{dtype.itemsize}")[:, 0]
        np.cumsum(numbers, dtype=numbers.dtype.type, out=numbers)
    return values


def describe(reader: Reader, shape: tuple[int, ...]) -> str:
    return "constant" if reader.byte() == Form.CONSTANT else "stored"
