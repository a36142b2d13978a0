"""Encodes one plane."""

import numpy as np

from nnlpzip.codec.bitstream.entropy.indices import RECORDS_PER_INDEX
from nnlpzip.codec.bitstream.passes.pyramid import LevelWalk, Plane, Session, code_head
from nnlpzip.codec.bitstream.passes.side import SIDE_RECORDS
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.codec.encoder.passes.analysis import Analysis, new_missed
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.passes.pass_encoder import PassEncoder
from nnlpzip.codec.encoder.passes.work import Work
from nnlpzip.codec.encoder.rate.control import BUDGET_LEFT, RateControl
from nnlpzip.kernels.simd import LANES

SPARE_BLOCKS = 4  # The code blocks for which there is room even if all their indices escape.


def usual_records(plane: Plane, code: Code) -> int:
    """Room for a plane in which few indices escape their tables."""
    n_vectors = plane.geometry.n_vectors
    escapes = min(n_vectors, SPARE_BLOCKS * code.block_vectors) * LANES * RECORDS_PER_INDEX
    return n_vectors * (LANES + 2) + escapes + 2 * SIDE_RECORDS


def encode_plane(
    session: Session, analysis: Analysis, options: PassOptions, costs: np.ndarray, work: Work, control: RateControl
) -> np.ndarray:
    """Record the plane, and return it as the decoder rebuilds it."""
    plane = analysis.plane
    head = code_head(session, plane, analysis.profiles, analysis.root)
    if not options.count_bits:
        control.balance[BUDGET_LEFT] -= np.square(head.root - analysis.root).sum()
    if not plane.geometry.levels:
        return head.root.reshape(plane.shape)

    walk = LevelWalk(session, plane, head, analysis.valid, analysis.targets)
    encoder = PassEncoder(options, costs, work, control, new_missed(plane))
    state = session.stream.coder.state, session.step_code, control.balance
    saved = [array.copy() for array in state]
    n_records = usual_records(plane, options.code)
    while True:
        session.stream.reserve(n_records)
        if walk.code(encoder):
            return walk.rebuilt
        n_records *= RECORDS_PER_INDEX
        for array, old in zip(state, saved, strict=True):
            array[:] = old
