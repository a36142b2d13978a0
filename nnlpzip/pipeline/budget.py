"""Shares the budget of the `bits` target among a file's frames, so that the whole file keeps to it."""

import math
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from nnlpzip.codec.bitstream.wire import varint_bytes
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, OverBudget
from nnlpzip.container.accuracy import Accuracy, Terms
from nnlpzip.container.bodies import pack_frame_head
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.records import TYPE_BITS, sealed_bytes
from nnlpzip.container.tiling import Place
from nnlpzip.errors import ArgumentError
from nnlpzip.limits import MAX_RECORD_BYTES
from nnlpzip.pipeline import coders
from nnlpzip.pipeline.allotment import Allotment, RunningAllotment
from nnlpzip.pipeline.writer import CodedFrame, Piece
from nnlpzip.system.parallel import Job, Workers, run_in_order

GOOD_USE = 0.972  # A round that fills this much of the budget is the last.
MAX_ROUNDS = 8
PIPE_USE = 0.99  # What follows the samples on a pipe is not known in time, so a little is kept back for it.
PIPE_FAVOUR = 0.005  # Half of what is kept back may go to small arrays.
PIPE_LAG = 3  # A frame on a pipe learns what those this far back left over: fixed, so that threads change nothing.
INDEX_BYTES = 28  # At most, for an index with no entries.
ENTRY_BYTES = 24  # At most, for a record's entry in the index and its longer numbers.
EDGE_RECORDS = 3  # Room for those that open and close a member.
MAX_REPAYMENT = 0.75  # The most of its share that a frame gives up to pay for other records.
ROUNDING_BYTES = 1e-6  # Keeps a whole number of bytes from being rounded down by one.
EXACT_EXTRA_BYTES = 4096  # With twice a frame's own size, this is enough to store any frame.
MIN_RETRY_BYTES = 16
SPOOL_MEMORY_BYTES = 1 << 26


class BudgetError(ArgumentError):
    """The budget is too small for this file, though it may suit others."""


@dataclass(slots=True)
class _Account:
    """What one frame was given, and what it took. Sizes include the record's envelope, and its entry."""

    claim: float  # Its share, weighed against those of the other arrays.
    allowed: float
    entry_bytes: int  # On a pipe, where each frame pays for its own entry in the index.
    n_bytes: int = 0
    flexible: bool = False  # It would take more if allowed, or less if need be.
    coded: threading.Event = field(default_factory=threading.Event)


