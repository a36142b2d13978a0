"""Figures 8 to 12 of the NN-LP-LDPC paper, measured afresh, and the chart for one source."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nnlpzip.papers.curves import sources
from nnlpzip.papers.curves.baselines import Multilevel
from nnlpzip.papers.curves.chart import Line, Panel
from nnlpzip.papers.curves.sources import CurveSource, through_file
from nnlpzip.papers.ldpc import training
from nnlpzip.papers.ldpc.lifting import CODES
from nnlpzip.papers.ldpc.model import MAX_DEPTH, SHIPPED_LIFTS, LdpcModel
from nnlpzip.papers.ldpc.payload import choose_system
from nnlpzip.settings import Device, Settings
from nnlpzip.system.devices import one_torch_thread, torch_device

LOW_RATES = (*map(float, training.GRID), 1.0)
ALL_RATES = tuple(np.arange(1, 2 * MAX_DEPTH + 1) / 2)
CODE = "ar3a"
LIFT = 5
BATCH_BLOCKS = 512


def published_line(source: CurveSource, code: str, lift: int, rates: Sequence[float], **options: object) -> Line:
    label = f"NN-LP-LDPC, {code.upper()} lifted {lift}"
    return source.measure(label, through_file(code=code, lift=lift, **options), rates)


def multilevel_lines(source: CurveSource, rates: Sequence[float]) -> list[Line]:
    labels = {False: "MLC: quantize, then compress bits", True: "MLC on soft values"}
    return [source.measure(label, Multilevel(CODE, LIFT, soft), rates) for soft, label in labels.items()]


def source_panel(source: CurveSource, settings: Settings, baselines: bool) -> Panel:
    """The code that the settings name, at every rate that its model has."""
    model = choose_system(settings)[0]
    rates = [float(system.rate) for system in model.systems]
    lines = [published_line(source, model.code, model.lift, rates, model=settings.model, device=settings.device)]
    lines += multilevel_lines(source, ALL_RATES) if baselines else []
    return Panel(source.name, [*lines, source.default_codec(ALL_RATES), *source.limits])


@dataclass(frozen=True)
class Paper:
    """Measures the figures. Lines that several of them show are measured once."""

    n_samples: int
    seed: int
    epochs: int  # Of each level, for the models that Figures 10 and 12 train.
    device: Device

    def figures(self) -> Iterator[tuple[int, str, Callable[[], list[Panel]]]]:
        yield 8, "Three codes, lifted 5 and 20 times", self._codes
        yield 9, "RMD against BP", self._searches
        yield 10, "Training with and without the finite difference", self._gradients
        yield 11, "NN-LP-LDPC against multilevel coding", self._multilevel
        yield 12, "Gaussian and Laplacian sources", self._sources

    def _codes(self) -> list[Panel]:
        return self._two_views(self._low_rate_lines, LOW_RATES)

    def _searches(self) -> list[Panel]:
        lines = [
            Line(f"RMD, {code.upper()}", line.role, line.rates, line.distortions)
            for code, line in zip(CODES, self._low_rate_lines, strict=False)
        ]
        for code, soft in (*((code, False) for code in CODES), (CODE, True)):
            label = f"BP on {'soft values' if soft else 'signs'}, {code.upper()}"
            lines.append(self._gaussian.measure(label, Multilevel(code, LIFT, soft, max_planes=1), LOW_RATES))
        return self._two_views(lines, LOW_RATES)

    def _gradients(self) -> list[Panel]:
        lines = []
        for residual_start in (False, True):
            for finite_difference in (True, False):
                gradient = "finite difference" if finite_difference else "true derivative"
                label = f"{gradient}, from {'the residual' if residual_start else 'random weights'}"
                draw = training.gaussian(self.seed)
                lines.append(self._trained(self._gaussian, label, draw, finite_difference, residual_start))
        return self._two_views(lines, ALL_RATES)

    def _multilevel(self) -> list[Panel]:
        return self._two_views([self._shipped_line, *multilevel_lines(self._gaussian, ALL_RATES)], ALL_RATES)

    def _sources(self) -> list[Panel]:
        laplacian = sources.laplacian(self.n_samples, self.seed)
        other_samples = sources.laplacian(self.n_samples, self.seed + 1).excerpt.values
        lines = [
            published_line(laplacian, CODE, LIFT, ALL_RATES, device=self.device),
            self._trained(laplacian, "the same, trained on this source", training.runs_of(other_samples, self.seed)),
            laplacian.default_codec(ALL_RATES),
        ]
        return [self._two_views([self._shipped_line], ALL_RATES)[0], Panel(laplacian.name, lines + laplacian.limits)]

    def _trained(
        self,
        source: CurveSource,
        label: str,
        draw: Callable[[int], np.ndarray],
        finite_difference: bool = True,
        residual_start: bool = True,
    ) -> Line:
        """Each file carries a model of its one rate, and pays for it."""
        device = torch_device(self.device)
        from nnlpzip.papers.ldpc.fit import LdpcRecipe, Trainer

        recipe = LdpcRecipe(
            self.epochs, BATCH_BLOCKS, finite_difference=finite_difference, residual_start=residual_start
        )
        with one_torch_thread():
            model = training.train_grid(Trainer(draw, recipe, self.seed, device), CODE, LIFT, [Fraction(1, 2)])
        models = {float(system.rate): LdpcModel(CODE, LIFT, (system,)).to_bytes() for system in model.systems}

        def round_trip(values: np.ndarray, rate: float) -> tuple[bytes, np.ndarray]:
            return through_file(code=CODE, lift=LIFT, model=models[rate], device=self.device)(values, rate)

        return source.measure(label, round_trip, ALL_RATES)

    def _two_views(self, lines: list[Line], rates: tuple[float, ...]) -> list[Panel]:
        lines = [*lines, self._default_lines[rates], *self._gaussian.limits]
        return [Panel(self._gaussian.name, lines), Panel("The same, against the limit", lines, in_db_above_limit=True)]

    @functools.cached_property
    def _gaussian(self) -> CurveSource:
        return sources.gaussian(self.n_samples, self.seed)

    @functools.cached_property
    def _default_lines(self) -> dict[tuple[float, ...], Line]:
        return {rates: self._gaussian.default_codec(rates) for rates in (LOW_RATES, ALL_RATES)}

    @functools.cached_property
    def _shipped_line(self) -> Line:
        return published_line(self._gaussian, CODE, LIFT, ALL_RATES, device=self.device)

    @functools.cached_property
    def _low_rate_lines(self) -> list[Line]:
        pairs = ((code, lift) for lift in SHIPPED_LIFTS for code in CODES)
        return [published_line(self._gaussian, code, lift, LOW_RATES, device=self.device) for code, lift in pairs]
