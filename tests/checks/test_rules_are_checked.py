"""Both checkers find each rule when it alone is broken: that of `verify` and `compare`, and that of the tests."""

from typing import NamedTuple

import numpy as np
import promises
import pytest

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.checks.arrays import ArrayPair
from nnlpzip.checks.promises import faults_of
from nnlpzip.container.accuracy import Accuracy, Terms
from nnlpzip.container.parts import from_memory
from nnlpzip.settings import Target

RNG = np.random.default_rng(0)
VOLUME = RNG.standard_normal((9, 3, 40, 50))
PLANE = RNG.standard_normal((70, 80))
STREAM = RNG.standard_normal((34000, 2))
TOTAL = np.maximum(VOLUME, 0).cumsum(0) - 3.3
KINDS = {"grid": Kind.GRID, "channels": Kind.CHANNELS}
SNR = {"snr": 50}


class Breach(NamedTuple):
    original: np.ndarray
    cells: object  # These are moved,
    step: complex  # by this much.
    target: dict
    message: str  # Of `verify`.
    kind: str = "grid"


def with_cells(array, cells, change):
    array = array.copy()
    array[cells] = change(array[cells])
    return array


def quietened(array, cells, step_db, message, kind="grid"):
    """A quiet region, whose error lies `step_db` below its deviation."""
    array = with_cells(array, cells, lambda values: values / values.std() * 1e-3)
    return Breach(array, cells, 1e-3 * 10 ** (-step_db / 20), SNR, message, kind)


def first(cells):
    return tuple(np.argwhere(cells)[0])


SILENT = with_cells(STREAM, np.s_[1000:2000], np.zeros_like)
SPARSE = np.where(np.abs(PLANE) < 0.02, 0, PLANE)
CLOCKED = with_cells(STREAM[:500], np.s_[:, 1], lambda _: np.linspace(-1, 1, 500))
COUNTED = with_cells(VOLUME, np.s_[:, :, 7], lambda values: np.rint(values))
# By the name that the tests' checker gives the rule. Each breaks it by less than a dB, or in one cell.
BREACHES = {
    "map": quietened(VOLUME, np.s_[4, 1], 49.5, "the map [4, 1, :, :] has 49.50 dB"),
    "map, beside an axis of 1": quietened(VOLUME[:, 0, ..., None], 4, 49.5, "the map [4, :, :, 0] has 49.50 dB"),
    "slice": quietened(VOLUME, np.s_[..., 7], 39.5, "the slice [:, :, :, 7] has 39.50 dB"),
    "slice, of two axes": quietened(PLANE, np.s_[:, 7], 29.5, "the slice [:, 7] has 29.50 dB"),
    "tile": quietened(VOLUME, np.s_[2, 1, 32:, 16:32], 19.5, "the tile [2, 1, 32:40, 16:32] has 19.50 dB"),
    "stretch": quietened(STREAM, np.s_[32768:, 1], 49.5, "the stretch [32768:34000, 1] has 49.50 dB", "stream"),
    "window": quietened(STREAM, np.s_[1024:1536, 0], 19.5, "the window [1024:1536, 0] has 19.50 dB", "stream"),
    "window, time last": quietened(STREAM.T, np.s_[1, 512:1024], 19.5, "window [1, 512:1024] has 19.50", "channels"),
    "snr, of one part": Breach(PLANE + 1e-3j * PLANE, ..., 1e-5j, SNR, "the imaginary part has"),
    "psnr, of one part": Breach(PLANE + 1e-3j * PLANE, ..., 1e-4j, {"psnr": 50}, "the imaginary part has"),
    "rmse, of one part": Breach(PLANE + 1e-3j * PLANE, ..., 1.1e-5j, {"rmse": 1e-5}, "the error is 1.0"),
    "range, of one part": Breach(PLANE + 1e-3j * PLANE, (3, 3), 0.1j, {"max_error": 1}, "1 values left the range"),
    "zeros": Breach(SPARSE, first(SPARSE == 0), 1e-9, {"max_error": 1}, "1 zeros changed"),
    "silence": Breach(SILENT, (1500, 0), 1e-9, {"max_error": 1}, "1 zeros changed", "audio"),
    "lowest plateau": Breach(PLANE.clip(-2), first(PLANE < -2), 1e-9, SNR, "plateau at the lowest value, -2"),
    "highest plateau": Breach(PLANE.clip(None, 2), first(PLANE > 2), -1e-9, SNR, "plateau at the highest value, 2"),
    "labels": Breach(CLOCKED, (9, 1), 1e-9, {}, "1 timestamps or labels changed", "stream"),
    "labels, under a target": Breach(CLOCKED, (9, 1), 1e-9, {"rmse": 1}, "1 timestamps or labels", "stream"),
    "labels, time last": Breach(CLOCKED.T, (1, 9), 1e-9, {"rmse": 1}, "1 timestamps or labels", "channels"),
    "one sign": Breach(with_cells(PLANE + 3, (3, 3), lambda _: 1e-3), (3, 3), 1.01e-5, {}, "off by 1.01% of itself"),
    "whole numbers": Breach(np.rint(STREAM[:, 0] * 99), 5, 1e-9, {}, "it holds whole numbers, but 1 changed"),
    "whole numbers, in a slice": Breach(COUNTED, (1, 1, 7, 1), 1e-9, {}, "slice 7 of axis 2 holds whole numbers"),
    "totals, falling": Breach(TOTAL, first((np.diff(TOTAL, axis=0) == 0) & (TOTAL[1:] > 0)), 1e-9, {}, "along axis 0"),
    "totals, flat": Breach(TOTAL, (8, *first((TOTAL[8] == TOTAL[7]) & (TOTAL[8] > 0))), 1e-9, {}, "along axis 0"),
    "rel_error": Breach(PLANE, (3, 3), PLANE[3, 3] * 0.0101, {"rel_error": 0.01}, "off by 0.0101 of itself"),
    "rel_error, at a zero": Breach(with_cells(PLANE, (3, 3), lambda _: 0), (3, 3), 1e-9, {"rel_error": 0.1}, "1 zeros"),
    "rel_error, with a floor": Breach(PLANE, (3, 3), 0.11, {"rel_error": 1e-3, "max_error": 0.1}, "of itself"),
}


