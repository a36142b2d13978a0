"""Adds the golden files that do not exist yet. One that exists is never written again: releases must still read it."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import edfio
import h5py
import ml_dtypes
import netCDF4
import nibabel
import numpy as np
import safetensors.numpy
import sigmf
import soundfile
from astropy.io import fits
from digests import FOLDER, PAIRS, RECORD, values_digest

import nnlpzip
from nnlpzip.api import compress_with
from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.encoder import search
from nnlpzip.codec.encoder.scan import fit
from nnlpzip.codec.encoder.task import Task
from nnlpzip.container.records import PENDING
from nnlpzip.settings import Settings, Target
from nnlpzip.training.model_file import serialise

SAMPLES = Path(__file__).parents[2] / "samples"
# No library's version changes their bytes.
WRITTEN_BY_US = (
    ".wav",
    ".npy",
    ".raw",
    ".csv",
    ".safetensors",
    ".fits",
    ".nii",
    ".bdf",
    ".edf",
    ".sigmf",
    ".sigmf-data",
)


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_t(5, shape)


def walk(*shape: int) -> np.ndarray:
    values = noise(*shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return (values / values.std()).astype("f4")


def music(length: int, n_channels: int) -> np.ndarray:
    time = np.arange(length)[:, None]
    notes = np.sin(time * [0.05, 0.21, 0.8]) * np.exp(-(time % [9000, 2500, 14000]) / [3000, 60, 5000])
    return (notes @ (2 + noise(3, n_channels)) + 1e-3 * noise(length, n_channels)).astype("f4")


def holed(values: np.ndarray) -> np.ndarray:
    values = np.where(walk(*values.shape[-2:]) > 0.8, np.nan, values)
    values.flat[[5, 77, 200, 201, 300]] = np.inf, -np.inf, 1e20, 1e20, -3e9
    return values


def planned(array: np.ndarray, plan: Plan, **options: object) -> bytes:
    """Compress with that plan. The frames nested in the array's own are left to the planner."""

    def with_plan(*arguments: object) -> Task:
        task = Task(*arguments)
        return replace(task, plan=plan) if task.samples.working.size == array.size else task

    with mock.patch.object(search, "Task", with_plan):
        return nnlpzip.compress(array, **options)


def widely_fitted(array: np.ndarray) -> bytes:
    """With the network that only large frames get."""
    with mock.patch.multiple(fit, MIN_WIDE_BYTES=0, QUANTA=((0, 8),), NEW_NEURON_DEVIATION=0.04):
        return nnlpzip.compress(array, lossless=True, effort="best")


def appended(array: np.ndarray, n_rows: int) -> bytes:
    """An array of unknown length, as a pipe gives it."""
    with tempfile.TemporaryDirectory() as folder:
        with nnlpzip.open(Path(folder, "a.nlz"), "w", snr=30) as writer:
            for start in range(0, len(array), n_rows):
                writer.append(array[start : start + n_rows])
                writer.flush()
        return Path(folder, "a.nlz").read_bytes()


def own_model() -> bytes:
    layers, tables = models.parse(models.shipped())
    layers[0][:] = layers[0][5]
    return serialise(layers, tables)


