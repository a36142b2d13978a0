"""Error statistics per array and channel, gathered block by block."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnlpzip.checks.arrays import ArrayPair, Block
from nnlpzip.checks.cells import RelativeWatch
from nnlpzip.checks.regions import WorstRegion
from nnlpzip.codec.encoder.frame import Moments, Quality

REGION_NAMES = ("map", "slice", "tile", "stretch", "window")


@dataclass(frozen=True)
class Errors:
    quality: Quality = field(default_factory=Quality)
    bias: float = 0.0  # The mean of decoded less original.

    @classmethod
    def of(cls, original: np.ndarray, errors: np.ndarray) -> "Errors":
        """NaN in `original` marks what is left out."""
        is_kept = ~np.isnan(original)
        if not is_kept.any():
            return cls()
        values, errors = original[is_kept], errors[is_kept]
        largest = float(np.abs(errors).max())
        size, error_size = float(np.abs(values).max()) or 1.0, largest or 1.0  # Keep the squares from overflowing.
        scaled, errors = values / size, errors / error_size
        signal = Moments(values.size, scaled.mean() * size, scaled.std() * size, values.min(), values.max())
        rmse = math.sqrt(np.mean(errors**2)) * error_size
        return cls(Quality(signal, rmse, largest), float(errors.mean() * error_size))

    def __add__(self, other: "Errors") -> "Errors":
        quality = self.quality + other.quality
        shares = (each.bias * (each.quality.signal.count / max(quality.signal.count, 1)) for each in (self, other))
        return Errors(quality, sum(shares))

    def as_json(self) -> dict[str, float | None]:
        """A ratio in dB is null where there is no error."""
        quality, signal = self.quality, self.quality.signal
        half_range = signal.high / 2 - signal.low / 2
        has_peak = quality.rmse and half_range > 0
        psnr = 20 * (math.log10(half_range) + math.log10(2) - math.log10(quality.rmse)) if has_peak else math.inf
        figures = {"snr_db": quality.snr_db, "psnr_db": psnr, "rmse": quality.rmse, "max_error": quality.max_error}
        return {key: _finite(value) for key, value in (figures | {"bias": self.bias}).items()}


@dataclass
class ArrayErrors:
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    is_stream: bool
    labels: tuple[str, ...] = ()  # Of the channels, if the file gives any.
    channels: dict[tuple[int, int], Errors] = field(default_factory=dict)  # By channel, then real or imaginary.
    n_specials_changed: int = 0
    is_exact: bool = True
    max_rel_error: float = 0.0  # Among the values that are not zero.
    n_zeros_changed: int = 0
    worst: dict[str, WorstRegion] = field(default_factory=dict)  # By one of `REGION_NAMES`.

    @classmethod
    def for_pair(cls, pair: ArrayPair) -> "ArrayErrors":
        is_stream = len(pair.shape) == 1 or (len(pair.shape) == 2 and pair.layout.planar)
        spec = pair.original.spec
        return cls(spec.name, spec.dtype, pair.shape, is_stream, pair.original.traits.signal_labels)

    def add(self, block: Block) -> None:
        self.n_specials_changed += block.n_specials_changed
        self.is_exact &= block.is_exact
        relative = RelativeWatch()
        relative.add(block)
        self.max_rel_error = max(self.max_rel_error, relative.largest)
        self.n_zeros_changed += relative.n_zeros_changed
        channels = block.region[1] if self.is_stream and len(self.shape) == 2 else slice(0, 1)
        shape = (-1, channels.stop - channels.start, block.original.shape[-1])
        original = block.original.reshape(shape)
        errors = block.errors.reshape(shape)
        for channel, part in np.ndindex(*shape[1:]):
            key = channels.start + channel, part
            added = Errors.of(original[:, channel, part], errors[:, channel, part])
            self.channels[key] = self.channels.get(key, Errors()) + added

    def extend(self, later: "ArrayErrors") -> None:
        """Take in the next block of a table's column."""
        for name, worst in later.worst.items():
            if name not in self.worst or worst.snr_db < self.worst[name].snr_db:
                (rows,) = worst.region
                moved = slice(self.shape[0] + rows.start, self.shape[0] + rows.stop)
                self.worst[name] = replace(worst, region=(moved,))
        self.shape = (self.shape[0] + later.shape[0],)
        self.channels = {key: errors + later.channels[key] for key, errors in self.channels.items()}
        self.n_specials_changed += later.n_specials_changed
        self.is_exact &= later.is_exact
        self.max_rel_error = max(self.max_rel_error, later.max_rel_error)
        self.n_zeros_changed += later.n_zeros_changed

    @property
    def total(self) -> Errors:
        return sum(self.channels.values(), Errors())

    def channel_name(self, key: tuple[int, int]) -> str:
        if self.labels:
            return self.labels[key[0]]
        words = [f"channel {key[0]}"] if max(self.channels)[0] else []
        return " ".join([*words, ("real", "imaginary")[key[1]]] if self.dtype.kind == "c" else words)

    def as_json(self, ratio: float | None) -> dict[str, Any]:
        channels = [{"name": self.channel_name(key), **errors.as_json()} for key, errors in self.channels.items()]
        return {
            "name": self.name,
            "dtype": self.dtype.name,
            "shape": list(self.shape),
            "exact": self.is_exact,
            "ratio": ratio,
            **self.total.as_json(),
            "max_rel_error": _finite(self.max_rel_error),
            "zeros_changed": self.n_zeros_changed,
            **{f"worst_{name}": self._worst_as_json(name) for name in REGION_NAMES},
            "special_values_changed": self.n_specials_changed,
            "channels": channels if len(channels) > 1 else [],
        }

    def _worst_as_json(self, name: str) -> dict[str, Any] | None:
        """None if no such region has an error. The SNR is null if the region is constant."""
        worst = self.worst.get(name)
        return None if worst is None else {"index": worst.index(self.shape), "snr_db": _finite(worst.snr_db)}


def _finite(figure: float) -> float | None:
    """JSON has no infinity."""
    return float(figure) if math.isfinite(figure) else None
