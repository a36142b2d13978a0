"""A *hollow* netCDF or HDF5 file: the restored file, but for the values of its coded arrays.

Making one decodes no frame. The usual libraries then tell all that the file declares, and give what was not coded.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nnlpzip.container.bodies import Node, unpack_bytes
from nnlpzip.container.catalog import ListedArray, ListedMember, RecordReader
from nnlpzip.container.formats import Format
from nnlpzip.container.parts import DecodedArray, DecodedPart
from nnlpzip.filetypes import registry
from nnlpzip.filetypes.detect import dataset_signature
from nnlpzip.system.streams import Sink

_NETCDF_ALIAS = "_nc4_non_coord_"  # Before the name in HDF5 of a variable that shares it with another's dimension.
ELSEWHERE = -1  # In place of a part's number: the dataset is virtual, or lies in another file.
FEW_VALUES = 1 << 12  # So few are read at once, which spares making the hollow file again for them.


@dataclass(frozen=True)
class HollowFile:
    path: Path
    part_numbers: dict[str, int]  # Of the part that holds each variable that is not here, by its path from the root.

    def netcdf_part(self, group: str, name: str) -> int | None:
        """For a variable as the netCDF library names it."""
        paths = (f"{group}/{each}".lstrip("/") for each in (_NETCDF_ALIAS + name, name))
        return next((self.part_numbers[path] for path in paths if path in self.part_numbers), None)


def dataset_format(member: ListedMember) -> Format | None:
    """Whether it is netCDF 3 or HDF5, be it coded or stored exactly."""
    file_format: int | None = member.start.format
    if file_format == Format.STORED and member.start.node == Node.FILE and member.parts:
        first = _without_values(member.parts[0])
        file_format = dataset_signature(first) if isinstance(first, bytes) else None
    return Format(file_format) if file_format in (Format.NETCDF, Format.HDF5) else None


@contextlib.contextmanager
def hollow_file(member: ListedMember) -> Iterator[HollowFile]:
    """It is sparse, and is removed afterwards. Whoever has opened it may go on reading."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "hollow"
        _write(member, path)
        yield HollowFile(path, _part_numbers(member, path))


def _write(member: ListedMember, path: Path) -> None:
    parts = map(_without_values, member.parts)
    if member.start.format == Format.NETCDF:
        from nnlpzip.filetypes.datasets import netcdf

        netcdf.write_hollow(list(parts), path)
        return
    with path.open("w+b") as stream:
        registry.restore(Format(member.start.format), parts, Sink(stream, path))


def _without_values(part: ListedArray | RecordReader) -> DecodedPart:
    if isinstance(part, ListedArray):
        return DecodedArray(part.tiles[0][0].spec, iter(()), lambda: part.accuracy)
    return unpack_bytes(part().body)


def _part_numbers(member: ListedMember, path: Path) -> dict[str, int]:
    arrays = ((number, part) for number, part in enumerate(member.parts) if isinstance(part, ListedArray))
    if dataset_format(member) == Format.NETCDF:
        return {array.tiles[0][0].spec.name: number for number, array in arrays}
    from nnlpzip.filetypes.datasets.hdf5_links import under_every_name

    coded = {name: number for number, array in arrays for name in _hdf5_paths(array)}
    return under_every_name(path, coded, ELSEWHERE)


def _hdf5_paths(array: ListedArray) -> list[bytes]:
    assert array.read_part_before is not None  # Restoring has read it.
    return unpack_bytes(array.read_part_before().body).split(b"\0")
