"""Files of format 1 must decode to the same bits for ever. Never rewrite one; add_missing.py adds new ones."""

import hashlib
import json
import os
import subprocess
import sys

import digests
import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

import nnlpzip

RECORDED = json.loads(digests.RECORD.read_text())
NEEDS_AVX2 = pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="this CPU lacks AVX2")


def test_every_file_is_recorded():
    assert {path.name for path in digests.FOLDER.iterdir()} == set(RECORDED)


@pytest.mark.parametrize("name", RECORDED)
def test_it_decodes_as_recorded(cli, tmp_path, name):
    path, entry = digests.FOLDER / name, RECORDED[name]
    assert digests.values_digest(path.read_bytes()) == entry["values"]
    if "bfloat16" not in name:  # An .npy cannot hold it.
        assert cli("d", path, "-o", tmp_path / "restored").code == 0
    if "file" in entry:
        assert hashlib.sha256((tmp_path / "restored").read_bytes()).hexdigest() == entry["file"]


@pytest.mark.parametrize("path", sorted(digests.PAIRS.glob("*.npy")), ids=lambda path: path.stem)
def test_a_pair_gives_its_original(cli, path):
    assert cli("d", "-c", "--correction", path.with_suffix(".nlz")).stdout == path.read_bytes()


def run_on(cpu, *arguments):
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("cpu", ["generic", pytest.param("haswell", marks=NEEDS_AVX2)])
def test_other_cpu_targets_read_and_write_the_same_bits(cpu, tmp_path):
    assert run_on(cpu, digests.__file__).decode() == f"{len(RECORDED)} files decode as recorded\n"
    values = np.random.default_rng(0).standard_t(4, (300, 400)).cumsum(0).astype("f4")
    script = "import nnlpzip, numpy, sys; sys.stdout.buffer.write(nnlpzip.compress(numpy.load(sys.argv[1]), snr=70))"
    np.save(tmp_path / "values.npy", values)
    assert run_on(cpu, "-c", script, tmp_path / "values.npy") == nnlpzip.compress(values, snr=70)
