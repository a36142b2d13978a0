"""FITS, NIfTI, EDF and SigMF, each read back with its usual library."""

import gzip
import hashlib
import io
import json
import random
import sys
import tarfile
from pathlib import Path

import edfio
import nibabel
import numpy as np
import pyedflib
import pytest
import sigmf
import soundfile
from astropy.io import fits
from stand_in import arrays_of, decoded, exact_arrays, field, notes_on, off_by, rebuilt, restored, sound, take_apart

import nnlpzip
from nnlpzip.errors import CorruptError, InputError, NnlpzipError
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.instruments import seals
from nnlpzip.filetypes.instruments.seals import Seal, SealKind
from nnlpzip.settings import Target

NAMED = Target("max_error", 1.0, named=True)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fits_bytes(*hdus, checksum=True) -> bytes:
    stream = io.BytesIO()
    fits.HDUList(list(hdus)).writeto(stream, checksum=checksum)
    return stream.getvalue()


def scaled_image(values, name, **cards):
    hdu = fits.ImageHDU(values, name=name, do_not_scale_image_data=True)
    hdu.header.update(cards)
    return hdu


def observation() -> bytes:
    sky = field(41, 37)
    packed = np.where(sky > 1, -32768, sky * 5000).astype("i2")
    return fits_bytes(
        fits.PrimaryHDU(np.where(sky < -1, np.nan, sky * 30).astype("f4")),
        scaled_image(packed, "SCI", BSCALE=0.01, BZERO=5.0, BLANK=-32768),
        fits.BinTableHDU.from_columns([fits.Column("RA", "D", array=sky[0])], name="CAT"),
        fits.ImageHDU(sky.T * 50, name="SCI"),
        fits.ImageHDU((sky * 5000 + 32768).astype("u2"), name="COUNTS"),
        fits.ImageHDU(sky.astype("f4"), name="DQ"),
        fits.CompImageHDU(sky.astype("f4"), name="TILED"),
    )


def nifti_bytes(values, kind=nibabel.Nifti1Image, order="<", stored=None, intent=0) -> bytes:
    image = kind(values, np.diag([2, 2, 3, 1]), kind.header_class(endianness=order), dtype=stored or values.dtype)
    image.header["intent_code"] = intent
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a remark"))
    return image.to_bytes()


def edf_bytes(kind=edfio.Edf, signal=edfio.EdfSignal) -> bytes:
    volts = sound(3000, 2) * 100
    pulses = np.arange(3000) // 70 % 3 * 2.0
    signals = [
        signal(volts[:, 0], 300, label="EEG Fz", physical_range=(-200, 300)),
        signal(volts[::3, 1] / 10, 100, label="ECG", physical_range=(-10, 10)),
        signal(volts[:, 1], 300, label="Status"),
        signal(pulses, 300, label="Button"),
    ]
    stream = io.BytesIO()
    kind(signals, annotations=[edfio.EdfAnnotation(2.5, 1, "blink")]).write(stream)
    return stream.getvalue()


def bdf_bytes() -> bytes:
    return edf_bytes(edfio.Bdf, edfio.BdfSignal)


def tone(dtype="<f4") -> bytes:
    return (sound(3000, 2) * 100).astype(dtype).tobytes()


def meta_of(data: bytes | None, datatype="cf32_le", captures=None, **fields) -> bytes:
    fields = {f"core:{key}": value for key, value in {"datatype": datatype, "version": "1.2.0", **fields}.items()}
    if data is not None:
        fields["core:sha512"] = hashlib.sha512(data).hexdigest()
    return json.dumps({"global": fields, "captures": captures or [], "annotations": []}).encode()


