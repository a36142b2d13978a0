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
SLAB_BYTES = 1 << 26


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
            if isinstance(part, ArraySource) and not part.spec.empty:
                values = _start_of(part, n_values)
                if not part.traits.exact and (values.dtype.kind in "iufc" or is_bfloat16(values.dtype)):
                    moments = ordinary_moments(values, part.traits)
                    if values.dtype.kind == "c":
                        values = np.stack([values.real, values.imag], -1)
                    values = values.astype(np.float32 if values.dtype.itemsize <= 2 else np.float64)
                    if moments.deviation:
                        yield Excerpt(values, (moments.low <= values) & (values <= moments.high))


def _start_of(array: ArraySource, n_values: int) -> np.ndarray:
    """Reads all slabs, since a file's next part begins where this one ends."""
    start = np.zeros(0, array.spec.dtype)
    for _, slab in read_slabs(array, Place(array.spec, choose_tile(array.spec, Kind.STREAM, SLAB_BYTES))):
        if not start.size:
            while slab.size > n_values and slab[0].size > n_values:
                slab = slab[0]
            start = np.atleast_1d(slab)[: n_values * len(slab) // slab.size if slab.ndim else 1].copy()
    return start
