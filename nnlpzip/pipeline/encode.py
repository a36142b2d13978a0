"""Turns the parts of a file into jobs, each of which codes one piece."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES, Kind
from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.codec.encoder.frame import EncodedFrame, Findings, Frame, Quality
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.container import channel_groups
from nnlpzip.container.accuracy import Terms
from nnlpzip.container.bodies import pack_bytes, pack_frame_head
from nnlpzip.container.dtypes import coded_dtype, opaque
from nnlpzip.container.parts import ArraySource, ArraySpec, Part, Region, cut, region_shape
from nnlpzip.container.tiling import Place, check_spec, storage_axes
from nnlpzip.errors import InputError
from nnlpzip.pipeline import coders
from nnlpzip.pipeline.budget import Ledger
from nnlpzip.pipeline.channels import groups_of
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.remainders import with_remainder
from nnlpzip.pipeline.tiling import choose_tile, chunked_tile, steps_axis
from nnlpzip.pipeline.writer import CodedFrame, Piece
from nnlpzip.system.forks import delaying_forks
from nnlpzip.system.parallel import Job

if TYPE_CHECKING:
    from nnlpzip.codec.bitstream.scan.weights import WeightChanges
    from nnlpzip.pipeline.survey import RunningSurvey

Work = Job[Piece] | Piece
SAMPLE_VALUES = 1 << 20  # What `classify` sees of an array that is too large to hold.


def part_jobs(parts: Iterable[Part], recipe: Recipe, ledger: Ledger | None = None) -> Iterator[Work]:
    for part in parts:
        if isinstance(part, ArraySource):
            yield from array_jobs(part, recipe, ledger)
        elif ledger is None:
            yield Job(partial(pack_bytes, part, recipe.settings.effort), len(part) // 4)
        else:
            packed = pack_bytes(part, recipe.settings.effort)
            ledger.charge(len(packed))
            yield packed


def array_jobs(array: ArraySource, recipe: Recipe, ledger: Ledger | None = None) -> Iterator[Work]:
    spec = array.spec
    check_spec(spec)
    if spec.empty:
        yield empty_frame(spec, ledger)
        return
    array, recipe = recipe.applied_to(array)
    array, kind = with_kind(array, recipe)
    cutter = cutter_for(array, kind, recipe, ledger)
    if array.rereadable and not spec.open_ended and not cutter.first.alone:
        cutter.survey(spec, partial(_read, array))
        cutter.suit_totals()
    has_rows = False
    for place, slab in read_slabs(array, cutter.first):
        has_rows = True
        is_last = array.has_ended() if spec.open_ended else place.last_of_slab().ends_array
        yield from cutter.jobs(place, slab, is_last=is_last)
        del slab
    if not has_rows:
        yield empty_frame(spec, ledger)


def with_kind(array: ArraySource, recipe: Recipe) -> tuple[ArraySource, Kind]:
    """`recipe` is applied to the array already. The source that is returned still gives all the values."""
    kind = stated_kind(array)
    if kind is None:
        array, sample = _take_sample(array, recipe.slab_bytes)
        kind = classify(array.spec.shape, opaque(sample), recipe.settings_for(array).target.metric == "snr")
    return array, kind


def stated_kind(array: ArraySource) -> Kind | None:
    """What the file or the user has said. Three axes or more are a grid, wherever time is."""
    traits = array.traits
    if traits.kind is not None or traits.time_axis is None or len(array.spec.shape) > 2:
        return traits.kind
    return Kind.CHANNELS if traits.time_axis else Kind.STREAM


def cutter_for(array: ArraySource, kind: Kind, recipe: Recipe, ledger: Ledger | None) -> "FrameCutter":
    """`recipe` is applied to the array already."""
    cutter = GroupCutter if recipe.settings.target.channels else FrameCutter
    return cutter(array, kind, recipe, ledger)


def empty_frame(spec: ArraySpec, ledger: Ledger | None = None) -> CodedFrame:
    shape = tuple(size or 0 for size in spec.shape)
    place = Place(replace(spec, shape=shape), shape)
    if ledger:
        ledger.charge(len(pack_frame_head(place)), empty_array=True)
    return CodedFrame(place, b"", Quality())


def _first_place(array: ArraySource, kind: Kind, recipe: Recipe, total_axes: tuple[int, ...] = ()) -> Place:
    spec = array.spec
    chunks = recipe.chunks_for(spec)
    if chunks:
        return Place(spec, chunked_tile(spec, kind, chunks))
    whole_rows = recipe.settings.bottleneck is not None
    axis = steps_axis(spec, kind, array.traits.time_axis)
    return Place(spec, choose_tile(spec, kind, recipe.slab_bytes, whole_rows, None if axis in total_axes else axis))


class FrameCutter:
    """Cuts the slabs of one array into frames, and tells each what it must know of the others."""

    def __init__(self, array: ArraySource, kind: Kind, recipe: Recipe, ledger: Ledger | None) -> None:
        self._recipe = recipe
        self.first = _first_place(array, kind, recipe)
        self._array = array
        self._kind = kind
        self._ledger = ledger
        self._workers = recipe.workers
        self._remainders = recipe.remainders
        self._settings = recipe.settings_for(array)
        self._terms = Terms(recipe.promise_for(array), kind, array.traits.excerpt, array.traits.time_axis)
        self._findings_in: Callable[[Region], Findings] | None = None
        self._total_axes: tuple[int, ...] = ()
        self._networks: dict[bool, WeightChanges] = {}
        self._running: RunningSurvey | None = None
        blank = np.zeros((), coded_dtype(array.spec.dtype))
        self._may_be_lossy = (
            is_numeric(blank.dtype) and not Frame(blank, kind, self._settings, array.traits).must_be_exact
        )
        if not self.first.alone:
            pack_frame_head(self.first)  # Refuses a type or a name before any work is done.

    def survey(self, spec: ArraySpec, read: Callable[[Region], np.ndarray]) -> None:
        """Judge the whole array before its first frame. `spec` has its true length."""
        if self._may_be_lossy:
            from nnlpzip.pipeline.survey import ColumnLayout, survey_whole

            layout = ColumnLayout(spec, self._kind, self._array.traits)
            findings = survey_whole(layout, read, self._workers, self._settings.target)
            self._findings_in = partial(layout.findings_in, findings=findings)
            self._total_axes = findings.total_axes or ()

    def suit_totals(self) -> None:
        """After the survey, and before the first frame. A total is exact where frames meet, so thin ones are dear."""
        if self._total_axes:
            self.first = _first_place(self._array, self._kind, self._recipe, self._total_axes)

    def jobs(self, place: Place, slab: np.ndarray, *, is_last: bool) -> Iterator[Work]:
        tiles = [(place, opaque(slab))] if place.alone else list(_tiles(place, slab))
        self._meet_slab(place.slab, slab, is_only_slab=is_last and place.number == 0, n_tiles=len(tiles))
        is_short = place.spec.open_ended and len(slab) < self.first.tile[0]
        for tile, values in tiles:
            job = self.job_at(tile, values, may_be_last=is_last or is_short)
            # Later frames use the networks that the first one fits, so they must not start before it ends.
            yield job.run() if self._settings.effort == "best" and not tile.number and not tile.alone else job

    def job_at(self, tile: Place, values: np.ndarray, *, may_be_last: bool = False) -> Job[Any]:
        code = self._coder(tile, tile.region, values, may_be_last=may_be_last)
        if self._remainders:
            code = partial(with_remainder, code, values, self._array, self._kind, self._settings)
        return Job(code, values.size)

    def _meet_slab(self, region: Region, slab: np.ndarray, *, is_only_slab: bool, n_tiles: int) -> None:
        if is_only_slab and not self._findings_in:
            if n_tiles > 1:
                self.survey(replace(self._array.spec, shape=slab.shape), partial(cut, slab))
        elif self._may_be_lossy and (self._running or not self._findings_in):
            self._survey_so_far(region, slab)

    def _coder(self, tile: Place, region: Region, values: np.ndarray, *, may_be_last: bool) -> Callable[[], CodedFrame]:
        """`region` is where the values lie in this cutter's array, which may be some channels of that of `tile`."""
        frame = self.frame_at(region, values)
        frame = replace(frame, networks=dict(self._networks) if tile.number else self._networks)
        if self._ledger:
            code = self._ledger.coder(frame, tile, may_be_last=may_be_last)
        else:
            code = partial(coders.encode_frame, frame)
        return partial(self._run, tile, code)

    def frame_at(self, region: Region, values: np.ndarray) -> Frame:
        origin = tuple(axis.start for axis in region)
        findings = self._findings_in(region) if self._findings_in else None
        shape = self._array.spec.shape
        return Frame(values, self._kind, self._settings, self._array.traits, origin, findings, array_shape=shape)

    def _survey_so_far(self, region: Region, slab: np.ndarray) -> None:
        from nnlpzip.pipeline.survey import ColumnLayout, RunningSurvey

        layout = ColumnLayout(self._array.spec, self._kind, self._array.traits)
        if self._running is None:
            self._running = RunningSurvey(layout, self._settings.target)
            self._terms = replace(self._terms, piecemeal=True)
        self._findings_in = partial(layout.findings_in, findings=self._running.add(region, slab))

    def _run(self, place: Place, code: Callable[[], EncodedFrame]) -> CodedFrame:
        with delaying_forks():
            return self.coded(place, code())

    def coded(self, place: Place, encoded: EncodedFrame) -> CodedFrame:
        return CodedFrame(place, encoded.payload, self._as_restored(encoded.quality), self._terms, encoded.rule)

    def _as_restored(self, quality: Quality) -> Quality:
        """At worst, the quality once the values are back in their file."""
        slack = self._array.slack
        unit = self._array.unit
        if slack * unit == 1:
            return quality
        error = quality.max_error
        rounding = self._array.rounding
        error = (error + min(error, rounding) if rounding else error * slack) * unit
        if rounding and self._terms.target.metric == "max_error":  # The slack has made sure of that.
            error = min(error, self._terms.target.value)
        return replace(quality, rmse=quality.rmse * slack, max_error=error)


