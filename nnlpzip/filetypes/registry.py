"""Files to parts and back; `base` states the contract. A format's module is imported only when it is needed."""

import importlib
import itertools
from collections.abc import Iterator
from typing import cast

from nnlpzip.container.parts import DecodedPart, Part
from nnlpzip.filetypes.base import Format, FormatModule, Intake, RawLayout
from nnlpzip.filetypes.detect import detect
from nnlpzip.filetypes.outlet import Outlet
from nnlpzip.system.streams import Sink, Source


def split(source: Source, raw: RawLayout | None = None, intake: Intake | None = None) -> tuple[Format, Iterator[Part]]:
    """Tell the file's format and take it apart. A file that cannot be taken apart is refused here, not later."""
    if raw:
        from nnlpzip.filetypes.raw import split_raw

        file_format, parts = Format.RAW, split_raw(source, raw)
    else:
        file_format = detect(source)
        parts = _module(file_format).split(source, intake or Intake())
    return file_format, itertools.chain(list(itertools.islice(parts, 1)), parts)


def restore(file_format: Format, parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet | None = None) -> None:
    """Write the file that `split` took apart."""
    if file_format in (Format.STORED, Format.RAW, Format.SAFETENSORS):
        from nnlpzip.filetypes.plain import concatenate

        concatenate(parts, sink)
    elif file_format == Format.MASKED:
        from nnlpzip.filetypes.tensors.npz import restore_arrays

        restore_arrays(parts, sink)
    elif file_format in (Format.FLAC, Format.SOUNDFILE):  # These can come back as WAV.
        from nnlpzip.filetypes.audio import flac, soundfile

        module = flac if file_format == Format.FLAC else soundfile
        module.restore(iter(parts), sink, outlet or Outlet())
    else:
        _module(file_format).restore(iter(parts), sink)


def _module(file_format: Format) -> FormatModule:
    return cast(FormatModule, importlib.import_module(f"nnlpzip.filetypes.{_MODULES[file_format]}"))


_MODULES = {
    Format.NPY: "tensors.npy",
    Format.NPZ: "tensors.npz",
    Format.SAFETENSORS: "tensors.safetensors",
    Format.WAV: "audio.wav",
    Format.FLAC: "audio.flac",
    Format.SOUNDFILE: "audio.soundfile",
    Format.NETCDF: "datasets.netcdf",
    Format.HDF5: "datasets.hdf5",
    Format.CSV: "tables.csv",
}
