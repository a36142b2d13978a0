"""Any WAV is refused, or comes back from lossless coding: byte for byte, unless it is given true sizes."""

import io
import struct
from collections.abc import Iterator

import numpy as np
import soundfile
from fuzz_container import Silent

from nnlpzip import InputError, LimitError
from nnlpzip.archive.destinations import Destination
from nnlpzip.archive.pack import compress_source
from nnlpzip.archive.unpack import Unpacker
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.settings import LOSSLESS, Settings
from nnlpzip.system.streams import Sink, Source


class Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False


def check(data: bytes) -> None:
    data = data[:8].ljust(8) + b"WAVE" + data[12:]
    for reading, writing in ((io.BytesIO, io.BytesIO), (Pipe, Pipe), (Pipe, io.BytesIO)):
        packed, restored = io.BytesIO(), writing()
        try:
            with Source(reading(data)) as source:
                summary = compress_source(source, Sink(packed), Recipe(Settings(LOSSLESS, "fast")), Silent(quiet=True))
        except (InputError, LimitError):
            continue
        Unpacker(Source(reading(packed.getvalue())), Silent()).restore(lambda _, to=restored: Destination(to))
        learns_length = reading is Pipe and summary.arrays and (writing is not Pipe or not summary.arrays[0].n_values)
        assert learns_length or restored.getvalue() == data


def seeds() -> Iterator[bytes]:
    sound = np.sin(np.arange(42).reshape(-1, 2)) / 2
    for file_format, subtype, endian in (
        ("WAV", "PCM_U8", "FILE"),
        ("WAV", "PCM_24", "BIG"),
        ("WAVEX", "FLOAT", "FILE"),
        ("RF64", "PCM_32", "FILE"),
        ("WAV", "PCM_16", "FILE"),
    ):
        stream = io.BytesIO()
        soundfile.write(stream, sound, 8000, subtype, endian, file_format)
        yield (data := stream.getvalue())
    yield data[:40] + struct.pack("<I", 0xFFFFFFFF) + data[44:]
    yield data[:12] + b"bext\3\0\0\0abc\0" + data[12:] + b"LIST\4\0\0\0INFO"
