"""`rel_error` on its way through the command line, the API and the file types."""

import io
import json
import wave

import netCDF4
import numpy as np
import pytest

import nnlpzip
from nnlpzip.settings import LOSSLESS, Target

RNG = np.random.default_rng(0)
WALK = RNG.normal(size=6000).cumsum() / 9
HUMIDITY = np.exp(WALK - 6).astype("f4")


def worst_share(result, original, share, floor=0.0):
    """Of its allowance."""
    before = np.asarray(original, "f8")
    errors = np.abs(np.asarray(result, "f8") - before)
    return (errors / np.maximum(np.maximum(share * np.abs(before), floor), 1e-300)).max()


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"rel_error": 0}, LOSSLESS),
        ({"rel_error": 0, "max_error": 0}, LOSSLESS),
        ({"rel_error": 0, "max_error": 2}, Target("max_error", 2, True)),
        ({"rel_error": "0.7 %", "max_error": 0}, Target("rel_error", 0.007, True)),
        ({"max_error": 2, "rel_error": 0.5}, Target("rel_error", 0.5, True, floor=2)),
    ],
)
def test_keywords(keywords, expected):
    assert Target.from_keywords(**keywords) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rel-error", 1], "0.01 is 1%"),
        (["--rel-error", "100%"], "below 1"),
        (["--rel-error", -0.1], "from 0"),
        (["--rel-error", "nan"], "from 0"),
        (["--rel-error", "much"], "such as 0.01 or 1%"),
        (["--rel-error", 0.1, "--snr", 40], "only max_error goes with rel_error"),
        (["--rel-error", 0.1, "--max-error", -1], "max_error must be"),
        (["--set", "q:rel-error=0.1,rmse=1"], "only max_error goes with rel_error"),
        (["--set", "q:rel-error=0.1,rel-error=0.2"], "--set takes"),
    ],
)
def test_bad_bounds_are_refused(cli, arguments, message):
    result = cli("c", "--raw", "f32", *arguments, stdin=HUMIDITY.tobytes())
    assert result.code and message in result.stderr and not result.stdout


def test_a_pipe_records_the_share_and_its_floor(cli):
    packed = cli("c", "--raw", "f32", "--rel-error", "1%", "--max-error", 1e-6, stdin=HUMIDITY.tobytes()).stdout
    facts = json.loads(cli("info", "--json", stdin=packed).stdout)
    assert facts["members"][0]["arrays"][0]["target"] == "rel_error=0.01, max_error=1e-06"
    assert 0.5 < worst_share(nnlpzip.decompress(packed), HUMIDITY, 0.01, 1e-6) <= 1


def test_a_writer(tmp_path):
    with nnlpzip.open(tmp_path / "q.nlz", "w", rel_error=0.01, verify=True) as writer:
        for block in HUMIDITY.reshape(3, -1):
            writer.append(block)
            writer.flush()
    assert 0.5 < worst_share(nnlpzip.decompress((tmp_path / "q.nlz").read_bytes()), HUMIDITY, 0.01) <= 1


@pytest.mark.parametrize("data_model", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_the_bound_is_on_unpacked_values(cli, work, data_model):
    counts = (WALK / np.abs(WALK).max() * 30000).astype("i2")
    packings = {"scaled": (0.01, 0), "warm": (0.001, 280), "crossing": (0.001, 5), "floored": (0.001, 4)}
    with netCDF4.Dataset("a.nc", "w", format=data_model) as file:
        file.createDimension("n", len(counts))
        file.createVariable("q", "f4", "n")[:] = HUMIDITY
        file.createVariable("real", "f4", "n")[:] = HUMIDITY
        file["real"].scale_factor = np.float32(0.3)
        for name, (scale, offset) in packings.items():
            variable = file.createVariable(name, "i2", "n")
            variable[:] = counts
            variable.setncatts({"scale_factor": np.float32(scale), "add_offset": np.float32(offset)})
    overrides = ["--set", "q:rel-error=2%,max-error=1e-9", "--set", "floored:rel-error=0.01,max-error=0.05"]
    assert cli("c", "a.nc", "--rel-error", 0.01, *overrides, "--verify").code == 0
    assert cli("d", "a.nc.nlz", "-o", "b.nc").code == 0
    with netCDF4.Dataset("a.nc") as before, netCDF4.Dataset("b.nc") as after:
        assert after["q"].nnlpzip == "rel_error=0.02, max_error=1e-09"
        assert after["floored"].nnlpzip == "max_error=0.05"
        assert 0.5 < worst_share(after["q"][:], before["q"][:], 0.02, 1e-9) <= 1
        assert 0.5 < worst_share(after["floored"][:], before["floored"][:], 0.01, 0.05) <= 1
        assert worst_share(after["crossing"][:], before["crossing"][:], 0.01) <= 1
        for name in ("scaled", "warm", "real"):
            assert 0.4 < worst_share(after[name][:], before[name][:], 0.01) <= 1


@pytest.mark.parametrize("floor", [0, 0.004])
def test_the_bound_is_on_the_text_of_a_table(cli, work, floor):
    noisy = WALK + RNG.normal(size=WALK.size) / 9
    rows = (f"{a:.3f},{np.exp(a):.4e},{1000 + a:.2f},{max(a - noisy.mean(), 0):.4f}\n" for a in noisy)
    (work / "a.csv").write_text("a,b,c,d\n" + "".join(rows))
    assert cli("c", "a.csv", "--rel-error", 0.01, "--max-error", floor, "--verify").code == 0
    before = np.loadtxt("a.csv", delimiter=",", skiprows=1)
    after = np.loadtxt(io.BytesIO(cli("d", "-c", "a.csv.nlz").stdout), delimiter=",", skiprows=1)
    for column in range(4):
        assert 0.3 < worst_share(after[:, column], before[:, column], 0.01, floor) <= 1


@pytest.mark.parametrize(("dtype", "silence"), [("u1", 128), ("<i2", 0)])
def test_the_bound_on_pcm_counts_from_silence(cli, work, dtype, silence):
    samples = np.rint(WALK / np.abs(WALK).max() * (127 if silence else 30000))
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, np.dtype(dtype).itemsize, 8000, 0, "NONE", ""))
        file.writeframes((samples + silence).astype(dtype).tobytes())
    assert cli("c", "a.wav", "--rel-error", 0.05, "--verify").code == 0
    restored = nnlpzip.decompress((work / "a.wav.nlz").read_bytes()).astype("f8") - silence
    assert worst_share(restored, samples, 0.05) <= 1
