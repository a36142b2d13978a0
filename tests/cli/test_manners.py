"""Names, overwriting, messages and exit codes."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import nnlpzip
from nnlpzip.training.model_file import serialise

pytestmark = pytest.mark.usefixtures("work")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_there_and_back_under_the_default_names(cli):
    Path("field.npy").chmod(0o640)
    os.utime("field.npy", ns=(10**18, 10**18))
    before, original = contents(), np.load("field.npy")
    result = cli("compress", "field.npy", "signal.wav")
    assert (result.code, result.stdout) == (0, b"")
    assert before.items() < contents().items()
    Path("field.npy").unlink()
    assert cli("test", "field.npy.nlz", "signal.wav.nlz").stderr.count(": ok, lossy") == 2
    assert cli("decompress", "field.npy.nlz", "-q") == (0, b"", "")
    errors, status = np.load("field.npy") - original, Path("field.npy").stat()
    assert (status.st_mode & 0o777, status.st_mtime_ns) == (0o640, 10**18)
    first, _ = result.stderr.splitlines()
    assert first.startswith("field.npy: lossy, 197 kB -> ")
    assert f"ratio {status.st_size / Path('field.npy.nlz').stat().st_size:.2f}, SNR " in first
    snr_db = 20 * np.log10(original.std() / np.sqrt(np.mean(errors**2)))
    assert float(first.split("SNR ")[1].split()[0]) == pytest.approx(snr_db, abs=0.07)
    assert float(first.split()[-1]) == pytest.approx(np.abs(errors).max(), rel=0.01)


@pytest.mark.parametrize("name", ["signal.wav", "field.npy", "sensors.csv"])
@pytest.mark.parametrize("arguments", [[], ["-"], ["-o", "-"]])
def test_stdin_to_stdout(cli, name, arguments):
    packed = cli("c", "--lossless", *arguments, stdin=Path(name).read_bytes())
    assert packed.stderr.startswith("stdin: exact, ")
    assert cli("d", *arguments, stdin=packed.stdout).stdout == Path(name).read_bytes()


def test_joined_streams_give_joined_files(cli):
    joined = cli("c", "-c", "--lossless", "signal.wav", "sensors.csv").stdout
    expected = Path("signal.wav").read_bytes() + Path("sensors.csv").read_bytes()
    Path("both.nlz").write_bytes(joined)
    assert cli("d", "both.nlz").code == 0
    assert Path("both").read_bytes() == cli("d", stdin=joined).stdout == expected


def test_nothing_is_replaced_without_force(cli):
    for command, output in ((["c", "field.npy"], "field.npy.nlz"), (["d", "field.npy.nlz", "-o", "copy"], "copy")):
        Path(output).write_text("mine")
        assert cli(*command) == (1, b"", f"nnlpzip: {output}: already exists; use -f to replace it\n")
        assert Path(output).read_text() == "mine"
        assert cli(*command, "-f").code == 0
    assert np.load("copy").shape == (16, 48, 64)


def test_the_original_is_never_replaced_even_with_force(cli):
    assert cli("c", "signal.wav").code == cli("c", "signal.wav", "-o", "exact.nlz", "--lossless").code == 0
    Path("piped.nlz").write_bytes(cli("c", stdin=Path("signal.wav").read_bytes()).stdout)
    Path("link").symlink_to("signal.wav")
    before = contents()
    for *command, message in (
        ("d", "signal.wav.nlz", "is the original"),
        ("d", "piped.nlz", "-o", "link", "is the original"),
        ("d", "exact.nlz", "-o", "signal.wav", "--range", "0:1", "is the original"),
        ("d", "exact.nlz", "-o", "exact.nlz", "is the input itself"),
        ("c", "signal.wav", "-o", "link", "is the input itself"),
        ("c", "-r", ".", "-o", "signal.wav", "is one of the inputs"),
    ):
        result = cli(*command, "-f")
        assert result.code == 1 and message in result.stderr
        assert contents() == before


def test_a_failure_spares_the_old_output_and_the_other_inputs(cli):
    Path("cut.npy").write_bytes(Path("field.npy").read_bytes()[:5000])
    Path("cut.npy.nlz").write_text("old")
    before = contents()
    result = cli("c", "-qf", "missing.wav", "cut.npy", "field.npy")
    assert result.code == 1
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["missing.wav", "cut.npy"]
    Path("field.npy.nlz").unlink()
    assert cli("c", "-f", "-o", "cut.npy.nlz", stdin=before[Path("cut.npy")]).code == 1
    assert cli("d", "-f", "-o", "signal.wav", stdin=cli("c", "-c", "signal.wav").stdout[:-1]).code == 1
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("c field.npy --snr 40 --rmse 1", "name one target"),
        ("c field.npy --max-error -1", "above zero"),
        ("c field.npy --effort most", "fast, default, best"),
        ("c field.npy --device tpu", "auto, cpu, cuda"),
        ("c field.npy --bits 0.001", "allow more bits"),
        ("c field.npy --channels 2", "need --raw"),
        ("c field.npy --raw f33", "--raw must be one of"),
        ("c field.npy --raw f32 --shape 3,x", "--shape takes"),
        ("c field.npy --lift 5", "--code"),
        ("c field.npy --code ar3a", "needs bits"),
        ("c field.npy --model missing", "missing: No such file"),
        ("c field.npy --model signal.wav", "signal.wav"),
        ("c -r . -o a.nlz --model signal.wav", "signal.wav"),
        ("c -r . -o a.nlz --raw f33", "--raw must be one of"),
        ("c field.npy --set temp", "--set takes"),
        ("c field.npy -T -1", "threads"),
        ("c field.npy -c -o a", "name one"),
        ("c field.npy signal.wav -o a", "-o names one output"),
        ("c field.npy -o missing/a", "missing/a: No such file"),
        ("c field.npy -f -o .", "is a folder"),
        ("c .", "use -r"),
        ("c -r", "needs the names"),
        ("d field.npy", "not an .nlz file"),
        ("d . -o a", "Is a directory"),
        ("d a.nlz --range 5:2", "must end after"),
        ("info signal.wav", "not an .nlz file"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(cli, command, message):
    before = contents()
    result = cli(*command.split())
    assert (result.code, result.stdout, result.stderr.count("\n")) == (1, b"", 1)
    assert message in result.stderr
    assert contents() == before


def test_usage_errors_help_and_version(cli):
    assert cli("c", "--fast").code == cli("squash").code == 2
    assert cli("--version").stdout.decode() == f"nnlpzip {nnlpzip.__version__}\n"
    listed = [line.split()[0] for line in cli("-h").stdout.decode().split("Commands:\n")[1].splitlines()]
    assert listed == ["c", "d", "t", "info", "compare", "curve", "train"]


def test_targets_by_name(cli):
    assert cli("c", "weather.nc", "--snr", 30, "--set", "temp*:max-error=0.01", "--set", "rain:lossless").code == 0
    arrays = {
        each["name"]: each
        for each in json.loads(cli("info", "--json", "weather.nc.nlz").stdout)["members"][0]["arrays"]
    }
    assert 0 < arrays["temperature"]["max_error"] <= 0.01
    assert arrays["rain"]["exact"] and arrays["lat"]["exact"]
    result = cli("c", "-c", "weather.nc", "--set", "tmp*:lossless")
    assert result.code == 1 and "no array is named 'tmp*'" in result.stderr


def test_info(cli):
    assert cli("c", "signal.wav").code == 0
    text = cli("info", "signal.wav.nlz").stdout.decode()
    assert "stream 44100x2, 16-bit integers, 2 s at 22050 Hz" in text and "lossy" in text
    facts = json.loads(cli("info", "--json", stdin=Path("signal.wav.nlz").read_bytes()).stdout)
    assert [facts["original_bytes"], facts["compressed_bytes"]] == [
        Path(name).stat().st_size for name in ("signal.wav", "signal.wav.nlz")
    ]
    (member,) = facts["members"]
    assert (member["format"], member["arrays"][0]["shape"]) == ("wav", [44100, 2])
    assert 50 <= facts["snr_db"] < 60


def test_names_stay_text(cli):
    Path("field.npy").rename(name := "[red]\x1b[2J\n\udcff.npy")
    assert cli("c", name).stderr.startswith("[red]\\x1b[2J\\n\\udcff.npy: ")
    assert b"\x1b" not in cli("info", stdin=cli("c", "-r", ".", "-c").stdout).stdout


def test_a_model_travels_in_the_file(cli):
    from nnlpzip.codec.bitstream.network import model

    layers, tables = model.parse(model.shipped())
    layers[-1][..., -1] += 9
    Path("own.model").write_bytes(own := serialise(layers, tables))
    assert cli("c", "field.npy", "--model", "own.model", "--rmse", 0.01).code == 0
    assert cli("c", "-r", "field.npy", "signal.wav", "--model", "own.model", "-o", "both.nlz").code == 0
    Path("own.model").unlink()
    assert Path("field.npy.nlz").read_bytes().count(own) == Path("both.nlz").read_bytes().count(own) == 1
    assert b"own model" in cli("info", "field.npy.nlz").stdout
    assert 0 < (nnlpzip.open("field.npy.nlz")[:] - np.load("field.npy")).std() <= 0.01
    assert cli("d", "both.nlz", "--only", "signal.wav").code == 0
