"""Recordings read and written through libsndfile, as integers of the file's own width."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from nnlpzip.container.parts import ArraySource, ArraySpec, Region
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.audio.pcm import AUDIO, recording_spec
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.plain import value_bytes

# NumPy's letter and the bytes of a sample. libsndfile alters some ALAC samples of more than 16 bits.
SUBTYPES = {
    "PCM_U8": ("u", 1),
    "PCM_S8": ("i", 1),
    "PCM_16": ("i", 2),
    "PCM_24": ("i", 3),
    "PCM_32": ("i", 4),
    "FLOAT": ("f", 4),
    "DOUBLE": ("f", 8),
    "ALAC_16": ("i", 2),
}
_UNKNOWN_LENGTH = 1 << 62


class Recording(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which is slow in FLAC and fails if the length is unknown."""
        return False


@contextlib.contextmanager
def open_recording(path: Path) -> Iterator[tuple[Recording, BinaryIO]]:
    # Opened by descriptor, the file has no name from which soundfile would guess a format.
    # The descriptor is a copy, since libsndfile closes it if it fails.
    with path.open("rb", buffering=0) as stream, recording_in(os.dup(stream.fileno())) as recording:
        yield recording, stream


@contextlib.contextmanager
def recording_in(file: int | io.RawIOBase) -> Iterator[Recording]:
    try:
        recording = Recording(file, "r")
    except soundfile.LibsndfileError as error:
        raise StoreExactly(f"libsndfile cannot read it ({error.error_string.rstrip('.')})") from None
    with recording:
        if recording.subtype not in SUBTYPES:
            raise StoreExactly(f"its samples ({recording.subtype_info}) could not be written again faithfully")
        yield recording


def subtype_of(spec: ArraySpec) -> str | None:
    """The plain subtype that holds such samples."""
    return next((name for name, sample in SUBTYPES.items() if sample == (spec.dtype.kind, value_bytes(spec))), None)


def spec_of(recording: Recording, n_rows: int | None, order: str = "<") -> ArraySpec:
    return recording_spec(*SUBTYPES[recording.subtype], order, n_rows, recording.channels, recording.samplerate)


def decoded_array(recording: Recording, most_rows: int = _UNKNOWN_LENGTH) -> ArraySource:
    """`most_rows` ends a recording of unknown length before whatever follows it."""
    spec = spec_of(recording, None if recording.frames >= _UNKNOWN_LENGTH else recording.frames)
    n_rows_read = 0

    def read(region: Region) -> np.ndarray:
        nonlocal n_rows_read
        n_rows = min(region[0].stop, most_rows) - region[0].start
        try:
            if region[0].start != n_rows_read:
                recording.seek(region[0].start)
            values = recording.read(n_rows, dtype=spec.dtype.name if spec.dtype.kind == "f" else "int32")
        except soundfile.LibsndfileError as error:
            raise InputError(f"damaged or cut short: {error.error_string.removeprefix('Error : ')}") from None
        n_rows_read = region[0].start + len(values)
        if len(values) < n_rows and spec.shape[0] is not None:
            raise InputError(f"it is cut short: it has {n_rows_read} of its {spec.shape[0]} samples")
        if spec.dtype.kind != "f":
            values >>= 32 - 8 * value_bytes(spec)
        return (values + 128 if spec.dtype.kind == "u" else values).astype(spec.dtype, copy=False)

    return ArraySource(spec, read, AUDIO, rereadable=spec.shape[0] is not None)


@contextlib.contextmanager
def create_recording(target: BinaryIO | int, spec: ArraySpec, file_format: str, subtype: str) -> Iterator[Recording]:
    if SUBTYPES.get(subtype) != (spec.dtype.kind, value_bytes(spec)) or len(spec.shape) not in (1, 2):
        raise CorruptError("a recording does not match its description")
    try:
        recording = Recording(target, "w", spec.sample_rate, (*spec.shape, 1)[1], subtype, None, file_format, False)
    except (soundfile.LibsndfileError, ValueError, OverflowError) as error:
        raise CorruptError(f"libsndfile cannot write this recording: {error}") from None
    try:
        with recording:
            yield recording
    except soundfile.LibsndfileError as error:
        raise OSError(f"libsndfile could not write the recording: {error.error_string}") from None


def can_write(spec: ArraySpec, file_format: str, subtype: str) -> bool:
    """Found by trying, since libsndfile reads more than it writes and its encoders start only at the first sample."""
    try:
        with create_recording(io.BytesIO(), spec, file_format, subtype) as recording:
            write_samples(recording, np.zeros((1, recording.channels), spec.dtype))
    except (CorruptError, OSError):
        return False
    return True


def check_writable(recording: Recording) -> None:
    if not can_write(spec_of(recording, None), recording.format, recording.subtype):
        what = f"{recording.format} with {recording.channels} channel{'s' * (recording.channels != 1)}"
        raise StoreExactly(f"libsndfile cannot write {what} of {recording.subtype_info} at {recording.samplerate} Hz")


def write_samples(recording: Recording, slab: np.ndarray) -> None:
    if slab.dtype.kind == "f":
        recording.write(slab.astype(slab.dtype.newbyteorder("="), copy=False))
    else:
        centred = slab.astype(np.int32) - (128 if slab.dtype.kind == "u" else 0)
        recording.write(centred << (32 - 8 * SUBTYPES[recording.subtype][1]))
