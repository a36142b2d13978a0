"""One HDF5 dataset: whether it can be taken out of its file, where its bytes lie, and reading and writing it."""

import functools
import io
import itertools
import math
import mmap
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnlpzip.container.parts import ArraySpec, Region, blocks, region_shape
from nnlpzip.filetypes.datasets.hdf5_filters import pipeline
from nnlpzip.filetypes.datasets.hdf5_library import h5py
from nnlpzip.filetypes.datasets.hdf5_skeleton import Extent
from nnlpzip.filetypes.plain import MIN_VALUES

_NOT_NUMBERS = (h5py.h5t.STRING, h5py.h5t.REFERENCE, h5py.h5t.OPAQUE)
_TYPE_NAMES = {h5py.h5t.COMPOUND: "a compound", h5py.h5t.ENUM: "an enumerated", h5py.h5t.VLEN: "a variable-length"}
_PART_NAMES = (("real", "imag"), ("real", "imaginary"), ("re", "im"), ("r", "i"))
_MAX_STRIP_BYTES = 1 << 27  # A larger strip waits in a temporary file.
_MAX_CHUNKS_AT_ONCE = 1 << 12  # HDF5 takes kilobytes of memory for each chunk of a selection.


def open_plain(file: Any, path: bytes) -> Any:
    """The dataset at `path`, if it is an array of numbers that lies wholly in this file; otherwise None."""
    group = file.id
    *folders, name = path.split(b"/")
    for link in (*folders, name):
        if group.links.get_info(link).type != h5py.h5l.TYPE_HARD:  # Other links may lead to other files.
            return None
        opened = h5py.h5o.open(group, link)
        group = opened if isinstance(opened, h5py.h5g.GroupID) else group
    if not isinstance(opened, h5py.h5d.DatasetID) or obstacle(opened):
        return None
    return h5py.Dataset(opened)


def reopen(file: Any, path: bytes) -> Any:
    """A dataset that is known to be plain, without the cost of checking again."""
    return h5py.Dataset(h5py.h5o.open(file.id, path))


def obstacle(dataset_id: Any) -> str | None:
    """Why the values cannot be taken out of the file, if they cannot."""
    properties = dataset_id.get_create_plist()
    if is_stored_elsewhere(dataset_id):
        return "stored elsewhere"
    if math.prod(shape_of(dataset_id)) < MIN_VALUES:
        return f"fewer than {MIN_VALUES} values"
    file_type = dataset_id.get_type()
    if not _is_plain_number(file_type):
        return f"of {_TYPE_NAMES.get(file_type.get_class(), 'an unusual')} type"
    if properties.get_layout() == h5py.h5d.COMPACT:
        return "compact layout"
    for each in pipeline(dataset_id):
        if not each.is_lossless:
            return f"the filter {each} is lossy or unknown"
    return None


def is_stored_elsewhere(dataset_id: Any) -> bool:
    return _is_virtual(dataset_id) or bool(dataset_id.get_create_plist().get_external_count())


def is_worth_naming(dataset_id: Any) -> bool:
    """Whether a user would miss it among the coded ones. netCDF's dimensions are datasets that are never written."""
    if dataset_id.get_type().get_class() in _NOT_NUMBERS:
        return False
    if _is_virtual(dataset_id):
        return True
    return math.prod(shape_of(dataset_id)) >= MIN_VALUES and dataset_id.get_storage_size() > 0


def value_type(dtype: np.dtype) -> np.dtype:
    """Complex for a compound of a real and an imaginary float, as MATLAB and others write it. Otherwise the same."""
    names = tuple(name.lower() for name in dtype.names or ())
    if names not in _PART_NAMES or dtype[0].kind != "f" or dtype[0].itemsize not in (4, 8):
        return dtype
    is_packed = dtype == np.dtype([(name, dtype[0]) for name in dtype.names or ()])
    return np.dtype(f"{dtype[0].byteorder}c{dtype.itemsize}") if is_packed else dtype


def shape_of(dataset_id: Any) -> tuple[int, ...]:
    """A virtual dataset counts as empty, since it would open its sources to learn its shape."""
    shape = None if _is_virtual(dataset_id) else dataset_id.shape
    return (0,) if shape is None else tuple(shape)


def extents(dataset: Any) -> list[Extent] | None:
    """Where the values lie in the file. None if most of them were never written."""
    if not dataset.chunks:
        return [(dataset.id.get_offset(), dataset.nbytes)] if dataset.id.get_storage_size() else None
    user_block = dataset.file.userblock_size
    base = user_block if user_block and _counts_from_superblock() else 0
    found: list[Extent] = []
    # The chunks' coordinates are not used: HDF5 gives wrong ones if the one unlimited axis is not the first.
    dataset.id.chunk_iter(lambda chunk: found.append((base + chunk.byte_offset, chunk.size)))
    return found if 2 * len(found) >= _n_chunks(dataset) else None


def is_fully_written(dataset: Any) -> bool:
    return not dataset.chunks or dataset.id.get_num_chunks() == _n_chunks(dataset)


def release_chunks(dataset: Any) -> None:
    """Make HDF5 forget filtered chunks, whose bytes are gone, so that it reuses their space and never reads them."""
    if dataset.id.get_create_plist().get_nfilters():
        shape = dataset.shape
        dataset.id.set_extent((0, *shape[1:]))
        dataset.id.set_extent(shape)
        if dataset.id.get_num_chunks():
            raise ValueError("its old chunks cannot be freed")


def read_blocks(dataset: Any) -> Iterator[np.ndarray]:
    return map(ChunkStrips([dataset]).read, blocks(ArraySpec(dataset.dtype, dataset.shape)))