def arrays() -> dict[str, Callable[[], bytes]]:
    compress, field, volume, scales = nnlpzip.compress, walk(50, 60), walk(14, 19, 30), 10 ** noise(60)
    counts = np.rint(walk(700, 3) * 50 + noise(700, 3) * 9)
    n, y, c, r = Axis
    plans = {
        "wavelet-1": (walk(3000), Pyramid.WAVELET, (n, y)),
        "wavelet-2": (field, Pyramid.WAVELET, (y, y)),
        "wavelet-3": (volume, Pyramid.WAVELET, (y, y, y)),
        "wavelet-deep": (walk(45, 50, 70) / 20, Pyramid.WAVELET, (y, y, y)),
        "wavelet-4": (walk(5, 6, 9, 11), Pyramid.WAVELET, (y, y, y, y)),
        "wavelet-thin": (walk(300, 3, 2), Pyramid.WAVELET, (n, y, y)),
        "wavelet-cosine": (volume, Pyramid.WAVELET, (c, y, c)),
        "wavelet-rotation": (volume, Pyramid.WAVELET, (r, y, y)),
        "long-cosine": (walk(768, 10), Pyramid.WAVELET, (c, y)),
        "prediction-3": (volume, Pyramid.PREDICTION, (y, y, y)),
        "prediction-masked": (holed(volume), Pyramid.PREDICTION, (n, y, y)),
        "plain-hints": (noise(90, 60) * scales.clip(0.1, 10), Pyramid.PLAIN, (y, y)),
        "plain-rotation": (noise(200, 4) @ noise(4, 50), Pyramid.PLAIN, (n, r)),
        "cosine-rows": (walk(70, 840), Pyramid.PLAIN, (n, c)),
        "cosine-columns": (walk(3, 53, 100), Pyramid.WAVELET, (y, c, y)),
        "plain-masked": (holed(noise(40, 60) * scales.clip(0.1, 10)), Pyramid.PLAIN, (y, y)),
        "plain-rows": (noise(20, 70), Pyramid.PLAIN, (n, y)),
        "plain-lines": (noise(4, 5, 70), Pyramid.PLAIN, (n, n, y)),
        "prediction-lines": (walk(4, 5, 70), Pyramid.PREDICTION, (n, n, y)),
        "sorted-axes": (walk(40, 9, 12), Pyramid.WAVELET, (y, y, y)),
        "all-cosine": (volume, Pyramid.PLAIN, (c, c, c)),
    }
    cases = {name: partial(planned, a, Plan(*plan), rmse=0.01) for name, (a, *plan) in plans.items()}
    cases["mdct-bound"] = partial(planned, music(5000, 1), MDCT, max_error=0.0005)
    scan = Plan(Pyramid.PREDICTION, (y, y, y), scanned=True)
    cases["scan-masked"] = partial(planned, holed(walk(5, 40, 70)), scan, rmse=0.01)
    cases["scan-tiles"] = partial(planned, walk(1, 30000), scan._replace(axes=(n, y)), rmse=0.003)
    cases["scan-mdct"] = partial(planned, music(9000, 2), MDCT._replace(scanned=True), rmse=0.002)
    cases["scan-fitted"] = partial(widely_fitted, np.rint(np.abs(walk(10, 40, 50)) * 3000).astype("i2"))
    cases["appended"] = partial(appended, music(3000, 2), 1100)
    cases["fixed-lattice"] = partial(compress_with, field, Settings(Target("max_error", 0.03, True), repeatable=True))
    cases["geometric-lattice"] = partial(
        compress_with, field**3, Settings(Target("rel_error", 0.01, True), repeatable=True)
    )
    inputs = {
        "gain-map": (walk(4, 20, 24) * np.float32([1, 30, 0.01, 5])[:, None, None], {"snr": 40}),
        "patch": (np.where((np.arange(50)[:, None] < 16) & (np.arange(60) < 32), field / 1e3, field), {"snr": 40}),
        "logarithms": (np.exp(4 * field) * np.sign(walk(50, 61)[:, 1:]), {"rel_error": 0.01}),
        "refinement": (np.sin(np.arange(90) / 7)[:, None] * np.cos(np.arange(100) / 9), {"rel_error": 0.001}),
        "zeroing": (np.rint(noise(3000) * 9).astype("i2"), {"max_error": 2}),
        "part-ranges": (field + 1e-4j * walk(50, 61)[:, 1:], {"psnr": 50}),
        "total": (np.maximum(volume, 0).cumsum(0), {}),
        "channel-groups": (music(1500, 3), {"snr": 30, "channels": {1: {"max_error": 0.001}}}),
        "no-target": (music(70000, 2) * np.where(np.arange(70000) < 32768, 1, 0.01)[:, None].astype("f4"), {}),
        "long-blocks": (
            np.sin(np.arange(300_000) * (0.02 + 0.3 * (np.arange(300_000) > 170_000))),
            {"snr": 60, "effort": "best"},
        ),
        "sudden-hush": (
            music(70000, 1) * np.where(np.arange(70000) < 32768, 1, 1e-6)[:, None].astype("f4"),
            {"snr": 15},
        ),
        "weak-band": (np.sin(np.arange(9000) / 300) + 1e-4 * noise(9000), {}),
        "quadrature": (np.exp(0.4j * np.arange(3000) + 0.1j * noise(3000).cumsum()).astype("c8"), {"snr": 30}),
        "line-gains": (noise(40, 60) * scales * scales[:40, None] + 99 * scales, {"snr": 30}),
        "psnr": (holed(field), {"psnr": 45}),
        "max-error": (field, {"max_error": 0.02}),
        "max-error-integers": ((field * 500).astype(">i2"), {"max_error": 3}),
        "bits": (field, {"bits": 1.5}),
        "fast": (volume, {"snr": 50, "effort": "fast"}),
        "best": (field, {"snr": 40, "effort": "best"}),
        "long-stream": (noise(130, 400).astype("f4"), {"snr": 66}),
        "blocks-fast": (noise(70000).astype("f4"), {"rmse": 0.8, "effort": "fast"}),
        "blocks-default": (noise(70000).astype("f4"), {"rmse": 0.8}),
        "blocks-best": (noise(280000).astype("f4"), {"rmse": 0.8, "effort": "best"}),
        "blocks-rounded": (noise(70000).astype("f4"), {"max_error": 2}),
        "negative-zero": ((field * (abs(field) > 0.7) * 1e-5).astype("f2"), {"snr": 40}),
        "five-axes": (walk(3, 4, 5, 6, 7), {"snr": 30}),
        "full-range-integers": ((field / abs(field).max() * 8e18).astype("i8"), {"bits": 3}),
        "complex-grid": (holed(field).astype("c16") * (1 + 2j), {"snr": 30}),
        "crossed-gains": (noise(60, 60) * scales.clip(1e-3, 1e3) * scales.clip(1e-3, 1e3)[:, None], {}),
        "exact-float16": ((field**3).astype("f2"), {"lossless": True}),
        "exact-booleans": (walk(200, 200) + 0.3 * noise(200, 200) > 0, {}),
        "exact-columns": (
            np.rint(walk(100, 30) * 40).astype("f4") * (1 + noise(30) ** 2).astype("f4"),
            {"lossless": True},
        ),
        "fortran-tiles": (np.outer(np.sin(np.arange(2100) / 500), np.arange(2100)).astype("f4").T, {"psnr": 30}),
        "ara-specials": (holed(field), {"code": "ara", "bits": 2}),
        "many-layers": (walk(20, 30).astype("f8") ** 3 / 7, {"snr": 230}),
        "huge": (field.astype("f8") * 1e300, {"snr": 30}),
        "tiny": (field.astype("f8") * 1e-310, {"snr": 30}),
        "wide-integers": ((walk(500) * 1e6).astype("i8") + 2**62, {"snr": 40}),
        "bfloat16": (field.astype(ml_dtypes.bfloat16), {"snr": 25}),
        "float16": (field.astype("f2"), {"snr": 25}),
        "table": (np.column_stack([np.arange(400) * 0.1, walk(400), noise(400) > 0]), {}),
        "own-model": (field, {"snr": 40, "model": own_model()}),
        "exact-integers": (counts.astype("i4") * 6, {}),
        "exact-floats": (np.where(noise(40, 50) > 2, 0, walk(40, 50) ** 3), {"lossless": True}),
        "exact-float64": (noise(20, 30).cumsum(0), {"lossless": True}),
        "exact-bfloat16": (field.astype(ml_dtypes.bfloat16) + 4, {"lossless": True}),
        "exact-lattice": (counts.astype("f4") * np.float32([0.1, 0.37, 1e-5]) * np.float32(1.1), {"lossless": True}),
        "exact-ranks": (np.exp(np.rint(field * 4)), {"lossless": True}),
        "bins": (np.where(noise(40, 50) > 1.5, noise(50, 40).T, 0).astype("f4"), {"max_error": 0.01}),
        "bins-copies": (noise(9)[np.digitize(walk(6, 30, 40), np.arange(-4, 4) / 2)], {"lossless": True}),
        "bins-differences": (2 + (np.arange(2000) / 1999) ** 3 / 7, {"lossless": True}),
        "folds": (np.tile(walk(7, 1, 40)[np.arange(30) ** 2 % 7], (1, 5, 2)), {"lossless": True}),
        "folds-curved": (np.resize(np.exp(noise(333)), (50, 60)).astype("f4"), {"rel_error": 0.01}),
        "ranks-by-line": ((np.rint(noise(700, 3) * 4) * [12, 7, 9] + [5, -40, 1]).astype("i2"), {}),
        "stored-raw": (noise(3), {}),
        "stored-constant": (np.full((9, 9), 2.5), {}),
        "stored-text": (np.array(["some", "words", "here"] * 40), {}),
        "stored-shuffled": (np.random.default_rng(0).integers(0, 999, 300).astype("m8[s]") * 256, {}),
        "stored-times": (np.arange("2020", "2021", dtype="M8[D]"), {}),
        "stored-columns": (np.column_stack([np.resize(noise(n), 3000) for n in (61, 67, 71)]), {"lossless": True}),
        "stored-narrow": (np.random.default_rng(0).integers(-(2**23), 2**23, 200, "i4"), {}),
        "masked-array": (np.ma.masked_greater(field, 1), {"snr": 30}),
        "fortran": (np.asfortranarray(volume), {"snr": 30}),
        "two-frames": (np.sin(np.arange(2_200_000, dtype="f4") / 90_000), {"psnr": 40}),
        "bottleneck": (np.tanh(noise(400, 2) @ noise(2, 8)), {"snr": 25, "bottleneck": "8-2-2-8"}),
        "bottleneck-exact": ((noise(4, 10) > 0)[np.arange(400) * 7 % 11 % 4], {"bottleneck": "10-3-3-10"}),
        "bottleneck-differences": (np.tanh(noise(100, 2) @ noise(2, 8)), {"lossless": True, "bottleneck": "8-2-2-8"}),
    }
    for code, lift, bits in [
        ("ar3a", 5, 1.5),
        ("ar3a", 20, 0.5),
        ("ar4ja", 5, 2),
        ("ar4ja", 20, 0.75),
        ("ara", 5, 3.625),
        ("ara", 20, 1.375),
    ]:
        inputs[f"{code}-{lift}"] = walk(2000), {"code": code, "lift": lift, "bits": bits}
    return cases | {name: partial(compress, array, **options) for name, (array, options) in inputs.items()}


