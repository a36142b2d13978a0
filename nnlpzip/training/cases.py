"""Random jobs for the encoder, whose passes then serve as training examples."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.layers.outline import OWN_MODEL, Outline
from nnlpzip.codec.bitstream.layers.plan import Axis, Pyramid, uniform_plan
from nnlpzip.codec.bitstream.network.model import Model
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.planning import planner
from nnlpzip.codec.encoder.presets import PRESETS
from nnlpzip.codec.encoder.promises.promise import promise_for
from nnlpzip.codec.encoder.rate.max_error import meet_bound
from nnlpzip.codec.encoder.rate.mean_square import Fitting, noise_for, within_reach
from nnlpzip.codec.encoder.samples import normalise
from nnlpzip.codec.encoder.task import Task
from nnlpzip.settings import Effort, Settings, Target

CASE_VALUES = 1 << 17
KIND_SHARES = {Kind.STREAM: 0.4, Kind.GRID: 0.52, Kind.MATRIX: 0.08}
NOISE_SHARE, FIELD_SHARE = 0.07, 0.1  # Of the cases, which are generated.
BOUNDED_SHARE = 0.25


class Corpus:
    def __init__(self, arrays: list[np.ndarray], rng: np.random.Generator) -> None:
        self._rng, self._arrays = rng, [(array, classify(array.shape, array)) for array in arrays]
        kinds = [kind for _, kind in self._arrays]
        chances = np.array([KIND_SHARES[kind] / kinds.count(kind) for kind in kinds])
        self._chances = chances / chances.sum()

    def run_case(self, model: Model, attach: Callable[[Engine], Engine], effort: Effort, noise_share: float) -> None:
        """Encode a piece of one array, to a random target, with an engine that `attach` may watch."""
        rng, draw = self._rng, self._rng.random()
        if is_noise := draw < noise_share:
            values, kind, db = (
                _noise(rng),
                Kind.MATRIX,
                rng.uniform(2, 16) if draw < noise_share * 0.7 else rng.uniform(16, 60),
            )
        elif draw < noise_share + FIELD_SHARE:
            values, kind, db = _field(rng), Kind.GRID, rng.uniform(15, 80)
        else:
            values, kind = self._arrays[rng.choice(len(self._arrays), p=self._chances)]
            values, db = _piece(rng, values, kind), 13 + 55 * rng.random() ** 1.4
        samples, bounded = normalise(Frame(values, kind)), rng.random() < BOUNDED_SHARE
        if not (error := samples.moments.deviation * 10 ** (-db / 20) * 2.0**samples.restorer.domain.exponent):
            return
        target = Target("max_error", 1.7 * error, True) if bounded else Target("rmse", error, True)
        samples, promise = promise_for(samples, Frame(values, kind, Settings(target)))
        preset, n_axes = PRESETS[effort], samples.working.ndim
        task = Task(samples, promise, preset, attach(Engine(model, preset.options)), OWN_MODEL)
        if is_noise:
            task = replace(task, plan=uniform_plan(Pyramid.PLAIN, n_axes))
        elif rng.random() < 0.25:
            plans = [plan for plan in planner.all_plans(samples.working.shape) if Axis.ROTATION not in plan.axes]
            task = replace(task, plan=plans[rng.integers(len(plans))])
        stack = Stack(Outline(n_axes, OWN_MODEL))
        if bounded:
            meet_bound(replace(task, noise_share=0.0 if task.plan is None and rng.random() < 0.7 else None), stack)
        elif found := within_reach(task, stack, noise := noise_for(task)):
            Fitting(task, *found, noise, task.plan).code()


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
    return piece.swapaxes(-1, -2) if rng.random() < 0.3 else piece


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
        spectrum = (
            np.fft.rfftn(rng.standard_normal(shape, np.float32)) * wavenumber**-power * np.exp(-cutoff * wavenumber)
        )
        field = np.fft.irfftn(spectrum, shape, range(len(shape)))
        return field / field.std()

    power, cutoff, n_components = rng.uniform(0.5, 2.5), rng.uniform(0, 16), int(rng.choice([0, 0, 1, 2, 3]))
    field = (
        np.sqrt(sum(noise(power, cutoff) ** 2 for _ in range(n_components))) if n_components else noise(power, cutoff)
    )
    return (field * np.exp(rng.uniform(0, 1) * noise(2.5, 4))).astype(np.float32)
