"""Nanoseconds for each sample, on one thread: by target, by kind of input, by effort, and beside SPERR and SZ3.

Set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES= to hold the kernels to AVX2.
"""

import math
import sys
import time
from collections.abc import Callable

import numpy as np
import rivals
import signals
import zarr
from process import Verdicts

import nnlpzip

N_ROUNDS = 7


class Case:
    """Keeps the best times. All cases take turns, so that a busy spell of the machine favours none."""

    def __init__(self, n_values: int, encode: Callable[[], bytes], decode: Callable[[bytes], object]) -> None:
        self.n_values, self._encode, self._decode = n_values, encode, decode
        self.bits = self.encoding = self.decoding = math.inf

    def run(self) -> None:
        for _ in range(1 + min(200_000 // self.n_values, 30)):
            start = time.perf_counter()
            blob = self._encode()
            middle = time.perf_counter()
            self._decode(blob)
            self.decoding = min(self.decoding, (time.perf_counter() - middle) * 1e9 / self.n_values)
            self.encoding = min(self.encoding, (middle - start) * 1e9 / self.n_values)
            self.bits = 8 * len(blob) / self.n_values


def ours(array: np.ndarray, **options: object) -> Case:
    encode, decode = lambda: nnlpzip.compress(array, threads=1, **options), lambda b: nnlpzip.decompress(b, threads=1)
    return Case(array.size, encode, decode)


def theirs(rival: rivals.Rival, array: np.ndarray, rmse: float) -> Case:
    request = rivals.fitted(rival, array, "rmse", rmse)[0]
    return Case(array.size, lambda: rival.encode(array, request), lambda blob: rival.decode(blob, array))


def rmse_of(array: np.ndarray) -> float:
    return float(np.nanstd(array)) * 10**-2.5


def through_zarr(array: np.ndarray, bound: float) -> Case:
    codec, store = {"name": "nnlpzip", "configuration": {"max_error": bound}}, {}
    stored = zarr.create_array(
        store, shape=array.shape, dtype=array.dtype, chunks=(80,) * 3, serializer=codec, compressors=None
    )

    def write() -> bytes:
        stored[:] = array
        return b"".join(buffer.to_bytes() for buffer in store.values())

    return Case(array.size, write, lambda _: stored[:])


def main() -> int:
    volume, verdicts = signals.field((160,) * 3), Verdicts()
    rmse = rmse_of(volume)
    inputs = {
        "float64": volume.astype("f8"),
        "a third masked": np.where(signals.field(volume.shape[1:], 1) > 0.4, np.nan, volume),
        "4-D": signals.field((32, 32, 60, 60)),
        "384 channels": signals.channels(32768, 384),
        "32^3": volume[:32, :32, :32].copy(),
    }
    judged = {
        "no target": ours(volume),
        "`max_error`": ours(volume, max_error=1.7 * rmse),
        "`rel_error`": ours(volume, rel_error=0.004),
        "`bits`": ours(volume, bits=2),
        "`lossless`": ours(volume, lossless=True),
        **{label: ours(array, rmse=rmse_of(array)) for label, array in inputs.items()},
    }
    cases = {
        "`rmse`": ours(volume, rmse=rmse),
        "`rmse`, effort fast": ours(volume, rmse=rmse, effort="fast"),
        "SPERR": theirs(rivals.sperr("rmse"), volume, rmse),
        "SZ3": theirs(rivals.SZ3, volume, rmse),
        **judged,
        "100 values": ours(volume[0, 0, :100].copy(), rmse=rmse),
        "Zarr, 80^3 chunks, `max_error`": through_zarr(volume, 1.7 * rmse),
        "64^3, effort best": ours(volume[:64, :64, :64].copy(), rmse=rmse, effort="best"),
    }
    with zarr.config.set({"async.concurrency": 1}):
        for case in [*cases.values()] * N_ROUNDS:
            case.run()
    print("| Case | bits | encode | decode |")
    for label, case in cases.items():
        print(f"| {label} | {case.bits:.2f} | {case.encoding:.1f} | {case.decoding:.1f} |")
    for label, case in judged.items():
        verdicts.at_most(f"{label} over rmse", case.encoding / cases["`rmse`"].encoding, 2)
    verdicts.at_most("milliseconds for 100 values", cases["100 values"].encoding / 1e4, 1)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
