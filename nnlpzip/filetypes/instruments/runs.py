"""Takes apart and restores a file whose type only says where its runs of samples lie, and what they mean.

Every byte outside the runs is kept. The runs get the rules of netCDF's variables.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.codec.bitstream.constants import SAFE_INTEGER
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.container.parts import ArraySource, ArraySpec, DecodedArray, DecodedPart, Part, Region, blocks
from nnlpzip.errors import ArgumentError
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.datasets.variables import Declaration, Interpreter
from nnlpzip.filetypes.instruments import seals, signal_blocks
from nnlpzip.filetypes.instruments.seals import Seal
from nnlpzip.filetypes.integers import n_values
from nnlpzip.filetypes.plain import MIN_VALUES, array_at, concatenate, next_bytes, value_bytes
from nnlpzip.filetypes.records import Records
from nnlpzip.limits import MAX_RANK
from nnlpzip.settings import ChannelTarget, Target
from nnlpzip.system.streams import Sink, Source

_PLATEAU_SHARE = 0.01  # Zeros stay zero from this share on, as in every array.
_ZERO_STEPS = 2.0**-7  # So near to zero, a scaled value misses it only by the rounding of the header's numbers.
_MAX_SINGLE = float(np.finfo(np.float32).max)

ReadRegion = Callable[[Region], np.ndarray]


@dataclass(frozen=True)
class Scaling:
    """Readers see `scale` times a stored value, plus `offset`."""

    scale: float = 1.0
    offset: float = 0.0
    in_single: bool = False  # Whether they may work that out in float32.

    @property
    def is_usable(self) -> bool:
        return 0 < abs(self.scale) < _MAX_SINGLE and abs(self.offset) < _MAX_SINGLE

    @property
    def stored_zero(self) -> int | None:
        """The integer that stands for zero, if there is one and it is not zero itself."""
        steps = -self.offset / self.scale
        if not 1 - _ZERO_STEPS < abs(steps) < SAFE_INTEGER or abs(steps - round(steps)) > _ZERO_STEPS:
            return None
        return round(steps)


@dataclass(frozen=True)
class Run:
    spec: ArraySpec
    start: int  # Of its first value in the file.
    scaling: Scaling = Scaling()
    blank: float | None = None  # The stored value that marks missing data.
    traits: ArrayTraits = field(default_factory=ArrayTraits)
    exact_because: str = ""  # Why no target reaches it.
    doubt: str = ""  # Why only a named target does.
    convert: Callable[[np.ndarray], np.ndarray] | None = None  # From stored bits to values. The file type undoes it.

    @property
    def stop(self) -> int:
        """Unless it is interleaved."""
        return self.start + n_values(self.spec) * value_bytes(self.spec)


@dataclass
class RunLayout:
    runs: list[Run] = field(default_factory=list)  # In the order of the file.
    records: Records = field(default_factory=Records)  # If there are any, the runs lie side by side and fill each.
    seals: list[Seal] = field(default_factory=list)  # The checksums that are true, in the order in which to renew them.


def split(source: Source, intake: Intake, layout: RunLayout) -> Iterator[Part]:
    """`source` can seek."""
    records = layout.records
    runs = _with_unique_names(layout.runs if records.count else _worth_coding(layout.runs, source.size or 0))
    judge = _RunJudge(source, intake, runs, records)
    yield bytes(records.pack() + seals.pack(layout.seals))
    source.seek(0)
    if records.count:
        yield from source.chunks(runs[0].start)
        yield b""
        yield from map(judge.array, runs)
        source.seek(runs[0].start + records.count * records.record_bytes)
    else:
        for run in runs:
            yield from source.chunks(run.start - source.position)
            yield judge.array(run)
            source.seek(run.stop)
    intake.notes += judge.notes()
    yield from source.chunks()


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    description = Reader(next_bytes(parts))
    records = Records.unpack(description)
    checksums = seals.unpack(description)
    arrays: list[DecodedArray] = []

    def noted() -> Iterator[DecodedPart]:
        for part in parts:
            if isinstance(part, DecodedArray):
                if part.excerpt is not None:
                    raise ArgumentError("--range cannot cut this file, whose metadata would be wrong; use nnlpzip.open")
                arrays.append(part)
            yield part

    if not records.count and not checksums:
        concatenate(noted(), sink)
        return
    with sink.as_path() as path, path.open("w+b") as stream:
        records.write_file((signal_blocks.as_stored(part, records) for part in noted()), stream)
        if any(array.accuracy() for array in arrays):
            seals.renew(checksums, stream)


def _worth_coding(runs: list[Run], file_bytes: int) -> list[Run]:
    """The others stay among the file's exact bytes."""
    runs = [run for run in runs if n_values(run.spec) >= MIN_VALUES and len(run.spec.shape) <= MAX_RANK]
    if not runs:
        raise StoreExactly(f"it holds no array of {MIN_VALUES} samples or more")
    if runs[-1].stop > file_bytes:
        raise StoreExactly(f"it is cut short: its header declares {runs[-1].stop} bytes, and it has {file_bytes}")
    return runs


def _with_unique_names(runs: list[Run]) -> list[Run]:
    """Namesakes become 1/NAME, 2/NAME and so on. `--set NAME` reaches them all, as it does variables in groups."""
    n_in_all = Counter(run.spec.name for run in runs)
    n_so_far = Counter[str]()
    named = []
    for run in runs:
        name = run.spec.name
        n_so_far[name] += 1
        unique = name if n_in_all[name] == 1 else f"{n_so_far[name]}/{name}"
        named.append(replace(run, spec=replace(run.spec, name=unique)))
    return named


