"""The real and the imaginary parts of complex values each keep a range of their own."""

from dataclasses import replace

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.encoder.samples import Samples


def part_ranges(samples: Samples) -> tuple[Domain, Domain]:
    """Of the cells that are not special. A part with none takes the range of the frame."""
    header = samples.header
    ranges = []
    for index in range(2):
        cells = header.one_part(samples.parts, index)
        if header.valid is not None:
            cells = cells[header.one_part(header.valid, index)]
        ranges.append(Domain(cells.min(), cells.max()) if cells.size else header.domain)
    return ranges[0], ranges[1]


def keeping_part_ranges(samples: Samples) -> Samples:
    """That only ever lessens an error, so what holds without it holds with it."""
    if samples.header.dtype.kind != "c":
        return samples
    return replace(samples, header=replace(samples.header, part_ranges=part_ranges(samples)))
