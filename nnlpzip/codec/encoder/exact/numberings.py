"""Picks the numberings that are worth coding."""

import numpy as np

from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.numberings.line_ranks import LineRanks
from nnlpzip.codec.bitstream.numberings.ranks import Ranks
from nnlpzip.codec.encoder.exact.floats import fit_split_floats, sparing_finer
from nnlpzip.codec.encoder.exact.lattices import fit_lattices
from nnlpzip.codec.encoder.exact.line_ranks import fit_line_ranks
from nnlpzip.codec.encoder.exact.multiples import fit_multiples
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.exact.ranks import fit_ranks
from nnlpzip.codec.encoder.samples import Samples

SPARSE_POINTS_PER_RANK = 3  # Ranks are tried where a lattice has this many points for each one in use.
FEW_RANKS = 32  # So few values are cheaper by rank than on a sparse lattice.
SURE_CELLS_PER_ENTRY = 16  # With fewer, a line's gaps may be mere steepness, which a prediction follows better.


def numberings(samples: Samples) -> list[NumberedSamples]:
    return _for_integers(samples) if samples.header.domain.integer else _for_floats(samples)


def _for_integers(samples: Samples) -> list[NumberedSamples]:
    multiples = fit_multiples(samples)
    if multiples is None:
        return _with_ranks(samples, None)
    found = _with_ranks(samples, multiples) if samples.parts.itemsize > 1 else _with_line_ranks(multiples)
    if multiples.numbers.max() == 1:  # Two values are a mask, which has a coder of its own.
        found.append(multiples._replace(samples=samples.sparing(multiples.numbers == 1)))
    return found


def _for_floats(samples: Samples) -> list[NumberedSamples]:
    # Rounding leaves both kinds of zero, and a lattice has room for one.
    words = words_of(samples.parts)
    negative_zero = np.iinfo(words.dtype).min
    on_lattice = samples.sparing(words == negative_zero) if words.min() == negative_zero else samples
    return _with_ranks(samples, fit_lattices(on_lattice)) or [fit_split_floats(sparing_finer(samples))]


def _with_line_ranks(even: NumberedSamples) -> list[NumberedSamples]:
    """Ranks by line come last, if they fit; and alone, if their tables are well used."""
    by_line = fit_line_ranks(even)
    if by_line is None:
        return [even]
    assert isinstance(by_line.numbering, LineRanks)
    is_sure = by_line.numbers.size >= SURE_CELLS_PER_ENTRY * by_line.numbering.entries.size
    return [by_line] if is_sure else [even, by_line]


def _with_ranks(samples: Samples, even: NumberedSamples | None) -> list[NumberedSamples]:
    """The evenly spaced numbering if there is one, and ranks unless that one has few unused points."""
    found = _with_line_ranks(even) if even else []
    if found and found[-1] is not even:
        return found
    ranks = fit_ranks(samples)
    if even and ranks:
        assert isinstance(ranks.numbering, Ranks)
        if int(np.ptp(even.numbers)) < SPARSE_POINTS_PER_RANK * ranks.numbering.table.size:
            return [even]
        if ranks.numbering.table.size <= FEW_RANKS:
            return [ranks]
    return [numbered for numbered in (even, ranks) if numbered]
