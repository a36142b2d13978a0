"""Measures the two published systems on real files, and fails if a figure that docs/paper.md promises is missed.

    python tests/benchmarks/papers.py [--wav FILE ...] [--table FILE.npy] [--only ldpc|bottleneck|learning]

Speeds are of one thread, after a run that loads torch and the kernels; take them on an idle machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import torch
from threadpoolctl import threadpool_limits

import nnlpzip
from nnlpzip.papers.bottleneck import shapes
from nnlpzip.papers.bottleneck.autoencoder import DecoderHalf
from nnlpzip.papers.bottleneck.fit import Fit, fit_rows
from nnlpzip.papers.ldpc.belief import propagate
from nnlpzip.papers.ldpc.greedy_rmd import GreedyRmd
from nnlpzip.papers.ldpc.lifting import lift_protograph

Row = tuple[str, bool]  # A line of the report, and whether its figure is met.

MOST_MSE = {0.5: 0.66, 1: 0.37, 1.5: 0.245, 2: 0.125, 3: 0.040}
PATTERNS = np.array([[1] * 10, [0] * 10, [1] * 5 + [0] * 5, [0] * 5 + [1] * 5], np.uint8)
N_ROWS = 100_000
CPU = torch.device("cpu")


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def run_command(*arguments: object) -> str:
    command = [sys.executable, "-m", "nnlpzip", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def gaussian_rows() -> Iterator[Row]:
    values = np.random.default_rng(0).standard_normal(1 << 20, np.float32)
    for bits, most in MOST_MSE.items():
        runs = [timed(nnlpzip.compress, values, code="ar3a", bits=bits, threads=1, device="cpu") for _ in range(3)]
        blob, speed = runs[0][0], values.size / min(seconds for _, seconds in runs) / 1e6
        decoded, seconds = timed(nnlpzip.decompress, blob, threads=1)
        mse, rate = np.mean((decoded - values.astype(float)) ** 2), 8 * len(blob) / values.size
        line = f"Gaussian at {bits} bits: file {rate:.4f}, MSE {mse:.4f} (at most {most}), encodes {speed:.1f} M/s"
        yield (
            f"{line}, decodes {values.size / seconds / 1e6:.0f} M/s",
            mse <= most and abs(rate / bits - 1) <= 0.02 and speed >= 1,
        )


def search_rows() -> Iterator[Row]:
    matrix, blocks = lift_protograph("ar3a", 5), np.random.default_rng(0).standard_normal((1024, 40), np.float32)
    rmd, points = GreedyRmd(matrix, CPU), torch.tensor([[-1.0], [1.0]]).expand(2, 40)
    for name, *call in (("RMD", rmd.quantize, torch.tensor(blocks), points), ("BP", propagate, blocks, matrix)):
        seconds = min(timed(*call)[1] for _ in range(10))
        yield f"{name} alone, at 3/8 bit: {seconds / blocks.size * 1e9:.0f} ns a sample", True


def wav_row(path: Path, folder: Path) -> Row:
    run_command("c", "--code", "ar3a", "--lift", 5, "--bits", 3, path, "-fo", folder / "sound.nlz")
    run_command("d", folder / "sound.nlz", "-fo", folder / "sound.wav")
    original, decoded = (soundfile.read(file)[0] for file in (path, folder / "sound.wav"))
    snr_db = 10 * np.log10(original.var() / np.mean((decoded - original) ** 2))
    rate = 8 * (folder / "sound.nlz").stat().st_size / original.size
    return f"{path.name} at 3 bits: file {rate:.3f}, SNR {snr_db:.1f} dB (at least 13)", snr_db >= 13


def pattern_rows(folder: Path) -> Iterator[Row]:
    rows = PATTERNS[np.random.default_rng(0).integers(4, size=N_ROWS)]
    for shape in ("10-3-3-10", "10-8-5-3-3-5-8-10"):
        blob, seconds = timed(nnlpzip.compress, rows, bottleneck=shape, lossless=True, threads=1)
        decoded, decode_seconds = timed(nnlpzip.decompress, blob, threads=1)
        (folder / "rows.nlz").write_bytes(blob)
        by_network = f"bottleneck {shape} with no correction" in run_command("info", folder / "rows.nlz")
        ratio, exact = rows.nbytes / len(blob), np.array_equal(decoded, rows)
        line = f"patterns, {shape}: {len(blob):,} bytes, ratio {ratio:.1f} (at least 3), exact {exact}, "
        line += (
            f"by the network alone {by_network}, {seconds:.1f} s, decodes {decode_seconds / N_ROWS * 1e6:.2f} µs a row"
        )
        yield line, ratio >= 3 and exact and by_network
    yield f"patterns, default codec: {len(nnlpzip.compress(rows, lossless=True)):,} bytes", True


def tanh_table(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    sums = random.uniform(-1, 1, (N_ROWS, 3)) @ random.standard_normal((3, 30)) + random.normal(0, 0.5, 30)
    return np.tanh(sums).astype(np.float32)


def table_rows(name: str, table: np.ndarray, names: list[str], need: float = 0) -> Iterator[Row]:
    """At an RMSE 30 dB below the deviation. Only the first shape has to gain `need`."""
    rmse = table.std(dtype=float) * 10 ** (-30 / 20)
    n_default_bytes = len(nnlpzip.compress(table, rmse=rmse))
    yield f"{name}, default codec: {n_default_bytes:,} bytes", True
    for shape in names:
        blob, seconds = timed(nnlpzip.compress, table, rmse=rmse, bottleneck=shape, threads=1)
        holds = np.mean((nnlpzip.decompress(blob) - table.astype(float)) ** 2) <= rmse**2
        gain = n_default_bytes / len(blob)
        line = f"{name}, {shape}: {len(blob):,} bytes, gain {gain:.2f}, bound holds {holds}, {seconds:.1f} s"
        yield line, holds and (gain >= need or shape != names[0])


def restores(fit: Fit, rows: np.ndarray, step: float = 2.0**-10) -> bool:
    (weights, bias), *later = fit.layers
    network = DecoderHalf.nearest([(weights * step, bias), *later], fit.offsets, fit.gains, 16)
    return np.array_equal(np.rint(network.expand(fit.codes / step)), rows)


def learning_rows() -> Iterator[Row]:
    """The article's comparison: how well and how fast each shape learns a number of random rows of bits."""
    for shape in ("10-3-3-10", "10-8-5-3-3-5-8-10"):
        for n_patterns in (4, 8, 16, 32):
            tables = [np.random.default_rng(seed).integers(2, size=(n_patterns, 10)) * 1.0 for seed in range(5)]
            runs = [timed(fit_rows, rows, shapes.parse(shape), 100, True, CPU) for rows in tables]
            n_learned = sum(restores(fit, rows) for (fit, _), rows in zip(runs, tables, strict=True))
            epochs, seconds = np.mean([(fit.n_epochs, seconds) for fit, seconds in runs], axis=0)
            yield f"{shape} on {n_patterns} rows: learned {n_learned} of 5, {epochs:.0f} epochs, {seconds:.1f} s", True


def all_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    if options.only in (None, "ldpc"):
        yield from gaussian_rows()
        yield from search_rows()
        yield from (wav_row(path, folder) for path in options.wav)
    if options.only in (None, "bottleneck"):
        nnlpzip.compress(PATTERNS.repeat(50, 0), bottleneck="fast", lossless=True, effort="fast")
        yield from pattern_rows(folder)
        yield from table_rows("tanh", tanh_table(0), ["auto", "30-3-3-30", "30-22-11-3-3-11-22-30", "fast"], 1.5)
        if options.table:
            yield from table_rows(options.table.name, np.load(options.table), ["auto", "fast", "sequential"])
    if options.only in (None, "learning"):
        yield from learning_rows()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--wav", type=Path, nargs="+", default=[Path(__file__).parents[2] / "samples/signal.wav"])
    parser.add_argument("--table", type=Path, help="a real table to try the bottleneck on")
    parser.add_argument("--only", choices=("ldpc", "bottleneck", "learning"))
    all_met = True
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for line, met in all_rows(parser.parse_args(), Path(folder)):
            print(line + "  MISSED" * (not met), flush=True)
            all_met &= bool(met)
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