def tar_of(**members: bytes) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for suffix, data in members.items():
            member = tarfile.TarInfo(f"burst/burst.sigmf-{suffix}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


MAKERS = {
    "a.fits": observation,
    "a.fits.gz": lambda: gzip.compress(observation()),
    "a.nii": lambda: nifti_bytes(field(9, 20, 22) * 40),
    "a.nii.gz": lambda: gzip.compress(nifti_bytes(field(9, 20, 22) * 40), 1),
    "a.edf": edf_bytes,
    "a.bdf": bdf_bytes,
    "a.sigmf": lambda: tar_of(data=tone(), meta=meta_of(tone())),
}


def round_trip(cli, name: str, data: bytes, *options) -> tuple[Path, str]:
    """The restored file, and what `c` said."""
    Path(name).write_bytes(data)
    result = cli("c", "-f", "--verify", name, *options)
    assert result.code == 0, result.stderr
    Path(f"back-{name}").unlink(missing_ok=True)
    back = cli("d", f"{name}.nlz", "-o", f"back-{name}")
    assert back.code == 0 and "its name ends" not in back.stderr
    return Path(f"back-{name}"), result.stderr


@pytest.mark.parametrize("name", MAKERS)
def test_every_type_through_files_and_pipes(cli, small_frames, name):
    data = MAKERS[name]()
    assert rebuilt(data) == rebuilt(data, pipe=True, to_pipe=True) == data
    assert cli("d", stdin=cli("c", "--lossless", stdin=data).stdout).stdout == data
    back, said = round_trip(cli, name, data, "--snr", 30)
    assert "lossy" in said and cli("d", "-c", f"{name}.nlz").stdout == back.read_bytes()
    report = json.loads(cli("compare", "--json", name, f"{name}.nlz").stdout)
    assert not report["problems"]
    assert min(array["snr_db"] for array in report["files"][0]["arrays"] if not array["exact"]) >= 30
    [member] = json.loads(cli("info", "--json", f"{name}.nlz").stdout)["members"]
    assert member["format"] == name[2:].replace("nii", "nifti").replace("bdf", "edf").replace(".", "_")


@pytest.mark.parametrize("name", ["a.fits", "a.nii.gz", "a.bdf", "a.sigmf"])
def test_a_correction_file_gives_the_original(cli, name):
    data = MAKERS[name]()
    assert round_trip(cli, name, data, "--snr", 30, "--correction")[0].read_bytes() == data


def test_an_archive_of_all_restores_without_the_libraries(cli, monkeypatch):
    Path("study").mkdir()
    for name, make in MAKERS.items():
        Path("study", name).write_bytes(make())
    result = cli("c", "-r", "study", "-o", "study.nlz", "--snr", 40, "--set", "*.nii:lossless", "--verify")
    assert result.code == 0 and "stored" not in result.stderr
    for module in ("astropy", "astropy.io.fits", "nibabel"):
        monkeypatch.setitem(sys.modules, module, None)
    assert cli("d", "study.nlz", "-o", "back").code == 0
    assert [name for name in MAKERS if Path("back", name).read_bytes() == Path("study", name).read_bytes()] == ["a.nii"]
    assert "needs astropy" in cli("c", "study/a.fits").stderr
    assert "needs nibabel" in cli("c", "study/a.nii.gz").stderr


@pytest.mark.parametrize("name", ["a.nii.gz", "a.sigmf"])
def test_a_budget(cli, name):
    round_trip(cli, name, MAKERS[name](), "--bits", 6)
    n_samples = sum(np.prod(array.spec.shape) for array in arrays_of(MAKERS[name]()).values())
    assert 5.7 < 8 * Path(f"{name}.nlz").stat().st_size / n_samples <= 6


@pytest.mark.parametrize("name", MAKERS)
def test_damaged_files_come_back_as_they_are(name):
    data = MAKERS[name]()
    rng = random.Random(0)
    for _ in range(20):
        damaged = bytearray(data[: rng.choice([None, None, rng.randrange(len(data))])])
        damaged[rng.randrange(min(len(damaged), 600))] = rng.choice(b"\0\xff-19 ")
        try:
            back = rebuilt(bytes(damaged))
        except InputError:
            continue
        assert back == damaged or gzip.decompress(back) == gzip.decompress(damaged)


@pytest.mark.parametrize("name", ["a.fits", "a.nii.gz", "a.bdf"])
def test_damaged_descriptions_raise_only_our_errors(name):
    file_format, parts = take_apart(MAKERS[name](), target=NAMED)
    n_refused = 0
    for position in range(min(len(parts[0]), 12)):
        for byte in (0, 1, 0x7F):
            head = parts[0][:position] + bytes([byte]) + parts[0][position + 1 :]
            try:
                restored(file_format, decoded([head, *parts[1:]], off_by(1)))
            except NnlpzipError:
                n_refused += 1
    assert n_refused


def test_forged_checksums_cannot_make_work():
    with pytest.raises(CorruptError, match="too much"):
        seals.renew([Seal(SealKind.SHA512, 0, 999, 0)] * 3, io.BytesIO(bytes(999)))


def test_fits_as_astropy_reads_it(cli):
    back, said = round_trip(cli, "a.fits", observation(), "--max-error", 0.3)
    assert "CAT, TILED" in said
    with fits.open(back, disable_image_compression=True) as hdus:
        assert [(hdu.verify_checksum(), hdu.verify_datasum()) for hdu in hdus] == [(1, 1)] * 7
    with fits.open("a.fits") as before, fits.open(back) as after:
        for number in (0, 1, 3):
            assert np.array_equal(np.isnan(before[number].data), np.isnan(after[number].data))
            assert 0.2 < np.nanmax(np.abs(before[number].data - after[number].data)) <= 0.3
        assert all(np.array_equal(before[name].data, after[name].data) for name in ("CAT", "COUNTS", "DQ", "TILED"))
        with nnlpzip.open("a.fits.nlz", name="2/SCI") as image:
            assert np.array_equal(image, after[3].data)


def test_what_a_target_reaches_in_fits(cli):
    assert exact_arrays(observation(), target=NAMED) == {"COUNTS", "DQ"}
    back, _ = round_trip(cli, "a.fits", observation(), "--set", "SCI:lossless", "--set", "COUNTS:max-error=20")
    with fits.open("a.fits") as before, fits.open(back) as after:
        assert all(np.array_equal(before[number].data, after[number].data, equal_nan=True) for number in (1, 3))
        assert 10 < np.abs(before["COUNTS"].data.astype(int) - after["COUNTS"].data).max() <= 20


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_fits_integers_are_what_readers_see(dtype):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, (7, 9), dtype, endpoint=True)
    data = fits_bytes(fits.PrimaryHDU(values.copy()))
    ((_, read),) = (part for part in take_apart(data)[1] if not isinstance(part, bytes))
    assert np.array_equal(read, values)
    assert rebuilt(data) == data


