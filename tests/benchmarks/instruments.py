"""FITS, NIfTI, EDF, BDF, SigMF and --raw beside plain `c` and `d` of the same samples as .npy, as whole processes.

    python tests/benchmarks/instruments.py [--millions 1 32] [FILE ...]

It prints seconds, peak memory and bytes at each size. For each FILE it prints the ratio under three targets.
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from process import NNLPZIP, run

N_CHANNELS = 32
RATE = 256
SIDE = 128
OPTIONS = {"a.iq": ("--raw", "cf32", "--skip", 128, "--rate", "2M")}
# Each file after the .npy of its samples.
NAMES = ("volume.npy", "a.fits", "a.nii", "a.nii.gz", "channels.npy", "a.edf", "a.bdf", "iq.npy", "a.sigmf", "a.iq")


def write_files(folder: Path, n_values: int) -> None:
    """Runs in a process of its own, whose memory is not counted."""
    import edfio
    import nibabel
    import numpy as np
    import sigmf
    from astropy.io import fits
    from scipy.signal import lfilter

    n_values -= n_values % (SIDE * SIDE)
    values = lfilter([1], [1, -1.6, 0.7], np.random.default_rng(0).normal(size=n_values)).astype("f4")
    volume = values.reshape(-1, SIDE, SIDE)
    np.save(folder / "volume.npy", volume)
    fits.writeto(folder / "a.fits", volume, checksum=True)
    for name in ("a.nii", "a.nii.gz"):
        nibabel.save(nibabel.Nifti1Image(volume.T, np.eye(4)), folder / name)
    channels = values.reshape(N_CHANNELS, -1)
    np.save(folder / "channels.npy", np.ascontiguousarray((channels.T * 500).astype("i2")))
    for name, file, signal in (("a.edf", edfio.Edf, edfio.EdfSignal), ("a.bdf", edfio.Bdf, edfio.BdfSignal)):
        file([signal(row.astype(float), RATE, physical_range=(-65, 65)) for row in channels]).write(folder / name)
    np.save(folder / "iq.npy", values.view("c8"))
    values.tofile(folder / "a.sigmf-data")
    recording = sigmf.SigMFFile(data_file=folder / "a.sigmf-data", global_info={"core:datatype": "cf32_le"})
    recording.archive(folder / "a.sigmf")
    (folder / "a.iq").write_bytes(bytes(128) + values.tobytes())


def time_files(folder: Path) -> None:
    for name in NAMES:
        path, packed, restored = folder / name, folder / "packed.nlz", folder / f"restored-{name}"
        packing = run(NNLPZIP, "c", "-qf", "--snr", 40, *OPTIONS.get(name, ()), path, "-o", packed)
        unpacking = run(NNLPZIP, "d", "-q", packed, "-o", restored)
        restored.unlink()
        usage = "".join(f"{one.seconds:8.2f} s {one.peak_mb:5.0f} MB" for one in (packing, unpacking))
        print(f"  {name:14}{usage}{packed.stat().st_size:14,}", flush=True)


def show_ratios(path: Path, packed: Path) -> None:
    ratios = []
    for options in ((), ("--snr", 30), ("--lossless",)):
        run(NNLPZIP, "c", "-qf", "--verify", *options, path, "-o", packed)
        ratios.append(path.stat().st_size / packed.stat().st_size)
    print("{}: ratio {:.2f} by default, {:.2f} at 30 dB, {:.2f} lossless".format(path.name, *ratios), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--millions", type=float, nargs="*", default=[1, 32], help="of values in each file")
    parser.add_argument("files", type=Path, nargs="*")
    arguments = parser.parse_args()
    for millions in arguments.millions:
        with tempfile.TemporaryDirectory() as scratch:
            writer = multiprocessing.Process(target=write_files, args=(Path(scratch), int(millions * 2**20)))
            writer.start()
            writer.join()
            print(f"{millions:g} million values at 40 dB: c, d, bytes")
            time_files(Path(scratch))
    with tempfile.TemporaryDirectory() as scratch:
        for path in arguments.files:
            show_ratios(path, Path(scratch, "packed.nlz"))


if __name__ == "__main__":
    main()
