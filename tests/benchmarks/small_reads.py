"""Times small reads against a full read, says what their frames cost in size, and times each way in and out.

    python tests/benchmarks/small_reads.py [--cpu]

Each time is the best of several runs in this process, so it leaves out start-up. Each read opens the file anew, and
finds nothing cached.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.torch
import torch
import xarray as xr
from process import Verdicts
from signals import field

import nnlpzip
from nnlpzip.cli.main import main as command
from nnlpzip.integrations.xarray.backend import NnlpzipBackend
from nnlpzip.pipeline import tiling

LARGE_SHAPES = ((2048, 128, 128), (512, 256, 256), (128, 512, 512), (32, 1024, 1024))  # 33 million values each.
PATH_SHAPES = ((16, 256, 256), (512, 256, 256))
SERIES_FRAME_VALUES = 1 << 20
GOAL_PERCENT = 10
RMSE = 0.003  # Near 50 dB.

Timer = Callable[[Callable[[], object]], float]


def best_time(clock: Callable[[], float], n_runs: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(n_runs):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def series_chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    side = math.isqrt(SERIES_FRAME_VALUES // shape[0])
    return -1, side, side


def small_reads(shape: tuple[int, ...], folder: Path, timed: Timer, verdicts: Verdicts) -> None:
    values = field(shape)
    path = folder / "a.nlz"
    with mock.patch.object(tiling, "LARGE_VALUES", math.inf):
        compact_bytes = len(nnlpzip.compress(values))
        compact_rmse_bytes = len(nnlpzip.compress(values, rmse=RMSE))
    step = (shape[0] // 2,)
    series = (slice(None), shape[1] // 3, shape[2] // 3)
    for label, chunks, key in (("a step", None, step), ("a series", series_chunks(shape), series)):
        n_bytes = path.write_bytes(nnlpzip.compress(values, chunks=chunks))
        full = timed(lambda: np.asarray(nnlpzip.open(path)))
        part = timed(lambda key=key: nnlpzip.open(path)[key])
        array = nnlpzip.open(path)
        array[key]
        cached = timed(partial(array.__getitem__, key))
        rmse_growth = len(nnlpzip.compress(values, chunks=chunks, rmse=RMSE)) / compact_rmse_bytes - 1
        print(f"{shape} in frames of {array.chunks}")
        print(f"  size against compact frames: {n_bytes / compact_bytes - 1:+.1%}, and under rmse {rmse_growth:+.1%}")
        print(f"  all {full:.3f} s, {label} {part:.3f} s, and again {cached:.4f} s")
        verdicts.at_most(f"  {label}, in percent of all", 100 * part / full, GOAL_PERCENT)


def ways(shape: tuple[int, ...], folder: Path, timed: Timer) -> None:
    values = field(shape)
    tensor = torch.nn.Parameter(torch.from_numpy(values))
    dataset, weights, run, out = (folder / name for name in ("a.nc", "a.safetensors", "run", "out"))
    xr.Dataset({"heat": (("time", "y", "x"), values)}).to_netcdf(dataset)
    safetensors.torch.save_file(dict(zip("abcd", map(torch.clone, tensor.detach().chunk(4)), strict=True)), weights)
    run.mkdir()
    for number, part in enumerate(np.split(values, 4)):
        times = number * len(part) + np.arange(len(part))
        xr.Dataset({"heat": (("time", "y", "x"), part)}, {"time": times}).to_netcdf(run / f"{number}.nc")
    chunks = ",".join(map(str, series_chunks(shape)))

    def cli(*arguments: object) -> Callable[[], object]:
        return lambda: command([*map(str, arguments), "-qf"]) and sys.exit(f"{arguments} failed")

    def opened(path: Path, **options: object) -> xr.Dataset:
        return xr.open_dataset(f"{path}.nlz", engine=NnlpzipBackend, **options)

    print(f"{shape}, in seconds")
    for label, work in {
        "c --chunks, netCDF": cli("c", dataset, "--chunks", chunks),
        "d of that": cli("d", f"{dataset}.nlz", "-o", out),
        "c, netCDF": cli("c", dataset),
        "d, netCDF": cli("d", f"{dataset}.nlz", "-o", out),
        "xarray, open": lambda: opened(dataset),
        "xarray, one step": lambda: opened(dataset)["heat"][3].values,
        "xarray, all": lambda: opened(dataset).load(),
        "xarray, all through Dask": lambda: opened(dataset, chunks={}).load(),
        "c -r, four files": cli("c", "-r", run, "-o", f"{run}.nlz"),
        "d, four files": cli("d", f"{run}.nlz", "-o", folder / "restored"),
        "xarray, four files as one": lambda: opened(run).load(),
        "c, safetensors": cli("c", weights),
        "d, safetensors": cli("d", f"{weights}.nlz", "-o", out),
        "load, all tensors": lambda: dict(nnlpzip.load(f"{weights}.nlz", framework="torch")),
        "compress, array": lambda: nnlpzip.compress(values),
        "compress, parameter": lambda: nnlpzip.compress(tensor),
    }.items():
        print(f"  {label:28}{timed(work):7.3f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="count the time of all threads, for a busy machine")
    options = parser.parse_args()
    timed = partial(best_time, time.process_time if options.cpu else time.perf_counter, options.runs)
    verdicts = Verdicts()
    for shape in LARGE_SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            small_reads(shape, Path(folder), timed, verdicts)
    for shape in PATH_SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            ways(shape, Path(folder), timed)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