def test_fits_checksums_hold_for_any_sum():
    for seed in range(15):
        data = fits_bytes(fits.PrimaryHDU(np.random.default_rng(seed).normal(size=(5, 9))))
        with fits.open(io.BytesIO(rebuilt(data, off_by(0.1)))) as hdus:
            assert (hdus[0].verify_checksum(), hdus[0].verify_datasum()) == (1, 1)


def test_false_fits_checksums_stay_false():
    data = fits_bytes(fits.PrimaryHDU(field(20, 20)))
    edited = data.replace(b"conforms to", b"conformed 2")
    with fits.open(io.BytesIO(rebuilt(edited, off_by(0.1)))) as hdus:
        assert (hdus[0].verify_checksum(), hdus[0].verify_datasum()) == (0, 1)
    damaged = data[:3000] + b"\1" + data[3001:]
    assert exact_arrays(damaged) == {"PRIMARY"} and not exact_arrays(damaged, target=NAMED)
    assert "the DATASUM of PRIMARY is false already, and is left as it is" in notes_on(damaged)
    assert rebuilt(damaged, off_by(0.1), target=NAMED)[:2880] == damaged[:2880]


@pytest.mark.parametrize(
    ("cards", "even_if_named"),
    [({"DATAMD5": "abc"}, False), ({"BZERO": 3.5}, False), ({"BSCALE": 0.0}, True), ({"EXTNAME": "WAVELENGTH"}, True)],
)
def test_fits_images_in_doubt(cards, even_if_named):
    data = fits_bytes(fits.PrimaryHDU(), scaled_image(field(9, 9), "X", **cards), checksum=False)
    assert exact_arrays(data)
    assert bool(exact_arrays(data, target=NAMED)) == even_if_named


