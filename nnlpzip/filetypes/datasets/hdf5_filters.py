"""The HDF5 filters that values may pass through again. A lossy one would add its own error on the way back."""

import contextlib
import functools
import threading
from dataclasses import dataclass
from typing import Any

from nnlpzip.errors import MissingExtraError, import_extra
from nnlpzip.filetypes.datasets.hdf5_library import h5py

# The HDF Group's registered numbers.
_DEFLATE = 1
_SHUFFLE = 2
_FLETCHER32 = 3
_SZIP = 4
_LZF = 32000
_BLOSC = 32001
_BLOSC2 = 32026
_BUILT_IN = frozenset((_DEFLATE, _SHUFFLE, _FLETCHER32, _LZF))
_PLUGINS = {307: "bzip2", _BLOSC: "Blosc", 32004: "LZ4", 32008: "bitshuffle", 32015: "zstd", _BLOSC2: "Blosc2"}
_MAY_REFUSE = frozenset((_SZIP, _LZF, _BLOSC, _BLOSC2))  # These fail on a chunk that they cannot shrink.
# Blosc2 is lossless up to these values of its parameters: beyond them lie truncation and codecs such as ZFP.
_BLOSC2_LIMITS = {5: 3, 6: 5}
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Filter:
    number: int
    flags: int
    parameters: tuple[int, ...]
    name: bytes

    def __str__(self) -> str:
        words = self.name.decode("ascii", "replace").split(";")[0]
        return _PLUGINS.get(self.number) or words or f"number {self.number}"

    @property
    def is_built_in(self) -> bool:
        return self.number in _BUILT_IN

    @property
    def is_lossless(self) -> bool:
        if self.number == _BLOSC2:
            return all(value <= _BLOSC2_LIMITS.get(index, value) for index, value in enumerate(self.parameters))
        return self.is_built_in or self.number == _SZIP or self.number in _PLUGINS

    @property
    def takes_any_values(self) -> bool:
        """HDF5 skips an optional filter that fails, but gives up on a mandatory one."""
        return self.number not in _MAY_REFUSE or bool(self.flags & h5py.h5z.FLAG_OPTIONAL)


def pipeline(dataset_id: Any) -> tuple[Filter, ...]:
    properties = dataset_id.get_create_plist()
    return tuple(Filter(*properties.get_filter(index)) for index in range(properties.get_nfilters()))


def load(filters: tuple[Filter, ...]) -> None:
    """Make h5py able to write through these lossless filters. No dataset that has them should be open."""
    for each in filters:
        if each.number in _PLUGINS:
            hdf5plugin = import_extra("hdf5plugin", "hdf5", f"the HDF5 filter {each}")
            with _LOADING:
                _register(hdf5plugin, each.number)
        if not each.is_built_in and not _can_encode(each.number):
            raise MissingExtraError(f"the HDF5 filter {each} is missing from this build of h5py or hdf5plugin")


@functools.cache
def _register(hdf5plugin: Any, number: int) -> None:
    """By force: netCDF4's wheel points HDF5_PLUGIN_PATH at filters that are linked to another HDF5 than h5py's."""
    with contextlib.suppress(RuntimeError):  # The caller has a dataset open with it, so it is loaded and stays.
        hdf5plugin.register(number, force=True)


def _can_encode(number: int) -> bool:
    if not h5py.h5z.filter_avail(number):
        return False
    return bool(h5py.h5z.get_filter_info(number) & h5py.h5z.FILTER_CONFIG_ENCODE_ENABLED)
