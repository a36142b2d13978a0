"""A writer that takes an array block by block."""

import contextlib
import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart, pack_frame_head
from nnlpzip.container.dtypes import coded_dtype, opaque
from nnlpzip.container.parts import ArraySource, ArraySpec, from_memory, storage_bytes
from nnlpzip.container.records import sealed_bytes
from nnlpzip.container.sidecar import SidecarChoice
from nnlpzip.container.tiling import Place, check_spec
from nnlpzip.errors import ArgumentError, NnlpzipError
from nnlpzip.pipeline.budget import Ledger
from nnlpzip.pipeline.encode import FrameCutter, Work, cutter_for, empty_frame, rows_after, stated_kind
from nnlpzip.pipeline.outputs import PairedOutput, sink_of
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.tensors import as_array
from nnlpzip.pipeline.writer import StreamWriter
from nnlpzip.system.parallel import run_in_order

SLAB_BYTES = 1 << 26
SAMPLE_VALUES = 1 << 18  # Rows are held until there are this many values to tell the kind of data by.

# Checks a finished file, and any sidecar, against the arrays that went into it.
Verify = Callable[[list[ArraySource], Path, SidecarChoice], None]


class ArrayWriter:
    """What `nnlpzip.open` returns for writing. The first block sets the type and the shape of a row.

    Close it, or use `with`. If an exception leaves that block, a new file keeps what was appended and is marked as
    interrupted, and a file that "w" would have replaced stays as it was.
    """

    def __init__(
        self, path: Path, recipe: Recipe, *, overwrite: bool, verify: Verify | None = None, sidecar: Path | None = None
    ) -> None:
        self._verify = verify
        self._copy = tempfile.TemporaryFile() if verify else None  # noqa: SIM115 (closed when the writer is)
        self._recipe = replace(recipe, slab_bytes=SLAB_BYTES, remainders=sidecar is not None)
        self._spec: ArraySpec | None = None
        self._held: list[np.ndarray] = []
        self._n_held = 0
        self._cutter: FrameCutter | None = None
        self._last: Place | None = None
        self._closed = False
        self._output = PairedOutput(path.resolve(), sidecar, replace=overwrite, live=True)
        self._writer = StreamWriter(
            self._output.stream.write, recipe.settings.model, sidecar=sink_of(self._output.sidecar)
        )
        self._writer.write(MemberStart())
        fixed_bytes = self._writer.n_bytes + sealed_bytes(len(MemberEnd().pack()))
        self._ledger = Ledger(fixed_bytes, indexed=True, pipe=True) if recipe.has_budget else None

    def append(self, block: ArrayLike) -> None:
        """Add rows. They are copied or coded before this returns, so the block may be reused."""
        values = self._checked(block)
        self._held.append(opaque(values))
        self._n_held += len(values)
        with self._undoing_on_failure():
            if self._copy:
                self._copy.write(storage_bytes(opaque(values)))
            self._write_held(everything=False)
        if self._held:
            self._held[-1] = self._held[-1].copy()

    def flush(self) -> None:
        """Write out the rows that are waiting for a full frame, so that `d --salvage` finds them after a crash."""
        with self._undoing_on_failure():
            self._write_held(everything=True)

    def close(self) -> None:
        self._finish(Ending.WHOLE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is not None and (self._output.replacing or (self._last is None and not self._n_held)):
            self._undo()
        self._finish(Ending.WHOLE if kind is None else Ending.INTERRUPTED)

    def _checked(self, block: ArrayLike) -> np.ndarray:
        if self._closed:
            raise ArgumentError("the writer is closed")
        if isinstance(block, np.ma.MaskedArray):
            raise ArgumentError("a writer cannot keep a mask; append block.filled(np.nan)")
        values = as_array(block)
        if values.ndim == 0:
            raise ArgumentError("a block needs a first axis to be appended along")
        spec = ArraySpec(values.dtype, (None, *values.shape[1:]))
        if self._spec is None:
            check_spec(spec)
            pack_frame_head(Place(spec, (1,) * values.ndim))
            if spec.empty:
                raise ArgumentError("a row must hold at least one value")
            self._recipe.check_fit(ArraySource(spec, values.__getitem__))
            self._spec = spec
        elif spec != self._spec:
            raise ArgumentError(
                f"rows must be {self._spec.dtype} of shape {self._spec.shape[1:]}, not {spec.dtype} of {spec.shape[1:]}"
            )
        return values

    def _write_held(self, *, everything: bool, closing: bool = False) -> None:
        if not self._n_held or self._spec is None:
            self._held.clear()
            return
        if self._cutter is None:
            if not everything and self._n_held * math.prod(self._held[0].shape[1:]) < SAMPLE_VALUES:
                return
            sample = self._join_held()
            array, recipe = self._recipe.applied_to(ArraySource(self._spec, sample.__getitem__))
            kind = stated_kind(array)
            if kind is None:
                kind = classify(self._spec.shape, sample)
            self._cutter = cutter_for(array, kind, recipe, self._ledger)
        if everything or self._n_held >= self._next_rows(self._cutter):
            for piece in run_in_order(self._jobs(self._cutter, everything, closing), self._recipe.workers):
                self._writer.write(piece)
            self._output.stream.flush()

    def _join_held(self) -> np.ndarray:
        assert self._spec is not None
        if len(self._held) > 1:
            self._held = [np.concatenate(self._held, dtype=coded_dtype(self._spec.dtype))]
        return self._held[0]

    def _next_rows(self, cutter: FrameCutter) -> int:
        return rows_after(self._last.region[0].stop if self._last else 0, cutter.first.tile[0])

    def _jobs(self, cutter: FrameCutter, everything: bool, closing: bool) -> Iterator[Work]:
        rows = self._join_held()
        while len(rows) >= (1 if everything else self._next_rows(cutter)):
            n_rows = min(len(rows), self._next_rows(cutter))
            first = cutter.first
            place = self._last.following(n_rows) if self._last else Place(first.spec, (n_rows, *first.tile[1:]))
            yield from cutter.jobs(place, rows[:n_rows], is_last=closing and n_rows == len(rows))
            self._last = place.last_of_slab()
            rows = rows[n_rows:]
        self._held = [rows]
        self._n_held = len(rows)

    def _finish(self, ending: Ending) -> None:
        if self._closed:
            return
        with self._undoing_on_failure():
            self._write_held(everything=True, closing=True)
            if self._last is None:
                self._writer.write(empty_frame(self._spec or ArraySpec(np.dtype(float), (0,))))
            self._writer.write(MemberEnd(ending), final=True)
            self._output.stream.flush()
        try:
            self._check()
        except NnlpzipError as error:
            self._close()
            kept = self._output.keep_unfinished()
            raise type(error)(f"{error}. All the rows are in {kept}") from None
        except BaseException:
            self._undo(keep=True)
            raise
        with self._undoing_on_failure():
            self._output.commit()
        self._close()

    def _check(self) -> None:
        if self._ledger and not self._ledger.holds:
            raise self._ledger.refusal()
        if self._verify and self._copy and self._spec and self._last:
            self._copy.flush()
            rows = np.memmap(self._copy, self._spec.dtype, "r", shape=self._last.shape_so_far)
            sidecar = self._output.sidecar.working_path if self._output.sidecar else False
            self._verify([from_memory(np.asarray(rows))], self._output.working_path, sidecar)

    def _close(self) -> None:
        self._closed = True
        if self._copy:
            self._copy.close()

    @contextlib.contextmanager
    def _undoing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._undo(keep=self._last is not None)
            raise

    def _undo(self, *, keep: bool = False) -> None:
        """Leave any existing file as it was. With `keep`, the frames of a new one stay, for `d --salvage`."""
        if self._closed:
            return
        self._close()
        if keep:
            self._output.keep_unfinished()
        else:
            self._output.discard()