class _RunJudge:
    """Decides how each run is coded."""

    def __init__(self, source: Source, intake: Intake, runs: list[Run], records: Records) -> None:
        self._source = source
        self._records = records
        self._target_for = {run.spec.name: _target_of(run, intake) for run in runs}.__getitem__
        self._interpreter = Interpreter([_declaration(run) for run in runs], [], self._target_for)
        self._labels = self._labels_among(runs) if records.count else set()
        lossy = (run for run in runs if not self._why_exact(run))
        intake.lossy_arrays += (run.spec for run in lossy if self._interpreter.may_be_lossy(_declaration(run)))

    def array(self, run: Run) -> ArraySource:
        spec = run.spec
        read = self._reader(run)
        if reason := self._why_exact(run):
            target = self._target_for(spec.name)
            if target.metric != "lossless" and (target.named or spec.dtype.kind in "fc"):
                self._interpreter.left_alone.add(spec.name, reason)
            return ArraySource(spec, read, replace(run.traits, exact=True), rereadable=True, unit=_unit(run))
        declaration = _declaration(run, _common_zero(run, read))
        meaning = self._interpreter.meaning(declaration, lambda: _slabs(run, read))
        traits = replace(run.traits, fill_values=meaning.traits.fill_values, exact=meaning.traits.exact)
        return replace(meaning, traits=traits).array(spec, read)

    def notes(self) -> list[str]:
        return self._interpreter.notes()

    def _reader(self, run: Run) -> ReadRegion:
        if self._records.count:
            return signal_blocks.reader(self._source, run.spec, run.start, self._records)
        self._source.seek(run.start)
        read = array_at(self._source, run.spec, run.traits).read
        convert = run.convert
        return (lambda region: convert(read(region))) if convert else read

    def _why_exact(self, run: Run) -> str:
        if run.exact_because:
            return run.exact_because
        blank = run.blank or 0
        if not run.scaling.is_usable or float(blank) != blank:  # The codec takes fill values as floats.
            return "its scaling or blank value cannot be followed"
        if run.spec.name in self._labels:
            return "it holds labels or a clock; --set gives it a target"
        doubt = run.doubt
        if run.scaling.offset and run.spec.dtype.kind in "fc":  # The default's 1% would be of what is stored.
            doubt = doubt or "floats with an offset"
        return f"{doubt}; name a target to compress further" if doubt and not self._is_named(run) else ""

    def _is_named(self, run: Run) -> bool:
        return self._target_for(run.spec.name).named

    def _labels_among(self, runs: list[Run]) -> set[str]:
        """Interleaved runs are the channels of one recording, so a general target spares its labels and clocks.

        The codec finds those that share a run with other signals.
        """
        channels = [run for run in runs if not run.exact_because]
        found = {run.spec.name for run in channels if self._has_general_target(run) and self._holds_labels(run)}
        return found if len(found) < len(channels) else set()

    def _has_general_target(self, run: Run) -> bool:
        target = self._target_for(run.spec.name)
        return target.named and not target.by_name and target.metric != "lossless"

    def _holds_labels(self, run: Run) -> bool:
        from nnlpzip.codec.encoder.specials.columns import ColumnWatch

        watch = ColumnWatch(len(run.traits.signal_labels) or 1, np.float32, run.spec.shape[0])
        for block in _slabs(run, self._reader(run)):
            watch.add(block.astype(np.float32, order="C"), slice(None), planar=False)  # They have at most 24 bits.
            if watch.is_done:
                return False
        return bool(watch.found.all())


def _target_of(run: Run, intake: Intake) -> Target:
    """Only to judge it by. For a run of several signals, it lists every target that one of them may have."""
    labels = run.traits.signal_labels
    if not labels:
        return intake.target_for(run.spec.name)
    targets = list(dict.fromkeys(map(intake.target_for, (*labels, run.spec.name))))
    leading = max(targets, key=lambda target: (target.metric != "lossless", target.by_name))
    return replace(leading, channels=tuple(ChannelTarget("", one) for target in targets for one in target.all_targets))


def _slabs(run: Run, read: ReadRegion) -> Iterator[np.ndarray]:
    return map(read, blocks(run.spec, signal_blocks.MAX_BLOCK_VALUES))


def _unit(run: Run) -> float:
    return abs(run.scaling.scale) if run.scaling.is_usable else 1.0


def _declaration(run: Run, zero: int | None = None) -> Declaration:
    """As netCDF would say it. A list of fill values, even an empty one, rules out netCDF's default."""
    scaling = run.scaling if run.scaling.is_usable else Scaling()
    attributes = {
        "scale_factor": scaling.scale,
        "add_offset": np.float32(scaling.offset) if scaling.in_single else scaling.offset,
        "_FillValue": [float(value) for value in (run.blank, zero) if value is not None],
    }
    return Declaration(run.spec, attributes)


def _common_zero(run: Run, read: ReadRegion) -> int | None:
    """The codec keeps stored zeros. Where another integer stands for zero, it is kept as a fill value is."""
    zero = run.scaling.stored_zero
    if zero is None or run.spec.dtype.kind not in "iu":
        return None
    n_zeros = n_blanks = 0
    for block in _slabs(run, read):
        n_zeros += int(np.count_nonzero(block == zero))
        n_blanks += 0 if run.blank is None else int(np.count_nonzero(block == run.blank))
    return zero if n_zeros >= _PLATEAU_SHARE * (n_values(run.spec) - n_blanks) else None


def whole_rate(samples_per_second: float) -> int:
    """The container records whole rates only, and 0 for none."""
    is_whole = 1 <= samples_per_second < SAFE_INTEGER and math.isclose(samples_per_second, round(samples_per_second))
    return round(samples_per_second) if is_whole else 0
