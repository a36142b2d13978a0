"""A second tree with the folders and links of a first, into which the caller writes its files one by one."""

import os
import stat
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Self

from nnlpzip.archive.destinations import FolderDestination
from nnlpzip.archive.entries import TreeEntry, walk
from nnlpzip.archive.events import Observer
from nnlpzip.container.bodies import Node
from nnlpzip.container.sidecar import sidecar_path
from nnlpzip.errors import ArgumentError
from nnlpzip.system.output import remove_leftovers


class Mirror:
    """Nothing is written before the `with` block. Its end makes the links, and gives the folders their times."""

    def __init__(self, roots: list[Path], output: Path, observer: Observer, *, replace: bool) -> None:
        self._output = output
        self._observer = observer
        self._destination = FolderDestination(output, None, observer, replace=replace, partial=False, resume=True)
        self._entries = _outside(output, roots, observer)
        self.files = [entry for entry in self._entries if stat.S_ISREG(entry.status.st_mode)]
        self.chosen = self.files

    def __enter__(self) -> Self:
        if self._output.exists() and not self._output.is_dir():
            raise ArgumentError("it is not a folder, so a tree cannot be written into it")
        for entry in self._entries:
            if not stat.S_ISREG(entry.status.st_mode):
                self._copy_node(entry)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self._destination.finish()

    def narrow(self, is_wanted: Callable[[TreeEntry], bool]) -> None:
        """Before the `with` block: keep only those entries, and the folders that lead to them."""
        wanted = {entry.path for entry in self._entries if is_wanted(entry)}
        wanted |= {parent for path in wanted for parent in path.parents}
        self._entries = [entry for entry in self._entries if entry.path in wanted]
        self.chosen = [entry for entry in self.files if entry.path in wanted]

    def outputs(self, files: list[TreeEntry], rename: Callable[[Path], Path]) -> dict[Path, Path]:
        """Where each file goes, cleared of what a killed run left. One that can have no place is reported."""
        inputs = {(entry.status.st_dev, entry.status.st_ino) for entry in self.files}
        outputs = {}
        for entry in files:
            try:
                place = self._destination.path_of(entry.start_in_archive())
                assert place is not None  # `walk` gives plain names.
                output = rename(place)
                status = output.lstat() if os.path.lexists(output) else None
                if status and (status.st_dev, status.st_ino) in inputs:
                    raise ArgumentError(f"its output, {output}, is one of the inputs")
                outputs[entry.path] = output
            except (OSError, ArgumentError) as error:
                self._observer.fail(os.fspath(entry.path), error)
        remove_leftovers([*outputs.values(), *map(sidecar_path, outputs.values())])
        return outputs

    def _copy_node(self, entry: TreeEntry) -> None:
        try:
            start = entry.start_in_archive()
        except OSError as error:
            self._observer.fail(os.fspath(entry.path), error)
            return
        if start.node == Node.FOLDER:  # A later run must be able to add to it.
            start = replace(start, mode=start.mode | stat.S_IRWXU)
        self._destination.write_node(start)


def is_in_place(roots: list[Path], output: Path) -> bool:
    """Whether the output is the input's own folder, so that there is no second tree."""
    return len(roots) == 1 and output.is_dir() and roots[0].is_dir() and output.samefile(roots[0])


def _outside(output: Path, roots: list[Path], observer: Observer) -> list[TreeEntry]:
    """The mirror may lie within the tree, and is no part of it."""
    entries = list(walk(roots, observer))
    if not output.is_dir():
        return entries
    status = output.stat()
    inner = [entry.path for entry in entries if os.path.samestat(entry.status, status)]
    for path in inner:
        if path in roots:
            raise ArgumentError("the output is one of the inputs")
        observer.note(os.fspath(path), "left out: it is the output")
    return [entry for entry in entries if not any(map(entry.path.is_relative_to, inner))]
