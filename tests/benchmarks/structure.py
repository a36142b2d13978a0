"""Sizes and times on data with a structure in its values, beside Zstandard and pcodec; and cliffs on smooth data."""

import sys
import time
from pathlib import Path

import numpy as np
import zstandard
from pcodec import ChunkConfig, standalone

import nnlpzip

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
import cliffs

SHAPES = ((256, 256), (1024, 1024))
BOUND = 0.01
LADDER_DB = range(10, 81, 10)


def rival_bytes(array: np.ndarray) -> int:
    return min(len(zstandard.compress(array.data, 9)), len(standalone.simple_compress(array.ravel(), ChunkConfig())))


def figures(array: np.ndarray, rival: int, **target: float) -> str:
    nnlpzip.decompress(nnlpzip.compress(array, threads=1, **target))
    started = time.process_time()
    blob = nnlpzip.compress(array, threads=1, **target)
    coded = time.process_time()
    nnlpzip.decompress(blob, threads=1)
    seconds = np.diff([started, coded, time.process_time()])
    return f"{rival / len(blob):6.2f}" + "".join(f"{each * 1e9 / array.size:6.0f}" for each in seconds)


def worst_cliff(array: np.ndarray, metric: str) -> tuple[float, int]:
    """The most by which a looser target is larger than a tighter one: as a ratio, and in bytes."""
    sizes = np.array([len(nnlpzip.compress(array, **{metric: array.std() * 10 ** (-db / 20)})) for db in LADDER_DB])
    tighter = np.minimum.accumulate(sizes[::-1])[::-1]
    return (sizes / tighter).max(), (sizes - tighter).max()


def main() -> None:
    print(f"The rival's bytes over ours, and ns a sample to compress and decompress: lossless, then within {BOUND}")
    for shape in SHAPES:
        arrays = {name: cliffs.made(name, shape) for name in cliffs.STRUCTURED}
        arrays["plain noise"] = np.random.default_rng(0).standard_normal(shape, "f4")
        for name, array in arrays.items():
            exact = figures(array, rival_bytes(array), lossless=True)
            lossy = figures(array, rival_bytes(np.rint(array / (2 * BOUND)).astype("i4")), max_error=BOUND)
            print(f"{name:16} {shape!s:13} {exact}   {lossy}")
    print("A looser target's bytes over a tighter one's, at worst")
    for name in cliffs.SMOOTH:
        for shape in ((1 << 18,), (512, 512), (64, 64, 64)):
            found = {metric: worst_cliff(cliffs.made(name, shape), metric) for metric in ("rmse", "max_error")}
            print(f"{name:16} {shape!s:13}", *(f"{key} {ratio:.1f} (+{n} B)" for key, (ratio, n) in found.items()))


if __name__ == "__main__":
    main()
