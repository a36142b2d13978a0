"""EDF and BDF, and their + forms. A run is a signal or several like ones, and every record holds a share of it."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.container.parts import ArraySpec, Part
from nnlpzip.filetypes.audio.pcm import recording_spec
from nnlpzip.filetypes.base import Intake, StoreExactly
from nnlpzip.filetypes.datasets.coordinates import Coordinates
from nnlpzip.filetypes.instruments import runs
from nnlpzip.filetypes.instruments.runs import Run, RunLayout, Scaling, whole_rate
from nnlpzip.filetypes.instruments.signal_blocks import MAX_BLOCK_VALUES
from nnlpzip.filetypes.records import Records
from nnlpzip.system.streams import Source

_BLOCK_BYTES = 256  # The header has one for the file, and one for each signal.
# The fields of each, in order, with their widths.
_FILE_FIELDS = {
    "version": 8,
    "patient": 80,
    "recording": 80,
    "start": 16,
    "header_bytes": 8,
    "reserved": 44,
    "n_records": 8,
    "seconds": 8,
    "n_signals": 4,
}
_SIGNAL_FIELDS = {
    "label": 16,
    "transducer": 80,
    "dimension": 8,
    "physical_min": 8,
    "physical_max": 8,
    "digital_min": 8,
    "digital_max": 8,
    "prefiltering": 80,
    "n_samples": 8,
    "reserved": 32,
}
_RANGES = ("physical_min", "physical_max", "digital_min", "digital_max")
_ANNOTATIONS = re.compile(r"[EB]DF Annotations", re.IGNORECASE)
_EVENTS = re.compile(
    r"status|trig|\btrg|\bsti(m|[\W\d_]|$)|mark|\bmkr|event|sync|\bttl|annot|counter|hypno|stage|boolean|digital ?in",
    re.IGNORECASE,
)

Fields = dict[str, str]


def split(source: Source, intake: Intake) -> Iterator[Part]:
    source.as_path()
    try:
        layout = _layout(source)
    except ValueError as error:
        raise StoreExactly(f"its header cannot be followed ({error})") from None
    yield from runs.split(source, intake, layout)


def _layout(source: Source) -> RunLayout:
    (file,) = _read_fields(source, _FILE_FIELDS, 1)
    n_signals = int(file["n_signals"])
    if n_signals < 1 or int(file["header_bytes"]) != _BLOCK_BYTES * (1 + n_signals):
        raise ValueError("its size does not match its number of signals")
    sample_bytes = 3 if file["version"].endswith("BIOSEMI") else 2
    if sample_bytes == 2 and file["reserved"].startswith(("24BIT", "BDF")):
        raise ValueError("it claims to be both EDF and BDF")
    signals = _read_fields(source, _SIGNAL_FIELDS, n_signals)
    for number, signal in enumerate(signals):
        signal["label"] = signal["label"] or f"signal{number}"
    widths = [int(signal["n_samples"]) * sample_bytes for signal in signals]
    if min(widths) < 1:
        raise ValueError("a signal has no samples")
    start = source.position
    records = Records(_count_records(int(file["n_records"]), (source.size or 0) - start, sum(widths)), sum(widths))
    layout = RunLayout(records=records)
    for group in _groups(signals):
        layout.runs.append(_run(group, start, sample_bytes, records.count, _number(file["seconds"])))
        start += len(group) * int(group[0]["n_samples"]) * sample_bytes
    return layout


def _groups(signals: list[Fields]) -> Iterator[list[Fields]]:
    """Neighbours that are sampled and scaled alike. Coded together, they take a third or so fewer bytes."""
    for _, neighbours in itertools.groupby(signals, _likeness):
        alike = list(neighbours)
        most = max(MAX_BLOCK_VALUES // int(alike[0]["n_samples"]), 1)
        yield from (alike[first : first + most] for first in range(0, len(alike), most))


def _likeness(signal: Fields) -> object:
    """One that stays exact is like no other."""
    return object() if _role(signal) else (signal["n_samples"], signal["dimension"], *map(signal.get, _RANGES))


def _run(group: list[Fields], start: int, sample_bytes: int, n_records: int, seconds: float) -> Run:
    first = group[0]
    n_samples = int(first["n_samples"])
    if _ANNOTATIONS.fullmatch(first["label"]):
        text = ArraySpec(np.dtype("u1"), (n_records, n_samples * sample_bytes), first["label"])
        return Run(text, start, exact_because=_role(first))
    labels = tuple(signal["label"] for signal in group) if len(group) > 1 else ()
    name = f"{labels[0]}..{labels[-1]}" if labels else first["label"]
    rate = whole_rate(n_samples / seconds) if seconds > 0 else 0
    spec = replace(recording_spec("i", sample_bytes, "<", n_records * n_samples, len(group), rate), name=name)
    traits = ArrayTraits(Kind.STREAM, signal_labels=labels)
    return Run(spec, start, _scaling(first), traits=traits, exact_because=_role(first))


def _read_fields(source: Source, widths: dict[str, int], count: int) -> list[Fields]:
    """A field is given for all the signals before the next field is."""
    if len(source.peek(count * _BLOCK_BYTES)) < count * _BLOCK_BYTES:
        raise ValueError("it is cut short")
    holders: list[Fields] = [{} for _ in range(count)]
    for name, width in widths.items():
        for holder in holders:
            holder[name] = source.read(width).decode("latin-1").strip(" \0")
    return holders


def _count_records(n_declared: int, n_bytes: int, record_bytes: int) -> int:
    """A recording that was not closed declares -1 or 0, and one that was cut short declares too many."""
    n_whole = n_bytes // record_bytes
    if not n_whole:
        raise ValueError("no whole record follows it")
    return min(n_declared, n_whole) if n_declared > 0 else n_whole


def _scaling(signal: Fields) -> Scaling:
    """In fractions, so that an offset of zero comes out as zero."""
    numbers = [_number(signal[field]) for field in _RANGES]
    try:
        physical_min, physical_max, digital_min, digital_max = map(Fraction, map(str, numbers))
        scale = (physical_max - physical_min) / (digital_max - digital_min)
        return Scaling(float(scale), float(physical_min - scale * digital_min))
    except (ValueError, ArithmeticError):
        return Scaling(math.nan)


def _role(signal: Fields) -> str:
    if _ANNOTATIONS.fullmatch(signal["label"]):
        return "annotations"
    if Coordinates([]).include(signal["label"], {}):
        return "coordinates"
    if any(_EVENTS.search(signal[field]) for field in ("label", "transducer", "dimension")):
        return "status and triggers"
    is_logarithmic = signal["dimension"] == "Filtered" or "LN[" in signal["prefiltering"]  # EDF's way to hold floats.
    return "on a logarithmic scale" if is_logarithmic else ""


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
