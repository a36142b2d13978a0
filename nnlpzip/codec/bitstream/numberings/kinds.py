"""Codes a frame by numbering its values, and coding the numbers with no error."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import Domain, words_of
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.stack import decode_stack
from nnlpzip.codec.bitstream.numberings.fixed import FixedLattice, ZerolessLattice
from nnlpzip.codec.bitstream.numberings.floats import SplitFloats
from nnlpzip.codec.bitstream.numberings.lattices import Lattices, Ranks
from nnlpzip.codec.bitstream.numberings.multiples import Multiples, Numbering
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.samples import Restorer, Samples
from nnlpzip.codec.encoder.statistics import moments_of

# In the order of `NUMBERINGS`.
KINDS: tuple[Any, ...] = (Multiples, FixedLattice, SplitFloats, Lattices, Ranks, ZerolessLattice)
MAX_MIDDLE, MAX_REACH = 1 << 61, 1 << 51
SPARSE = 3  # Ranks are tried where a lattice has this many points for each one in use.


def numberings(samples: Samples) -> list[tuple[Samples, Numbering, np.ndarray]]:
    """Those that are worth coding, each with the samples that it numbers."""
    integer, on_lattice = samples.restorer.domain.integer, samples
    if not integer:  # Rounding leaves both kinds of zero, and a lattice has room for one.
        words = words_of(samples.parts)
        lowest = np.iinfo(words.dtype).min
        on_lattice = samples.sparing(words == lowest) if words.min() == lowest else samples
    even = Multiples.fit(samples) if integer else Lattices.fit(on_lattice)
    ranks = Ranks.fit(samples) if even is None or samples.parts.itemsize > 1 else None
    if even and ranks and int(np.ptp(even[1])) < SPARSE * ranks[0].table.size:
        ranks = None
    found: list[Any] = [(kept, *numbering) for kept, numbering in ((on_lattice, even), (samples, ranks)) if numbering]
    if integer and even and even[1].max() == 1:  # Two values are a mask, which has a coder of its own.
        found.append((samples.sparing(even[1] == 1), *even))
    return found or ([] if integer else [(samples, *SplitFloats.fit(samples))])


def encode_numbered(frame: Frame, samples: Samples, numbering: Numbering, numbers: np.ndarray) -> bytes | None:
    from nnlpzip.codec.encoder.promises.promise import Promise
    from nnlpzip.codec.encoder.search import find_stack

    valid = samples.restorer.valid
    used = numbers if valid is None else numbers[valid]
    low, high = (int(used.min()), int(used.max())) if used.size else (0, 0)
    middle, reach = (low + high) // 2, (high - low + 1) // 2
    if abs(middle) > MAX_MIDDLE or reach > MAX_REACH:
        return None
    domain = _domain(reach)
    working = np.subtract(numbers, middle, np.empty(numbers.shape, domain.real), dtype=np.int64, casting="unsafe")
    if valid is not None:
        working[~valid] = np.nan
    counted = Samples(replace(samples.restorer, domain=domain), samples.parts, working, moments_of(working))
    if (outcome := find_stack(frame, counted, Promise(bound=0.5))) is None:
        return None
    writer = Writer([Codec.NUMBERED, KINDS.index(type(numbering))])
    outcome.outline.write(writer)
    samples.write(writer)
    numbering.write(writer)
    writer.signed(middle)
    writer.varint(reach)
    return bytes(writer) + outcome.stream


def _domain(reach: int) -> Domain:
    kind = np.int32 if reach < 1 << 31 else np.int64
    return Domain(kind(-reach), kind(reach))


def decode_numbered(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    kind, outline, restorer = (
        KINDS[reader.varint(len(KINDS) - 1)],
        Outline.read(reader),
        Restorer.read(reader, shape, dtype),
    )
    numbering, middle, domain = (
        kind.read(reader, restorer),
        reader.signed(MAX_MIDDLE),
        _domain(reader.varint(MAX_REACH)),
    )
    estimate = decode_stack(reader, outline, restorer.working_shape, domain, restorer.valid, model)
    return restorer.assemble(numbering.parts(np.add(domain.to_parts(estimate), middle, dtype=np.int64), restorer))
