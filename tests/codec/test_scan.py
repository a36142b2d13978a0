"""The scan, and the network that the best effort fits to an array."""

from dataclasses import replace
from unittest import mock

import numpy as np
import promises
import pytest
from scipy.ndimage import gaussian_filter

import nnlpzip
from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.scan import weights
from nnlpzip.codec.bitstream.scan.layout import ScanOrder
from nnlpzip.codec.encoder import search
from nnlpzip.codec.encoder.scan import fit, geometry, layer, trials
from nnlpzip.codec.encoder.task import Task
from nnlpzip.pipeline import coders
from nnlpzip.training import cases
from nnlpzip.training.scan import train_scan


def rough(*shape, seed=0):
    """The length of a smooth vector, as in turbulence. No linear predictor follows its cusps."""
    parts = np.random.default_rng(seed).standard_normal((2, *shape))
    return np.hypot(*(gaussian_filter(part, 1.2, mode="wrap") for part in parts)).astype("f4") * 100


def holed(values):
    return np.where(rough(*values.shape, seed=1) > np.quantile(values, 0.75), np.nan, values)


def scanned(array, pyramid=Pyramid.PREDICTION, role=Axis.PYRAMID, **options):
    """Compress with a scan and the shipped weights, whatever the planner would choose."""
    used = []

    def with_plan(*arguments):
        task = Task(*arguments)
        if task.samples.working.size != array.size:  # A nested frame.
            return task
        plan = MDCT if pyramid is None else Plan(pyramid, (role,) * task.samples.working.ndim)
        return replace(task, plan=plan._replace(scanned=True), noise_share=0.0 if role == Axis.PYRAMID else 0.3)

    def counted(*arguments):
        used.append(True)
        return real_scan(*arguments)

    real_scan = layer.scan_plane
    with mock.patch.object(search, "Task", with_plan), mock.patch.object(layer, "scan_plane", counted):
        blob = nnlpzip.compress(array, **options)
    assert used
    return blob


@pytest.mark.parametrize("target", [{"rmse": 0.05}, {"max_error": 0.05}, {"snr": 45}, {"bits": 5}], ids=str)
@pytest.mark.parametrize(
    "array",
    [rough(70, 90), rough(9, 20, 33), holed(rough(60, 70)), rough(3, 4, 20, 30), rough(900, 3, 2), rough(2, 2, 700)],
    ids=["2d", "3d", "holes", "4d", "thin", "flat"],
)
def test_a_scan_of_samples_keeps_its_promise(array, target):
    blob = scanned(array, **target)
    promises.check(array, nnlpzip.decompress(blob), target, kind="grid", n_bytes=len(blob))


def test_a_scan_codes_whole_numbers_exactly():
    array = (rough(80, 90) * 20).astype("i2")
    assert np.array_equal(nnlpzip.decompress(scanned(array, lossless=True)), array)


@pytest.mark.parametrize("target", [{"rmse": 0.2}, {"max_error": 0.5}], ids=str)
@pytest.mark.parametrize(("array", "pyramid"), [(rough(9000, 2), None), (rough(8, 30, 40), Pyramid.PLAIN)])
def test_a_scan_of_coefficients_keeps_its_promise(array, pyramid, target):
    blob = scanned(array, pyramid, Axis.COSINE, **target)
    promises.check(array, nnlpzip.decompress(blob), target, kind="grid" if pyramid else "stream")


@pytest.mark.parametrize("order", [ScanOrder(32, 7, 4, 0), ScanOrder(32, 300, 0, 0), ScanOrder(33, 3, 4096, 4096)])
def test_any_order_decodes(order, monkeypatch):
    """The second puts more cells on a front than a block holds, and leaves most of their neighbours unknown."""
    monkeypatch.setattr(layer, "choose_order", lambda *_: order)
    array = rough(300, 260)
    promises.check(array, nnlpzip.decompress(scanned(array, rmse=0.3)), {"rmse": 0.3}, kind="grid")


