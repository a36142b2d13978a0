"""What all numberings share."""

from typing import ClassVar, Protocol

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


class Numbering(Protocol):
    """Takes int64 numbers in the working shape back to the frame's parts. Special cells may hold any number."""

    kind: ClassVar[NumberingKind]

    def write(self, writer: Writer) -> None: ...

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "Numbering": ...

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray: ...


def check_part_type(header: SamplesHeader, *, integer: bool) -> None:
    if header.domain.integer != integer:
        raise CorruptError("a frame's numbering does not suit its type")
