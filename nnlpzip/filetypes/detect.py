"""Tells a file's format from its first bytes. Only a SigMF dataset, which has no header, goes by its name."""

import re
import zlib

from nnlpzip.container.formats import Format
from nnlpzip.container.records import MAGIC
from nnlpzip.errors import InputError
from nnlpzip.filetypes.advice import KEEP_EXACTLY, advice_on, is_tar
from nnlpzip.filetypes.audio.id3 import id3_size
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.instruments.sigmf_names import is_dataset
from nnlpzip.system.streams import Source

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
MIN_USER_BLOCK_BYTES = 512  # HDF5 may follow a user block of any power of two from this on, as in MATLAB 7.3 files.
HEAD_BYTES = 8192 + len(HDF5_SIGNATURE)
PIPE_HEAD_BYTES = (1 << 24) + len(HDF5_SIGNATURE)  # How far a pipe that is nothing else is searched for HDF5.
GZIP_SIGNATURE = b"\x1f\x8b\x08"
_SIGNATURE_BYTES = 12

_SIGNATURES = {
    Format.WAV: rb"(RIFF|RIFX|RF64|BW64)....WAVE",
    Format.NPY: rb"\x93NUMPY",
    Format.FLAC: rb"fLaC",
    Format.NETCDF: rb"CDF[\x01\x02\x05]",
    Format.NPZ: rb"PK\x03\x04",
    Format.SAFETENSORS: rb'....\0\0\0\0\{\s*["}]',
    Format.SOUNDFILE: rb"FORM....(AIFF|AIFC|8SVX|16SV)|\.snd\0|dns\..\0|caff\0|riff\x2e\x91|NIST_1A\n| paf\0|fap \0"
    rb"|Creative Voi|2BIT|PVF1\n|\x64\xa3[\0-\4]\0|\0[\0-\4]\xa3\x64|Extended Ins|\xf0\x7e.\x01",
    Format.FITS: rb"SIMPLE  = +T",
    Format.NIFTI: rb"(\x5c\x01\0\0|\0\0\x01\x5c).{340}n\+1\0|(\x1c\x02\0\0|\0\0\x02\x1c)n\+2\0",
    Format.EDF: rb"(0 {7}|\xffBIOSEMI).{160}(..[.:/ -]){2}.{10}[0-9 \0]{8}",  # Up to the date and the header's size.
    Format.SIGMF: rb"(?=.{257}ustar).*\.sigmf-(data|meta)[\0\n]",  # A tar that soon names a recording.
}
_IN_GZIP = {Format.FITS: Format.FITS_GZ, Format.NIFTI: Format.NIFTI_GZ}
_AFTER_ID3 = (Format.WAV, Format.FLAC, Format.SOUNDFILE)
# These have weak signatures or none, so they are tried last, and `soundfile.split` checks them further.
_WEAK_AUDIO = rb"MATLAB 5.{120,240}samplerate|.{20}samplerate\0|\x01\x04[ -~]{17}|\0.{4}...\0\x02\0\0"
_LOSSY_AUDIO = {
    "Ogg": rb"OggS",
    "MP3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "AAC": rb"\xff[\xf0\xf1\xf8\xf9]",
    "MP4": rb"....ftyp",
}
_CONTROL_BYTES = rb"[\0-\x08\x0e-\x19\x1c-\x1f]"


class UnknownFormatError(InputError):
    """The file holds no samples that we know of, which in an archive is nothing to remark on."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(". ".join(filter(None, (reason, advice, KEEP_EXACTLY))))


def detect(source: Source) -> Format:
    """Leaves the source at its start. Sound from a live pipe is known after 12 bytes, without waiting for more."""
    if source.path is not None and source.size and is_dataset(source.path):
        return Format.SIGMF_DATA
    for n_bytes in (_SIGNATURE_BYTES, HEAD_BYTES):
        head = source.peek_live(n_bytes, more_than=_SIGNATURE_BYTES - 1)
        if (file_format := _signed_format(head)) is not None:
            return file_format
    if not head:
        raise StoreExactly("it is empty")
    if head.startswith(MAGIC):
        raise InputError("it is an .nlz file already")
    if (file_format := _gzipped_format(head)) is not None:
        return file_format
    is_text = not re.search(_CONTROL_BYTES, head)
    if not is_tar(head) and _holds_hdf5(source, head, is_text):  # A tar's first file lies where HDF5 might.
        return Format.HDF5
    if (file_format := _signed_format(first_bytes(source))) in _AFTER_ID3:
        return file_format
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise StoreExactly("it is UTF-16 text; tables are read from UTF-8 and one-byte encodings")
    if is_text:
        return Format.CSV
    for name, signature in _LOSSY_AUDIO.items():
        if _starts(head, signature):
            raise InputError(
                f"{name} is already compressed, so coding it again would lose quality and save little. "
                "Compress the original recording, or decode this one first: ffmpeg -i FILE out.wav"
            )
    if _starts(head, _WEAK_AUDIO):
        return Format.SOUNDFILE
    from nnlpzip.filetypes.tensors.checkpoints import refuse_old_checkpoint

    refuse_old_checkpoint(head)
    raise UnknownFormatError(*advice_on(head))


def dataset_signature(head: bytes) -> Format | None:
    """netCDF 3 or HDF5, if a file starts as one does."""
    if head.startswith(HDF5_SIGNATURE):
        return Format.HDF5
    return Format.NETCDF if _starts(head, _SIGNATURES[Format.NETCDF]) else None


def first_bytes(source: Source) -> bytes:
    """Enough for a signature, from after any ID3 tags."""
    start = id3_size(source.peek)
    return source.peek(start + _SIGNATURE_BYTES)[start:]


def _signed_format(head: bytes) -> Format | None:
    return next((file_format for file_format, signature in _SIGNATURES.items() if _starts(head, signature)), None)


def _gzipped_format(head: bytes) -> Format | None:
    if not head.startswith(GZIP_SIGNATURE):
        return None
    try:
        inflated = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, HEAD_BYTES)
    except zlib.error:
        return None
    return next((outer for inner, outer in _IN_GZIP.items() if _starts(inflated, _SIGNATURES[inner])), None)


def _holds_hdf5(source: Source, head: bytes, is_text: bool) -> bool:
    if source.size is None:
        if not is_text:  # A table may be live, and must not be held up.
            head = source.peek_live(PIPE_HEAD_BYTES)
        return any(head.startswith(HDF5_SIGNATURE, offset) for offset in _hdf5_offsets(len(head)))
    start = source.position
    try:
        for offset in _hdf5_offsets(source.size):
            source.seek(offset)
            if source.peek(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE:
                return True
        return False
    finally:
        source.seek(start)


def _hdf5_offsets(n_bytes: int) -> list[int]:
    n_sizes = (n_bytes // MIN_USER_BLOCK_BYTES).bit_length()
    return [0, *(MIN_USER_BLOCK_BYTES << doubling for doubling in range(n_sizes))]


def _starts(head: bytes, signature: bytes) -> bool:
    return re.match(signature, head, re.DOTALL) is not None