class Ledger:
    """The accounts of one pass over a file."""

    def __init__(
        self,
        fixed_bytes: int,
        *,
        indexed: bool,
        allotment: Allotment | None = None,
        scale: float | None = None,
        pipe: bool = False,
    ) -> None:
        """`fixed_bytes` are spent outside the parts. With `scale`, each frame gets that much of its claim. Without,
        the frames of one array, or of a pipe, pay for the other records as those become known."""
        self.credit = 0.0  # The bytes that the samples so far have earned.
        self._exact_credit = 0.0  # Coordinates and the like earn no bytes, unless the file has no other samples.
        self._fixed_bytes = fixed_bytes
        self._indexed = indexed
        self._allotment = allotment or Allotment()
        self._running = RunningAllotment()
        self._scale = scale
        self._pipe = pipe
        self._n_records = EDGE_RECORDS
        self._debt = float(fixed_bytes)  # Spent, and not yet paid for by any frame.
        if indexed:
            self._debt += INDEX_BYTES + EDGE_RECORDS * ENTRY_BYTES
        self._binding = False  # Whether the file holds any array that the budget applies to.
        self._accounts: list[_Account] = []
        self._uncoded: deque[_Account] = deque()

    def charge(self, n_body_bytes: int, *, empty_array: bool = False) -> None:
        """Count a record that holds no samples."""
        self._n_records += 1
        if empty_array:
            self._binding = True
        n_bytes = sealed_bytes(n_body_bytes)
        self._fixed_bytes += n_bytes
        self._debt += n_bytes + ENTRY_BYTES if self._indexed else n_bytes

    def coder(self, frame: Frame, place: Place, *, may_be_last: bool) -> Callable[[], EncodedFrame]:
        """What codes the next frame. Arrays that were given another target stand outside the budget.

        On a pipe, a frame that `may_be_last` waits for all the earlier ones, to spend what they have left over.
        """
        if frame.settings.target.metric != "bits":
            return partial(coders.encode_frame, frame)
        self._n_records += 1
        if not place.alone and not self._indexed:
            self._indexed = True
            self._debt += INDEX_BYTES + self._n_records * ENTRY_BYTES
        share = frame.settings.target.value * frame.values.size / 8
        self._binding = True
        if frame.traits.exact:
            self._exact_credit += share
            share = 0.0
        self.credit += share
        size = _shared_size(frame, place.spec)
        claim = share * self._allotment.factor(frame.settings.target, size) if size else share
        allowed = self._allow(claim, 1 if may_be_last else PIPE_LAG)
        if self._pipe and size and not place.number:
            allowed += self._running.extra_bytes(size, PIPE_FAVOUR * self.credit)
        account = _Account(claim, allowed, self._entry_bytes(place) if self._pipe else 0)
        self._accounts.append(account)
        if self._pipe:
            self._uncoded.append(account)
        head = pack_frame_head(place, Accuracy(0, 0, Terms(frame.settings.target, frame.kind)))
        return partial(self._code, frame, account, len(head))

    @property
    def n_bytes(self) -> int:
        """At most what the file takes, once every frame is coded."""
        for account in self._uncoded:
            account.coded.wait()
        n_entries = self._n_records - (len(self._accounts) if self._pipe else 0)
        return self._other_bytes(n_entries) + sum(account.n_bytes for account in self._accounts)

    @property
    def holds(self) -> bool:
        return self.n_bytes <= (self.credit or self._exact_credit) or not self._binding

    def better_scale(self) -> float | None:
        """The scale at which the flexible frames would fill what the others leave; None if there are none."""
        flexible = [account for account in self._accounts if account.flexible]
        if not flexible:
            return None
        taken = sum(account.n_bytes for account in flexible)
        room = math.floor(self.credit) - (self.n_bytes - taken)
        return max(room, 0) / sum(account.claim for account in flexible)

    def refusal(self) -> BudgetError:
        n_allowed = math.floor(self.credit or self._exact_credit)
        return BudgetError(
            f"bits allows {n_allowed:,} bytes, but headers and what must stay exact take about "
            f"{self.n_bytes:,}; allow more bits or name another target"
        )

    def _other_bytes(self, n_entries: int) -> int:
        """At most, for all but the frames. Even without an index, late records have longer numbers."""
        if self._indexed:
            return self._fixed_bytes + INDEX_BYTES + n_entries * ENTRY_BYTES
        return self._fixed_bytes + n_entries * (varint_bytes(n_entries) - 1)

    def _entry_bytes(self, place: Place) -> int:
        """At most, for the frame's entry in the index and the longer form of its record's number."""
        numbers = (MAX_RECORD_BYTES << TYPE_BITS, place.number, place.first_row, self._n_records)
        return sum(map(varint_bytes, numbers)) - 1

    def _allow(self, share: float, lag: int) -> float:
        """What a frame may take: its share, less what it pays of the debt."""
        if self._scale is None and self._allotment.n_arrays > 1:
            # All pay alike for the header, so that the first arrays are not starved by it.
            other_bytes = self._other_bytes(self._n_records + self._allotment.n_arrays)
            self._scale = max(1 - other_bytes / self._allotment.credit, 0)
        if self._scale is not None:
            return share * self._scale
        if self._pipe:
            share *= PIPE_USE
            while len(self._uncoded) >= lag:
                earlier = self._uncoded.popleft()
                earlier.coded.wait()
                self._debt += earlier.n_bytes - earlier.allowed
        paid = min(self._debt, MAX_REPAYMENT * share)
        self._debt -= paid
        return share - paid

    def _code(self, frame: Frame, account: _Account, head_bytes: int) -> EncodedFrame:
        try:
            allowed = math.floor(account.allowed + ROUNDING_BYTES) - account.entry_bytes
            envelope_bytes = sealed_bytes(max(allowed, 0)) - allowed
            budget = allowed - envelope_bytes - head_bytes
            encoded = _code_within(frame, budget)
            exact = encoded.quality.exact
            account.n_bytes = sealed_bytes(head_bytes + len(encoded.payload)) + account.entry_bytes
            account.flexible = not exact and len(encoded.payload) <= budget and account.claim > 0
            return encoded
        finally:
            account.coded.set()


