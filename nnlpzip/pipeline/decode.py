"""Decodes a stream front to back, into members and their parts."""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart, unpack_bytes, unpacked_size
from nnlpzip.container.items import Item, StoredFrame, parse_items
from nnlpzip.container.parts import DecodedArray, DecodedPart, Region, region_shape
from nnlpzip.container.records import Naming, Record, read_records
from nnlpzip.container.summary import MemberSummary
from nnlpzip.system.parallel import ONE_THREAD, Job, Workers, run_in_order
from nnlpzip.system.streams import Source


class Abandoned(Exception):
    """The member being read was given up by the encoder. An archive may hold it again, stored exactly."""


@dataclass(slots=True)
class _Decoded:
    item: Item
    value: np.ndarray | bytes | None = None


class Member:
    """One file of a stream. Its parts can be read once, and only until the next member is asked for."""

    def __init__(self, start: Item, rest: Iterator[_Decoded]) -> None:
        assert isinstance(start.content, MemberStart)
        self.start = start.content
        self.format = self.start.format
        self.summary = MemberSummary(self.start, n_bytes=start.n_bytes)
        self.parts = self._parts()
        self._rest = rest
        self._ahead: _Decoded | None = None

    def finish(self) -> MemberSummary:
        """Read whatever is left of it."""
        while self.summary.end is None:
            self._take()
        return self.summary

    def _peek(self) -> _Decoded:
        if self._ahead is None:
            self._ahead = next(self._rest)
        return self._ahead

    def _take(self) -> _Decoded:
        decoded = self._peek()
        self._ahead = None
        content = decoded.item.content
        self.summary.n_bytes += decoded.item.n_bytes
        if isinstance(content, StoredFrame):
            self.summary.add_frame(content.place, content.accuracy, content.rule, decoded.item.n_bytes)
        elif isinstance(content, MemberEnd):
            self.summary.end = content
        return decoded

    def _next_frame(self) -> StoredFrame | None:
        content = self._peek().item.content
        if isinstance(content, MemberEnd) and content.ending == Ending.ABANDONED:
            self._take()
            raise Abandoned
        return content if isinstance(content, StoredFrame) else None

    def _parts(self) -> Iterator[DecodedPart]:
        while self.summary.end is None:
            if frame := self._next_frame():
                slabs = self._slabs(frame)
                unowned = (slab for slab in slabs)  # Closing this leaves `slabs` open.
                yield DecodedArray(frame.place.spec, unowned, partial(self._accuracy_of, len(self.summary.arrays)))
                for _ in slabs:
                    pass
            elif isinstance(value := self._take().value, bytes):
                yield value

    def _accuracy_of(self, number: int) -> Accuracy | None:
        return self.summary.arrays[number].accuracy if number < len(self.summary.arrays) else None

    def _slabs(self, frame: StoredFrame | None) -> Iterator[tuple[Region, np.ndarray]]:
        while frame:
            place = frame.place
            if place.spec.empty:
                self._take()
                return
            yield place.slab, self._assemble(frame).view(place.spec.dtype)
            if self.summary.arrays[-1].is_complete:  # On a live pipe, looking further would mean waiting.
                return
            frame = self._next_frame()
            if frame and frame.place.number <= place.number:
                return

    def _assemble(self, frame: StoredFrame | None) -> np.ndarray:
        assert frame is not None
        region = frame.place.slab
        order = "F" if frame.place.spec.fortran else "C"
        slab = None
        while frame:
            values = self._take().value
            assert isinstance(values, np.ndarray)
            if frame.place.region == region:
                return np.asarray(values, order=order)  # type: ignore[call-overload,no-any-return]
            if slab is None:
                slab = np.empty(region_shape(region), values.dtype, order)  # type: ignore[call-overload]
            slab[frame.place.within(region)] = values
            frame = None if frame.place.ends_slab else self._next_frame()
        assert slab is not None
        return slab  # type: ignore[no-any-return]


def read_members(source: Source, workers: Workers = ONE_THREAD) -> Generator[Member, None, None]:
    return decode_members(parse_items(read_records(source), source), workers)


def decode_members(items: Iterable[Item], workers: Workers) -> Generator[Member, None, None]:
    """Frames are decoded ahead on the threads, across members too."""
    decoded = run_in_order(map(_job, items), workers)
    try:
        for start in decoded:
            member = Member(start.item, decoded)
            yield member
            member.finish()
    finally:
        decoded.close()


def _job(item: Item) -> Job[_Decoded] | _Decoded:
    content = item.content
    if isinstance(content, StoredFrame):
        n_shared_values = content.step.fetch() if content.step else 0
        return Job(lambda: _Decoded(item, content.decode()), max(math.prod(content.place.tile), n_shared_values))
    if isinstance(content, Record):
        with Naming(content):
            return Job(partial(_unpack, item, content), unpacked_size(content.body) // 4)
    return _Decoded(item)


def _unpack(item: Item, record: Record) -> _Decoded:
    with Naming(record):
        return _Decoded(item, unpack_bytes(record.body))
