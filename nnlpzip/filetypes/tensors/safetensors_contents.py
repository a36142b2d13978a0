"""Every tensor of a compressed safetensors file, with those that lie among its exact bytes."""

import bisect
import functools
import itertools
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnlpzip.container.bodies import unpack_bytes, unpacked_size
from nnlpzip.container.catalog import ListedArray, ListedMember, RecordReader
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.tensors.safetensors import LENGTH_BYTES, numpy_type

_MAX_HEADER_BYTES = 100_000_000  # The limit of the safetensors library.


def uncoded_tensors(member: ListedMember) -> dict[str, Callable[[], np.ndarray]]:
    file = _ExactBytes(member)
    header_bytes = int.from_bytes(file.read(0, LENGTH_BYTES).tobytes(), "little")
    try:
        if header_bytes > _MAX_HEADER_BYTES:
            raise ValueError
        header = json.loads(file.read(LENGTH_BYTES, LENGTH_BYTES + header_bytes).tobytes())
        names = header.keys() - {"__metadata__", *(array.tiles[0][0].spec.name for array in member.arrays)}
    except (ValueError, AttributeError, RecursionError):
        raise CorruptError("its safetensors header is damaged") from None
    data_start = LENGTH_BYTES + header_bytes
    return {name: functools.partial(_tensor, file, data_start, header[name]) for name in header if name in names}


def _tensor(file: "_ExactBytes", data_start: int, description: Any) -> np.ndarray:
    try:
        dtype = numpy_type(description["dtype"])
        if dtype is not None:
            start, stop = description["data_offsets"]
            return file.read(data_start + start, data_start + stop).view(dtype).reshape(description["shape"])
    except CorruptError:
        raise
    except (ValueError, TypeError, KeyError):
        raise CorruptError("its safetensors header does not match its tensors") from None
    raise InputError(f"NumPy has no type for {description['dtype']}; restore the file with nnlpzip d")


class _ExactBytes:
    """The bytes between the arrays, of a file that is its parts end to end."""

    def __init__(self, member: ListedMember) -> None:
        self._parts = member.parts
        self._starts = [0]  # Of as many parts as reads have needed.

    def read(self, start: int, stop: int) -> np.ndarray:
        starts = self._starts_up_to(stop)
        pieces = [np.empty(0, np.uint8)]
        for number in range(max(bisect.bisect_right(starts, start) - 1, 0), bisect.bisect_left(starts, stop)):
            part = self._parts[number]
            if not isinstance(part, ListedArray):
                data = np.frombuffer(unpack_bytes(part().body), np.uint8)
                pieces.append(data[max(start - starts[number], 0) : stop - starts[number]])
        if sum(map(len, pieces)) != stop - start:
            raise CorruptError("bytes that its safetensors header names are missing")
        return np.concatenate(pieces)

    def _starts_up_to(self, position: int) -> list[int]:
        starts = self._starts
        if starts[-1] < position:
            starts = starts.copy()  # Other threads may be reading it.
            for part in itertools.islice(self._parts, len(starts) - 1, None):
                starts.append(starts[-1] + _n_bytes(part))
                if starts[-1] >= position:
                    break
            else:
                raise CorruptError("it is shorter than its safetensors header says")
            self._starts = starts
        return starts


def _n_bytes(part: ListedArray | RecordReader) -> int:
    if isinstance(part, ListedArray):
        return math.prod(part.shape) * part.tiles[0][0].spec.dtype.itemsize
    return unpacked_size(part().body)