def moved(breach, share=1.0):
    """No further than the ends of the range, unless that is the point."""
    decoded = with_cells(breach.original, breach.cells, lambda values: values + breach.step * share)
    if breach.cells is ...:
        return decoded.real + 1j * decoded.imag.clip(None, breach.original.imag.max())
    return decoded


def faults(breach, decoded, order):
    figures = dict(breach.target)
    floor = figures.pop("max_error") if len(figures) > 1 else 0.0
    target = Target(*figures.popitem(), named=True, floor=floor) if figures else Target()
    traits = ArrayTraits(Kind.STREAM, pcm=True) if breach.kind == "audio" else None
    sources = (from_memory(np.asarray(array, order=order), traits=traits) for array in (breach.original, decoded))
    return faults_of(ArrayPair(*sources, Accuracy(0, np.inf, Terms(target, KINDS.get(breach.kind, Kind.STREAM)))))


def rules_broken(breach, decoded):
    return {found.split(":")[0] for found in promises.broken(breach.original, decoded, breach.target, kind=breach.kind)}


@pytest.mark.parametrize("name", BREACHES)
def test_the_checker_of_the_tests_names_the_rule(name):
    breach = BREACHES[name]
    assert rules_broken(breach, moved(breach)) == {name.split(",")[0]}
    assert rules_broken(breach, breach.original) == set()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("block_values", "order"), [(1 << 20, "C"), (700, "C"), (1300, "F")])
@pytest.mark.parametrize("name", BREACHES)
def test_verify_names_the_rule_wherever_its_blocks_end(monkeypatch, name, block_values, order):
    monkeypatch.setattr("nnlpzip.checks.arrays.BLOCK_VALUES", block_values)
    breach = BREACHES[name]
    (fault,) = faults(breach, moved(breach), order)
    assert breach.message in fault


@pytest.mark.parametrize("name", [name for name in BREACHES if BREACHES[name].step.real > 1e-6])
def test_an_error_a_db_smaller_passes(name):
    breach = BREACHES[name]
    assert rules_broken(breach, moved(breach, 0.89)) == set()
    assert faults(breach, moved(breach, 0.89), "C") == []


def test_a_stated_time_axis_brings_the_rules_for_streams_to_a_grid():
    breach = quietened(STREAM[:6000].reshape(2, 2000, 3), np.s_[1, 512:1024, 2], 19.5, "")
    terms = Terms(Target("snr", 50, named=True), Kind.GRID, time_axis=1)
    pair = ArrayPair(from_memory(breach.original), from_memory(moved(breach)), Accuracy(0, np.inf, terms))
    assert "snr=50 does not hold: the window [1, 512:1024, 2] has 19.50 dB" in faults_of(pair)
    found = promises.broken(breach.original, moved(breach), SNR, time_axis=-2)
    assert "window: that of sides [1, 512, 1] at [1, 512, 2] has 19.50 dB, not 20.00" in found


def test_small_regions_and_rare_zeros_are_promised_nothing():
    corner = quietened(PLANE[:68, :79], np.s_[64:, 64:], 10, "")
    holed = quietened(PLANE, np.s_[16:32, 16:32], 10, "")
    holed.original[16:32, 16:32].flat[63:] = np.nan
    rare = Breach(with_cells(PLANE, (3, 3), lambda _: 0), (3, 3), 1e-9, SNR, "")
    for breach in (corner, holed, rare):
        assert rules_broken(breach, moved(breach)) == set()
        assert faults(breach, moved(breach), "C") == []


def test_the_checker_of_the_tests_finds_a_lost_band():
    spectrum = np.fft.rfft(STREAM[:, 0])
    spectrum[8000:] *= 1e-4
    original = np.fft.irfft(spectrum)
    spectrum[8300:] *= 0.5
    found = promises.broken(original, np.fft.irfft(spectrum), {}, kind="stream", bands=True)
    assert "bands: octave 0 from the top has 6.0 dB" in found
