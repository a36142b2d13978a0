"""Distance from the Gaussian limit, landing on the target, and what frames and stretches cost.

AUDIO is a folder of recordings. They are also joined, at shifting speeds and levels, into ten minutes of stereo.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import signals
from process import NNLPZIP, Verdicts
from sizes import arrays_in
from stages import with_plan

import nnlpzip
from nnlpzip.arrays import STRETCH_SAMPLES, Kind
from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid, uniform_plan
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.pipeline import coders
from nnlpzip.settings import Settings, Target

GOALS_DB = {"default": {0.5: 0.7, 1: 0.7, 2: 0.7, 4: 0.7}, "best": {0.5: 0.5, 1: 0.38, 2: 0.38, 4: 0.38}}


def gaussian(verdicts: Verdicts) -> None:
    noise = np.random.default_rng(0).standard_normal(1 << 20).astype("f4")
    for effort, goals in GOALS_DB.items():
        for rate, goal in goals.items():
            rmse = 1.03 * 2.0**-rate
            blob = nnlpzip.compress(noise, rmse=rmse, effort=effort)
            distortion, bits = (
                np.mean(np.square(nnlpzip.decompress(blob) - noise, dtype="f8")),
                8 * len(blob) / noise.size,
            )
            verdicts.at_most(
                f"{effort}, {bits:.2f} bits: dB above the limit", 10 * np.log10(distortion * 4**bits), goal
            )
            if rate > 1:
                verdicts.at_most("  dB from the target", 10 * np.log10(rmse**2 / distortion), 0.2)


def frame_cost(array: np.ndarray, kind: Kind, plans: list[Plan]) -> float:
    """Percent over one frame that holds it all, under the best of those plans."""
    rmse, sizes = float(array.std(dtype="f8")) * 10**-2.5, []
    for plan in plans:
        with with_plan(plan):
            sizes.append(len(coders.encode_frame(Frame(array, kind, Settings(Target("rmse", rmse, True)))).payload))
    return 100 * (len(nnlpzip.compress(array, rmse=rmse)) / min(sizes) - 1)


def ten_minutes(recordings: list[np.ndarray]) -> np.ndarray:
    rng, pieces, length = np.random.default_rng(0), [], 600 * 48000
    while sum(map(len, pieces)) < length:
        piece = recordings[len(pieces) % len(recordings)].astype("f4")
        piece = np.column_stack([piece, 0.7 * piece]) if piece.ndim == 1 else piece
        pieces.append(piece[:: rng.choice([1, -1])] * np.float32(rng.uniform(1000, 3000) / piece.std()))
    return np.concatenate(pieces)[:length].clip(-32768, 32767).astype("i2")


def output_size(*command: object) -> int:
    return len(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)


def stretches_apart(array: np.ndarray) -> int:
    columns = array.reshape(len(array), -1).T
    pieces = (row[start : start + STRETCH_SAMPLES] for row in columns for start in range(0, len(row), STRETCH_SAMPLES))
    return sum(len(nnlpzip.compress(piece, rmse=piece.std(dtype="f8") * 10**-2.5)) for piece in pieces)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    folder, verdicts = parser.parse_args().audio, Verdicts()
    recordings = dict(arrays_in(folder))
    gaussian(verdicts)
    ratios = [
        output_size("flac", "-8", "-c", folder / name) / output_size(NNLPZIP, "c", "-c", folder / name)
        for name in recordings
    ]
    verdicts.at_least(f"flac -8 over no flags (worst {min(ratios):.2f})", geometric_mean(ratios), 1.4)
    ratios = [stretches_apart(array) / len(nnlpzip.compress(array, snr=50)) for array in recordings.values()]
    verdicts.at_least(f"stretches apart over snr=50 (worst {min(ratios):.3f})", geometric_mean(ratios), 1)
    plans = [uniform_plan(Pyramid.WAVELET, 3), Plan(Pyramid.PLAIN, (Axis.COSINE,) * 3)]
    verdicts.at_most("frames, 384^3: percent", frame_cost(signals.field((384,) * 3), Kind.GRID, plans), 3)
    verdicts.at_most(
        "frames, ten minutes: percent", frame_cost(ten_minutes(list(recordings.values())), Kind.STREAM, [MDCT]), 3
    )
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
