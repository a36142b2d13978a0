"""Joins the steps of a series into one frame, codes it, and mends each step on the values that it decodes to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.payload import decode_payload
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.encoder import default
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, StepNeeds, StepRegions
from nnlpzip.codec.encoder.series.steps import Nature, SeriesStep
from nnlpzip.settings import LOSSLESS

MIN_STEPS = 2


@dataclass(frozen=True)
class EncodedSeries:
    decoded: np.ndarray
    payload: bytes
    # By the number of each frame, in the order of the steps: its mends as a payload, or None if none suffice.
    mends: dict[int, EncodedFrame | None]


def encode_series(frames: Sequence[Frame]) -> Iterator[EncodedSeries]:
    """The frames are numeric, and alike in shape, type, settings and traits. Some may be in no series."""
    by_nature: dict[Nature, dict[int, SeriesStep]] = defaultdict(dict)
    for number, frame in enumerate(frames):
        step = SeriesStep.of(frame)
        if step:
            by_nature[step.nature][number] = step
    for steps in by_nature.values():
        if len(steps) >= MIN_STEPS:
            yield _encode(steps)


def _encode(steps: dict[int, SeriesStep]) -> EncodedSeries:
    joined = _joined(list(steps.values()))
    values = joined.values
    encoded = default.encode(joined)
    mends: dict[int, EncodedFrame | None] = {}
    if encoded.quality.exact:
        decoded = values
        for number, step in steps.items():
            mends[number] = EncodedFrame(b"", step.samples.exact_quality, step.rule or encoded.rule)
    else:
        decoded = decode_payload(Reader(encoded.payload), values.shape, values.dtype, joined.settings.model)
        for (number, step), row in zip(steps.items(), decoded.reshape(len(steps), -1), strict=True):
            mends[number] = step.mend(row.reshape(step.frame.values.shape), encoded.rule)
    return EncodedSeries(decoded, encoded.payload, mends)


def _joined(steps: list[SeriesStep]) -> Frame:
    first = steps[0].frame
    values = np.stack([np.atleast_1d(step.frame.values.squeeze()) for step in steps], dtype=first.values.dtype)
    values = np.ascontiguousarray(values)
    if _goes_on_along_first_axis(values):
        values = values.reshape(-1, *values.shape[2:])
    traits = replace(first.traits, kind=None, time_axis=None)
    if steps[0].nature.is_exact:
        return Frame(values, Kind.GRID, replace(first.settings, target=LOSSLESS), traits)
    target = first.settings.target
    # Rows that are channels get the promises of streams, which is what steps of one axis have.
    are_streams = target.metric == "snr" and values.ndim == 2 and len(values) == len(steps)
    allowed_rms = {} if are_streams else _joined_limits(steps)
    if target.metric == "psnr":  # Each step has a range of its own, which its limits stand for.
        loosest = max(allowed[np.isfinite(allowed)].max(initial=0) for allowed in allowed_rms.values())
        target = replace(target, metric="rmse", value=float(loosest))
    exact = np.concatenate([step.exact_cells() for step in steps])
    needs = StepNeeds(exact if exact.any() else None, allowed_rms)
    kind = Kind.CHANNELS if are_streams else Kind.GRID
    return Frame(values, kind, replace(first.settings, target=target), traits, steps=needs)


def _joined_limits(steps: list[SeriesStep]) -> dict[StepRegions, np.ndarray]:
    """A step that lacks one of them, since it is of another kind, has no limit in those regions."""
    limits: dict[StepRegions, np.ndarray] = {}
    for number, step in enumerate(steps):
        for regions, allowed in step.allowed_rms():
            n_layers, *layer = regions.view
            joined = regions._replace(view=(len(steps) * n_layers, *layer))
            if joined not in limits:
                limits[joined] = np.full(len(steps) * allowed.size, np.inf)
            own = limits[joined].reshape(len(steps), -1)[number]
            np.minimum(own, allowed, out=own)
    return limits


def _goes_on_along_first_axis(values: np.ndarray) -> bool:
    """Whether a step starts nearer to where the one before ended than to where it began: its first axis is time."""
    if values.ndim < 3 or values.dtype.kind == "b":
        return False
    starts = values[:, 0].real.astype(np.float64)
    ends = values[:, -1].real.astype(np.float64)
    from_end = np.abs(starts[1:] - ends[:-1])
    from_start = np.abs(starts[1:] - starts[:-1])
    return bool(np.count_nonzero(from_end < from_start) > np.count_nonzero(from_end > from_start))
