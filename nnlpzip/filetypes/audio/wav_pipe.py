"""The samples of a WAV on a pipe, of which only the beginning can be checked before they are coded."""

import io
from dataclasses import replace

import numpy as np

from nnlpzip.container.parts import ArraySource, ArraySpec, Region
from nnlpzip.errors import InputError
from nnlpzip.filetypes.audio.bitstreams import Scanner
from nnlpzip.filetypes.audio.pcm import AUDIO
from nnlpzip.filetypes.plain import array_at, row_bytes
from nnlpzip.system.streams import Source

PROBE_BYTES = 1 << 24  # A minute and a half of a CD. From a live pipe, only what comes in the usual wait.
_MIN_PADDING_PROBE_BYTES = 1 << 16


class PipedRecording:
    def __init__(
        self, source: Source, start: int, spec: ArraySpec, most_rows: int | None, *, has_padding: bool
    ) -> None:
        """The samples begin `start` bytes into `source`, which is still unread."""
        self.n_rows_read = 0
        self._source = source
        self._start = start
        self._spec = spec
        self._most_rows = most_rows
        self._n_least_bytes = _MIN_PADDING_PROBE_BYTES * has_padding
        self._n_overdue_rows = 0

    def beginning(self) -> ArraySource:
        """The first rows, which are left unread."""
        n_bytes = PROBE_BYTES
        if self._most_rows is not None:
            n_bytes = min(n_bytes, self._most_rows * row_bytes(self._spec))
        head = self._source.peek_live(self._start + n_bytes, more_than=self._start + self._n_least_bytes - 1)
        n_rows = (len(head) - self._start) // row_bytes(self._spec)
        if len(head) < self._start + n_bytes and not self._source.ended:
            self._n_overdue_rows = n_rows
        probe = Source(io.BytesIO(head))
        probe.seek(self._start)
        return array_at(probe, replace(self._spec, shape=(n_rows, *self._spec.shape[1:])), AUDIO)

    def whole(self, *, may_be_bitstream: bool) -> ArraySource:
        """All the rows, once the source stands at the first."""
        array = array_at(self._source, self._spec, AUDIO, most_rows=self._most_rows)
        scanner = Scanner(self._spec)

        def read(region: Region) -> np.ndarray:
            rows = region[0]
            if rows.start < self._n_overdue_rows:  # They have waited long enough for the rest of their frame.
                rows = slice(rows.start, min(rows.stop, self._n_overdue_rows))
            values = array.read((rows, *region[1:]))
            self.n_rows_read = rows.start + len(values)
            if not may_be_bitstream and (name := scanner.find(values)):
                raise InputError(
                    f"part way through, its samples hold {name}, which any error would turn to noise; "
                    "compress it from a file, or with --lossless"
                )
            return values

        return replace(array, read=read)
