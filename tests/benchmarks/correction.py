"""The correction file: its size against WavPack's hybrid pair, and its time beside plain `c` and `d`.

    python tests/benchmarks/correction.py AUDIO_FOLDER

Times are those of whole processes on one thread, for a generated recording and a generated field at two sizes.
"""

import argparse
import filecmp
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from process import NNLPZIP, Verdicts, best_seconds, run
from scipy.signal import lfilter

GOAL_PERCENT = 3
SIZES = (1 << 20, 1 << 24)  # In values.


def pair_bytes(path: Path) -> int:
    return path.stat().st_size + Path(f"{path}c").stat().st_size


def compare_sizes(recordings: list[Path], folder: Path, verdicts: Verdicts) -> None:
    nlz, lossless, wv, out = (folder / name for name in ("a.nlz", "lossless.nlz", "a.wv", "out.wav"))
    sizes = []
    for recording in recordings:
        run("wavpack", "-q", "-y", "-hh", "-b4", "-c", recording, "-o", wv)
        run(NNLPZIP, "c", "-qf", "--correction", recording, "-o", nlz)
        run(NNLPZIP, "c", "-qf", "--lossless", recording, "-o", lossless)
        run(NNLPZIP, "d", "-q", nlz, "-o", out)
        if not filecmp.cmp(out, recording, shallow=False):
            sys.exit(f"{recording} does not come back")
        out.unlink()
        ours, theirs = pair_bytes(nlz), pair_bytes(wv)
        sizes.append((ours, theirs))
        shares = f"{ours / theirs:.3f} of WavPack's, {ours / lossless.stat().st_size:.3f} of --lossless"
        print(f"{recording.name}: {ours:,} bytes, {shares}")
    total = sum(ours for ours, _ in sizes) / sum(theirs for _, theirs in sizes)
    mean = math.prod(ours / theirs for ours, theirs in sizes) ** (1 / len(sizes))
    verdicts.at_least("percent smaller than WavPack, in all", 100 * (1 - total), GOAL_PERCENT)
    verdicts.at_least("percent smaller than WavPack, as a geometric mean", 100 * (1 - mean), GOAL_PERCENT)


def write_inputs(folder: Path, n_values: int) -> list[Path]:
    noise = np.random.default_rng(0).standard_normal(n_values, np.float32)
    soundfile.write(folder / "a.wav", lfilter([0.01], [1, -1.6, 0.7], noise).reshape(2, -1).T, 48000, "PCM_16")
    np.save(folder / "a.npy", noise.reshape(-1, 128, 128).cumsum(1).cumsum(2))
    return [folder / "a.wav", folder / "a.npy"]


def compare_times(folder: Path, n_runs: int) -> None:
    modes = {"plain": (), "correction": ("--correction",), "lossless": ("--lossless",)}
    for n_values in SIZES:
        for path in write_inputs(folder, n_values):
            outputs = {mode: folder / f"{mode}.nlz" for mode in modes}
            commands = {
                "c": [(NNLPZIP, "c", "-qfT1", *modes[mode], path, "-o", outputs[mode]) for mode in modes],
                "d": [(NNLPZIP, "d", "-qcT1", outputs[mode]) for mode in modes],
            }
            for name, lines in commands.items():
                times = zip(modes, best_seconds(n_runs, *lines), strict=True)
                figures = ", ".join(f"{mode} {seconds:.2f} s" for mode, seconds in times)
                print(f"{path.suffix}, {n_values:,} values, {name}: {figures}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audio", type=Path, help="a folder of WAV files")
    parser.add_argument("--runs", type=int, default=3)
    options, verdicts = parser.parse_args(), Verdicts()
    with tempfile.TemporaryDirectory() as folder:
        compare_sizes(sorted(options.audio.glob("*.wav")), Path(folder), verdicts)
        compare_times(Path(folder), options.runs)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
