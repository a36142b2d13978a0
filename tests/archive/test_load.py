import pickle
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from forging import smooth

import nnlpzip

pytestmark = pytest.mark.usefixtures("work")


def test_an_archive_gives_every_array_when_it_is_asked_for(cli, decoded_shapes):
    np.savez("pair.npz", few=np.arange(3), many=smooth(20, 30))
    assert cli("c", "-r", "pair.npz", "field.npy", "weather.nc", "sensors.csv", "-o", "a.nlz", "--lossless").code == 0
    with netCDF4.Dataset("weather.nc") as file:
        file.set_auto_maskandscale(False)
        expected = {f"weather.nc/{name}": variable[...] for name, variable in file.variables.items()}
    expected |= {"field.npy": np.load("field.npy"), "pair.npz/few": np.arange(3), "pair.npz/many": smooth(20, 30)}
    decoded_shapes.clear()
    with nnlpzip.load("a.nlz") as arrays:
        assert sorted(arrays) == sorted(expected) and len(arrays) == len(expected)
        assert "pair.npz/few" in arrays and "pair.npz" not in arrays and arrays.get(3) is None
        assert not decoded_shapes
        for name, values in pickle.loads(pickle.dumps(arrays)).items():
            np.testing.assert_array_equal(values, expected[name], strict=True)


def test_a_lone_array_is_called_data():
    masked = np.ma.masked_greater(smooth(20, 30), 1)
    Path("a.nlz").write_bytes(nnlpzip.compress(masked, lossless=True))
    assert nnlpzip.load("a.nlz")["data"].tolist() == masked.tolist()
    Path("a.nlz").write_bytes(2 * nnlpzip.compress(np.arange(3)))
    assert {name: values.tolist() for name, values in nnlpzip.load("a.nlz").items()} == {"data": [0, 1, 2] * 2}


def test_mistakes(cli):
    assert cli("c", "sensors.csv", "field.npy").code == 0
    with pytest.raises(nnlpzip.ArgumentError, match="holds a table"):
        nnlpzip.load("sensors.csv.nlz")
    with pytest.raises(nnlpzip.ArgumentError, match="framework"):
        nnlpzip.load("field.npy.nlz", framework="jax")
    with pytest.raises(nnlpzip.CorruptError, match=r"field\.npy: "):
        nnlpzip.load("field.npy")
    with pytest.raises(FileNotFoundError):
        nnlpzip.load("absent.nlz")
