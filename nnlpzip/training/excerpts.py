"""Bounded excerpts of the arrays in users' files, to train on or to draw a curve for."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnlpzip.arrays import Kind, is_bfloat16
from nnlpzip.codec.encoder.samples import ordinary_moments
from nnlpzip.container.parts import ArraySource
from nnlpzip.container.tiling import Place
from nnlpzip.errors import InputError
from nnlpzip.filetypes import registry
from nnlpzip.pipeline.encode import read_slabs
from nnlpzip.pipeline.tiling import choose_tile
from nnlpzip.system.streams import Source

EXCERPT_VALUES = 1 << 20
SLAB_BYTES = 1 << 26  # The most that is read at a time.


@dataclass(frozen=True)
class Excerpt:
    values: np.ndarray  # Real floats; complex values have a last axis of two.
    is_ordinary: np.ndarray  # False for NaN, infinities, fill values and lone extremes.

    @property
    def ordinary(self) -> np.ndarray:
        return self.values[self.is_ordinary].astype(np.float64)


def excerpts_in(path: Path, seed: int) -> Iterator[Excerpt]:
    """From a file, or from a folder's files in a seeded order. In a folder, those without samples are passed over."""
    if not path.is_dir():
        yield from excerpts_of(path)
        return
    files = sorted(file for file in path.rglob("*") if file.is_file())
    random.Random(seed).shuffle(files)
    for file in files:
        with contextlib.suppress(InputError):
            yield from excerpts_of(file)


def excerpts_of(file: Path, n_values: int = EXCERPT_VALUES) -> Iterator[Excerpt]:
    """The start of each numeric array whose values vary: about `n_values` of them, in whole rows."""
    with Source.open(str(file)) as source:
        for part in registry.split(source)[1]:
            if not isinstance(part, ArraySource) or part.spec.empty:
                continue
            values = _start_of(part, n_values)
            is_numeric = values.dtype.kind in "iufc" or is_bfloat16(values.dtype)
            if part.traits.exact or not is_numeric:
                continue
            moments = ordinary_moments(values, part.traits)
            if moments.deviation:
                reals = _as_reals(values)
                yield Excerpt(reals, (moments.low <= reals) & (reals <= moments.high))


def _as_reals(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], -1)
    return values.astype(np.float32 if values.dtype.itemsize <= 2 else np.float64)


def _start_of(array: ArraySource, n_values: int) -> np.ndarray:
    """Reads all slabs, since a file's next part begins where this one ends."""
    start = np.zeros(0, array.spec.dtype)
    tile = choose_tile(array.spec, Kind.STREAM, SLAB_BYTES)
    for _, slab in read_slabs(array, Place(array.spec, tile)):
        if not start.size:
            start = _first_rows(np.atleast_1d(slab), n_values).copy()
    return start


def _first_rows(slab: np.ndarray, n_values: int) -> np.ndarray:
    while slab.size > n_values and slab[0].size > n_values:
        slab = slab[0]
    return slab[: n_values * len(slab) // slab.size]
