"""Writes coded pieces as the records of one stream, in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nnlpzip.arrays import Rule
from nnlpzip.codec.encoder.frame import Quality
from nnlpzip.container.accuracy import Accuracy, Terms
from nnlpzip.container.bodies import DELTA, Ending, MemberEnd, MemberStart, pack_frame_head
from nnlpzip.container.index import IndexBuilder
from nnlpzip.container.records import Type, seal
from nnlpzip.container.rules import step_marker, with_rule
from nnlpzip.container.shared import Link, pack_shared
from nnlpzip.container.sidecar import seal_twin
from nnlpzip.container.summary import MemberSummary
from nnlpzip.container.tiling import Place
from nnlpzip.limits import MAX_MODEL_BYTES, MAX_RECORD_BYTES, check_limit
from nnlpzip.system.streams import Sink


@dataclass(slots=True, eq=False)  # Compared by identity, so that it can be a key.
class SharedPiece:
    """Comes before the members that use it, together with the others of their group."""

    contents: bytes
    n_users: int = 0


@dataclass(slots=True)
class CodedDelta:
    """Bytes, by how they differ from shared ones."""

    shared: SharedPiece
    delta: bytes


@dataclass(slots=True)
class CodedFrame:
    place: Place
    payload: bytes
    quality: Quality
    terms: Terms | None = None  # Of its array. Only a lossy one needs them.
    rule: Rule = Rule.TARGET
    remainder: bytes = b""  # For a sidecar. Empty if the payload is exact.
    shared: SharedPiece | None = None  # If it is a step of that. The payload then says which, and mends it.


@dataclass(frozen=True)
class LosslessBody:
    """For a sidecar: the body that `lossless` would have given the next record."""

    body: bytes


# Bytes are packed already.
Piece = SharedPiece | MemberStart | bytes | CodedDelta | CodedFrame | MemberEnd | LosslessBody


class _Written(NamedTuple):
    offset: int
    number: int
    n_bytes: int


class StreamWriter:
    """Takes `MemberStart`, parts and `MemberEnd` for each member; or, for a bare array, only its frames."""

    def __init__(
        self,
        write: Callable[[bytes], object],
        model: bytes | None = None,
        *,
        sidecar: Sink | None = None,
        origin: int = 0,
    ) -> None:
        """`origin` is the size of the archive that the stream is appended to."""
        check_limit("the model's size in bytes", len(model or b""), MAX_MODEL_BYTES)
        self.n_bytes = 0
        self.summary = MemberSummary(MemberStart())  # Of the member being written, or the last.
        self._write = write
        self._sidecar = sidecar
        self._amendment = b""  # For the twin of the next record.
        self._origin = origin
        self._model = model
        self._n_records = 0
        self._n_members = 0
        self._index = IndexBuilder()
        self._needs_index = False
        self._quality = Quality()  # Of the current array so far, which is what each frame records.
        self._shared: dict[SharedPiece, _Written] = {}  # Those of the current group.
        self._group_end = 0  # The offset after the last of them.

    def write(self, piece: Piece, *, final: bool = False) -> None:
        """Write one piece. After the `final` one, the stream is closed."""
        if self._model and not self._n_records:
            self._record(Type.MODEL, self._model)
        if isinstance(piece, CodedFrame):
            self._write_frame(piece, final)
        elif isinstance(piece, LosslessBody):
            self._amendment = piece.body
        elif isinstance(piece, MemberStart):
            self._n_members += 1
            if piece.path:
                self._needs_index = True
            self.summary = MemberSummary(piece)
            self._record(Type.MEMBER, piece.pack())
        elif isinstance(piece, MemberEnd):
            self.summary.end = piece
            if piece.ending == Ending.ABANDONED:
                self._amendment = b""  # It was meant for a record that never came.
            self._record(Type.END, piece.pack(), final=final)
        elif isinstance(piece, SharedPiece):
            self._write_shared(piece)
        elif isinstance(piece, CodedDelta):
            self._record(Type.BYTES, DELTA, self._link_to(piece.shared), piece.delta)
        else:
            self._record(Type.BYTES, piece)
        if final and self._needs_index:
            self.close_with_index()

    def close_with_index(self) -> None:
        body = self._index.pack(self._origin + self.n_bytes)
        check_limit("the size of the index in bytes", len(body), MAX_RECORD_BYTES)
        self.n_bytes += self._emit(Type.INDEX, body, last=True)

    def _write_frame(self, frame: CodedFrame, final: bool) -> None:
        place = frame.place
        if not place.alone:
            self._needs_index = True
        quality = self._quality + frame.quality if place.number else frame.quality
        self._quality = quality
        accuracy = None if quality.exact else Accuracy(quality.snr_db, quality.max_error, frame.terms)
        head = pack_frame_head(place, accuracy)
        if frame.shared:
            payload = step_marker(frame.rule) + self._link_to(frame.shared) + frame.payload
        else:
            payload = with_rule(frame.payload, frame.rule)
        self._amendment = frame.remainder
        n_bytes = self._record(Type.SAMPLES, head, payload, final=final, tile=(place.number, place.first_row))
        if frame.shared:
            n_bytes += self._shared[frame.shared].n_bytes // frame.shared.n_users
        self.summary.add_frame(place, accuracy, frame.rule, n_bytes)

    def _write_shared(self, piece: SharedPiece) -> None:
        offset, number = self.n_bytes, self._n_records
        if offset != self._group_end:
            self._shared.clear()
        self.summary = MemberSummary(MemberStart())  # The member before has no part in it.
        n_bytes = self._record(Type.SHARED, pack_shared(piece.n_users, piece.contents))
        self._shared[piece] = _Written(offset, number, n_bytes)
        self._group_end = self.n_bytes

    def _link_to(self, piece: SharedPiece) -> bytes:
        """From the record that is written next."""
        written = self._shared[piece]
        return Link(self.n_bytes - written.offset, self._n_records - written.number).pack()

    def _record(self, type: Type, *body: bytes | bytearray, final: bool = False, tile: tuple[int, ...] = ()) -> int:
        n_bytes = self._emit(type, *body, last=final and not self._needs_index)
        self._index.add(type, n_bytes, tile)
        self._n_records += 1
        self.n_bytes += n_bytes
        self.summary.n_bytes += n_bytes
        return n_bytes

    def _emit(self, type: Type, *body: bytes | bytearray, last: bool) -> int:
        member = max(self._n_members - 1, 0)
        record = seal(type, member, self._n_records, *body, last=last)
        if self._sidecar:
            self._sidecar.write(seal_twin(record, member, self._n_records, self._amendment, last=last))
        self._amendment = b""
        self._write(record)
        return len(record)
