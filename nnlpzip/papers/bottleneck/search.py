"""Chooses a bottleneck's shape, the precision of its weights and the step of its values, by really coding with each."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.domain import real_shape
from nnlpzip.codec.bitstream.payload import decode_payload
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder import default
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, OverBudget
from nnlpzip.codec.encoder.samples import findings_of, normalise
from nnlpzip.papers.bottleneck import shapes
from nnlpzip.papers.bottleneck.autoencoder import CODE_BITS, MAX_INPUT, DecoderHalf
from nnlpzip.papers.bottleneck.correcting import encode_correction
from nnlpzip.papers.bottleneck.fit import Fit, fit_rows
from nnlpzip.papers.bottleneck.payload import CODE_TYPES, BottleneckHead, estimate_from
from nnlpzip.settings import LOSSLESS, Settings, Target
from nnlpzip.system.devices import one_torch_thread

EPOCHS = {"fast": 30, "default": 100, "best": 300}
PILOT_VALUES = 1 << 17
PILOT_PIECES = 8
WEIGHT_BITS = (13, 4, 6, 8, 10, 16)  # The first is used while the step is sought.
COARSE_OCTAVES = range(2, -17, -2)
WEIGHT_BITS_MOVE = 1 / 2  # The other precisions are tried once the step is known to within this.
FINEST_MOVE = 1 / 64  # In octaves of the step.
RETREATS = (1 / 32, 1 / 8, 1 / 2)  # The pilot's step may be just too coarse for the whole frame.
ROUNDING_RMSE = 12**-0.5  # Of a step of one.
MAX_CODE = MAX_INPUT >> CODE_BITS


@dataclass(frozen=True)
class BottleneckTrial:
    octave: float  # log2 of the step.
    n_bits: int
    encoded: EncodedFrame | None = None  # None if it does not fit in the budget.
    cost: float = math.inf  # Bytes, scaled to the whole frame; under a budget, the error.
    exact_alone: bool = False  # The article's aim, so it comes before the cost: exact rows, and no correction.

    @property
    def rank(self) -> tuple[bool, float]:
        return not self.exact_alone, self.cost


@dataclass(frozen=True)
class BottleneckSearch:
    """Codes a frame, or a part that stands for it, with one trained network."""

    frame: Frame
    sizes: shapes.Sizes
    fit: Fit
    rounded: bool
    share: float = 1.0  # Of the whole frame's values.

    def best(self) -> BottleneckTrial:
        idle = math.frexp(np.abs(self.fit.codes).max())[1] + 1  # All values round to zero: the correction does it all.
        best = _best_of(*(self.attempt(octave, WEIGHT_BITS[0]) for octave in (idle, *COARSE_OCTAVES)))
        move = 1.0
        while move >= FINEST_MOVE:
            best = _best_of(best, *(self.attempt(best.octave + sign * move, best.n_bits) for sign in (1, -1)))
            if move == WEIGHT_BITS_MOVE:
                best = _best_of(best, *(self.attempt(best.octave, n_bits) for n_bits in WEIGHT_BITS[1:]))
            move /= 2
        return best

    def best_near(self, pilot: BottleneckTrial) -> BottleneckTrial:
        best = self.attempt(pilot.octave, pilot.n_bits)
        for retreat in RETREATS:
            trial = self.attempt(pilot.octave + (retreat if best.encoded is None else -retreat), pilot.n_bits)
            if trial.rank >= best.rank and best.encoded and best.exact_alone >= pilot.exact_alone:
                break
            best = _best_of(best, trial)
        return best

    def pilot(self) -> "BottleneckSearch":
        """A search over a few runs of rows from all through the frame."""
        values = self.frame.values
        row_length = values.shape[-1] if values.ndim > 1 else self.sizes[0]
        n_rows = values.size // row_length
        run = max(1, PILOT_VALUES // (PILOT_PIECES * row_length))
        if n_rows <= 2 * run * PILOT_PIECES:
            return self
        chosen = (np.linspace(0, n_rows - run, PILOT_PIECES, dtype=int)[:, None] + np.arange(run)).ravel()
        part = values.reshape(-1)[: n_rows * row_length].reshape(n_rows, row_length)[chosen]
        n_each = math.prod(real_shape((row_length,), values.dtype)) // self.sizes[0]  # 2, for complex on one axis.
        codes = self.fit.codes[(chosen[:, None] * n_each + np.arange(n_each)).ravel()]
        findings = self.frame.findings or findings_of(self.frame)
        frame = replace(self.frame, values=part if values.ndim > 1 else part.ravel(), findings=findings)
        return BottleneckSearch(
            frame, self.sizes, replace(self.fit, codes=codes), self.rounded, part.size / values.size
        )

    def attempt(self, octave: float, n_bits: int) -> BottleneckTrial:
        frame = self.frame
        fit = self.fit
        step = 2.0**octave
        (weights, bias), *later = fit.layers
        network = DecoderHalf.nearest([(weights * step, bias), *later], fit.offsets, fit.gains, n_bits)
        written = Writer()
        network.write(written)
        payload, codes = self._code_values(fit.codes / step)
        written.sized(payload)
        most_correction_bytes = frame.values.nbytes
        head = BottleneckHead(self.sizes, most_correction_bytes, codes.dtype, self.rounded)
        n_fixed_bytes = len(head.to_bytes()) + len(written) - len(payload)
        if frame.budget_bytes is not None:
            n_left = int((frame.budget_bytes - n_fixed_bytes) * self.share) - len(payload)
            if n_left <= 0:
                return BottleneckTrial(octave, n_bits)
            frame = replace(frame, budget_bytes=n_left)
        estimate = estimate_from(network, codes, real_shape(frame.values.shape, frame.values.dtype), self.rounded)
        try:
            correction = encode_correction(frame, estimate)
        except OverBudget:  # What must stay exact is more than the budget has left.
            return BottleneckTrial(octave, n_bits)
        head = replace(head, n_correction_bytes=len(correction.payload))
        encoded = EncodedFrame(b"".join((head.to_bytes(), written, correction.payload)), correction.quality)
        n_bytes = n_fixed_bytes + (len(payload) + len(correction.payload)) / self.share
        cost = n_bytes if frame.budget_bytes is None else correction.quality.rmse
        return BottleneckTrial(octave, n_bits, encoded, cost, frame.must_be_exact and not correction.payload)

    def _code_values(self, in_steps: np.ndarray) -> tuple[bytes, np.ndarray]:
        """The payload of the bottleneck values, and what a decoder gets from it."""
        in_steps = in_steps.clip(-MAX_CODE, MAX_CODE)
        settings = self.frame.settings
        # Under a bound on each value, plain rounding serves best: it errs by half a step at most, and equal rows
        # stay equal.
        exact = self.frame.must_be_exact or settings.target.metric == "max_error" or np.abs(in_steps).max() < 0.5
        values = np.rint(in_steps).astype(CODE_TYPES[1]) if exact else in_steps.astype(CODE_TYPES[0])
        target = LOSSLESS if exact else Target("rmse", ROUNDING_RMSE, named=True)
        payload = default.encode(Frame(values, Kind.STREAM, Settings(target, settings.effort, "cpu"))).payload
        return payload, values if exact else decode_payload(Reader(payload), values.shape, values.dtype)


def _best_of(*trials: BottleneckTrial) -> BottleneckTrial:
    return min(trials, key=lambda trial: trial.rank)


def encode_smallest(frame: Frame, device: torch.device) -> EncodedFrame:
    settings = frame.settings
    text = str(settings.bottleneck)
    values = normalise(frame).values
    n_columns = math.prod(values.shape[frame.values.ndim - 1 :]) if frame.values.ndim > 1 else None
    width = shapes.row_width(text, n_columns)
    rows = np.resize(values.astype(np.float64), (-(-values.size // width), width))
    relative = frame.must_be_exact or (settings.target.metric == "snr" and frame.kind == Kind.STREAM)
    rounded = frame.must_be_exact and bool((rows == np.rint(rows)).all())
    piloted = []
    for sizes in shapes.candidates(text, rows):
        with one_torch_thread():
            fit = fit_rows(rows, sizes, EPOCHS[settings.effort], relative, device)
        search = BottleneckSearch(frame, sizes, fit, rounded)
        piloted.append((search.pilot().best(), search))
    trial, search = min(piloted, key=lambda pair: pair[0].rank)
    encoded = search.best_near(trial).encoded
    # Only a budget can be too small for a network, and a frame at an array's edge may have a very small one.
    return encoded or default.encode(replace(frame, settings=replace(settings, bottleneck=None)))
