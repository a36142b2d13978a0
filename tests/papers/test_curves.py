"""Limits against closed forms, the baselines, and `nnlpzip curve`."""

import csv
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from nnlpzip.papers.curves import limits
from nnlpzip.papers.curves.baselines import Multilevel

PNG = b"\x89PNG"


def read_table(path):
    lines = defaultdict(list)
    with open(path) as file:
        for row in csv.DictReader(file):
            lines[row["series"]].append((float(row["bits_per_sample"]), float(row["mse_over_variance"])))
    return {label: np.array(points).T for label, points in lines.items()}


def test_blahut_arimoto_finds_the_gaussian_limit():
    points = np.linspace(-6, 6, 301)
    rates, distortions = limits.blahut_arimoto(points, np.exp(-(points**2) / 2))
    assert rates.min() < 0.05 and rates.max() > 4
    assert np.allclose(distortions * 4**rates, 1, atol=0.01)


def test_the_laplacian_limit_meets_shannons_lower_bound_from_above():
    rates, distortions = limits.laplacian_limit()
    excess = rates - np.log2(math.e / math.pi / distortions) / 2
    assert excess.min() > -0.001 and excess[0] > 0.05 and excess[rates > 1.5].max() < 0.002
    formula_rates, formula_distortions = limits.laplacian_equations()
    inside = (formula_rates > 0.1) & (formula_rates < 4)
    assert (formula_distortions > np.interp(formula_rates, rates, distortions))[inside].all()


@pytest.mark.parametrize("step", [0.3, 1.0, 3.0])
def test_equations_13_to_15_describe_plain_rounding(step):
    values = np.random.default_rng(0).laplace(0, 1 / limits.LAPLACE_LAMBDA, 400_000)
    indices = np.rint(values / step)
    shares = np.unique(indices, return_counts=True)[1] / values.size
    expected = -(shares * np.log2(shares)).sum(), np.mean((values - step * indices) ** 2)
    assert np.allclose(np.ravel(limits.laplacian_equations(np.array([step]))), expected, rtol=0.01)


def test_a_coin_needs_one_bit():
    rates, distortions = limits.histogram_limit(np.resize([1e300, -1e300], 100))
    assert rates[-1] == pytest.approx(1) and distortions[-1] < 1e-9


@pytest.mark.parametrize(("rate", "soft", "most"), [(0.5, 0, 0.72), (0.5, 1, 0.63), (1.5, 0, 0.27), (1.5, 1, 0.2)])
def test_baselines_keep_their_rate_and_decode_from_their_bytes(rate, soft, most):
    values = np.random.default_rng(1).standard_normal(1 << 16)
    file, decoded = Multilevel("ar3a", 5, soft)(values, rate)
    assert (Multilevel("ar3a", 5, not soft).decode(file) == decoded).all()
    assert rate < 8 * len(file) / values.size < 1.04 * rate
    assert 4**-rate < np.mean((decoded - values) ** 2) < most


def test_a_curve_lies_above_its_limit_and_replaces_nothing(cli, work):
    assert cli("curve", "laplacian", "--samples", 1 << 14, "--code", "ara", "--lift", 20).code == 0
    lines = read_table("curve.csv")
    assert Path("curve.png").read_bytes().startswith(PNG) and "equations 13 to 15" in lines
    for label, n_points in (("NN-LP-LDPC, ARA lifted 20", 24), ("nnlpzip's default codec", 8)):
        rates, distortions = lines[label]
        assert len(rates) == n_points
        assert (np.log(distortions) > np.interp(rates, *_logs(lines["limit (Blahut-Arimoto)"]))).all()
    Path("curve.png").unlink()
    result = cli("curve")
    assert result.code == 1 and "curve.csv: already exists" in result.stderr
    assert not list(work.glob("curve.png*"))


def _logs(line):
    return line[0], np.log(line[1])


def test_a_users_file_with_gaps_and_an_odd_name(cli, work):
    values = np.random.default_rng(0).standard_normal(20000).cumsum() * 1e200
    values[::50] = np.nan
    np.save("$\\walk$.npy", values)
    assert cli("curve", "$\\walk$.npy", "-o", "walk.png", "--samples", 1 << 14).code == 0
    lines = read_table("walk.csv")
    assert lines["nnlpzip's default codec"][1][-1] < lines["NN-LP-LDPC, AR3A lifted 5"][1][-1] < 0.02


def test_the_papers_figures_come_from_one_command(cli, work):
    assert cli("curve", "paper", "-o", "figures", "--samples", 8192, "--epochs", 1).code == 0
    for number, n_lines in {8: 8, 9: 9, 10: 6, 11: 5, 12: 6}.items():
        assert Path(f"figures/figure-{number}.png").read_bytes().startswith(PNG)
        assert len(read_table(f"figures/figure-{number}.csv")) == n_lines


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.wav"], "missing.wav: No such file"),
        (["flat.npy"], "flat.npy: it holds no samples that vary"),
        (["sensors.csv", "-o", "sensors.png", "-f"], "is the input itself"),
        (["-o", "curve.jpg"], "ends in .png"),
        (["--code", "turbo"], "code must be one of"),
        (["--lift", 7], "nnlpzip train --code ar3a --lift 7"),
        (["paper", "--code", "ara"], "takes no --code"),
        (["--samples", 1], "--samples"),
    ],
)
def test_bad_requests_name_their_cause_and_leave_nothing(cli, work, arguments, message):
    np.save("flat.npy", np.ones(5000))
    before = sorted(work.iterdir())
    result = cli("curve", *arguments)
    assert result.code and message in result.stderr
    assert sorted(work.iterdir()) == before
