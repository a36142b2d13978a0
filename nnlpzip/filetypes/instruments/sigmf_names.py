"""Tells a SigMF dataset, which has no header, by its name and by the metadata beside it."""

import os
from pathlib import Path

DATA_SUFFIX = ".sigmf-data"
META_SUFFIX = ".sigmf-meta"
MAX_META_BYTES = 1 << 26


def is_dataset(path: Path) -> bool:
    """Metadata may also claim a file of another type, such as a WAV, and hold its hash."""
    if path.suffix in (DATA_SUFFIX, META_SUFFIX):
        return path.suffix == DATA_SUFFIX
    meta_path = path.with_suffix(META_SUFFIX)
    if not os.path.isfile(meta_path):
        return False
    import json

    try:
        with meta_path.open("rb") as meta:
            return bool(json.loads(meta.read(MAX_META_BYTES))["global"]["core:dataset"] == path.name)
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False
