"""Mirroring, resuming and appending, each beside plain `c` and `d`, as whole processes and at two sizes.

    python tests/benchmarks/folders.py [--seconds 5 120]

The tree holds 8 stereo recordings of that length. Plain `c` and `d` take the same files by name.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from process import NNLPZIP, run
from scipy.signal import lfilter

N_FILES = 8
SAMPLE_RATE = 48_000


def measure(folder: Path, seconds: int) -> None:
    (folder / "card").mkdir()
    names = [f"{number}.wav" for number in range(N_FILES)]
    for seed, name in enumerate(names):
        noise = np.random.default_rng(seed).normal(0, 0.01, (seconds * SAMPLE_RATE, 2))
        soundfile.write(folder / "card" / name, lfilter([1], [1, -1.6, 0.7], noise, axis=0), SAMPLE_RATE, "PCM_24")
    shutil.copytree(folder / "card", folder / "plain")
    plain = " ".join(f"plain/{name}" for name in names)
    compressed = " ".join(f"plain/{name}.nlz" for name in names)

    def timed(label: str, command: str, baseline: float | None = None) -> float:
        taken = run(NNLPZIP, *command.split(), "-q", cwd=folder).seconds
        print(f"  {label:<44}{taken:6.2f} s  {taken / (baseline or taken):5.2f} x", flush=True)
        return taken

    run(NNLPZIP, "c", "-q", "card/0.wav", "-o", "warm.nlz", cwd=folder)
    run(NNLPZIP, "t", "-q", "warm.nlz", cwd=folder)
    print(f"{N_FILES} files of {seconds} s")
    baseline = timed("c", f"c {plain}")
    timed("c, with a --set to look for", f"c -f {plain} --set 0-1:snr=50", baseline)
    timed("c -r into a mirror", "c -r card -o disk/", baseline)
    timed("  again, with all done", "c -r card -o disk/", baseline)
    timed("c -r into an archive", "c -r card -o all.nlz", baseline)
    timed("c --append, replacing every member", "c -r --append card -o all.nlz", baseline)
    for name in names:
        (folder / "plain" / name).unlink()
    baseline = timed("d", f"d {compressed}")
    timed("d -r from the mirror", "d -r disk -o out/", baseline)
    timed("  again, with all done", "d -r disk -o out/", baseline)
    timed("d of the appended archive", "d all.nlz", baseline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, nargs="+", default=[5, 120], help="of each recording")
    for seconds in parser.parse_args().seconds:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), seconds)


if __name__ == "__main__":
    main()
