"""Training a model of the default codec, and using it."""

from pathlib import Path

import numpy as np
import promises
import pytest
import zstandard

import nnlpzip
from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.training import cases
from nnlpzip.training.model_file import serialise

SAMPLES = Path(__file__).parents[2] / "samples"
FIELD = np.load(SAMPLES / "field.npy")


def test_a_trained_model_is_seeded_and_travels_in_the_file(cli, work, monkeypatch):
    monkeypatch.setattr(cases, "CASE_VALUES", 1 << 13)
    for name, seed in (("a.model", 1), ("b.model", 1), ("c.model", 2)):
        assert cli("train", SAMPLES, "-o", name, "--steps", 300, "--seed", seed).code == 0
    assert (work / "a.model").read_bytes() == (work / "b.model").read_bytes() != (work / "c.model").read_bytes()

    assert cli("c", "field.npy", "--model", "a.model").code == 0
    n_model_bytes = (work / "a.model").stat().st_size
    (work / "a.model").unlink()
    blob = (work / "field.npy.nlz").read_bytes()
    promises.check(FIELD, nnlpzip.decompress(blob), {}, kind="grid")
    assert 0 < len(blob) - n_model_bytes < 1.3 * len(nnlpzip.compress(FIELD))


def test_a_folder_without_samples_is_refused(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("no samples here")
    result = cli("train", tmp_path, "-o", tmp_path / "model")
    assert result.code and "no recording or array" in result.stderr and not (tmp_path / "model").exists()


def test_the_network_earns_its_place():
    layers, tables = models.parse(models.shipped())
    layers[-1][..., :-1] = 0
    blind = serialise(layers, tables)
    clouds = np.maximum(FIELD - np.median(FIELD), 0)
    assert len(nnlpzip.compress(clouds, snr=40, model=blind)) - len(blind) > 1.02 * len(
        nnlpzip.compress(clouds, snr=40)
    )


def spoilt(weight=0, frequency=0):
    layers, tables = models.parse(models.shipped())
    layers[1][0, 0, 0] += weight
    tables.frequencies[0, 0] -= frequency
    return serialise(layers, tables)


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x04pickle",
        models.shipped()[:-9],
        constants.MODEL_MAGIC + zstandard.compress(bytes(99)),
        spoilt(9000),
        spoilt(0, 1),
    ],
    ids=["foreign", "cut", "small", "weight", "table"],
)
def test_a_bad_model_is_refused(data):
    with pytest.raises(nnlpzip.NnlpzipError, match="model"):
        nnlpzip.compress(FIELD, model=data)
