"""Size at equal error against other compressors, on any folder of .npy, WAV and FLAC files.

Each subfolder is a group. A figure is the rival's bytes over ours, so above 1 is a win; "best" is the smallest rival
case by case. Rivals' sizes come from FOLDER/rivals.tsv (file, mode, level, rival, bytes) if there is one, and are
otherwise measured by rivals.py.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import soundfile

import nnlpzip
from nnlpzip.arrays import Kind
from nnlpzip.codec.encoder.kinds import classify

METRICS = ("rmse", "max_error", "lossless")
NAMED = ("best", "sperr", "sz3", "zfp", "wavpack", "flac")


class Case(NamedTuple):
    file: str
    metric: str
    level: str
    bound: float
    array: np.ndarray

    @property
    def target(self) -> dict:
        return {self.metric: self.bound or True}

    @property
    def group(self) -> str:
        return self.file.rpartition("/")[0] or "all"


def arrays_in(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Audio comes as the integers that its file holds."""
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.suffix == ".npy":
            yield name, np.load(path)
        elif path.suffix.lower() in (".wav", ".flac"):
            subtype = soundfile.info(path).subtype
            samples = soundfile.read(path, dtype={"PCM_16": "int16", "PCM_24": "int32"}.get(subtype, "float32"))[0]
            yield name, samples >> 8 if subtype == "PCM_24" else samples


def real(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def cases(folder: Path, metrics: tuple[str, ...] = METRICS) -> Iterator[Case]:
    for name, array in arrays_in(folder):
        values = real(array)[np.isfinite(real(array))].astype("f8")
        levels = [("rmse", f"{db}dB", values.std() * 10 ** (-db / 20)) for db in (20, 40, 60)]
        levels += [("max_error", f"{share:g}", np.ptp(values) * share) for share in (1e-2, 1e-3, 1e-4)]
        for metric, level, bound in [*levels, ("lossless", "exact", 0.0)]:
            if metric in metrics:
                yield Case(name, metric, level, float(bound), array)


def checked_size(case: Case, effort: str = "default") -> int:
    blob = nnlpzip.compress(case.array, effort=effort, **case.target)
    before, after = real(case.array), real(nnlpzip.decompress(blob))
    finite = np.isfinite(before)
    errors = np.abs(before[finite].astype("f8") - after[finite])
    error = np.sqrt(np.mean(errors**2)) if case.metric == "rmse" else errors.max()
    if not error <= case.bound or before[~finite].tobytes() != after[~finite].tobytes():
        raise SystemExit(f"{case.file} at {case.metric} {case.level}: the bound is broken")
    return len(blob)


def rivals_of(case: Case, table: Path) -> dict[str, int]:
    if not table.exists():
        from rivals import rival_sizes

        return rival_sizes(
            real(case.array), case.metric, case.bound, classify(case.array.shape, case.array) == Kind.STREAM
        )
    with table.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"] == case.file]
    exact = {f"lossless {row['rival']}": int(row["bytes"]) for row in rows if row["mode"] == "lossless"}
    own = {row["rival"]: int(row["bytes"]) for row in rows if (row["mode"], row["level"]) == case[1:3]}
    return own if case.metric == "lossless" else own | exact


def plot(results: list[tuple[Case, dict[str, int]]], path: Path) -> None:
    import matplotlib.pyplot as plt

    by_file = defaultdict(list)
    for case, sizes in results:
        if case.metric == "rmse":
            by_file[case.file].append(
                (int(case.level[:-2]), {k: 8 * n / real(case.array).size for k, n in sizes.items()})
            )
    n_rows = -(-len(by_file) // 5)
    figure, panels = plt.subplots(
        n_rows, 5, figsize=(13, 2.2 * n_rows + 0.6), squeeze=False, sharey=True, layout="constrained"
    )
    styles = {"nnlpzip": "C0o-", "best": "k.--", "sperr": "C1.-", "sz3": "C2.-"}
    for panel, (file, points) in zip(panels.flat, by_file.items(), strict=False):
        for name, style in styles.items():
            pairs = [(rates[name], db) for db, rates in points if name in rates]
            panel.plot(*zip(*pairs, strict=True), style, label="best rival" if name == "best" else name, lw=1, ms=4)
        panel.set_title(Path(file).stem, fontsize=9)
    for panel in panels.flat[len(by_file) :]:
        panel.set_visible(False)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("bits per sample")
    figure.supylabel("dB below the deviation")
    figure.savefig(path, dpi=72)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", default="default")
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=METRICS)
    parser.add_argument("--plot", type=Path, help="draw rate against distortion into this PNG")
    arguments = parser.parse_args()

    results, ratios, losses = [], defaultdict(lambda: defaultdict(list)), []
    for case in cases(arguments.folder, tuple(arguments.metrics)):
        ours, sizes = checked_size(case, arguments.effort), rivals_of(case, arguments.folder / "rivals.tsv")
        winner = min(sizes, key=sizes.get)
        sizes["best"] = sizes[winner]
        results.append((case, sizes | {"nnlpzip": ours}))
        for name, size in sizes.items():
            ratios[case.metric, case.group][name].append(size / ours)
        if sizes[winner] < ours:
            losses.append(f"| {case.file} | {case.metric} {case.level} | {winner} | {sizes[winner] / ours:.3f} |")
    print(f"| Target | Group | {' | '.join(NAMED)} | worst case |")
    for (metric, group), found in sorted(ratios.items(), key=lambda item: METRICS.index(item[0][0])):
        means = (f"{geometric_mean(found[name]):.2f}" if name in found else "" for name in NAMED)
        print(f"| {metric} | {group} | {' | '.join(means)} | {min(found['best']):.2f} |")
    print(f"\nCases lost: {len(losses)} of {len(results)}", *losses, sep="\n")
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
