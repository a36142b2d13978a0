"""The promises, measured on the restored text as a user counts its rows."""

import json

import numpy as np
import pytest

from nnlpzip.cli.main import main
from nnlpzip.filetypes.tables import csv

WINDOW = 512


def text_of(values: np.ndarray, style: str) -> str:
    rows = (",".join("NA" if np.isnan(value) else style % value for value in row) for row in values)
    return "\n".join([",".join("abcd"[: values.shape[1]]), *rows, ""])


@pytest.fixture
def round_trip(tmp_path):
    def run(values: np.ndarray, style: str, *options: str) -> tuple[np.ndarray, np.ndarray]:
        original, restored = tmp_path / "table.csv", tmp_path / "restored.csv"
        original.write_text(text_of(values, style))
        assert not main(["c", "-q", str(original), *options])
        assert not main(["d", "-q", f"{original}.nlz", "-o", str(restored)])
        before, after = (np.genfromtxt(path, delimiter=",", skip_header=1) for path in (original, restored))
        assert np.array_equal(np.isnan(before), np.isnan(after))
        return before, after

    return run


def worst_window_db(before: np.ndarray, after: np.ndarray) -> float:
    figures = []
    for start in range(0, len(before), WINDOW):
        for old, new in zip(before[start : start + WINDOW].T, after[start : start + WINDOW].T, strict=True):
            if np.isfinite(old).sum() >= 64 and (error := np.nanmean((new - old) ** 2)):
                figures.append(10 * np.log10(np.nanvar(old) / error))
    return min(figures)


def loud_then_quiet(n_rows: int, n_loud: int, quiet: float = 1) -> np.ndarray:
    values = np.random.default_rng(0).normal(size=(n_rows, 2))
    return values * np.where(np.arange(n_rows) < n_loud, 1000, quiet)[:, None]


@pytest.mark.parametrize("style", ["%.2f", "%.3f", "%.4g", "%.6g", "%.3e"])
def test_the_one_percent_rule_holds_as_written(round_trip, style):
    before, after = round_trip(np.exp(2 * np.random.default_rng(0).normal(size=(3000, 2))), style, "--verify")
    assert np.all(np.abs(after - before) <= 0.01 * before)


@pytest.mark.parametrize("missing", [slice(0), slice(100, 400), slice(0, 30), slice(3, None, 7)])
@pytest.mark.parametrize("n_loud", [2048, 3000])
def test_windows_count_data_rows(round_trip, missing, n_loud):
    values = loud_then_quiet(4096, n_loud)
    values[missing] = np.nan
    assert worst_window_db(*round_trip(values, "%.3f", "--verify")) >= 20


@pytest.mark.parametrize("quiet", [0.001, 0.003, 0.005, 0.01, 0.03])
def test_a_window_near_the_last_digit_survives_the_rounding(round_trip, quiet):
    assert worst_window_db(*round_trip(loud_then_quiet(4096, 2048, quiet), "%.3f", "--snr", "50", "--verify")) >= 20


def test_the_exact_last_row_counts_towards_its_window(round_trip):
    assert worst_window_db(*round_trip(loud_then_quiet(2048 + 64, 2048), "%.3f", "--verify")) >= 20


@pytest.mark.parametrize("n_bytes", [12000, 19300, 36000])
def test_windows_hold_where_blocks_end_inside_them(round_trip, monkeypatch, n_bytes):
    monkeypatch.setattr(csv, "_MAX_TEXT_BYTES", n_bytes)
    values = loud_then_quiet(4096, 0)
    values[np.arange(4096) // WINDOW % 2 == 1] *= 1000
    assert worst_window_db(*round_trip(values, "%.3f", "--snr", "50")) >= 20


def test_the_checks_count_rows_with_missing_cells(tmp_path):
    values = loud_then_quiet(2000, 0).round(3)
    values[100:400, 0] = np.nan
    (tmp_path / "table.csv").write_text(text_of(values, "%.3f"))
    with csv.Source.open(tmp_path / "table.csv") as source:
        columns = [column.read((slice(0, 2000),)) for column in csv.numeric_columns(source)]
    assert np.array_equal(np.transpose(columns), values, equal_nan=True)


def weather() -> np.ndarray:
    """Rain, its total, a humidity that saturates, and a count."""
    noise = np.random.default_rng(0).normal(size=(4, 3000))
    rain = np.maximum(300 * noise[0], 0).round(1)
    return np.transpose([rain, rain.cumsum(), np.minimum(100, 80 + 200 * noise[1]), np.rint(900 * noise[2])])


def test_totals_plateaus_and_whole_numbers_survive_the_rounding(round_trip):
    before, after = round_trip(weather(), "%.1f", "--verify")
    assert np.array_equal(after[:, [1, 3]], before[:, [1, 3]])
    assert np.all(after[before[:, 0] == 0, 0] == 0)
    assert np.all(after[before[:, 2] == 100, 2] == 100)
    assert np.any(after != before)


@pytest.mark.parametrize("style", ["%.1f", "%.2f", "%.3e"])
@pytest.mark.parametrize("bound", [0.12, 0.3, 2.0])
def test_the_reported_error_lies_between_the_true_one_and_the_bound(round_trip, tmp_path, capsys, style, bound):
    before, after = round_trip(weather(), style, "--max-error", str(bound), "--verify")
    assert not main(["info", "--json", str(tmp_path / "table.csv.nlz")])
    reported = []
    json.loads(capsys.readouterr().out, object_hook=lambda item: reported.append(item.get("max_error", 0)) or item)
    assert np.abs(after - before).max() * 0.999 <= max(reported) <= bound
