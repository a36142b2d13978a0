"""What the name of a restored file asks for, and whether its contents answer to it."""

import re
from pathlib import Path

from nnlpzip.container.formats import Format
from nnlpzip.errors import InputError
from nnlpzip.filetypes.detect import GZIP_SIGNATURE, detect, first_bytes
from nnlpzip.system.streams import Source

_SUFFIXES = {
    "WAV": ".wav .wave .bwf .rf64",
    "FLAC": ".flac",
    "AIFF": ".aif .aiff .aifc",
    "CAF": ".caf",
    "Wave64": ".w64",
    "AU": ".au",
    "MP3": ".mp3",
    "Ogg": ".ogg .oga .opus",
    "MP4": ".m4a .mp4",
    "AAC": ".aac",
    "WavPack": ".wv",
    "npy": ".npy",
    "npz": ".npz",
    "safetensors": ".safetensors",
    "netCDF 3": ".nc .cdf",
    "HDF5": ".h5 .hdf5 .he5 .nc .nc4 .cdf",
    "text": ".csv .tsv",
    "FITS": ".fits .fit .fts",
    "NIfTI": ".nii",
    "EDF": ".edf .bdf",
    "a SigMF archive": ".sigmf",
    "gzip": ".gz",
}
_FORMAT_NAMES = {
    Format.WAV: "WAV",
    Format.FLAC: "FLAC",
    Format.NPY: "npy",
    Format.NPZ: "npz",
    Format.SAFETENSORS: "safetensors",
    Format.NETCDF: "netCDF 3",
    Format.HDF5: "HDF5",
    Format.CSV: "text",
    Format.FITS: "FITS",
    Format.NIFTI: "NIfTI",
    Format.EDF: "EDF",
    Format.SIGMF: "a SigMF archive",
}
_SOUNDFILE_NAMES = {"AIFF": rb"FORM....AIF", "CAF": rb"caff", "Wave64": rb"riff", "AU": rb"\.snd|dns\."}


def names_wav(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES["WAV"].split()


def misnaming(path: Path) -> str | None:
    """What to tell the user if the file's suffix is that of another format than the one it holds."""
    suffix = path.suffix.lower()
    expected = [name for name, suffixes in _SUFFIXES.items() if suffix in suffixes.split()]
    if not expected:
        return None
    held = _format_name(path)
    if held in expected:
        return None
    return f"its name ends in {suffix}, but it is restored as it was compressed, in {held or 'another format'}"


def _format_name(path: Path) -> str | None:
    with Source.open(path) as source:
        if source.peek(len(GZIP_SIGNATURE)) == GZIP_SIGNATURE:
            return "gzip"
        try:
            file_format = detect(source)
        except InputError:
            return None
        if file_format != Format.SOUNDFILE:
            return _FORMAT_NAMES.get(file_format)
        head = first_bytes(source)
    return next((name for name, signature in _SOUNDFILE_NAMES.items() if re.match(signature, head, re.DOTALL)), None)
