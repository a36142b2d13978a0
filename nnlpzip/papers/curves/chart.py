"""Lines of distortion against rate, as a picture and as a table."""

import csv
import io
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nnlpzip.errors import import_extra

Role = Literal["measured", "default codec", "limit", "formula"]

_STYLES: dict[Role, dict[str, Any]] = {
    "measured": {"markersize": 4, "linewidth": 1},
    "default codec": {"marker": "*", "markersize": 7, "linewidth": 1.5, "color": "tab:red"},
    "limit": {"marker": "", "linewidth": 1.5, "color": "black"},
    "formula": {"marker": "", "linewidth": 1, "color": "black", "linestyle": "--"},
}
_COLOURS = ("tab:blue", "tab:orange", "tab:green", "tab:purple", "tab:cyan", "tab:brown", "tab:gray", "tab:olive")
_MARKERS = "os^vDP<>"
_PALETTE_COLOURS = 64


@dataclass(frozen=True)
class Line:
    label: str
    role: Role
    rates: np.ndarray  # Bits per sample, headers and all.
    distortions: np.ndarray  # Mean squared error over the source's variance.


@dataclass(frozen=True)
class Panel:
    title: str
    lines: list[Line]
    in_db_above_limit: bool = False  # Tells lines apart that would otherwise lie on one another.


def require_matplotlib() -> Any:
    return import_extra("matplotlib.figure", "plot", "curve")


def to_csv(panels: list[Panel]) -> bytes:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["source", "series", "bits_per_sample", "mse_over_variance"])
    for panel in panels:
        for line in [] if panel.in_db_above_limit else panel.lines:
            for rate, distortion in zip(line.rates, line.distortions, strict=True):
                table.writerow([panel.title, line.label, f"{rate:.4f}", f"{distortion:.4g}"])
    return text.getvalue().encode(errors="backslashreplace")


def to_png(title: str, panels: list[Panel]) -> bytes:
    figure = require_matplotlib().Figure(figsize=(max(7, 5.5 * len(panels)), 5), layout="constrained")
    figure.suptitle(title)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw(axes, panel)
    from PIL import Image  # matplotlib depends on it.

    figure.savefig(full := io.BytesIO(), format="png", dpi=90)
    picture = Image.open(full).convert("RGB").quantize(_PALETTE_COLOURS, Image.Quantize.FASTOCTREE)
    picture.save(small := io.BytesIO(), "png", optimize=True)  # A palette makes the file a third of the size.
    return small.getvalue()


def _draw(axes: Any, panel: Panel) -> None:
    limit = next(line for line in panel.lines if line.role == "limit")
    measured = [line for line in panel.lines if line.role in ("measured", "default codec")]
    rates = np.concatenate([line.rates for line in measured])
    low, high = max(0, rates.min() * 0.9 - 0.05), rates.max() * 1.03 + 0.02
    shown = []
    for i, line in enumerate(panel.lines):
        heights = line.distortions
        if panel.in_db_above_limit:
            heights = 10 * (np.log10(heights) - np.interp(line.rates, limit.rates, np.log10(limit.distortions)))
        style = {"color": _COLOURS[i % len(_COLOURS)], "marker": _MARKERS[i % len(_MARKERS)], **_STYLES[line.role]}
        axes.plot(line.rates, heights, label=line.label, **style)
        shown += [*heights[(low <= line.rates) & (line.rates <= high)], np.interp(high, line.rates, heights)]
    axes.set(xlabel="bits per sample in the file", xlim=(low, high))
    axes.set_title(panel.title, parse_math=False)  # A file's name is text, even with a dollar sign in it.
    axes.grid(alpha=0.3)
    if panel.in_db_above_limit:
        axes.set_ylabel("dB above the limit")
        return
    positive = [height for height in shown if height > 0]
    axes.set(yscale="log", ylabel="mean squared error / variance", ylim=(min(positive) * 0.9, max(positive) * 1.1))
    axes.legend(fontsize=8, loc="best")
