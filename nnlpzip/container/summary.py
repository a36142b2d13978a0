"""What reports and `info` say about a member, gathered as its records go by."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from nnlpzip.arrays import Rule
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart
from nnlpzip.container.formats import ALWAYS_VERBATIM
from nnlpzip.container.parts import ArraySpec, region_shape
from nnlpzip.container.records import VERSION
from nnlpzip.container.tiling import Place


@dataclass(slots=True)
class ArraySummary:
    spec: ArraySpec
    shape: tuple[int, ...] = ()  # With the length reached, if it was unknown.
    accuracy: Accuracy | None = None  # None: exact.
    n_frames: int = 0
    n_bytes: int = 0
    n_values: int = 0
    plans: Counter[str] | None = None
    bytes_by_rule: Counter[Rule] = field(default_factory=Counter)  # Of the frames whose size each rule set.

    @property
    def is_complete(self) -> bool:
        return not self.spec.open_ended and self.n_values == math.prod(self.shape)

    @property
    def n_sample_bytes(self) -> int:
        return self.n_values * (self.spec.sample_bytes or self.spec.dtype.itemsize)


@dataclass(slots=True)
class MemberSummary:
    start: MemberStart
    end: MemberEnd | None = None
    arrays: list[ArraySummary] = field(default_factory=list)
    n_bytes: int = 0
    version: int = VERSION

    def add_frame(self, place: Place, accuracy: Accuracy | None, rule: Rule, n_bytes: int) -> ArraySummary:
        if place.number == 0 or not self.arrays:
            self.arrays.append(ArraySummary(place.spec))
        array = self.arrays[-1]
        array.shape = place.shape_so_far
        array.accuracy = accuracy  # Each frame records that of the array so far.
        array.n_frames += 1
        array.n_bytes += n_bytes
        array.bytes_by_rule[rule] += n_bytes
        array.n_values += math.prod(region_shape(place.region))
        return array

    @property
    def ending(self) -> Ending:
        return self.end.ending if self.end else Ending.WHOLE

    @property
    def n_original_bytes(self) -> int:
        if self.end and self.end.original:
            return self.end.original[0]
        return sum(array.n_sample_bytes for array in self.arrays)

    @property
    def is_verbatim(self) -> bool:
        """Whether it is known to restore to the very bytes of the file that was compressed."""
        if self.accuracy is not None:
            return False
        return self.start.format in ALWAYS_VERBATIM or (self.end is not None and self.end.verbatim)

    @property
    def accuracy(self) -> Accuracy | None:
        return worst([array.accuracy for array in self.arrays])


def bytes_by_rule(arrays: Iterable[ArraySummary]) -> Counter[Rule]:
    total = Counter[Rule]()
    for array in arrays:
        total.update(array.bytes_by_rule)
    return total


def worst(accuracies: list[Accuracy | None]) -> Accuracy | None:
    """The lowest SNR, the largest error and the first terms; None if all are exact."""
    lossy = [accuracy for accuracy in accuracies if accuracy]
    if not lossy:
        return None
    snr_db = min(accuracy.snr_db for accuracy in lossy)
    return Accuracy(snr_db, max(accuracy.max_error for accuracy in lossy), lossy[0].terms)
