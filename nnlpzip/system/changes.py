"""Notices that a file has changed, from what the file system says of it."""

import os
from pathlib import Path

from nnlpzip.errors import InputChangedError


def check_unchanged(before: os.stat_result, file: Path | int) -> None:
    """`file` is a path or a descriptor, and `before` its earlier status."""
    try:
        change = _change(before, os.stat(file))
    except FileNotFoundError:
        change = "it was moved or removed"
    except OSError:
        return  # Whatever reads the file reports that.
    if change:
        raise InputChangedError(f"it changed while it was being read: {change}") from None


def _change(before: os.stat_result, now: os.stat_result) -> str | None:
    if not os.path.samestat(before, now):
        return "another file took its place"
    if now.st_size != before.st_size:
        return f"its size went from {before.st_size:,} to {now.st_size:,} bytes"
    # A writer can put the modification time back, but not the change time. New permissions or links move that too.
    covertly = now.st_ctime_ns != before.st_ctime_ns and _access(now) == _access(before)
    if covertly or now.st_mtime_ns != before.st_mtime_ns:
        return "it was modified"
    return None


def _access(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink
