"""Codes one plane by a scan: its head, and then its fronts."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, int64

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.passes.pyramid import Plane, Session
from nnlpzip.codec.bitstream.scan.chunk import Chunk, Coded, FrontBlock, Setting
from nnlpzip.codec.bitstream.scan.constants import MAX_ORIGIN, MAX_SPREAD_OCTAVES, N_BORDERS
from nnlpzip.codec.bitstream.scan.fronts import FrontChoices, Scan, code_fronts
from nnlpzip.codec.bitstream.scan.layout import FIRST_FRONT, ScanLayout, ScanOrder, code_runs, three_sides
from nnlpzip.codec.bitstream.scan.smoothing import code_smoothing, smooth
from nnlpzip.codec.bitstream.scan.surroundings import FILTER_SIZE
from nnlpzip.codec.bitstream.scan.taps import ScanTaps
from nnlpzip.codec.bitstream.scan.weights import WeightChanges, packed, with_scan_tables

NO_TAPS = ScanTaps(np.zeros(N_BORDERS, int64), np.empty(0, int64), np.empty(0, int64))


class ScanHead(NamedTuple):
    """What comes before a plane's fronts."""

    order: ScanOrder
    runs: np.ndarray
    taps: ScanTaps
    origin: int
    spread_octaves: int

    def write(self, stream: EntropyStream, plane: Plane) -> None:
        self.order.write(stream)
        code_runs(stream, self.runs)
        stream.number(self.spread_octaves, 0, MAX_SPREAD_OCTAVES)
        if is_relative(plane):
            stream.numbers(np.array([self.origin]), 1, -MAX_ORIGIN, MAX_ORIGIN)
            self.taps.write(stream)

    @classmethod
    def read(cls, stream: EntropyStream, plane: Plane) -> "ScanHead":
        order = ScanOrder.read(stream, three_sides(plane.shape))
        runs = code_runs(stream, None)
        spread_octaves = stream.number(None, 0, MAX_SPREAD_OCTAVES)
        if not is_relative(plane):
            return cls(order, runs, NO_TAPS, 0, spread_octaves)
        (origin,) = stream.numbers(None, 1, -MAX_ORIGIN, MAX_ORIGIN).tolist()
        return cls(order, runs, ScanTaps.read(stream), origin, spread_octaves)


def is_relative(plane: Plane) -> bool:
    """Whether it holds samples, which taps predict, and not coefficients around zero."""
    return plane.pyramid == Pyramid.PREDICTION


def layout_for(plane: Plane, order: ScanOrder, runs: np.ndarray) -> ScanLayout:
    return ScanLayout(three_sides(plane.shape), order, runs, plane.spectrum)


def decode_scanned_planes(session: Session, planes: list[Plane]) -> list[np.ndarray]:
    changes = WeightChanges.read(session.stream)
    grids = []
    for plane in planes:
        head = ScanHead.read(session.stream, plane)
        session.stream.reserve(0)  # A stream that has run dry stops here.
        layout = layout_for(plane, head.order, head.runs)
        coded = scan_plane(session, plane, head, layout, changes)
        grids.append(finished_plane(session, plane, layout, coded))
    return grids


def scan_plane(
    session: Session,
    plane: Plane,
    head: ScanHead,
    layout: ScanLayout,
    changes: WeightChanges,
    encoder: FrontChoices | None = None,
) -> Coded:
    """Code the fronts."""
    step = float32(session.step)
    relative = is_relative(plane)
    origin = float32(head.origin)
    spread = float32(1 << head.spread_octaves)
    lines = layout.lines()
    coded = Coded.blank(layout.size)
    scan = Scan(
        lines=lines,
        tile_width=head.order.tile_width,
        valid=np.empty(0, bool) if plane.valid is None else layout.spread_out(plane.valid, False),
        stencil=layout.stencil,
        taps=head.taps.weights(layout.ranked).ravel(),
        weights=_aligned_copy(packed(changes.layers(relative))),
        first_width=changes.first_width,
        setting=Setting(step, float32(1) / step, relative, session.mode.whole, origin, spread, *layout.shape),
        coded=coded,
        filters=aligned(_count_filters(lines[:, FIRST_FRONT], head.order.tile_width) * FILTER_SIZE).reshape(
            -1, FILTER_SIZE
        ),
        chunk=Chunk.blank(),
        block=FrontBlock.blank(),
    )
    code_fronts(session.stream.coder, scan, session.mode.code, with_scan_tables(session.model), session.batch, encoder)
    return coded


def is_smoothed(session: Session, plane: Plane) -> bool:
    """Smoothing would break the bound that plain rounding keeps."""
    return is_relative(plane) and session.mode.code.n_states > 1


def finished_plane(
    session: Session, plane: Plane, layout: ScanLayout, coded: Coded, smoothing: np.ndarray | None = None
) -> np.ndarray:
    """Code what follows the fronts, and return the plane as it is rebuilt. Only an encoder gives `smoothing`."""
    if is_smoothed(session, plane):
        smooth(coded.values, coded.surprises, layout, code_smoothing(session.stream, smoothing), session.step)
    grid = layout.cells_of(coded.values).copy().reshape(plane.shape)
    if plane.valid is not None:
        grid[~plane.valid] = 0
    return grid


def _aligned_copy(words: np.ndarray) -> np.ndarray:
    copy = aligned(words.size, int32)
    copy[:] = words
    return copy


def _count_filters(first_fronts: np.ndarray, tile_width: int) -> int:
    """A power of two, and at least the number of lines that run at once."""
    ends = np.searchsorted(first_fronts, first_fronts + tile_width)
    most_running = int((ends - np.arange(len(first_fronts))).max())
    return 1 << (most_running - 1).bit_length()
