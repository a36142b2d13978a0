"""Files to parts and back, by the type of each file.

To add a type:

1. Give it the next number in `container.formats.Format`, and describe its parts in docs/format-files.md.
2. Write a module with `split` and `restore`, as `base` describes them.
3. Teach `detect` its signature, and `outlet` its name and suffixes.
4. Add a case to `_file_type`, and say in `archive.unpack` what salvage loses of it.

A type that is headers around runs of samples only has to find those: see `instruments.runs`.

`--verify` and `compare` read the original through the same `split`.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, assert_never

from nnlpzip.container.formats import Format
from nnlpzip.container.parts import DecodedPart, Part
from nnlpzip.filetypes import plain
from nnlpzip.filetypes.base import Intake, Outlet, RawLayout, RestoreFunction, SplitFunction
from nnlpzip.filetypes.detect import detect
from nnlpzip.filetypes.raw import restore_raw, split_raw
from nnlpzip.system.streams import Sink, Source


class _FileType(NamedTuple):
    split: SplitFunction | None  # None: `detect` never gives this type.
    restore: RestoreFunction


def _file_type(file_format: Format) -> _FileType:
    """Each module is imported only when a file needs it, so that the commands start quickly."""
    match file_format:
        case Format.STORED:
            return _FileType(None, plain.restore)
        case Format.RAW:
            return _FileType(None, restore_raw)
        case Format.NPY:
            from nnlpzip.filetypes.tensors import npy

            return _FileType(npy.split, npy.restore)
        case Format.NPZ:
            from nnlpzip.filetypes.tensors import npz

            return _FileType(npz.split, npz.restore)
        case Format.MASKED:
            from nnlpzip.filetypes.tensors import npz

            return _FileType(None, npz.restore_arrays)
        case Format.SAFETENSORS:
            from nnlpzip.filetypes.tensors import safetensors

            return _FileType(safetensors.split, plain.restore)
        case Format.WAV:
            from nnlpzip.filetypes.audio import wav

            return _FileType(wav.split, wav.restore)
        case Format.FLAC:
            from nnlpzip.filetypes.audio import flac

            return _FileType(flac.split, flac.restore)
        case Format.SOUNDFILE:
            from nnlpzip.filetypes.audio import soundfile

            return _FileType(soundfile.split, soundfile.restore)
        case Format.NETCDF:
            from nnlpzip.filetypes.datasets import netcdf

            return _FileType(netcdf.split, netcdf.restore)
        case Format.HDF5:
            from nnlpzip.filetypes.datasets import hdf5

            return _FileType(hdf5.split, hdf5.restore)
        case Format.CSV:
            from nnlpzip.filetypes.tables import csv

            return _FileType(csv.split, csv.restore)
        case Format.FITS:
            from nnlpzip.filetypes.instruments import fits

            return _FileType(fits.split, fits.restore)
        case Format.NIFTI:
            from nnlpzip.filetypes.instruments import nifti, runs

            return _FileType(nifti.split, runs.restore)
        case Format.EDF:
            from nnlpzip.filetypes.instruments import edf, runs

            return _FileType(edf.split, runs.restore)
        case Format.SIGMF | Format.SIGMF_DATA:
            from nnlpzip.filetypes.instruments import runs, sigmf

            return _FileType(sigmf.split_archive if file_format == Format.SIGMF else sigmf.split_dataset, runs.restore)
        case Format.FITS_GZ:
            return _in_gzip(_file_type(Format.FITS))
        case Format.NIFTI_GZ:
            return _in_gzip(_file_type(Format.NIFTI))
        case _:
            assert_never(file_format)


def _in_gzip(inner: _FileType) -> _FileType:
    from nnlpzip.filetypes.instruments import gzipped

    assert inner.split is not None
    return _FileType(partial(gzipped.split, inner.split), partial(gzipped.restore, inner.restore))


def split(source: Source, raw: RawLayout | None = None, intake: Intake | None = None) -> tuple[Format, Iterator[Part]]:
    """Tell the file's type by its content, unless `raw` is given, and take it apart."""
    if raw:
        file_format = Format.RAW
        parts = split_raw(source, raw)
    else:
        file_format = detect(source)
        split_file = _file_type(file_format).split
        assert split_file is not None
        parts = split_file(source, intake or Intake())
    first = list(itertools.islice(parts, 1))  # So that a file that cannot be taken apart is refused now, not later.
    return file_format, itertools.chain(first, parts)


def restore(file_format: Format, parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet | None = None) -> None:
    """Write the file that `split` took apart."""
    _file_type(file_format).restore(iter(parts), sink, outlet or Outlet())