@pytest.mark.parametrize("shape", [(1, 1, 5000), (1, 2, 900), (1, 300, 300), (2, 3, 50), (40, 40, 40)])
@pytest.mark.parametrize("spectrum", [False, True])
def test_the_chosen_neighbours_lie_on_earlier_fronts(shape, spectrum):
    runs = geometry.choose_runs(shape, spectrum)
    order = geometry.choose_order(shape, runs, not spectrum, rounding=False)
    assert len({tuple(run) for run in runs}) == 16
    assert (runs @ [order.plane_lag, order.row_lag, 1] + 3 < 0).all()


def test_flat_areas_cost_next_to_nothing():
    array = rough(60, 100)
    padded = np.pad(array, ((0, 0), (0, 300)), constant_values=3.3)
    padded[::7, -1] = 50  # So that the flat value is no end of the range.
    assert len(scanned(padded, max_error=0.5)) < 1.3 * len(scanned(array, max_error=0.5))


def test_smoothing_saves_bytes_at_a_low_rate(monkeypatch):
    array = gaussian_filter(rough(120, 120), 1)
    with_it = len(scanned(array, rmse=0.15))
    monkeypatch.setattr(layer, "fit_smoothing", lambda *_: np.zeros(33))
    assert with_it < 0.97 * len(scanned(array, rmse=0.15))


def without_torch(monkeypatch):
    for module in (trials, coders):
        monkeypatch.setattr(module, "has_torch", lambda: False)


def test_fitting_saves_bytes_and_decodes_without_torch(monkeypatch, spawn, tmp_path):
    torch = pytest.importorskip("torch")
    array = rough(220, 220)
    with torch.inference_mode(), torch.autocast("cpu"):  # As a program that saves its own model may be.
        fitted = nnlpzip.compress(array, max_error=0.05, effort="best")
    without_torch(monkeypatch)
    with pytest.warns(UserWarning, match="shipped weights.*torch"):
        shipped = nnlpzip.compress(array, max_error=0.05, effort="best")
    assert len(fitted) < 0.99 * len(shipped) < 0.97 * len(nnlpzip.compress(array, max_error=0.05))

    (tmp_path / "a.nlz").write_bytes(fitted)
    process = spawn("d", tmp_path / "a.nlz", "-o", tmp_path / "a.npy", setup="import sys; sys.modules['torch'] = None")
    assert process.wait() == 0
    promises.check(array, np.load(tmp_path / "a.npy"), {"max_error": 0.05}, kind="grid")


def test_the_command_says_when_it_cannot_fit(cli, work, monkeypatch):
    without_torch(monkeypatch)
    np.save("small.npy", rough(9, 9))
    result = cli("c", "small.npy", "--effort", "best")
    assert result.code == 0 and "shipped weights" in result.stderr and "Warning" not in result.stderr


def test_an_array_is_fitted_once_whatever_the_threads(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(fit, "MAX_STEPS", 40)
    array = rough(300, 100)
    with mock.patch.object(trials, "fit_network", wraps=trials.fit_network) as fitting:
        blobs = [nnlpzip.compress(array, rmse=0.02, effort="best", chunks=(100, 100), threads=n) for n in (1, 3)]
    assert fitting.call_count == 2 and blobs[0] == blobs[1]
    promises.check(array, nnlpzip.decompress(blobs[0]), {"rmse": 0.02}, kind="grid")


def test_training_makes_a_model_that_codes(monkeypatch, tmp_path):
    pytest.importorskip("torch")
    monkeypatch.setattr(cases, "CASE_VALUES", 1 << 12)
    array = rough(80, 80)
    np.save(tmp_path / "field.npy", array)
    np.save(tmp_path / "stream.npy", rough(6000))
    (tmp_path / "new.model").write_bytes(train_scan(tmp_path, steps=100))
    shipped = scanned(array, rmse=0.05)
    monkeypatch.setattr(weights, "SHIPPED_SCAN_MODEL", tmp_path / "new.model")
    monkeypatch.setattr(weights, "_shipped", weights._shipped.__wrapped__)
    trained = scanned(array, rmse=0.05)
    assert trained != shipped and len(trained) < 1.1 * len(shipped)
    promises.check(array, nnlpzip.decompress(trained), {"rmse": 0.05}, kind="grid")
