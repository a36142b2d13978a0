"""A group: files that are held together, so that what they have in common is coded once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from nnlpzip.container.parts import region_shape
from nnlpzip.container.shared import pack_shared_values, pack_step
from nnlpzip.pipeline.sharing.headers import header_jobs
from nnlpzip.pipeline.sharing.held import DistinctArrays, HeldArray, HeldBytes
from nnlpzip.pipeline.sharing.likeness import runs_of
from nnlpzip.pipeline.sharing.prices import pays, size_of
from nnlpzip.pipeline.sharing.runs import ArrayRun
from nnlpzip.pipeline.writer import CodedDelta, CodedFrame, SharedPiece
from nnlpzip.system.parallel import Job, Workers, run_in_order

# These bound the memory, the time of `--only` and the reach of damage. docs/archives.md states them.
MAX_GROUP_FILES = 32
MAX_GROUP_BYTES = 1 << 27  # It takes the place of the two slabs that a large file needs.
MAX_FILE_BYTES = MAX_GROUP_BYTES // 2

HeldFile = list[Any]  # The work for one member, with held parts in place of some of it.


class FileGroup:
    def __init__(self) -> None:
        self._files: list[HeldFile] = []
        self._distinct = DistinctArrays()
        self._n_bytes = 0

    def has_room_for(self, file: HeldFile) -> bool:
        return len(self._files) < MAX_GROUP_FILES and self._n_bytes + self._n_new_bytes(file) <= MAX_GROUP_BYTES

    def add(self, file: HeldFile) -> None:
        """In the list, each array that the group has already gives way to that one."""
        self._n_bytes += self._n_new_bytes(file)
        file[:] = [self._distinct.add(part) if isinstance(part, HeldArray) else part for part in file]
        self._files.append(file)

    def share(self, workers: Workers) -> list[SharedPiece]:
        """Codes the parts that may gain by it. The pieces must be written before the files that use them."""
        arrays = self._distinct.arrays
        runs = [ArrayRun(steps) for steps in runs_of(arrays)]
        probes = [probe for run in runs for probe in run.probes]
        _run(chain(*(run.series_jobs() for run in runs), header_jobs(self._files)), probes, workers)
        _run((), [array for run in runs for array in run.in_doubt()], workers)
        for run in runs:
            run.settle()
        repeated = [array for array in arrays if array.n_users > 1]
        _run((), repeated, workers)
        for array in repeated:
            array.coded = [_repeated(frame, array.n_users) for frame in array.coded or ()]
        return self._counted_pieces()

    def forget_coding(self) -> None:
        for part in chain(*self._files):
            if isinstance(part, HeldArray | HeldBytes):
                part.coded = None

    def _n_new_bytes(self, file: HeldFile) -> int:
        n_bytes = 0
        for part in file:
            if isinstance(part, HeldBytes) or (isinstance(part, HeldArray) and not self._distinct.find(part)):
                n_bytes += part.n_bytes
        return n_bytes

    def _counted_pieces(self) -> list[SharedPiece]:
        pieces: dict[SharedPiece, None] = {}
        for part in chain(*self._files):
            is_coded = isinstance(part, HeldArray | HeldBytes) and part.coded is not None
            for piece in part.work() if is_coded else ():
                if isinstance(piece, CodedFrame | CodedDelta) and piece.shared:
                    piece.shared.n_users += 1
                    pieces[piece.shared] = None
        return list(pieces)


def work_of(file: HeldFile) -> Iterator[Any]:
    """Once its group has shared. Parts that share nothing are coded as they would be in a file alone."""
    for part in file:
        yield from part.work() if isinstance(part, HeldArray | HeldBytes) else [part]


def _run(jobs: Iterable[Job[None]], alone: list[HeldArray], workers: Workers) -> None:
    """Run the jobs, and code each of those arrays by itself unless it is coded already."""
    waiting = [array for array in alone if array.coded is None]
    frames: dict[HeldArray, list[CodedFrame]] = {array: [] for array in waiting}
    for result in run_in_order(chain(jobs, *map(_tagged_jobs, waiting)), workers):
        if result:
            array, frame = result
            frames[array].append(frame)
    for array in waiting:
        array.coded = frames[array]


def _tagged_jobs(array: HeldArray) -> Iterator[Job[tuple[HeldArray, Any]]]:
    for job in array.work():
        assert isinstance(job, Job)
        yield Job(partial(_tagged, array, job), job.n_values)


def _tagged(array: HeldArray, job: Job[Any]) -> tuple[HeldArray, Any]:
    return array, job.run()


def _repeated(frame: CodedFrame, n_users: int) -> CodedFrame:
    """A frame that several files hold, as the only step of a shared record if that is smaller."""
    if frame.shared:
        return frame
    shared = SharedPiece(pack_shared_values(frame.place.spec.dtype, region_shape(frame.place.region), frame.payload))
    linked = replace(frame, payload=pack_step(0), shared=shared)
    return linked if pays(size_of([linked] * n_users), size_of([frame] * n_users)) else frame