def test_scaled_zeros_stay_zero(cli):
    stored = np.where(field(60, 60) > 0, 700, np.random.default_rng(0).normal(700, 90, (60, 60))).astype("i2")
    data = fits_bytes(fits.PrimaryHDU(), scaled_image(stored, "X", BSCALE=0.5, BZERO=-350.0))
    after = fits.getdata(round_trip(cli, "a.fits", data, "--max-error", 9)[0], "X")
    assert not after[stored == 700].any() and 4 < np.abs(after - (stored / 2 - 350)).max() <= 9


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (lambda: fits_bytes(fits.PrimaryHDU()), "no image"),
        (lambda: observation()[:5000], "cut short"),
        (lambda: MAKERS["a.nii"]()[:-1], "cut short"),
        (lambda: MAKERS["a.nii.gz"]()[:-1], "gzip stream is damaged"),
        (lambda: MAKERS["a.nii.gz"]() + b"more", "gzip stream is damaged"),
        (lambda: edf_bytes()[:1000], "cut short"),
        (lambda: tar_of(data=tone(), meta=b"{}"), "lacks 'global'"),
        (lambda: tar_of(data=tone()[1:], meta=meta_of(None)), "not whole samples"),
        (lambda: tar_of(data=tone(), meta=meta_of(None, captures=[{}, {"core:header_bytes": 8}])), "among"),
    ],
)
def test_what_is_not_proven_is_stored(data, reason):
    with pytest.raises(StoreExactly, match=reason):
        take_apart(data())


@pytest.mark.parametrize(
    ("kind", "order", "stored"),
    [(nibabel.Nifti1Image, "<", "f4"), (nibabel.Nifti1Image, ">", "i2"), (nibabel.Nifti2Image, ">", "f8")],
)
def test_nifti_as_nibabel_reads_it(cli, kind, order, stored):
    data = nifti_bytes(field(11, 9, 8, 5) * 40 + 7, kind, order, stored)
    back, _ = round_trip(cli, "a.nii.gz", gzip.compress(data), "--max-error", 0.5)
    before, after = nibabel.load("a.nii.gz"), nibabel.load(back)
    assert before.header == after.header and before.header.extensions == after.header.extensions
    assert 0.4 < np.abs(before.get_fdata() - after.get_fdata()).max() <= 0.5
    with nnlpzip.open("a.nii.gz.nlz") as image:
        assert np.array_equal(image[:, 3], after.dataobj.get_unscaled()[:, 3])


def test_nifti_labels_and_colours_are_exact(cli):
    labels = np.rint(field(12, 14, 16) * 20)
    colours = labels.astype("i1").repeat(3, 2).view([("R", "u1"), ("G", "u1"), ("B", "u1")])
    for data, options in [
        (nifti_bytes(labels.astype("i2")), []),
        (nifti_bytes(labels.astype("f4")), []),
        (nifti_bytes(labels.astype("i2"), intent=1002), ["--snr", 10]),
        (nifti_bytes(colours), ["--snr", 10]),
    ]:
        assert round_trip(cli, "a.nii", data, *options)[0].read_bytes() == data


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_edf_as_pyedflib_reads_it(cli, small_frames, name):
    data = MAKERS[name]()
    assert round_trip(cli, name, data)[0].read_bytes() == data
    back, said = round_trip(cli, name, data, "--max-error", 2, "--set", "ECG:max-error=0.05")
    assert "Status" in said and "Button" in said
    with pyedflib.EdfReader(name) as before, pyedflib.EdfReader(str(back)) as after:
        errors = [np.abs(before.readSignal(number) - after.readSignal(number)).max() for number in range(4)]
        assert 1.5 < errors[0] <= 2 and 0.04 < errors[1] <= 0.05 and errors[2:] == [0, 0]
        assert [list(column) for column in after.readAnnotations()] == [[2.5], [1], ["blink"]]
        with nnlpzip.open(f"{name}.nlz", name="ECG") as signal:
            assert signal.sample_rate == 100 and np.array_equal(signal, after.readSignal(1, digital=True))
    result = cli("d", f"{name}.nlz", "--range", "1:2", "-o", "part")
    assert result.code and "--range cannot cut" in result.stderr and not Path("part").exists()


