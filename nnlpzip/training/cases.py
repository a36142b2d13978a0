"""Random jobs for the encoder, whose passes then serve as training examples."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.constants import MAX_MATRIX_SIDE, OWN_MODEL
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid, uniform_plan
from nnlpzip.codec.bitstream.network.model import shipped
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.planning import planner
from nnlpzip.codec.encoder.presets import PRESETS
from nnlpzip.codec.encoder.promises.promise import promise_for
from nnlpzip.codec.encoder.rate.aims import Aims, noise_for
from nnlpzip.codec.encoder.rate.max_error import meet_bound
from nnlpzip.codec.encoder.rate.noise_layers import NoiseLayer, within_reach
from nnlpzip.codec.encoder.samples import normalise
from nnlpzip.codec.encoder.task import Task
from nnlpzip.errors import InputError
from nnlpzip.settings import Effort, Settings, Target
from nnlpzip.training.excerpts import excerpts_in

MAX_CORPUS_VALUES = 1 << 28  # Bounds the memory.
MIN_ARRAY_VALUES = 1024

CASE_VALUES = 1 << 17
KIND_SHARES = {Kind.STREAM: 0.4, Kind.GRID: 0.52, Kind.MATRIX: 0.08}  # Of the cases that come from the corpus.
NOISE_SHARE = 0.07  # Of the cases: generated white noise.
FIELD_SHARE = 0.1  # Of the cases: generated fields.
COARSE_NOISE_SHARE = 0.7  # Of the noise: coded at a low SNR.
BOUNDED_SHARE = 0.25  # Of the cases: coded to `max_error`, not to `rmse`.
ROUNDED_SHARE = 0.7  # Of those that are left to the planner: coded by plain rounding alone.
RANDOM_PLAN_SHARE = 0.25  # So that the network also meets plans that suit their data badly.
TRANSPOSED_SHARE = 0.3  # Of the pieces of grids.
UNUSUAL_SCAN_SHARE = 0.15  # Of the cases that a scan is unlikely to win.
SCAN_EXTRA_DB = 12  # A scan wins at high rates.
BOUND_PER_RMS = 1.7  # As for uniform errors.

# The range of SNRs for each kind of case.
COARSE_NOISE_DB = (2, 16)
FINE_NOISE_DB = (16, 60)
FIELD_DB = (15, 80)
LEAST_CORPUS_DB = 13
CORPUS_DB_SPAN = 55
CORPUS_DB_SKEW = 1.4  # Towards the low end.


class _TrainingCase(NamedTuple):
    values: np.ndarray
    kind: Kind
    snr_db: float
    is_noise: bool = False


def arrays_in(folder: Path, seed: int) -> list[np.ndarray]:
    arrays = []
    n_values = 0
    for excerpt in excerpts_in(folder, seed):
        if excerpt.values.size >= MIN_ARRAY_VALUES and n_values < MAX_CORPUS_VALUES:
            arrays.append(np.where(excerpt.is_ordinary, excerpt.values, np.nan))
            n_values += excerpt.values.size
    if not arrays:
        raise InputError(f"it holds no recording or array of {MIN_ARRAY_VALUES:,} varying values or more")
    return arrays


def _with_kind(array: np.ndarray) -> tuple[np.ndarray, Kind]:
    kind = classify(array.shape, array)
    return (array.T, Kind.STREAM) if kind == Kind.CHANNELS else (array, kind)


class Corpus:
    def __init__(self, arrays: list[np.ndarray], rng: np.random.Generator) -> None:
        self._rng = rng
        self._arrays = [_with_kind(array) for array in arrays]
        kinds = [kind for _, kind in self._arrays]
        chances = np.array([KIND_SHARES[kind] / kinds.count(kind) for kind in kinds])
        self._chances = chances / chances.sum()

    def run_case(self, model: bytes, attach: Callable[[Engine], Engine], effort: Effort, noise_share: float) -> None:
        """Encode a piece of one array, to a random target, with an engine that `attach` may watch."""
        case = self._draw_case(noise_share)
        self._run(case, model, attach, effort, partial(self._draw_plan, case))

    def run_scan(self, pyramid: Pyramid, attach: Callable[[Engine], Engine]) -> None:
        """As `run_case`, with a scan of samples or of coefficients. Most cases are of the kind that it suits."""
        usual_kind = Kind.GRID if pyramid == Pyramid.PREDICTION else Kind.STREAM
        case = self._draw_case(0)
        while case.kind != usual_kind and self._rng.random() >= UNUSUAL_SCAN_SHARE:
            case = self._draw_case(0)
        case = case._replace(snr_db=case.snr_db + SCAN_EXTRA_DB)
        self._run(case, shipped(), attach, "default", partial(_scanned_plan, pyramid, case.kind))

    def _run(
        self,
        case: _TrainingCase,
        model: bytes,
        attach: Callable[[Engine], Engine],
        effort: Effort,
        plan_for: Callable[[tuple[int, ...]], Plan | None],
    ) -> None:
        rng = self._rng
        samples = normalise(Frame(case.values, case.kind))
        bounded = rng.random() < BOUNDED_SHARE
        error = samples.moments.deviation * 10 ** (-case.snr_db / 20) * 2.0**samples.header.domain.exponent
        if not error:
            return
        target = Target("max_error", BOUND_PER_RMS * error, True) if bounded else Target("rmse", error, True)
        samples, promise = promise_for(samples, Frame(case.values, case.kind, Settings(target)))
        preset = PRESETS[effort]
        engine = attach(Engine.for_model(model, preset.options))
        task = Task(samples, promise, preset, engine, plan=plan_for(samples.working.shape))
        empty = Stack(Outline(samples.working.ndim, OWN_MODEL))
        if bounded:
            scans_samples = task.plan is not None and task.plan.scanned and task.plan.pyramid == Pyramid.PREDICTION
            if scans_samples or (task.plan is None and rng.random() < ROUNDED_SHARE):
                task = replace(task, noise_share=0.0)
            meet_bound(task, empty)
            return
        noise = noise_for(task, Aims.first(promise))
        reached = within_reach(task, empty, noise)
        if reached is not None:
            base, weighted = reached
            NoiseLayer(task, base, weighted, noise, task.plan).code()

    def _draw_case(self, noise_share: float) -> _TrainingCase:
        rng = self._rng
        draw = rng.random()
        if draw < noise_share:
            db_range = COARSE_NOISE_DB if draw < noise_share * COARSE_NOISE_SHARE else FINE_NOISE_DB
            return _TrainingCase(_noise(rng), Kind.MATRIX, rng.uniform(*db_range), is_noise=True)
        if draw < noise_share + FIELD_SHARE:
            return _TrainingCase(_field(rng), Kind.GRID, rng.uniform(*FIELD_DB))
        values, kind = self._arrays[rng.choice(len(self._arrays), p=self._chances)]
        piece = _piece(rng, values, kind)
        return _TrainingCase(piece, kind, LEAST_CORPUS_DB + CORPUS_DB_SPAN * rng.random() ** CORPUS_DB_SKEW)

    def _draw_plan(self, case: _TrainingCase, shape: tuple[int, ...]) -> Plan | None:
        """None leaves it to the planner."""
        if case.is_noise:
            return uniform_plan(Pyramid.PLAIN, len(shape))
        if self._rng.random() >= RANDOM_PLAN_SHARE:
            return None
        plans = [plan for plan in planner.all_plans(shape) if Axis.ROTATION not in plan.axes]
        return plans[self._rng.integers(len(plans))]


def _scanned_plan(pyramid: Pyramid, kind: Kind, shape: tuple[int, ...]) -> Plan:
    if pyramid == Pyramid.PREDICTION or kind == Kind.MATRIX:
        return uniform_plan(pyramid, len(shape))._replace(scanned=True)
    if kind == Kind.STREAM:
        return MDCT._replace(scanned=True)
    return Plan(pyramid, tuple(Axis.COSINE if side <= MAX_MATRIX_SIDE else Axis.NOTHING for side in shape), True)


def _piece(rng: np.random.Generator, values: np.ndarray, kind: Kind) -> np.ndarray:
    """A random block, and of a grid a random mirror image."""
    sides = list(values.shape)
    while math.prod(sides) > CASE_VALUES:
        longest = sides.index(max(sides))
        sides[longest] = sides[longest] * 7 // 8
    starts = [rng.integers(size - side + 1) for size, side in zip(values.shape, sides, strict=True)]
    piece = values[tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))]
    if kind != Kind.GRID:
        return piece
    piece = np.flip(piece, tuple(np.flatnonzero(rng.random(piece.ndim) < 0.5)))
    return piece.swapaxes(-1, -2) if rng.random() < TRANSPOSED_SHARE else piece


def _shape(rng: np.random.Generator, n_axes: int) -> tuple[int, ...]:
    return tuple(int(CASE_VALUES ** (1 / n_axes) * 2 ** rng.uniform(-0.5, 0.4)) for _ in range(n_axes))


def _noise(rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(_shape(rng, int(rng.choice([1, 1, 2, 2, 3]))), np.float32)


def _field(rng: np.random.Generator) -> np.ndarray:
    """A power-law spectrum under a log-normal envelope; sometimes the magnitude of one or more, as in turbulence."""
    shape = _shape(rng, int(rng.integers(2, 4)))
    axes = np.meshgrid(*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1]), indexing="ij", sparse=True)
    wavenumber = np.sqrt(sum((axis * 2 ** rng.uniform(-0.5, 0.5)) ** 2 for axis in axes)) + 1 / max(shape)

    def noise(power: float, cutoff: float) -> np.ndarray:
        white = np.fft.rfftn(rng.standard_normal(shape, np.float32))
        spectrum = white * wavenumber**-power * np.exp(-cutoff * wavenumber)
        field = np.fft.irfftn(spectrum, shape, range(len(shape)))
        return field / field.std()

    power = rng.uniform(0.5, 2.5)
    cutoff = rng.uniform(0, 16)
    n_components = int(rng.choice([0, 0, 1, 2, 3]))
    if n_components:
        field = np.sqrt(sum(noise(power, cutoff) ** 2 for _ in range(n_components)))
    else:
        field = noise(power, cutoff)
    envelope = np.exp(rng.uniform(0, 1) * noise(power=2.5, cutoff=4))
    return (field * envelope).astype(np.float32)