class GroupCutter(FrameCutter):
    """For an array whose channels have different targets. Each group of them has a cutter, and a share of a frame."""

    def __init__(self, array: ArraySource, kind: Kind, recipe: Recipe, ledger: Ledger | None) -> None:
        super().__init__(array, kind, recipe, ledger)
        self._groups = [
            (group, FrameCutter(group.array_in(array), kind, recipe.with_target(group.target), ledger))
            for group in groups_of(recipe.settings.target, kind, array.spec.shape)
        ]

    def survey(self, spec: ArraySpec, read: Callable[[Region], np.ndarray]) -> None:
        for group, cutter in self._groups:
            cutter.survey(group.spec_in(spec), group.reader(spec, read))

    def _meet_slab(self, region: Region, slab: np.ndarray, *, is_only_slab: bool, n_tiles: int) -> None:
        for group, cutter in self._groups:
            share = group.values_in(region, slab)
            if share.size:
                cutter._meet_slab(group.region_in(region), share, is_only_slab=is_only_slab, n_tiles=n_tiles)

    def _coder(self, tile: Place, region: Region, values: np.ndarray, *, may_be_last: bool) -> Callable[[], CodedFrame]:
        axis = self._groups[0][0].axis
        owners = np.zeros(values.shape[axis], np.intp)
        shares: list[Callable[[], CodedFrame]] = []
        for group, cutter in self._groups:
            share = group.values_in(region, values)
            if share.size:
                owners[group.members[region[axis]]] = len(shares)
                shares.append(cutter._coder(tile, group.region_in(region), share, may_be_last=may_be_last))
        terms = replace(self._terms, piecemeal=any(cutter._terms.piecemeal for _, cutter in self._groups))
        return partial(_join_groups, shares, axis, owners, terms)