@pytest.mark.parametrize(("kind", "signal"), [(edfio.Edf, edfio.EdfSignal), (edfio.Bdf, edfio.BdfSignal)])
def test_like_signals_are_coded_together_and_answer_to_their_labels(cli, small_frames, kind, signal):
    labels = ["Fp1", "Fp2", "Cz", "Button", "O2", "Trigger", "EMG"]
    volts = sound(3000, 7).T * 50 + 100
    volts[3] = np.arange(3000) // 70 % 3 + 70
    kind(
        [signal(row, 300, label=label, physical_range=(-9, 200)) for row, label in zip(volts, labels, strict=True)]
    ).write("a")
    data = Path("a").read_bytes()
    assert list(arrays_of(data)) == ["Fp1..O2", "Trigger", "EMG"] and rebuilt(data) == data

    def errors(*options):
        back, _ = round_trip(cli, "a.edf", data, *options)
        with pyedflib.EdfReader("a.edf") as before, pyedflib.EdfReader(str(back)) as after:
            return np.array([np.abs(before.readSignal(n) - after.readSignal(n)) for n in range(7)])

    largest = errors("--max-error", 2, "--set", "Fp*:max-error=0.5", "--set", "Fp2:lossless").max(1)
    bounds = np.array([0.5, 0, 2, 0, 2, 0, 2])
    assert np.all((0.9 * bounds <= largest) & (largest <= bounds))
    with nnlpzip.open("a.edf.nlz", name="Fp1..O2") as group, pyedflib.EdfReader("a.edf") as before:
        assert np.array_equal(group[:, 1], before.readSignal(1, digital=True))
    report = json.loads(cli("compare", "--json", "a.edf", "a.edf.nlz").stdout)
    assert [channel["name"] for channel in report["files"][0]["arrays"][0]["channels"]] == labels[:5]
    shares = (errors("--set", "Cz:rel-error=1%") / np.maximum(volts, 1)).max(1)
    assert np.flatnonzero(shares).tolist() == [2] and shares[2] <= 0.01


def test_signals_that_each_repeat_stay_small(cli):
    rows = [np.resize(np.random.default_rng(period).normal(size=period), 9000) for period in (161, 167, 171, 173)]
    edfio.Edf([edfio.EdfSignal(row, 300, physical_range=(-9, 9)) for row in rows]).write("a")
    data = Path("a").read_bytes()
    assert round_trip(cli, "a.edf", data)[0].read_bytes() == data
    assert Path("a.edf.nlz").stat().st_size < len(data) / 20


@pytest.mark.parametrize(("n_declared", "n_cut", "n_records"), [(-1, 0, 10), (10, 7, 9), (4, 0, 4)])
def test_edf_with_a_wrong_count_of_records(n_declared, n_cut, n_records):
    data = edf_bytes()
    data = data[:236] + b"%-8d" % n_declared + data[244 : len(data) - n_cut]
    assert arrays_of(data)["ECG"].spec.shape == (100 * n_records,)
    assert rebuilt(data) == data