def write_files(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """The name of each file, and its options."""
    sound, field = music(1500, 2) / 20, walk(20, 24)
    for name, subtype in [
        ("a.wav", "PCM_16"),
        ("b.wav", "PCM_24"),
        ("c.wav", "FLOAT"),
        ("a.flac", "PCM_16"),
        ("a.aiff", "PCM_24"),
    ]:
        soundfile.write(folder / name, sound, 8000, subtype)
    soundfile.write(folder / "rf64.wav", sound, 8000, format="RF64")
    np.save(folder / "a.npy", field)
    np.savez(folder / "a.npz", field=field, labels=np.arange(9))
    safetensors.numpy.save_file({"w": field, "b": field[0].astype("f2")}, folder / "a.safetensors")
    (folder / "a.csv").write_text("".join((SAMPLES / "sensors.csv").read_text().splitlines(True)[:300]))
    cells = [f"{value:.4f}" if row % 50 else "NA" for row, value in enumerate(walk(1100), 1)]
    (folder / "gaps.csv").write_text("row,level\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells)))
    (folder / "a.txt").write_text("No samples here.\n" * 9)
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("run/field", data=field, chunks=(5, 24), compression="gzip").attrs["units"] = "K"
    for name, version in (("classic.nc", "NETCDF3_CLASSIC"), ("a.nc", "NETCDF4")):
        with netCDF4.Dataset(folder / name, "w", format=version) as file:
            file.createDimension("time", None), file.createDimension("x", 24)
            file.createVariable("x", "f8", ("x",))[:] = np.arange(24)
            file.createVariable("field", "f4", ("time", "x"), fill_value=-999)[:] = np.ma.masked_greater(field, 1)
    yield from ((path.name, []) for path in sorted(folder.iterdir()) if path.suffix != ".txt")
    yield from write_instrument_files(folder)
    (folder / "header.raw").write_bytes(b"header" + (sound * 9000).astype("<i2").tobytes())
    yield "header.raw", ["--raw", "ci16", "--skip", "6", "--rate", "8000", "--snr", "30"]
    sound.tofile(folder / "a.raw")
    yield "a.raw", ["--raw", "f32", "--channels", "2"]
    (folder / "tree" / "empty").mkdir(parents=True)
    for name in ("a.npy", "a.txt"):
        shutil.copy(folder / name, folder / "tree")
    (folder / "tree" / "link").symlink_to("a.npy")
    yield "tree", ["-r"]
    (folder / "steps").mkdir()
    for number, step in enumerate(walk(5, 20, 24)):
        with h5py.File(folder / "steps" / f"{number}.h5", "w") as file:
            file.attrs["step"] = number
            file["grid"] = field
            file["level"] = step.clip(*np.quantile(step, [0.004, 0.996]))  # So that it needs folds.
    yield "steps", ["-r", "--max-error", "0.05"]


def write_instrument_files(folder: Path) -> Iterator[tuple[str, list[str]]]:
    field, sound = walk(20, 24), music(1500, 2) / 20
    images = fits.HDUList([fits.PrimaryHDU(field), fits.ImageHDU((field * 3000 + 30000).astype("u2"))])
    images.writeto(folder / "a.fits", checksum=True)
    images.writeto(folder / "a.fits.gz")
    for name in ("a.nii", "a.nii.gz"):
        nibabel.save(nibabel.Nifti1Image(walk(6, 9, 11), np.eye(4)), folder / name)
    signals = [edfio.BdfSignal(sound[::step, 0].astype(float), 100 // step, label=f"EEG {step}") for step in (1, 2)]
    edfio.Bdf(signals, annotations=[edfio.EdfAnnotation(1, None, "blink")]).write(folder / "a.bdf")
    edfio.Edf([edfio.EdfSignal(row, 100, physical_range=(-2, 2)) for row in sound.T.astype(float)]).write(
        folder / "a.edf"
    )
    sound.tofile(folder / "a.sigmf-data")
    fields = {"core:datatype": "cf32_le"}
    (folder / "a.sigmf-meta").write_text(json.dumps({"global": fields}))
    sigmf.SigMFFile(data_file=folder / "a.sigmf-data", global_info=fields).archive(folder / "a.sigmf")
    for name in ("a.fits", "a.fits.gz", "a.nii", "a.nii.gz", "a.bdf", "a.edf", "a.sigmf", "a.sigmf-data"):
        yield name, ["--set", "*:snr=30"]


def command(*arguments: object, folder: Path = FOLDER) -> bytes:
    return subprocess.run(
        [sys.executable, "-m", "nnlpzip", *arguments], cwd=folder, capture_output=True, check=True
    ).stdout


def add_pairs() -> None:
    """A lossy file, its correction and the original, for each form of remainder and each numbering in one."""
    field = walk(24, 30)
    counts = np.rint(walk(600, 2) * 300 + noise(600, 2) * 9)
    originals = {
        "words": (counts.astype(">i2"), {"snr": 25}),
        "float-words": (np.exp(9 * field).astype("f4"), {"rel_error": 0.01}),
        "multiples": (counts.astype("i4") * 6, {"snr": 25}),
        "split-floats": (np.where(field > 1.5, np.nan, noise(24, 30)).astype("f4"), {"rmse": 0.1}),
        "lattice": (counts.astype("f4") * np.float32([0.1, 0.37]), {"snr": 25}),
        "ranks": (np.sinh(np.rint(walk(4000) * 12 + noise(4000)) / 12).astype("f4"), {"snr": 12}),
        "gathered": (np.where(noise(24, 30) > 1, field, 0), {"snr": 30}),
        "whole": (np.tile(noise(60).astype("f4"), 20), {"bits": 1}),
    }
    PAIRS.mkdir(exist_ok=True)
    for name, (original, options) in originals.items():
        if not (PAIRS / f"{name}.npy").exists():
            blob, correction = nnlpzip.compress(original, correction=True, **options)
            (PAIRS / f"{name}.nlz").write_bytes(blob)
            (PAIRS / f"{name}.nlzc").write_bytes(correction)
            np.save(PAIRS / f"{name}.npy", original)


def appended_archive(folder: str) -> bytes:
    """Three streams, of which the last replaces a member, and the start of a fourth that was never finished."""
    for name, options in (("a.npy", []), ("a.wav", []), ("a.npy", ["--snr", "20"])):
        command("c", "--append", name, "-o", "appended.nlz", *options, folder=Path(folder))
    blob = Path(folder, "appended.nlz").read_bytes()
    return blob + PENDING + blob[1:99]


def main() -> None:
    add_pairs()
    recorded = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        files = {
            name: partial(command, "c", "-c", *flags, name, folder=scratch)
            for name, flags in write_files(Path(scratch))
        }
        files["appended-archive"] = partial(appended_archive, scratch)
        for stem, make in (arrays() | files).items():
            if (path := FOLDER / f"{stem}.nlz").name not in recorded:
                path.write_bytes(make())
                recorded[path.name] = {"values": values_digest(path.read_bytes())}
                if stem.endswith(WRITTEN_BY_US):
                    recorded[path.name]["file"] = hashlib.sha256(command("d", "-c", path)).hexdigest()
    RECORD.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
