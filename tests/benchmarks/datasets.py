"""Archives a folder, restores it, and checks every file against the promises with the file's usual reader.

    python tests/benchmarks/datasets.py FOLDER

It does so with default settings and with --lossless, and compares the sizes with tar and zstd -19. Files are told
by their names, and read by other code than nnlpzip's. The exit status is 1 if a promise is broken, or if the
lossless archive is not the smaller.
"""

import argparse
import csv
import io
import math
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (teaches h5py zstd, Blosc and more)
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, for safetensors)
import netCDF4
import numpy as np
import pandas
import safetensors
import soundfile
import zstandard

SNR_DB = 50
SLICE_SHORTFALL_DB = 20
STRETCH = 32768
# A reader gives labelled facts, which must be equal, and arrays, each with its kind: "stream", "grid" or "exact".
Item = tuple[str, object, str]


def read_audio(path: Path) -> Iterator[Item]:
    with soundfile.SoundFile(path) as file:
        yield "format", (file.format, file.subtype, file.samplerate, file.copy_metadata()), "fact"
        yield "samples", file.read(always_2d=True), "stream"
    data = path.read_bytes()
    if data[:4] in (b"RIFF", b"RIFX", b"RF64", b"FORM"):
        order, position = "big" if data[:4] in (b"RIFX", b"FORM") else "little", 12
        while position < len(data):
            name, size = data[position : position + 4], int.from_bytes(data[position + 4 : position + 8], order)
            yield (
                f"chunk {name!r}",
                size if name in (b"data", b"SSND") else data[position : position + 8 + size],
                "fact",
            )
            position += 8 + size + size % 2


def own_attributes(attributes) -> str:
    """All but the one that a lossy variable gains."""
    return repr({name: value for name, value in attributes.items() if name != "nnlpzip"})


def read_netcdf(path: Path) -> Iterator[Item]:
    with netCDF4.Dataset(path) as dataset:
        groups = [dataset]
        for group in groups:
            groups += group.groups.values()
            yield group.path, (str(group), repr(vars(group))), "fact"
            for name, variable in group.variables.items():
                label, values = f"{group.path.rstrip('/')}/{name}", variable[...]
                yield label, (str(variable.datatype), variable.dimensions, variable.shape), "fact"
                yield label, (own_attributes(vars(variable)), variable.filters(), variable.chunking()), "fact"
                is_exact = name in group.dimensions or np.dtype(variable.dtype).kind != "f"
                yield label, np.ma.getmaskarray(values), "exact"
                yield label, np.ma.compressed(values) if is_exact else values.filled(np.nan), kind_of(values, is_exact)


def read_hdf5(path: Path) -> Iterator[Item]:
    with h5py.File(path) as file:
        names = ["/"]
        file.visit(names.append)
        for name in names:
            item = file[name]
            yield name, own_attributes(item.attrs), "fact"
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                yield name, (item.dtype, item.chunks, item.maxshape, item.compression), "fact"
                yield name, np.asarray(item[()]), kind_of(item, item.is_scale)


def read_numpy(path: Path) -> Iterator[Item]:
    loaded = np.load(path)
    for name, values in {"array": loaded}.items() if isinstance(loaded, np.ndarray) else loaded.items():
        yield name, values, kind_of(values)


def read_safetensors(path: Path) -> Iterator[Item]:
    with safetensors.safe_open(path, "numpy") as file:
        yield "metadata", file.metadata(), "fact"
        for name in file.offset_keys():
            yield name, (values := file.get_tensor(name)), kind_of(values)


def read_table(path: Path) -> Iterator[Item]:
    delimiter = "\t" if path.suffix == ".tsv" else ","
    table = pandas.read_csv(path, sep=delimiter)
    yield "index", list(table.index), "fact"
    for name, column in table.items():
        yield name, column.to_numpy(), kind_of(column)
    with path.open(newline="") as text:
        rows = csv.reader(text, delimiter=delimiter)
        yield (
            "digits",
            [[len(cell.lower().partition("e")[0].partition(".")[2]) for cell in row] for row in rows],
            "fact",
        )


READERS = {
    read_audio: (".wav", ".flac", ".aiff", ".aif", ".aifc", ".au", ".caf", ".w64"),
    read_netcdf: (".nc", ".nc4"),
    read_hdf5: (".h5", ".hdf5"),
    read_numpy: (".npy", ".npz"),
    read_safetensors: (".safetensors",),
    read_table: (".csv", ".tsv"),
}


def read(path: Path) -> Iterator[Item]:
    for reader, suffixes in READERS.items():
        if path.suffix.lower() in suffixes:
            return reader(path)
    return iter([("bytes", path.read_bytes(), "fact")])