@pytest.mark.parametrize(("datatype", "dtype"), [("cf32_le", "<f4"), ("ci16_be", ">i2"), ("ri8", "i1")])
def test_a_sigmf_archive_gets_a_true_hash(cli, datatype, dtype):
    data = tar_of(data=tone(dtype), meta=meta_of(tone(dtype), datatype, sample_rate=2e6))
    back, _ = round_trip(cli, "a.sigmf", data, "--max-error", 2)
    before, after = (sigmf.fromfile(path, autoscale=False).read_samples() for path in ("a.sigmf", back))
    assert 1.5 < np.abs((before - after).view("f4")).max() <= 2


def test_sigmf_hashes_that_cannot_be_renewed():
    assert exact_arrays(tar_of(data=tone(), meta=meta_of(b"other")), target=NAMED) == {"burst"}
    assert exact_arrays(tar_of(data=tone(), meta=meta_of(tone()), collection=b"{}"), target=NAMED) == {"burst"}


@pytest.mark.parametrize("name", ["a.sigmf-data", "a.dat"])
def test_a_sigmf_dataset_beside_its_metadata(cli, name):
    data = b"RIFF....WAVE" + tone() + b"end"
    layout = {"captures": [{"core:sample_start": 0, "core:header_bytes": 12}], "trailing_bytes": 3, "dataset": name}
    Path("a.sigmf-meta").write_bytes(meta_of(data, **layout))
    back, said = round_trip(cli, name, data, "--max-error", 1)
    assert back.read_bytes() == data and "SHA-512" in said
    Path("a.sigmf-meta").write_bytes(meta_of(None, **layout))
    after = round_trip(cli, name, data, "--max-error", 1)[0].read_bytes()
    assert (after[:12], after[-3:]) == (data[:12], b"end")
    assert 0.9 < np.abs(np.frombuffer(after[12:-3], "f4") - np.frombuffer(tone(), "f4")).max() <= 1


def test_a_sigmf_dataset_alone_is_refused(cli):
    Path("a.sigmf-data").write_bytes(tone())
    result = cli("c", "a.sigmf-data")
    assert result.code == 1 and "a.sigmf-meta is not beside it" in result.stderr


@pytest.mark.parametrize(("name", "dtype"), [("ci16", "<i2"), ("ci32_be", ">i4"), ("cs8", "i1")])
def test_raw_complex_integers_after_a_header(cli, name, dtype):
    options = ["--raw", name, "--skip", 5, "--rate", "1.5k", "--max-error", 3, "--set", "Q:lossless"]
    after = round_trip(cli, "a.iq", b"HEAD:" + tone(dtype), *options)[0].read_bytes()
    errors = np.frombuffer(after[5:], dtype).astype(int) - np.frombuffer(tone(dtype), dtype)
    assert after[:5] == b"HEAD:" and np.abs(errors.reshape(-1, 2)).max(0).tolist() == [3, 0]
    assert cli("d", "-c", "--range", "1:", "a.iq.nlz").stdout == b"HEAD:" + after[5 + len(tone(dtype)) // 2 :]
    piped = cli("c", *options[:6], stdin=b"HEAD:" + tone(dtype)).stdout
    assert cli("d", stdin=piped).stdout == b"HEAD:" + tone(dtype)


def test_raw_with_a_rate_restores_as_wav(cli):
    Path("a.nlz").write_bytes(cli("c", "--raw", "i16be", "--channels", 2, "--rate", 8000, stdin=tone(">i2")).stdout)
    assert cli("d", "a.nlz", "-o", "a.wav").code == 0
    samples, rate = soundfile.read("a.wav", dtype="int16")
    assert rate == 8000 and samples.tobytes() == tone("<i2")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--skip 4", "need --raw"),
        ("--raw i16 --skip -1", "0 or more"),
        ("--raw i16 --skip 99", "has only 24"),
        ("--raw ci16 --skip 2", "22 bytes after the header"),
        ("--raw i16 --rate 0.5", "whole number"),
    ],
)
def test_raw_options_that_do_not_fit(cli, options, cause):
    Path("a.raw").write_bytes(bytes(24))
    result = cli("c", "a.raw", *options.split())
    assert result.code and cause in result.stderr and not Path("a.raw.nlz").exists()
