"""Applies `--only` to trees of .nlz files, which it sees as they will be restored."""

import os
import stat
from dataclasses import dataclass, field, replace
from pathlib import Path

from nnlpzip.archive.entries import SUFFIX, TreeEntry
from nnlpzip.container.bodies import MemberStart
from nnlpzip.container.items import parse_items
from nnlpzip.container.records import read_records
from nnlpzip.errors import NnlpzipError
from nnlpzip.pipeline.select import Selection
from nnlpzip.system.streams import Source


@dataclass
class TreeSelection:
    selection: Selection
    _by_file: dict[str, Selection] = field(default_factory=dict)

    def choose(self, entry: TreeEntry) -> bool:
        """Whether the entry is wanted, or may hold something that is."""
        if not self.selection.patterns:
            return True
        if not stat.S_ISREG(entry.status.st_mode):
            return self.selection.takes(entry.name)
        if entry.path.suffix != SUFFIX:
            return False
        restored_name = entry.name.removesuffix(SUFFIX)
        if self.selection.takes(restored_name):
            self._by_file[os.fspath(entry.path)] = replace(self.selection, patterns=())
            return True
        self._by_file[os.fspath(entry.path)] = replace(self.selection, folder=restored_name)
        return _may_be_archive(entry.path)

    def within(self, name: str) -> Selection:
        """What is wanted of one file."""
        return self._by_file.get(name, self.selection)


def _may_be_archive(path: Path) -> bool:
    """One that cannot be read may be, and restoring it will say what is wrong."""
    try:
        with Source.open(path) as source:
            starts = (item.content for item in parse_items(read_records(source, skim=True), source))
            return next((bool(start.path) for start in starts if isinstance(start, MemberStart)), False)
    except (OSError, NnlpzipError):
        return True