def _join_groups(shares: list[Callable[[], CodedFrame]], axis: int, owners: np.ndarray, terms: Terms) -> CodedFrame:
    coded = [code() for code in shares]
    payloads = [share.payload for share in coded]
    payload = channel_groups.pack(axis, owners, payloads) if len(coded) > 1 else payloads[0]
    quality = sum((share.quality for share in coded), Quality())
    largest = max(coded, key=lambda share: len(share.payload))
    return replace(largest, payload=payload, quality=quality, terms=terms)


def read_slabs(array: ArraySource, first: Place) -> Iterator[tuple[Place, np.ndarray]]:
    """Each slab, with the place of its first tile."""
    spec = array.spec
    place = first
    while True:
        region = place.slab
        slab = _read(array, region)
        if spec.open_ended:
            if not len(slab):
                return
            place = Place(spec, (len(slab), *place.tile[1:]), place.number, place.first_row)
        yield place, slab
        del slab
        place = place.last_of_slab()
        if place.ends_array and not spec.open_ended:
            return
        place = place.following(rows_after(place.region[0].stop, first.tile[0]))


def rows_after(row: int, full_rows: int) -> int:
    """How long the slab that starts at `row` should be, to get back in step with the stretches after a short one."""
    return full_rows - row % (full_rows if full_rows % STRETCH_SAMPLES else STRETCH_SAMPLES)


