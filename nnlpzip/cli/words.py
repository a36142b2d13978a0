"""Plain words for what the headers of an array record."""

from nnlpzip.arrays import Kind, is_bfloat16
from nnlpzip.container.formats import Format
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.summary import ArraySummary
from nnlpzip.settings import Target

FORMAT_WORDS: dict[int, str] = {  # For those whose name alone would puzzle.
    Format.STORED: "stored exactly",
    Format.HDF5: "netcdf 4 or hdf5",  # One is a kind of the other, and no header tells which.
    Format.SIGMF_DATA: "sigmf samples",
    Format.FITS_GZ: "gzipped fits",
    Format.NIFTI_GZ: "gzipped nifti",
}
_KINDS = {Kind.STREAM: "stream", Kind.GRID: "grid", Kind.MATRIX: "matrix", Kind.CHANNELS: "stream (channels first)"}
_NUMBERS = {"i": "integers", "u": "unsigned integers", "f": "floats", "c": "complex numbers"}
_OTHER_TYPES = {"b": "booleans", "S": "text", "U": "text", "M": "dates", "m": "durations"}
_FEW_COLUMNS = 16  # So few are taken for channels, as the encoder takes them.


def kind_words(array: ArraySummary, file_format: int) -> str:
    """A lossy array records what it was taken for. An exact one is told by its shape and its file."""
    if array.accuracy and array.accuracy.terms:
        return _KINDS[array.accuracy.terms.kind]
    shape = array.shape
    if not shape:
        return "single value"
    if len(shape) == 1 or array.spec.sample_rate:
        return _KINDS[Kind.STREAM]
    if len(shape) > 2 or file_format == Format.NETCDF:
        return _KINDS[Kind.GRID]
    if file_format == Format.SAFETENSORS:
        return _KINDS[Kind.MATRIX]
    return _KINDS[Kind.STREAM] if shape[1] <= min(shape[0], _FEW_COLUMNS) else "grid or matrix"


def type_words(spec: ArraySpec) -> str:
    """As the values are in their file: 24-bit samples are held in a wider type only here."""
    dtype = spec.dtype
    if is_bfloat16(dtype):
        return "16-bit floats (bfloat16)"
    if dtype.kind in _NUMBERS:
        return f"{8 * (spec.sample_bytes or dtype.itemsize)}-bit {_NUMBERS[dtype.kind]}"
    return _OTHER_TYPES.get(dtype.kind, "structures" if dtype.names else "bytes")


def target_words(target: Target) -> str:
    """As the options that ask for it."""
    channels = [f"--set {choice.channels}:{_as_setting(choice.target)}" for choice in target.channels]
    if not target.named:
        return " and ".join(["the default target", *channels])
    options = (f"--{setting.replace('=', ' ')}" for setting in _as_setting(target).split(","))
    return " ".join([*options, *channels])


def _as_setting(target: Target) -> str:
    if target.metric == "lossless":
        return "lossless"
    return ",".join(f"{name.replace('_', '-')}={value:.15g}" for name, value in target.keywords.items())
