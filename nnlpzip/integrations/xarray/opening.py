"""Chooses the members of a compressed file, and has xarray decode their conventions."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import StoreBackendEntrypoint

from nnlpzip.api import CorrectionPath
from nnlpzip.errors import ArgumentError
from nnlpzip.filetypes.datasets.hollow import dataset_format
from nnlpzip.filetypes.left_alone import listed
from nnlpzip.integrations.xarray.joining import join_run
from nnlpzip.integrations.xarray.stores import MemberReader
from nnlpzip.pipeline.select import Selection
from nnlpzip.pipeline.shared_file import SharedFile


class Opener:
    def __init__(
        self,
        path: object,
        member: str | Iterable[str] | None,
        threads: int | None,
        correction: CorrectionPath,
        **decoders: Any,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ArgumentError(f"the nnlpzip backend takes the path of a file, not {type(path).__name__}")
        self._file = SharedFile.open(Path(path).expanduser(), correction)
        self._threads = threads
        self._decoders = decoders
        patterns = [member] if isinstance(member, str | os.PathLike) else member or ()
        with self._file.naming_errors():
            self._chosen = self._choose(tuple(map(os.fspath, patterns)))

    def dataset(self, group: str | None, concat_dim: str | None) -> xr.Dataset:
        datasets = [self._open(number, group, with_children=False)["."] for _, number in self._chosen]
        if len(datasets) == 1 and concat_dim is None:
            return datasets[0]
        try:
            return join_run([path for path, _ in self._chosen], datasets, concat_dim)
        except ArgumentError as error:
            raise ArgumentError(f"{self._file.path}: {error}") from None

    def groups(self, group: str | None) -> dict[str, xr.Dataset]:
        """By their paths, as xarray's own backends give them. Several members each have a group of their own."""
        is_alone = len(self._chosen) == 1
        if not is_alone and not all(path for path, _ in self._chosen):
            raise ArgumentError(f"{self._file.path} is several files joined; open it with open_dataset")
        groups = {}
        for path, number in self._chosen:
            alone_root = "." if group else "/"
            root = alone_root if is_alone else f"/{path}"
            for name, dataset in self._open(number, group, with_children=True).items():
                groups[posixpath.normpath(posixpath.join(root, name))] = dataset
        return groups

    def _open(self, number: int, group: str | None, *, with_children: bool) -> dict[str, xr.Dataset]:
        with self._file.naming_errors():
            stores = MemberReader(self._file, number, self._threads).stores(group, with_children=with_children)
        return {name: StoreBackendEntrypoint().open_dataset(store, **self._decoders) for name, store in stores.items()}

    def _choose(self, patterns: tuple[str, ...]) -> list[tuple[str, int]]:
        """The path and number of each, in the order of their names."""
        members = self._file.members
        if patterns and not all(member.start.path for member in members):
            raise ArgumentError(f"member chooses files of an archive, and {self._file.path} is not one")
        selection = Selection(patterns)
        chosen = [
            (member.start.path, number)
            for number, member in enumerate(members)
            if selection.wants(member.start) and dataset_format(member)
        ]
        if chosen and selection.matched == set(patterns):
            return sorted(chosen, key=lambda each: _counting_order(each[0]))
        paths = [member.start.path for member in members if dataset_format(member)]
        if not paths:
            raise ArgumentError(f"{self._file.path} holds no netCDF or HDF5 file; nnlpzip.load gives its arrays")
        missed = [pattern for pattern in patterns if pattern not in selection.matched] or patterns
        raise ArgumentError(f"no netCDF or HDF5 file matches {missed[0]!r}; {self._file.path} has {listed(paths)}")


def _counting_order(path: str) -> list[Any]:
    """step9 comes before step10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", path))]