class ChunkStrips:
    """Moves slabs through *strips*, whole rows of chunks, so that no chunk is unpacked or packed more than once."""

    def __init__(self, datasets: list[Any]) -> None:
        """All the datasets are alike. The first is read; all get the same bytes, which HDF5 must not convert."""
        self._datasets = datasets
        self._shape, self._dtype = datasets[0].shape, datasets[0].dtype
        self._chunk = datasets[0].chunks
        self._strip = (slice(0, 0),) * len(self._shape)
        self._values = np.empty(0)
        self._map: mmap.mmap | None = None

    def read(self, region: Region) -> np.ndarray:
        return self._read_as_stored(region).view(value_type(self._dtype))

    def _read_as_stored(self, region: Region) -> np.ndarray:
        if not self._chunk:
            return np.asarray(self._datasets[0][region])
        slab = np.empty(region_shape(region), self._dtype)
        for strip, in_strip, in_slab in self._overlaps(region):
            if strip != self._strip:
                self._start(strip)
                for in_file, in_values in self._pieces():
                    self._values[in_values] = self._datasets[0][in_file]
            slab[in_slab] = self._values[in_strip]
            self._release_pages()
        return slab

    def write(self, region: Region, slab: np.ndarray) -> None:
        if not self._chunk:
            for dataset in self._datasets:
                dataset[region] = slab.view(dataset.dtype)
            return
        for strip, in_strip, in_slab in self._overlaps(region):
            if strip != self._strip:
                self._start(strip)
            self._values[in_strip] = slab[in_slab]
            self._release_pages()
            if all(axis.stop == size for axis, size in zip(in_strip, self._values.shape, strict=True)):
                for in_file, in_values in self._pieces():
                    for dataset in self._datasets:
                        dataset[in_file] = self._values[in_values].view(dataset.dtype)

    def _overlaps(self, region: Region) -> Iterator[tuple[Region, Region, slice]]:
        """Each strip that a slab touches, with the part of the strip and the rows of the slab that they share."""
        row_bytes = math.prod(self._shape[1:]) * self._dtype.itemsize
        n_rows = self._chunk[0] * max(1, _MAX_STRIP_BYTES // 8 // (row_bytes * self._chunk[0]))
        first, last = region[0].start, region[0].stop
        for start in range(first - first % n_rows, last, n_rows):
            stop = min(start + n_rows, self._shape[0])
            strip = (slice(start, stop), *(slice(0, size) for size in self._shape[1:]))
            low, high = max(start, first), min(stop, last)
            yield strip, (slice(low - start, high - start), *region[1:]), slice(low - first, high - first)

    def _start(self, strip: Region) -> None:
        self._strip, self._map, shape = strip, None, region_shape(strip)
        if math.prod(shape) * self._dtype.itemsize <= _MAX_STRIP_BYTES:
            self._values = np.empty(shape, self._dtype)
            return
        with tempfile.TemporaryFile() as stream:
            zeros = bytes(1 << 20)  # Written out, since a full disk under a sparse map would kill the process.
            stream.writelines(itertools.repeat(zeros, -(-math.prod(shape) * self._dtype.itemsize // len(zeros))))
            stream.flush()
            self._map = mmap.mmap(stream.fileno(), 0)
        self._values = np.ndarray(shape, self._dtype, self._map)

    def _release_pages(self) -> None:
        """What was touched of a strip's file would otherwise stay resident."""
        if self._map is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)

    def _pieces(self) -> Iterator[tuple[Region, Region]]:
        """The strip in blocks of whole chunks, each as a region of the file and of the strip."""
        shape, step = self._values.shape, list(self._chunk)
        n_chunks = max(1, min(_MAX_CHUNKS_AT_ONCE, _MAX_STRIP_BYTES // 8 // (math.prod(step) * self._dtype.itemsize)))
        for axis in reversed(range(len(shape))):
            n_along = min(n_chunks, -(-shape[axis] // step[axis]))
            step[axis] *= n_along
            n_chunks //= n_along
        cuts = ([slice(at, min(at + n, size)) for at in range(0, size, n)] for size, n in zip(shape, step, strict=True))
        offset = self._strip[0].start
        for piece in itertools.product(*cuts):
            yield (slice(offset + piece[0].start, offset + piece[0].stop), *piece[1:]), piece
            self._release_pages()


def _is_virtual(dataset_id: Any) -> bool:
    return bool(dataset_id.get_create_plist().get_layout() == h5py.h5d.VIRTUAL)


def _n_chunks(dataset: Any) -> int:
    return int(math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True)))


@functools.cache
def _counts_from_superblock() -> bool:
    """Whether the offsets of chunks leave out the user block. HDF5's versions disagree, so this one is tried."""
    marker = b"where does this chunk lie?"
    stream = io.BytesIO()
    offsets: list[int] = []
    with h5py.File(stream, "w", userblock_size=512) as file:
        dataset = file.create_dataset("trial", data=np.frombuffer(marker, np.uint8), chunks=(len(marker),))
        file.flush()
        dataset.id.chunk_iter(lambda chunk: offsets.append(chunk.byte_offset))
    return offsets != [stream.getvalue().index(marker)]


def _is_plain_number(file_type: Any) -> bool:
    """Not an enumeration, a bit field, or a number of unusual layout that HDF5 would convert on the way."""
    try:
        dtype = file_type.dtype
    except (TypeError, ValueError):
        return False
    kind = value_type(dtype).kind
    is_number = kind in "iufc" and dtype.itemsize <= (16 if kind == "c" else 8)
    return bool(is_number and file_type.equal(h5py.h5t.py_create(dtype if dtype.names else np.dtype(dtype.str))))