def _read(array: ArraySource, region: Region) -> np.ndarray:
    slab = array.read(region)
    first_fixed_axis = 1 if array.spec.open_ended else 0
    if slab.shape[first_fixed_axis:] != region_shape(region)[first_fixed_axis:]:
        raise InputError("the data ends before the array does")
    return slab.astype(array.spec.dtype, casting="equiv", copy=False)


def read_whole(array: ArraySource) -> tuple[ArraySource, np.ndarray]:
    """The values of an array of known shape, and a source that gives them from memory."""
    values = _read(array, tuple(slice(0, size) for size in array.spec.shape))
    return replace(array, read=partial(cut, values), rereadable=True), values


def _tiles(place: Place, slab: np.ndarray) -> Iterator[tuple[Place, np.ndarray]]:
    region = place.slab
    slab = opaque(slab)
    while True:
        yield place, slab[place.within(region)]
        if place.ends_slab:
            return
        place = place.following()


def _take_sample(array: ArraySource, slab_bytes: int) -> tuple[ArraySource, np.ndarray]:
    """Values to classify the array by, and a source that will still give them."""
    spec = array.spec
    n_values = math.prod(size or 1 for size in spec.shape)
    if not spec.open_ended and n_values * spec.dtype.itemsize <= slab_bytes:
        return read_whole(array)
    axis = storage_axes(spec)[0]
    layer_values = n_values // (spec.shape[axis] or 1)
    if layer_values * spec.dtype.itemsize > slab_bytes:  # One layer is too much, so the shape alone must tell.
        return array, np.zeros([min(size or 1, 2) for size in spec.shape], spec.dtype)
    n_layers = max(min(SAMPLE_VALUES, slab_bytes // spec.dtype.itemsize) // layer_values, 1)
    sample = _read(array, tuple(slice(0, n_layers if i == axis else size) for i, size in enumerate(spec.shape)))
    if not array.rereadable:
        array = replace(array, read=_Replay(array, sample, axis).read)
    return array, sample


class _Replay:
    """Reads an array whose first layers were taken already."""

    def __init__(self, array: ArraySource, taken: np.ndarray, axis: int) -> None:
        self._array = array
        self._taken = taken
        self._axis = axis

    def read(self, region: Region) -> np.ndarray:
        axis = self._axis
        n_taken = self._taken.shape[axis]
        if region[axis].start >= n_taken:
            return self._array.read(region)
        if region[axis].stop <= n_taken:
            return self._taken[region]
        rest = (*region[:axis], slice(n_taken, region[axis].stop), *region[axis + 1 :])
        joined = np.concatenate(
            [opaque(self._taken[region]), opaque(self._array.read(rest))], axis, dtype=opaque(self._taken).dtype
        )
        return joined.view(self._taken.dtype)
