"""Codes what the values of a lossy frame lack of the original's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codec.bitstream.domain import parts_of, words_of
from nnlpzip.codec.bitstream.remainder import (
    GUESSABLE,
    MAX_KEPT_WORDS,
    RemainderForm,
    cells_other_than,
    check_of,
    gathered,
    guessed_numbers,
    words_in,
)
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder import default
from nnlpzip.codec.encoder.exact import stored
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.exact.numberings import numberings
from nnlpzip.codec.encoder.exact.payloads import MIN_NUMBERED_VALUES, encode_stacked
from nnlpzip.codec.encoder.exact.prospects import SPAN_PER_MEAN_SIZE
from nnlpzip.codec.encoder.exact.repeats import find_repeats
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.settings import LOSSLESS, Settings

# Forms are priced on a few runs of cells, each taken for noise of one size.
N_PRICED_RUNS = 512
PRICED_RUN_CELLS = 32

# Zeros and fills that the lossy frame has right need not be placed again.
N_GLANCED_CELLS = 1024
LEAST_KEPT_SHARE = 0.02
CELLS_PER_EDGE = 32  # Of the others. With fewer edges, the kept cells lie in large patches and cost little.


class _Prospect(NamedTuple):
    n_bytes: float  # Roughly.
    form: RemainderForm
    code: Callable[[], bytes | None]


def encode_remainder(
    original: np.ndarray, lossy: np.ndarray, kind: Kind, settings: Settings, traits: ArrayTraits
) -> bytes:
    """Nothing if the two have the same bits. A remainder never needs a user's model."""
    differences = words_in(original) - words_in(lossy)
    if not differences.any():
        return b""
    frame = Frame(original, kind, Settings(LOSSLESS, settings.effort, settings.device), traits)
    with np.errstate(all="ignore"):
        trials = [_smallest(frame, lossy, differences), *_by_gathering(frame, lossy, differences)]
    form, payload = min(trials, key=lambda trial: len(trial[1]))
    return check_of(original) + bytes([form]) + payload


def _smallest(frame: Frame, lossy: np.ndarray, differences: np.ndarray) -> tuple[RemainderForm, bytes]:
    samples = normalise(frame)
    prospects = [_by_words(frame, samples, differences), *_by_numbers(frame, samples, lossy)]
    prospects.sort(key=lambda prospect: prospect.n_bytes)
    trials = [next((one.form, payload) for one in prospects if (payload := one.code()))]
    effort = frame.settings.effort
    if effort == "best" or find_repeats(frame.values, samples):  # Errors do not repeat as values do.
        trials.append((RemainderForm.WHOLE, default.encode(frame).payload))
    elif stored.may_beat(frame.values, len(trials[0][1])):
        trials.append((RemainderForm.WHOLE, stored.encode(frame.values, effort)))
    return min(trials, key=lambda trial: len(trial[1]))


def _by_gathering(frame: Frame, lossy: np.ndarray, differences: np.ndarray) -> Iterator[tuple[RemainderForm, bytes]]:
    words = words_in(lossy)
    kept = _always_right(words.reshape(-1), differences.reshape(-1))
    if not kept.size:
        return
    cells = cells_other_than(words, kept)
    flat = cells.reshape(-1)
    if CELLS_PER_EDGE * np.count_nonzero(flat[1:] != flat[:-1]) < np.count_nonzero(flat):
        return
    others = replace(frame, values=gathered(words_in(frame.values), cells, lossy.dtype), kind=Kind.STREAM)
    form, payload = _smallest(others, gathered(words, cells, lossy.dtype), differences[cells])
    head = bytes([kept.size]) + kept.astype(kept.dtype.newbyteorder("<")).tobytes()
    yield RemainderForm.GATHERED, head + bytes([form]) + payload


def _always_right(words: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """The commonest lossy bit patterns, if every cell that has one has it in the original too."""
    glance = words[:: words.size // N_GLANCED_CELLS | 1]
    common, counts = np.unique(glance, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_KEPT_WORDS]
    common = common[order][counts[order] > max(LEAST_KEPT_SHARE * glance.size, 1)]
    return np.array([word for word in common if not differences[words == word].any()], words.dtype)


def _by_words(frame: Frame, samples: Samples, differences: np.ndarray) -> _Prospect:
    """Serves any frame, and suits floats whose errors follow their size."""
    differences = differences.astype(differences.dtype.newbyteorder("<"), copy=False)
    as_frame = replace(frame, values=differences, traits=ArrayTraits(pcm=frame.traits.pcm))
    n_bytes = _rough_bytes(words_of(parts_of(differences, samples.header.planar)), samples)
    return _Prospect(n_bytes, RemainderForm.WORDS, lambda: default.encode(as_frame).payload)


def _by_numbers(frame: Frame, samples: Samples, lossy: np.ndarray) -> Iterator[_Prospect]:
    """A numbering knows which values the original can hold, where the lossy ones may lie anywhere between."""
    if frame.values.size < MIN_NUMBERED_VALUES or not samples.moments.count:
        return
    for spared, numbering, numbers in numberings(samples):
        if not isinstance(numbering, GUESSABLE):
            yield _Prospect(_rough_bytes(numbers, spared), RemainderForm.WHOLE, lambda: default.encode(frame).payload)
            continue
        misses = numbers.astype(np.int64, copy=False) - guessed_numbers(lossy, numbering, spared.header)
        fields = Writer()
        numbering.write(fields)
        code = partial(encode_stacked, frame, NumberedSamples(spared, numbering, misses))
        yield _Prospect(len(fields) + _rough_bytes(misses, spared), RemainderForm.NUMBERS, code)


def _rough_bytes(misses: np.ndarray, samples: Samples) -> float:
    """`misses` are in the working shape."""
    run_cells = min(PRICED_RUN_CELLS, misses.size)
    starts = np.arange(0, misses.size - run_cells + 1, max(misses.size // N_PRICED_RUNS, run_cells))
    cells = starts[:, None] + np.arange(run_cells)
    sizes = np.abs(misses.reshape(-1)[cells].astype(np.float64))
    if samples.header.valid is not None:
        sizes *= samples.header.valid.reshape(-1)[cells]
    return float(np.log2(1 + SPAN_PER_MEAN_SIZE * sizes.mean(1)).mean()) * misses.size / 8
