"""One file for each time step, in an archive, against the same steps in one file; and files that share nothing.

    python tests/benchmarks/runs_of_files.py [STEPS.npy]

Without a file of (time, y, x), it makes up drifting fields of two sizes. Times are those of whole processes.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
from process import NNLPZIP, Verdicts, run
from scipy.ndimage import gaussian_filter

SHAPES = ((96, 96, 192), (40, 720, 1440))


def drifting(shape: tuple[int, ...]) -> np.ndarray:
    generator = np.random.default_rng(0)
    terrain = generator.standard_normal(shape[1:], np.float32)
    weather = gaussian_filter(generator.standard_normal(shape, np.float32), (1, 2, 2))
    return 280 + terrain + 30 * weather


def write(path: Path, steps: np.ndarray) -> None:
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip(("time", "lat", "lon"), steps.shape, strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f8", (name,))[:] = np.arange(size)
        file.createVariable("t", steps.dtype, ("time", "lat", "lon"))[:] = steps


def make(folder: Path, source: str) -> None:
    steps = np.load(source) if source.endswith(".npy") else drifting(SHAPES[int(source)])
    write(folder / "one.nc", steps)
    for name in ("run", "unlike"):
        (folder / name).mkdir()
    for number, step in enumerate(steps):
        write(folder / "run" / f"{number:04}.nc", step[None])
        np.save(folder / "unlike" / f"{number:04}.npy", step.reshape(-1)[number:].reshape(-1, 1))
    print(f"{steps.shape}:")
    (folder / "bound").write_text(str(steps.std() / 200))


def measure(folder: Path, verdicts: Verdicts) -> None:
    target = ("--max-error", (folder / "bound").read_text())
    run(NNLPZIP, "c", "-qc", folder / "run" / "0000.nc", *target)
    sizes = {}
    for name in ("one.nc", "run"):
        packed = folder / f"{name}.nlz"
        packing = run(NNLPZIP, "c", "-qr", folder / name, "-o", packed, *target)
        unpacking = run(NNLPZIP, "d", "-q", packed, "-o", folder / f"{name}.out")
        sizes[name] = packed.stat().st_size
        for command, usage in (("c", packing), ("d", unpacking)):
            print(f"  {name}, {command}: {usage.seconds:.2f} s, {usage.peak_mb:.0f} MB")
    only = run(NNLPZIP, "d", "-qc", folder / "run.nlz", "--only", "0001.nc")
    print(f"  run, d --only: {only.seconds:.2f} s, {only.peak_mb:.0f} MB")
    apart = run(NNLPZIP, "c", "-qr", folder / "run", *target)
    n_bytes_apart = sum(path.stat().st_size for path in (folder / "run").glob("*.nlz"))
    print(f"  file by file, c: {apart.seconds:.2f} s, {n_bytes_apart / sizes['one.nc']:.2f} times the one file's size")
    verdicts.at_most("  the archive over the one file", sizes["run"] / sizes["one.nc"], 1.4)
    together = run(NNLPZIP, "c", "-qrc", folder / "unlike", *target)
    apart = run(NNLPZIP, "c", "-qr", folder / "unlike", *target)
    verdicts.at_most("  unlike files, the archive's time over file by file", together.seconds / apart.seconds, 1.25)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="?")
    parser.add_argument("--make-in", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.make_in:
        make(arguments.make_in, arguments.steps)
        return 0
    verdicts = Verdicts()
    for source in [arguments.steps] if arguments.steps else range(len(SHAPES)):
        with tempfile.TemporaryDirectory() as scratch:
            run(
                sys.executable, __file__, source, "--make-in", scratch, stdout=None
            )  # So that this process stays small.
            measure(Path(scratch), verdicts)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