def kind_of(values, is_exact: bool = False) -> str:
    if is_exact or not (values.dtype.kind in "fc" or values.dtype.name == "bfloat16"):
        return "exact"
    is_tall = values.ndim == 2 and values.shape[0] >= 1000 * values.shape[1]
    return "stream" if values.ndim == 1 or is_tall else "grid"


def snr_db(original: np.ndarray, restored: np.ndarray) -> float:
    original, restored = original[np.isfinite(original)], restored[np.isfinite(original)]
    if not (noise := np.mean((restored - original) ** 2) if original.size else 0):
        return math.inf
    return 10 * math.log10(original.var() / noise) if original.var() else -math.inf


def check_array(original: np.ndarray, restored: np.ndarray, kind: str) -> float:
    """The lowest SNR that was promised to be 50 dB."""
    if original.dtype.kind == "c":
        return min(check_array(part(original), part(restored), kind) for part in (np.real, np.imag))
    original, restored = np.atleast_1d(original.astype("f8"), restored.astype("f8"))
    is_finite = np.isfinite(original)
    np.testing.assert_array_equal(restored[~is_finite], original[~is_finite], "NaN or an infinity changed")
    if not is_finite.any():
        return math.inf
    assert original[is_finite].min() <= restored[is_finite].min(), "a value fell below the range"
    assert restored[is_finite].max() <= original[is_finite].max(), "a value rose above the range"
    if kind == "stream":
        channels = zip(*(values.reshape(len(values), -1).T for values in (original, restored)), strict=True)
        stretches = [slice(start, start + STRETCH) for start in range(0, len(original), STRETCH)]
        lowest = min(snr_db(before[cut], after[cut]) for before, after in channels for cut in stretches)
    else:
        lowest = snr_db(original, restored)
        slices = (
            min(map(snr_db, np.squeeze(original), np.squeeze(restored))) if np.squeeze(original).ndim > 1 else lowest
        )
        assert slices >= SNR_DB - SLICE_SHORTFALL_DB, f"a leading slice has {slices:.2f} dB"
    assert lowest >= SNR_DB, f"the SNR is {lowest:.3f} dB"
    return lowest


def check_file(original: Path, restored: Path, lossless: bool) -> str:
    lowest = math.inf
    for (label, before, kind), (new_label, after, _) in zip(read(original), read(restored), strict=True):
        try:
            assert label == new_label, f"it became {new_label}"
            if kind == "fact":
                assert before == after, "it changed"
            elif kind == "exact" or lossless:
                is_text = before.dtype.hasobject
                same = repr(before.tolist()) == repr(after.tolist()) if is_text else before.tobytes() == after.tobytes()
                assert same and (before.dtype, before.shape) == (after.dtype, after.shape), "it is not exact"
            else:
                assert (before.dtype, before.shape) == (after.dtype, after.shape), "its type or shape changed"
                lowest = min(lowest, check_array(before, after, kind))
        except AssertionError as error:
            return f"BROKEN: {label}: {error}"
    return "exact" if lowest == math.inf else f"{lowest:.2f} dB"


def archive_and_check(folder: Path, lossless: bool) -> tuple[int, dict[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        archive, out = Path(scratch) / "folder.nlz", Path(scratch) / "out"
        command = [sys.executable, "-m", "nnlpzip"]
        subprocess.run([*command, "c", "-q", "-r", folder, "-o", archive, *["--lossless"] * lossless], check=True)
        subprocess.run([*command, "d", "-q", archive, "-o", out], check=True)
        files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        results = {str(name): check_file(folder / name, out / name, lossless) for name in files}
        return archive.stat().st_size, results


def tar_zstd_size(folder: Path) -> int:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, ".")
    return len(zstandard.compress(stream.getvalue(), 19))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    (default_size, default), (lossless_size, lossless) = (archive_and_check(folder, each) for each in (False, True))
    print(f"{'file':44}{'default':12}lossless")
    for name in default:
        print(f"{name:44}{default[name]:12}{lossless[name]}")
    n_bytes, rival_size = sum((folder / name).stat().st_size for name in default), tar_zstd_size(folder)
    for label, size in {"files": n_bytes, "tar, zstd -19": rival_size, "--lossless": lossless_size}.items():
        print(f"{label:16}{size:14,} bytes{n_bytes / size:8.2f}x")
    print(f"{'default':16}{default_size:14,} bytes{n_bytes / default_size:8.2f}x")
    is_broken = any(result.startswith("BROKEN") for result in (*default.values(), *lossless.values()))
    return int(is_broken or lossless_size >= rival_size)


if __name__ == "__main__":
    sys.exit(main())
