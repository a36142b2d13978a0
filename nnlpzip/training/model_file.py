"""Write the file that `bitstream.network.model` reads."""

import numpy as np
import zstandard

from nnlpzip.codec.bitstream.constants import MODEL_MAGIC
from nnlpzip.codec.bitstream.network.model import Tables


def serialise(layers: list[np.ndarray], tables: Tables) -> bytes:
    """Undo `parse`."""
    first = layers[0].copy()
    first[1:] -= first[0]
    numbers = np.concatenate([part.ravel() for part in (first, *layers[1:], *tables)]).astype("<i2")
    low_then_high = numbers.view(np.uint8).reshape(-1, 2).T
    return MODEL_MAGIC + zstandard.compress(low_then_high.tobytes(), level=19)
