"""Equal variables of an HDF5 file are coded once, and open under each of their names."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from forging import smooth

import nnlpzip

VALUES = smooth(20, 30)
TWINS = ["group/rain", *(f"twin{number}" for number in range(14))]


@pytest.mark.parametrize("layout", ["file", "archive", "joined"])
def test_each_name_opens_and_is_listed(work, cli, layout):
    Path("run").mkdir()
    with h5py.File("run/a.h5", "w") as file:
        file["other"] = -VALUES
        for name in TWINS:
            file[name] = VALUES
    assert cli("c", "--lossless", "-o", "a.nlz", *(["-r", "run"] if layout == "archive" else ["run/a.h5"])).code == 0
    prefix = "a.h5/" if layout == "archive" else ""
    if layout == "joined":
        Path("a.nlz").write_bytes(Path("a.nlz").read_bytes() * 2)
    expected = np.concatenate([VALUES] * (2 if layout == "joined" else 1))
    with pytest.raises(nnlpzip.ArgumentError) as refusal:
        nnlpzip.open("a.nlz", name="snow")
    for name in TWINS:
        assert np.array_equal(nnlpzip.open("a.nlz", name=prefix + name)[:], expected)
        assert repr(prefix + name) in str(refusal.value)
    assert np.array_equal(nnlpzip.open("a.nlz", name=prefix + "other")[:], -expected)
