"""Lets the like bytes of like files, their headers above all, share a dictionary: the first file's."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial

from nnlpzip.container.bodies import delta_packer, pack_bytes
from nnlpzip.container.shared import pack_shared_bytes
from nnlpzip.pipeline.sharing.held import HeldArray, HeldBytes
from nnlpzip.pipeline.sharing.prices import LINK_BYTES, pays, size_of
from nnlpzip.pipeline.writer import CodedDelta, SharedPiece
from nnlpzip.system.parallel import Job

MIN_SHARED_BYTES = 2 * LINK_BYTES  # Fewer could save next to nothing.
MAX_FAILED_TRIES = 4  # If so many differ from the first, the rest would only take time.
CLEAR_SHARE = (
    0.5  # A delta below this share of the dictionary's packed size is taken without a trial of the part alone.
)


def header_jobs(files: Iterable[Sequence[object]]) -> Iterator[Job[None]]:
    """Like parts have the same place in files whose arrays have the same names. The jobs set their `coded`."""
    alike: dict[Hashable, list[HeldBytes]] = defaultdict(list)
    for parts in files:
        names = frozenset(part.source.spec.name for part in parts if isinstance(part, HeldArray))
        for number, part in enumerate(part for part in parts if isinstance(part, HeldBytes)):
            if len(part.data) >= MIN_SHARED_BYTES:
                alike[names, number].append(part)
    for run in alike.values():
        if len(run) > 1:
            yield Job(partial(_share, run), len(run[0].data) // 4)


def _share(parts: list[HeldBytes]) -> None:
    first, *others = parts
    effort = first.recipe.settings.effort
    packed = pack_bytes(first.data, effort)
    first.coded = packed
    pack_delta = delta_packer(first.data, effort)
    deltas = {first: b""}
    n_bytes_alone = len(packed)
    for number, part in enumerate(others, 1):
        delta = pack_delta(part.data)
        if LINK_BYTES + len(delta) > CLEAR_SHARE * len(packed) and delta:
            part.coded = pack_bytes(part.data, effort)
        n_bytes = len(part.coded) if isinstance(part.coded, bytes) else len(packed)
        if pays(LINK_BYTES + len(delta), n_bytes):
            deltas[part] = delta
            n_bytes_alone += n_bytes
        elif len(deltas) == 1 and number >= MAX_FAILED_TRIES:
            return
    shared = SharedPiece(pack_shared_bytes(packed))
    coded = {part: CodedDelta(shared, delta) for part, delta in deltas.items()}
    if pays(size_of(coded.values()), n_bytes_alone):
        for part, piece in coded.items():
            part.coded = piece