def _shared_size(frame: Frame, spec: ArraySpec) -> int:
    """The size by which an array shares the budget with others. 0 if it takes no part, or its size is unknown."""
    if frame.traits.exact or frame.traits.excerpt:
        return 0
    return math.prod(size or 0 for size in spec.shape)


def _code_within(frame: Frame, budget: int) -> EncodedFrame:
    """Code within the budget, or within the least more that will do: a sliver at an array's edge cannot pay for
    its own header, and the other frames make up for it."""
    enough = 2 * frame.values.nbytes + EXACT_EXTRA_BYTES
    budget = enough if frame.traits.exact else min(max(budget, 1), enough)
    while True:
        try:
            return coders.encode_frame(replace(frame, budget_bytes=budget))
        except OverBudget:
            if budget >= enough:
                raise
            budget = max(2 * budget, MIN_RETRY_BYTES)


def fit_budget(
    make_jobs: Callable[[Ledger], Iterable[Job[Piece] | Piece]],
    workers: Workers,
    fixed_bytes: int,
    *,
    indexed: bool,
    allotment: Allotment | None = None,
) -> Iterator[Piece]:
    """Code a file that can be read again, until it fits its budget and nearly fills it. One round mostly does."""
    best: _Spool | None = None
    best_bytes = 0
    scale = None
    for _ in range(MAX_ROUNDS):
        ledger = Ledger(fixed_bytes, indexed=indexed, allotment=allotment, scale=scale)
        spool = _Spool(run_in_order(make_jobs(ledger), workers))
        if ledger.holds:
            if best and ledger.n_bytes <= best_bytes:
                break
            best = spool
            best_bytes = ledger.n_bytes
            if ledger.n_bytes >= GOOD_USE * ledger.credit:
                break
        previous = scale
        scale = ledger.better_scale()
        if scale is None and not ledger.holds and previous is None:
            scale = 0.0  # Frames that came out exact may still shrink.
        if scale is None or scale == previous:
            break
    if best is None:
        raise ledger.refusal()
    return best.pieces()


class _Spool:
    """Holds the pieces of a round until it is known to be the one to keep; on disk, if they are large."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._file = tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES)  # noqa: SIM115 (closed with this object)
        self._pieces: list[tuple[CodedFrame | None, int, int]] = []
        for piece in pieces:
            if isinstance(piece, CodedFrame):
                n_bytes = self._file.write(piece.payload)
                n_remainder_bytes = self._file.write(piece.remainder)
                self._pieces.append((replace(piece, payload=b"", remainder=b""), n_bytes, n_remainder_bytes))
            elif isinstance(piece, bytes):
                self._pieces.append((None, self._file.write(piece), 0))

    def __del__(self) -> None:
        self._file.close()

    def pieces(self) -> Iterator[Piece]:
        self._file.seek(0)
        for frame, n_bytes, n_remainder_bytes in self._pieces:
            data = self._file.read(n_bytes)
            yield replace(frame, payload=data, remainder=self._file.read(n_remainder_bytes)) if frame else data
