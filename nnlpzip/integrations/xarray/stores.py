"""The variables of one compressed file, as xarray's netCDF backend finds them in its hollow file."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import xarray as xr
from xarray.backends import AbstractDataStore, CachingFileManager, NetCDF4DataStore
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from nnlpzip.errors import ArgumentError, CorruptError, InputError, import_extra
from nnlpzip.filetypes.datasets.hollow import ELSEWHERE, FEW_VALUES, HollowFile, hollow_file
from nnlpzip.integrations.xarray.arrays import AbsentArray, CodedArray, UncodedArray, held_variable, lazy_variable
from nnlpzip.pipeline.shared_file import SharedFile

netCDF4: Any = import_extra("netCDF4", "xarray", "opening a file with xarray")


@dataclass
class GroupStore(AbstractDataStore):
    """One group, before its conventions are decoded."""

    variables: dict[str, xr.Variable]
    attributes: dict[str, Any]
    encoding: dict[str, Any]
    manager: CachingFileManager  # Makes the hollow file again, in each process that reads a large uncoded variable.

    def get_variables(self) -> dict[str, xr.Variable]:
        return self.variables

    def get_attrs(self) -> dict[str, Any]:
        return self.attributes

    def get_encoding(self) -> dict[str, Any]:
        return self.encoding

    def close(self) -> None:
        self.manager.close()


@dataclass(frozen=True)
class MemberReader:
    file: SharedFile
    number: int
    threads: int | None

    def stores(self, group: str | None, *, with_children: bool) -> dict[str, GroupStore]:
        """By their paths from `group`, which is itself "."."""
        member = self.file.members[self.number]
        label = f"{member.start.path} in {self.file.path}" if member.start.path else self.file.path
        top = "/" + (group or "").strip("/")
        with NETCDF4_PYTHON_LOCK, hollow_file(member) as hollow:
            try:
                root = netCDF4.Dataset(hollow.path)
            except OSError as error:
                raise InputError(f"netCDF cannot read {label} ({error.strerror}); try nnlpzip.load") from None
            with root:
                groups = {each.path: each for each in _groups_from(root)}
                if top not in groups:
                    raise ArgumentError(f"{label} has no group {top!r}; it has {', '.join(groups)}")
                chosen = _groups_from(groups[top]) if with_children else [groups[top]]
                return {posixpath.relpath(each.path, top): self._store(hollow, each) for each in chosen}

    def _store(self, hollow: HollowFile, group: Any) -> GroupStore:
        source = NetCDF4DataStore(group, mode="r", lock=False)
        declared, attributes = source.load()
        manager = CachingFileManager(_open_hollow, self.file, self.number, mode="r", lock=NETCDF4_PYTHON_LOCK)
        variables = {}
        for name, variable in declared.items():
            part_number = hollow.netcdf_part(group.path, name)
            if part_number == ELSEWHERE:
                variable = lazy_variable(AbsentArray(variable.shape, variable.dtype, name), variable)
            elif part_number is not None:
                variable = self._coded(variable, part_number)
            elif variable.size <= FEW_VALUES:
                variable = held_variable(variable)
                variable.encoding.pop("preferred_chunks", None)  # Often single values, which are no use to Dask.
            else:
                array = UncodedArray(variable.shape, variable.dtype, manager, posixpath.join(group.path, name))
                variable = lazy_variable(array, variable)
            variable.encoding["source"] = str(self.file.path)
            variables[name] = variable
        return GroupStore(variables, dict(attributes), source.get_encoding(), manager)

    def _coded(self, declared: xr.Variable, part_number: int) -> xr.Variable:
        coded = self.file.array(self.number, part_number)
        if len(coded.shape) != declared.ndim:
            raise CorruptError("an array does not match its variable")
        # netCDF fills in a variable that is shorter than its unlimited dimension.
        filler = None if coded.shape == declared.shape else declared[(-1,) * declared.ndim].values
        array = CodedArray(declared.shape, declared.dtype, self.file, self.number, part_number, filler, self.threads)
        variable = lazy_variable(array, declared)
        variable.encoding["preferred_chunks"] = dict(zip(declared.dims, coded.frame_shape, strict=True))
        return variable


def _open_hollow(file: SharedFile, number: int, mode: str) -> Any:
    with file.naming_errors(), hollow_file(file.members[number]) as hollow:
        return netCDF4.Dataset(hollow.path, mode)


def _groups_from(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _groups_from(child)
