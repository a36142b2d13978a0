"""The types of file that a member can hold. All of this is frozen: add to it, and change nothing."""

from enum import IntEnum


class Format(IntEnum):
    """The number that a compressed file records. `info --json` shows the name in lower case."""

    NPY = 0  # Also what `nnlpzip.compress` writes: one array and no bytes, so the header is made from the spec.
    MASKED = 1  # A NumPy masked array from `nnlpzip.compress`: arrays "data", "mask" and "fill_value".
    STORED = 2  # Only bytes: the file as it is.
    RAW = 3
    WAV = 4
    SOUNDFILE = 5
    NPZ = 6
    SAFETENSORS = 7
    NETCDF = 8
    HDF5 = 9  # The part before each array lists the paths of all the datasets that hold its values.
    CSV = 10
    FLAC = 11
    FITS = 12
    NIFTI = 13
    EDF = 14  # Also BDF.
    SIGMF = 15  # A .sigmf archive.
    SIGMF_DATA = 16  # The samples alone. Their metadata is another file.
    FITS_GZ = 17
    NIFTI_GZ = 18


# With exact arrays, these always restore to the very same bytes. An end record of format 1 cannot say so.
ALWAYS_VERBATIM = frozenset(
    {Format.NPY, Format.MASKED, Format.STORED, Format.RAW, Format.SAFETENSORS, Format.NETCDF, Format.CSV}
)
STORED_PART_BYTES = 1 << 23  # Of each part of a stored file but the last. Salvage counts on it to size a gap.
