"""All the arrays of a compressed file, by name."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np

from nnlpzip.container.catalog import ListedArray
from nnlpzip.container.formats import Format
from nnlpzip.errors import ArgumentError, CorruptError, InputError
from nnlpzip.filetypes.datasets.contents import variables_of
from nnlpzip.filetypes.datasets.hollow import dataset_format
from nnlpzip.filetypes.tensors.checkpoints import refuse_checkpoint
from nnlpzip.filetypes.tensors.safetensors_contents import uncoded_tensors
from nnlpzip.pipeline.lazy import ChosenArray, TiledArray
from nnlpzip.pipeline.select import Selection
from nnlpzip.pipeline.shared_file import SharedFile
from nnlpzip.pipeline.tensors import as_tensor
from nnlpzip.system.parallel import Workers

Framework = Literal["numpy", "torch"]
Readers = dict[str, Callable[[], np.ndarray]]
NAMELESS = "data"  # The key of an array that has neither a name nor a path.


class LazyMapping(Mapping[str, Any]):
    """What `nnlpzip.load` returns. Each look-up decodes that array anew, into memory of its own.

    It holds no file open. It may be shared between threads, and pickled to processes that see the same file.
    """

    def __init__(self, file: SharedFile, framework: Framework, workers: Workers, member: str | None = None) -> None:
        if framework not in get_args(Framework):
            raise ArgumentError(f"framework must be numpy or torch, not {framework!r}")
        self._file = file
        self._framework = framework
        self._workers = workers
        self._member = member
        self._readers: dict[str, Readers] = {}  # For each member that has been looked into.
        self._numbers: dict[str, list[int]] = defaultdict(list)  # Joined streams have the same path, which is none.
        try:
            with file.naming_errors():
                for number, each in enumerate(file.members):
                    self._numbers[each.start.path].append(number)
        except CorruptError:
            _advise_on_checkpoint(file.path)
            raise
        if member is not None:
            self._readers = {"": self._merged(member)}
            self._numbers = {"": []}
        if list(self._numbers) == [""] and not self._readers_in(""):
            raise ArgumentError(f"{file.path} holds a table or no array; restore it with nnlpzip d")

    def __getitem__(self, name: str) -> Any:
        read = self._find(name)
        if read is None:
            raise KeyError(name)
        with self._file.naming_errors():
            values = read()
        return as_tensor(values) if self._framework == "torch" else values

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return (name for path in self._numbers for name in self._readers_in(path))

    def __len__(self) -> int:
        return sum(len(self._readers_in(path)) for path in self._numbers)

    def __repr__(self) -> str:
        return f"<nnlpzip arrays in {str(self._file.path)!r}>"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return LazyMapping, (self._file, self._framework, self._workers, self._member)

    def __enter__(self) -> Self:
        """For those who are used to `numpy.load`."""
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _find(self, name: object) -> Callable[[], np.ndarray] | None:
        if not isinstance(name, str):
            return None
        steps = name.split("/")
        paths = ("/".join(steps[:depth]) for depth in range(len(steps) + 1))
        found = (self._readers_in(path).get(name) for path in paths if path in self._numbers)
        return next(filter(None, found), None)

    def _merged(self, pattern: str) -> Readers:
        """The arrays of the files that match, as if they were one file. One without a name keeps its path."""
        if "" in self._numbers:
            raise ArgumentError(f"member chooses files of an archive, and {self._file.path} is not one")
        selection = Selection((pattern,))
        paths = [
            path for path, numbers in self._numbers.items() if selection.wants(self._file.members[numbers[0]].start)
        ]
        merged: Readers = {}
        for path in paths:
            readers = {key.removeprefix(f"{path}/"): read for key, read in self._readers_in(path).items()}
            if twice := merged.keys() & readers.keys():
                raise ArgumentError(f"several files that match {pattern!r} have an array called {min(twice)!r}")
            merged |= readers
        if not merged:
            raise ArgumentError(f"no file of {self._file.path} that has arrays matches {pattern!r}")
        return merged

    def _readers_in(self, path: str) -> Readers:
        if path not in self._readers:
            with self._file.naming_errors():
                readers = self._by_own_name(self._numbers[path])
            self._readers[path] = {_key(path, name): read for name, read in readers.items()}
        return self._readers[path]

    def _by_own_name(self, numbers: list[int]) -> Readers:
        members = [self._file.members[number] for number in numbers]
        first = members[0]
        arrays = [array for member in members for array in member.arrays]
        if len(members) > 1 and any(
            each.start.format == Format.SAFETENSORS or dataset_format(each) for each in members
        ):
            raise ArgumentError(f"{self._file.path} is several files joined; make an archive of them with c -r")
        if dataset_format(first):
            return variables_of(first, lambda part: self._file.array(numbers[0], part).read_all(self._workers))
        if first.start.format == Format.MASKED:
            return {"": partial(ChosenArray(arrays, None).read, lambda array: array.read_all(self._workers))}
        if first.start.format == Format.CSV:  # Its arrays mean nothing without its text.
            return {}
        pieces = defaultdict(list)
        for array in arrays:
            pieces[array.tiles[0][0].spec.name].append(array)
        readers: Readers = {name: partial(self._read_joined, each) for name, each in pieces.items()}
        return readers | uncoded_tensors(first) if first.start.format == Format.SAFETENSORS else readers

    def _read_joined(self, pieces: list[ListedArray]) -> np.ndarray:
        return TiledArray(pieces).read_all(self._workers)


def _key(path: str, name: str) -> str:
    return "/".join(filter(None, (path, name))) or NAMELESS


def _advise_on_checkpoint(path: Path) -> None:
    try:
        refuse_checkpoint(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
