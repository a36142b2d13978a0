"""Draws original, decoded and error for the arrays that lost most. matplotlib is imported only when asked for."""

from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from nnlpzip.checks.arrays import ArrayPair
from nnlpzip.checks.regions import WorstRegion
from nnlpzip.cli.compare.measure import ArrayErrors
from nnlpzip.errors import InputError, import_extra

MAX_ROWS = 4
_MAX_PIXELS = 800  # Along each side of a slice.
_MAX_SAMPLES = 1 << 21  # Of a stream, from its start.
_N_BINS = 1000
_SEGMENT_SAMPLES = 4096
_TITLES = ("original", "decoded", "error")
_COLOURS = ("tab:blue", "tab:orange", "tab:red")


@dataclass(frozen=True)
class _Excerpt:
    title: str
    snr_db: float
    original: np.ndarray  # One channel of a stream, or one slice of a grid.
    decoded: np.ndarray
    sample_rate: int

    @property
    def panels(self) -> list[tuple[str, str, np.ndarray]]:
        return list(zip(_TITLES, _COLOURS, (self.original, self.decoded, self.decoded - self.original), strict=True))


class Picture:
    def __init__(self) -> None:
        self._figures = import_extra("matplotlib.figure", "plot", "--plot")
        import_extra("scipy.signal", "plot", "--plot")  # Now, and not after every array has been measured.
        self._excerpts: list[_Excerpt] = []

    def offer(self, title: str, pair: ArrayPair, errors: ArrayErrors) -> None:
        """Keep an excerpt of the array's worst channel, if it is among the worst so far."""
        if not pair.shape or not errors.total.quality.signal.count:
            return
        key = min(errors.channels, key=lambda key: errors.channels[key].quality.snr_db)
        snr_db = errors.channels[key].quality.snr_db
        if len(self._excerpts) == MAX_ROWS and snr_db >= self._excerpts[-1].snr_db:
            return
        worst = _worst_plane(pair, errors)
        picks, place = _stream_picks(pair.shape, key[0]) if errors.is_stream else _slice_picks(pair.shape, worst)
        quality = "exact" if errors.is_exact else f"SNR {snr_db:.1f} dB"
        title = ", ".join(filter(None, (title, errors.channel_name(key), place, quality)))
        original, decoded = (np.squeeze(values) for values in _gather(pair, picks, key[1]))
        self._excerpts.append(_Excerpt(title, snr_db, original, decoded, pair.original.spec.sample_rate))
        self._excerpts = sorted(self._excerpts, key=lambda excerpt: excerpt.snr_db)[:MAX_ROWS]

    def save(self, stream: BinaryIO, image_format: str) -> None:
        if not self._excerpts:
            raise InputError("there is no array of numbers to draw")
        excerpts = [each for each in self._excerpts if each.snr_db < np.inf] or self._excerpts
        figure = self._figures.Figure((16, 3.6 * len(excerpts)), dpi=100, layout="constrained")
        for row, excerpt in zip(figure.subfigures(len(excerpts), squeeze=False).flat, excerpts, strict=True):
            row.suptitle("".join(filter(str.isprintable, excerpt.title)), parse_math=False, fontweight="bold")
            (_draw_slice if excerpt.original.ndim == 2 else _draw_stream)(row, excerpt)
        figure.savefig(stream, format=image_format)


def _stream_picks(shape: tuple[int, ...], channel: int) -> tuple[list[np.ndarray], str]:
    picks = [np.arange(min(shape[0], _MAX_SAMPLES)), np.array([channel])][: len(shape)]
    return picks, f"first {_MAX_SAMPLES:,} samples" if shape[0] > _MAX_SAMPLES else ""


def _worst_plane(pair: ArrayPair, errors: ArrayErrors) -> WorstRegion | None:
    """None if the array is a plane itself. With four axes or more, a slice is no plane, so a map is preferred."""
    if len(pair.long_axes) < 3:
        return None
    if len(pair.long_axes) > 3 and "map" in errors.worst:
        return errors.worst["map"]
    found = [errors.worst[name] for name in ("map", "slice") if name in errors.worst]
    return min(found, key=lambda worst: worst.snr_db, default=None)


