"""What a golden file must decode to. Run it to check them all in a fresh process."""

import hashlib
import io
import json
import sys
from pathlib import Path

from nnlpzip.container.catalog import arrays_in_memory
from nnlpzip.pipeline.lazy import TiledArray
from nnlpzip.system.parallel import ONE_THREAD
from nnlpzip.system.streams import Source

FOLDER = Path(__file__).parent / "files"
PAIRS = Path(__file__).parent / "pairs"  # Each .nlz, with its .nlzc, gives its .npy.
RECORD = Path(__file__).parent / "digests.json"


def values_digest(blob: bytes) -> str:
    """SHA-256 over the bytes of every array in the file, each in C order."""
    digest = hashlib.sha256()
    for listed in arrays_in_memory(Source(io.BytesIO(blob))):
        digest.update(TiledArray([listed]).read_all(ONE_THREAD).tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    recorded = json.loads(RECORD.read_text())
    wrong = [name for name, entry in recorded.items() if values_digest((FOLDER / name).read_bytes()) != entry["values"]]
    print(len(recorded) - len(wrong), "files decode as recorded")
    sys.exit(", ".join(wrong) or None)
