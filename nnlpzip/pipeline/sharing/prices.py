"""What sharing costs, and when it is worth it."""

from collections.abc import Iterable

from nnlpzip.container.bodies import pack_frame_head
from nnlpzip.container.records import MIN_RECORD_BYTES
from nnlpzip.pipeline.writer import CodedDelta, CodedFrame

# These are rounded up, so that what seems to pay does.
LINK_BYTES = 7  # With its marker.
ENVELOPE_BYTES = MIN_RECORD_BYTES + 8  # With long numbers, and an entry in the index.
ACCURACY_BYTES = 8

# Sharing widens the reach of damage and slows `--only`, so it must bring the size below this share.
MOST_SHARE = 0.97


def pays(n_shared_bytes: float, n_bytes_alone: float) -> bool:
    return n_shared_bytes < MOST_SHARE * n_bytes_alone


def size_of(pieces: Iterable[CodedFrame | CodedDelta]) -> int:
    """With the shared records that they use. Of a delta only its body counts, since its record is there anyway."""
    n_bytes = 0
    shared = set()
    for piece in pieces:
        if isinstance(piece, CodedDelta):
            n_bytes += len(piece.delta)
        else:
            n_bytes += ENVELOPE_BYTES + len(pack_frame_head(piece.place)) + len(piece.payload)
            n_bytes += 0 if piece.quality.exact else ACCURACY_BYTES
        if piece.shared:
            n_bytes += LINK_BYTES
            shared.add(piece.shared)
    return n_bytes + sum(ENVELOPE_BYTES + len(piece.contents) for piece in shared)
