"""Takes a file apart and restores it with no codec between, or with one that errs as badly as it is allowed to."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.container.accuracy import Accuracy, Terms
from nnlpzip.container.parts import ArraySource, DecodedArray, DecodedPart, blocks
from nnlpzip.filetypes import registry
from nnlpzip.filetypes.base import Intake, RawLayout
from nnlpzip.settings import Target
from nnlpzip.system.streams import Sink, Source

Change = Callable[[ArraySource, np.ndarray], np.ndarray]
SLAB_VALUES = 700  # Small and odd, so that every array of any size comes in several slabs.


class Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False


def read_whole(array: ArraySource) -> np.ndarray:
    spec = array.spec
    if spec.open_ended:
        slabs, start = [], 0
        while len(slab := array.read((slice(start, start + 300), *(slice(0, size) for size in spec.shape[1:])))):
            slabs.append(slab)
            start += len(slab)
        return np.concatenate([*slabs, slab], dtype=spec.dtype)
    values = np.empty(spec.shape, spec.dtype)
    for region in blocks(spec, SLAB_VALUES):
        values[region or ...] = array.read(region)
    return values


def take_apart(data: bytes, *, pipe: bool = False, target: Target | None = None, raw: RawLayout | None = None):
    """The format, and the parts with each array as a pair of its source and its values."""
    with Source((Pipe if pipe else io.BytesIO)(data)) as source:
        file_format, parts = registry.split(source, raw, Intake(lambda name: target or Target()))
        return file_format, [part if isinstance(part, bytes) else (part, read_whole(part)) for part in parts]


def arrays_of(data: bytes, **options) -> dict[str, ArraySource]:
    return {part[0].spec.name: part[0] for part in take_apart(data, **options)[1] if not isinstance(part, bytes)}


def exact_arrays(data: bytes, **options) -> set[str]:
    return {name for name, array in arrays_of(data, **options).items() if array.traits.exact}


def notes_on(data: bytes, target: Target | None = None) -> list[str]:
    intake = Intake(lambda name: target or Target())
    with Source(io.BytesIO(data)) as source:
        for part in registry.split(source, None, intake)[1]:
            if isinstance(part, ArraySource):
                read_whole(part)
    return intake.notes


def decoded(parts: list, change: Change | None = None, recorded: Target | None = None) -> Iterator[DecodedPart]:
    """Changed arrays say that they were coded for the `recorded` target. Without one they are as in format 1."""
    for part in parts:
        if isinstance(part, bytes):
            yield part
            continue
        array, values = part
        accuracy = None
        if change and not array.traits.exact:
            accuracy = Accuracy(0, 0, recorded and Terms(recorded, Kind.GRID))
            values = change(array, values).astype(values.dtype)
        regions = blocks(replace(array.spec, shape=values.shape), SLAB_VALUES)
        spec = array.spec if array.spec.open_ended else replace(array.spec, shape=values.shape)
        order = "F" if spec.fortran else "C"
        slabs = [(region, values[region or ...].copy(order)) for region in regions]
        yield DecodedArray(spec, iter(slabs), lambda accuracy=accuracy: accuracy)


def restored(file_format, parts: Iterator[DecodedPart], *, to_pipe: bool = False) -> bytes:
    stream = (Pipe if to_pipe else io.BytesIO)()
    registry.restore(file_format, parts, Sink(stream))
    return stream.getvalue()


def rebuilt(data: bytes, change: Change | None = None, *, to_pipe: bool = False, **options) -> bytes:
    file_format, parts = take_apart(data, **options)
    return restored(file_format, decoded(parts, change), to_pipe=to_pipe)


def generation(data: bytes, target: Target, *, to_pipe: bool = False) -> bytes:
    """The file as it comes back when every array that may be lossy is."""
    file_format, parts = take_apart(data, target=target)
    return restored(file_format, decoded(parts, off_by(0.01), target), to_pipe=to_pipe)


def off_by(bound: float) -> Change:
    """Moves every ordinary value by all that `max_error=bound` allows, within the range of the ordinary values."""

    def change(array: ArraySource, values: np.ndarray) -> np.ndarray:
        step = bound / (array.unit * array.slack)
        step = np.floor(step) if values.dtype.kind in "iu" else step
        wide = values.astype(np.float64)
        is_ordinary = np.isfinite(wide) & ~np.isin(wide, array.traits.fill_values)
        moved = wide + step * np.random.default_rng(0).choice([-1, 1], values.shape)
        return np.where(is_ordinary, np.clip(moved, wide[is_ordinary].min(), wide[is_ordinary].max()), wide)

    return change


def cut_to(n_rows: int) -> Change:
    return lambda array, values: values[:n_rows]


def sound(n_rows: int = 3001, n_channels: int = 2) -> np.ndarray:
    time = np.arange(n_rows)[:, None]
    noise = np.random.default_rng(1).normal(0, 0.01, (n_rows, n_channels))
    return 0.8 * np.sin(time * 0.02 * (1 + np.arange(n_channels))) + noise


def field(*shape: int) -> np.ndarray:
    values = np.random.default_rng(2).normal(size=shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return values / values.std()
