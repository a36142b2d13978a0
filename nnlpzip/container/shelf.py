"""Keeps the shared records that members refer to, so that each is read and decoded once."""

import math
import threading
import weakref
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.codec.bitstream.mends import mended
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.container import payloads
from nnlpzip.container.bodies import as_raw_body, is_delta, unpack_bytes, unpack_delta
from nnlpzip.container.records import Naming, Record, Type, label, read_record_at, unskimmed
from nnlpzip.container.shared import SHARED_RECORD_BYTES, Link, SharedBody
from nnlpzip.errors import CorruptError, LimitError
from nnlpzip.limits import MAX_SHARED_BYTES, check_limit
from nnlpzip.system.forks import delaying_forks
from nnlpzip.system.streams import Source


class _Decoding:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.values: np.ndarray | None = None


# By a record's body and the model. Members that are opened one by one then share the time and the memory.
_DECODINGS: "weakref.WeakValueDictionary[tuple[bytes, bytes | None], _Decoding]" = weakref.WeakValueDictionary()


class SharedRecord:
    """Any thread may ask for its contents."""

    def __init__(self, record: Record) -> None:
        with Naming(record):
            if record.type != Type.SHARED or record.version < 2:
                raise CorruptError("it should be a shared one")
            self.body = SharedBody.read(Reader(record.body))
        self.record = record
        self.n_held_bytes = SHARED_RECORD_BYTES + max(self.body.n_unpacked_bytes, record.n_bytes)
        self.share = record.n_bytes // self.body.n_users  # What reports charge to each record that uses it.
        self._bytes: bytes | None = None
        self._decoding: _Decoding | None = None

    @property
    def n_values_to_decode(self) -> int:
        return math.prod(self.body.shape) if self._decoding is None else 0

    def unpacked(self) -> bytes:
        if self.body.dtype is not None:
            raise CorruptError("it refers to values, not to bytes")
        if self._bytes is None:
            with Naming(self.record):
                self._bytes = unpack_bytes(self.body.payload)
        return self._bytes

    def values(self, dtype: np.dtype, model: bytes | None) -> np.ndarray:
        """Flat, and never to be written to."""
        if self.body.dtype is None or self.body.dtype != dtype:
            raise CorruptError("it refers to values of another type")
        if self._decoding is None:
            import hashlib

            self._decoding = _DECODINGS.setdefault((hashlib.sha256(self.record.body).digest(), model), _Decoding())
        decoding = self._decoding
        with decoding.lock, Naming(self.record):
            if decoding.values is None:
                decoding.values = payloads.decode_frame(self.body.payload, self.body.shape, dtype, model).reshape(-1)
            return decoding.values


@dataclass(slots=True)
class Step:
    """A frame's part of a shared record."""

    user: Record
    link: Link
    number: int
    _shared: SharedRecord | None = None
    _error: CorruptError | LimitError | None = None

    @classmethod
    def read(cls, reader: Reader, user: Record) -> "Step":
        return cls(user, Link.read(reader), reader.varint())

    def fetch(self) -> int:
        """Read the shared record, on the thread that reads the source. Returns how many values wait to be decoded."""
        if self._shared is None and self._error is None:
            try:
                self._shared = self._find(whole=True)
            except (CorruptError, LimitError) as error:
                self._error = error  # It concerns only this frame, so it waits until that is decoded.
        return self._shared.n_values_to_decode if self._shared else 0

    def decode(self, shape: tuple[int, ...], dtype: np.dtype, mends: memoryview, model: bytes | None) -> np.ndarray:
        self.fetch()
        if self._error:
            raise self._error
        assert self._shared is not None
        values = self._shared.values(dtype, model)
        size = math.prod(shape)
        if values.size % size or self.number >= values.size // size:
            raise CorruptError("it refers to a step that its shared record lacks")
        return mended(values[self.number * size : (self.number + 1) * size].reshape(shape), mends)

    def head(self) -> SharedRecord:
        """The shared record, of which only the start may have been read."""
        return self._shared or self._find(whole=False)

    def share(self) -> int:
        """Of the shared record's size."""
        with Naming(self.user):
            return self.head().share

    def _find(self, *, whole: bool) -> SharedRecord:
        assert self.user.shelf is not None
        return self.user.shelf.find(self.user, self.link, whole=whole)


class Shelf:
    """On a pipe it holds the group being read. In a file, it reads what it lacks and drops what was least used."""

    def __init__(self, source: Source, *, threaded: bool = False) -> None:
        """If `threaded`, any thread may use it, since nothing reads through the source itself."""
        self._source = source
        self._threaded = threaded
        self._lock = threading.Lock()
        self._records: dict[int, SharedRecord] = {}  # By offset, and in the order of their last use.
        self._n_bytes = 0
        self._group_end = -1  # The offset after the last shared record that went by.

    def meet(self, record: Record) -> None:
        """For a shared record that goes by. The first of a group displaces the group before."""
        if record.offset != self._group_end:
            self._records.clear()
            self._n_bytes = 0
        self._group_end = record.offset + record.n_bytes
        try:
            shared = SharedRecord(record)
        except CorruptError:
            if not record.skimmed:
                raise
            shared = self._read(record.offset, record.number)  # A long head, or damage.
        with Naming(record):
            check_limit("what a group shares, in bytes", self._n_bytes + shared.n_held_bytes, MAX_SHARED_BYTES)
        self._put(shared)

    def resolved(self, record: Record) -> Record:
        """A frame that can find its shared record, or bytes that no longer need theirs."""
        record.shelf = self
        if record.type != Type.BYTES or record.version < 2 or not is_delta(record.body):
            return record
        if record.skimmed:
            record = unskimmed(record, self._source)
        with Naming(record):
            reader = Reader(record.body[1:])
            shared = self.find(record, Link.read(reader))
            body = as_raw_body(unpack_delta(reader.rest(), shared.unpacked()))
        return replace(record, body=body, shared_bytes=shared.share)

    def find(self, user: Record, link: Link, *, whole: bool = True) -> SharedRecord:
        offset = user.offset - link.n_bytes
        number = user.number - link.n_records
        if min(offset, number, link.n_records - 1) < 0:
            raise CorruptError("its shared record lies outside the stream")
        with delaying_forks(), self._lock:
            shared = self._records.get(offset)
            if shared is None or (whole and shared.record.skimmed):
                shared = self._read(offset, number)
            self._put(shared)
        if shared.record.number != number:
            raise CorruptError(f"it needs {label(number, offset)}, which is missing")
        return shared

    def _read(self, offset: int, number: int) -> SharedRecord:
        if self._source.size is None:
            raise CorruptError(f"it needs {label(number, offset)}, which is no shared record of its group")
        if not self._threaded:
            return SharedRecord(read_record_at(self._source, offset, number))
        with self._source.cursor() as cursor:
            return SharedRecord(read_record_at(cursor, offset, number))

    def _put(self, shared: SharedRecord) -> None:
        self._drop(shared.record.offset)
        while self._records and self._n_bytes + shared.n_held_bytes > MAX_SHARED_BYTES:
            self._drop(next(iter(self._records)))
        self._records[shared.record.offset] = shared
        self._n_bytes += shared.n_held_bytes

    def _drop(self, offset: int) -> None:
        if dropped := self._records.pop(offset, None):
            self._n_bytes -= dropped.n_held_bytes
