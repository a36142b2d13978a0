"""`compare` and `verify` fail when, and only when, an original should not be deleted."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile

import nnlpzip
from nnlpzip.pipeline import coders
from nnlpzip.settings import LOSSLESS, Settings

pytestmark = pytest.mark.usefixtures("work")
GOLDEN = Path(__file__).parent.parent / "golden" / "files"
RNG = np.random.default_rng(0)
FIELD = RNG.standard_normal((6, 40, 50)).cumsum(1).cumsum(2).astype("f4")
STREAM = RNG.standard_normal((70000, 2)).astype("f4")
MATRIX = RNG.standard_normal((70, 80)).astype("f4")
TABLE = np.column_stack([np.arange(500) * 0.1, RNG.standard_normal((500, 3))])


def changed(array, cells, change):
    array = array.copy()
    array[cells] = change(array[cells])
    return array


@pytest.fixture
def faulty_codec(monkeypatch):
    """Makes the encoder write the values after `spoil`, and report what the true encoder would."""
    encode = coders.encode_frame

    def install(spoil):
        def spoilt(frame):
            if frame.nested:
                return encode(frame)
            wrong = encode(replace(frame, values=spoil(frame.values), settings=Settings(LOSSLESS), budget_bytes=None))
            return replace(encode(frame), payload=wrong.payload)

        monkeypatch.setattr(coders, "encode_frame", spoilt)

    return install


def quiet(array, cells):
    return changed(array, cells, lambda values: values * 1e-4)


def jittered(cells, size):
    return lambda array: changed(array, cells, lambda values: values + size * np.sign(-values))


BREACHES = {
    "max_error=0.01 does not hold": (FIELD, {"max_error": 0.01}, jittered((3, 4, 5), 0.011)),
    "rmse=0.01 does not hold": (FIELD, {"rmse": 0.01}, jittered(..., 0.011)),
    "psnr=60 does not hold": (FIELD, {"psnr": 60}, jittered(..., np.ptp(FIELD) * 0.0011)),
    "the array has 39.": (FIELD, {"snr": 40}, jittered(..., FIELD.std() * 0.011)),
    "the map [2, :, :] has": (quiet(FIELD, 2), {"snr": 40}, jittered(2, 0.001)),
    "the stretch [65536:70000, 1] has": (
        quiet(STREAM, np.s_[65536:, 1]),
        {"snr": 40},
        jittered(np.s_[65536:, 1], 2e-6),
    ),
    "the slice [:, 7] has": (quiet(MATRIX, np.s_[:, 7]), {"snr": 40}, jittered(np.s_[:, 7], 2e-5)),
    "imaginary part has": (FIELD + 1e-3j * FIELD, {"snr": 40}, lambda array: array.real + 0.98j * array.imag),
    "1 values changed that are NaN": (changed(FIELD, (1, 2, 3), lambda _: np.nan), {}, np.nan_to_num),
    "or lone extremes": (changed(FIELD, (1, 2, 3), lambda _: 1e6), {"max_error": 1}, jittered((1, 2, 3), 0.5)),
    "left the range": (np.abs(FIELD), {"max_error": 1}, lambda array: array - np.float32(0.01)),
    "1 timestamps or labels changed": (TABLE, {}, jittered((9, 0), 1e-6)),
    "recorded as exact": (FIELD, {"lossless": True}, jittered((0, 0, 0), 1e-6)),
}


@pytest.mark.parametrize("message", BREACHES)
def test_each_broken_promise_is_found(cli, faulty_codec, message):
    array, target, spoil = BREACHES[message]
    np.save("a.npy", array)
    nnlpzip.compress(array, verify=True, **target)
    faulty_codec(spoil)
    with pytest.raises(nnlpzip.VerifyError, match=re.escape(message)):
        nnlpzip.compress(array, verify=True, **target)
    Path("a.nlz").write_bytes(nnlpzip.compress(array, **target))
    result = cli("compare", "a.npy", "a.nlz", "--json")
    assert result.code == 1 and message in result.stderr
    assert any(message in problem["reason"] for problem in json.loads(result.stdout)["problems"])


def test_labels_may_change_where_a_target_names_their_array(cli):
    np.savez("a.npz", table=TABLE)
    assert cli("c", "a.npz", "--set", "table:rmse=0.5", "--verify").code == 0
    (table,) = json.loads(cli("compare", "a.npz", "a.npz.nlz", "--json").stdout)["files"][0]["arrays"]
    assert table["channels"][0]["max_error"] > 0


def test_bytes_that_do_not_decode_are_found(monkeypatch):
    encode = coders.encode_frame
    monkeypatch.setattr(coders, "encode_frame", lambda frame: replace(e := encode(frame), payload=e.payload[:-4]))
    with pytest.raises(nnlpzip.VerifyError, match="does not decode"):
        nnlpzip.compress(FIELD, verify=True)


COMMANDS = ["field.npy -o a.nlz", "field.npy -c", "-r field.npy", "-r . -o a.nlz", "-r field.npy -c", "-o a.nlz", ""]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_that_fails_verification_is_not_written(cli, faulty_codec, command):
    piped, before = Path("field.npy").read_bytes(), sorted(Path().iterdir())
    faulty_codec(lambda values: values * values.dtype.type(0))
    result = cli("c", "--verify", *command.split(), stdin=piped)
    assert result.code == 1 and "verification failed" in result.stderr and not result.stdout
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_sound_file_is_verified(cli, command):
    result = cli("c", "--verify", *command.split(), stdin=Path("signal.wav").read_bytes())
    assert result.code == 0 and result.stderr.endswith(", verified\n")
    assert cli("t", *map(str, Path().glob("*.nlz")), stdin=result.stdout).code == 0


def test_a_writer_that_fails_verification_keeps_its_rows(faulty_codec):
    faulty_codec(jittered(..., 1))
    with (
        pytest.raises(nnlpzip.VerifyError, match=r"a\.nlz\.partial"),
        nnlpzip.open("a.nlz", "w", verify=True) as writer,
    ):
        writer.append(FIELD)
    assert not Path("a.nlz").exists() and nnlpzip.open("a.nlz.partial").shape == FIELD.shape


@pytest.mark.parametrize("target", ["", "--lossless", "--psnr 50", "--rmse 0.1", "--max-error 0.05", "--bits 9"])
def test_compare_passes_every_sample_file(cli, target):
    with h5py.File("twins.h5", "w") as file:
        file["a"] = file["b/c"] = FIELD
    soundfile.write("a.flac", STREAM / 9, 8000)
    Path("data").mkdir()
    for path in Path().glob("*.*"):
        shutil.move(path, "data")
    assert cli("c", "-r", "data", "-o", "data/all.nlz", *target.split()).code == 0
    result = cli("compare", "data", "data/all.nlz")
    assert (result.code, result.stderr) == (0, "")


FOLDER_CHANGES = {
    "new.txt: it is not in the archive": lambda: Path("data/sub/new.txt").write_text("new"),
    "empty: it is not in the archive": lambda: Path("data/empty").mkdir(),
    "note: it is not the file that was compressed": lambda: Path("data/sub/note").write_text("some word5"),
    "note: it is in the archive, but not in the folder": lambda: Path("data/sub/note").unlink(),
    "link: in the archive, this link leads to sub": lambda: (
        Path("data/link").unlink() or Path("data/link").symlink_to("x")
    ),
    "field.npy: it is not the file": lambda: np.save("data/field.npy", jittered((0, 0, 0), 1e-4)(FIELD)),
}


@pytest.mark.parametrize("message", FOLDER_CHANGES)
def test_compare_fails_once_the_folder_has_changed(cli, message):
    Path("data/sub").mkdir(parents=True)
    Path("data/sub/note").write_text("some words")
    Path("data/link").symlink_to("sub")
    np.save("data/field.npy", FIELD)
    assert cli("c", "-r", "data", "-o", "a.nlz").code == cli("compare", "data", "a.nlz").code == 0
    FOLDER_CHANGES[message]()
    result = cli("compare", "data", "a.nlz")
    assert result.code == 1 and message in result.stderr and result.stderr.count("\n") == 1


def test_a_file_of_format_1_is_held_to_the_error_that_it_records(cli):
    decoded = nnlpzip.decompress((GOLDEN / "max-error.nlz").read_bytes())
    for offset, code in ((0, 0), (0.03, 1)):
        np.save("a.npy", jittered((20, 20), offset)(decoded))
        assert cli("compare", "a.npy", GOLDEN / "max-error.nlz").code == code


@pytest.mark.parametrize(
    ("name", "word"), [("signal.wav", "exact,"), ("field.npy", "exact,"), ("weather.nc", "exact samples,")]
)
def test_exact_means_the_same_bytes(cli, name, word):
    assert f": {word}" in cli("c", name, "--lossless").stderr
    assert f": {word}" in cli("d", f"{name}.nlz", "-o", "out").stderr
    facts = json.loads(cli("info", "--json", f"{name}.nlz").stdout)
    assert facts["exact_samples"] and facts["exact"] == (word == "exact,")
    assert not facts["exact"] or Path("out").read_bytes() == Path(name).read_bytes()


def test_bits_that_cannot_be_met_is_an_error(cli):
    soundfile.write("mu.wav", STREAM / 9, 8000, "ULAW")
    with h5py.File("grid.h5", "w") as file:
        file["lat"] = MATRIX
    for name in ("mu.wav", "grid.h5"):
        result = cli("c", name, "--bits", 2)
        assert result.code == 1 and "bits" in result.stderr and not Path(f"{name}.nlz").exists()
    result = cli("c", "-r", "mu.wav", "field.npy", "--bits", 2, "-o", "a.nlz")
    assert result.code == 1 and "mu.wav: stored exactly" in result.stderr
    assert cli("d", "a.nlz").code == 0 and Path("a/mu.wav").read_bytes() == Path("mu.wav").read_bytes()