def _slice_picks(shape: tuple[int, ...], worst: WorstRegion | None) -> tuple[list[np.ndarray], str]:
    """Across the two longest axes of the worst region, and through the middle of any others."""
    region = worst.region if worst else tuple(slice(0, size) for size in shape)
    sizes = [axis.stop - axis.start for axis in region]
    shown = np.argsort(sizes, kind="stable")[-2:]
    picks = []
    index = []
    for number, (axis, size) in enumerate(zip(region, sizes, strict=True)):
        if number in shown and size > 1:
            step = -(-size // _MAX_PIXELS)
            picks.append(np.arange(0, size, step))
            index.append(":" if step == 1 else f"::{step}")
        else:
            picks.append(np.array([axis.start + size // 2]))
            index.append(str(picks[-1][0]))
    place = "" if index == [":", ":"] else f"slice [{', '.join(index)}]"
    return picks, f"worst {place} at {worst.snr_db:.1f} dB" if worst else place


def _gather(pair: ArrayPair, picks: list[np.ndarray], part: int) -> tuple[np.ndarray, np.ndarray]:
    """The values at every combination of the picked indices."""
    original, decoded = np.full((2, *map(len, picks)), np.nan)
    for block in pair.blocks():
        axes = list(zip(picks, block.region, strict=True))
        places = tuple(slice(*np.searchsorted(pick, (axis.start, axis.stop))) for pick, axis in axes)
        inside = np.ix_(*(pick[place] - axis.start for (pick, axis), place in zip(axes, places, strict=True)))
        original[places] = block.original[..., part][inside]
        decoded[places] = original[places] + block.errors[..., part][inside]
    return original, decoded


def _draw_slice(row: Any, excerpt: _Excerpt) -> None:
    low, high = (np.nanmin(excerpt.original), np.nanmax(excerpt.original)) if _has_values(excerpt) else (0, 1)
    for axes, (title, _, values) in zip(row.subplots(1, 3), excerpt.panels, strict=True):
        limit = np.nanmax(np.abs(values), initial=0) or 1
        scale = {"vmin": -limit, "vmax": limit, "cmap": "RdBu_r"} if title == "error" else {"vmin": low, "vmax": high}
        row.colorbar(axes.imshow(values, aspect="auto", interpolation="nearest", origin="lower", **scale), ax=axes)
        axes.set(title=title, facecolor="0.75")


def _draw_stream(row: Any, excerpt: _Excerpt) -> None:
    from scipy.signal import welch

    *traces, spectra = row.subplots(1, 4)
    traces[1].sharey(traces[0])
    rate, n_samples = excerpt.sample_rate or 1, excerpt.original.size
    starts = np.arange(0, n_samples, -(-n_samples // _N_BINS))
    for axes, (title, colour, values) in zip(traces, excerpt.panels, strict=True):
        values = np.atleast_1d(values)
        envelope = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], axis=1)
        axes.plot(starts.repeat(2) / rate, envelope.ravel(), color=colour, linewidth=0.6)
        axes.set(title=title, xlabel="seconds" if excerpt.sample_rate else "sample")
        axes.locator_params("x", nbins=4)  # Counts of samples are long labels.
        if len(kept := values[~np.isnan(values)]) >= 8:
            frequencies, power = welch(kept, rate, "blackmanharris", min(_SEGMENT_SAMPLES, len(kept) // 4))
            level = 10 * np.log10(np.where(power > 0, power, np.nan))
            width = 2.5 if title == "original" else 0.8  # It would be hidden under the decoded one.
            spectra.plot(frequencies[1:], level[1:], color=colour, linewidth=width, label=title)
            spectra.legend(loc="best")
    unit = "Hz" if excerpt.sample_rate else "cycles per sample"
    spectra.set(title="spectra", xscale="log", xlabel=unit, ylabel="power density (dB)")


def _has_values(excerpt: _Excerpt) -> bool:
    return not np.isnan(excerpt.original).all()
