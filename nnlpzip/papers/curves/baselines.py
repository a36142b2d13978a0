"""The paper's baselines, for Gaussian sources: multilevel coding (MLC), and BP quantization, which is its first level.

Samples are labelled by set partitioning of evenly spaced points: bit j of a label is plane j. Each plane is stored
whole, or is compressed by BP under a masked P-LDPC code. The decoder looks each label up in a table of centroids.
These files are real bytes, but only for measuring: they have no container, and no other command reads them.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.papers.ldpc.belief import propagate
from nnlpzip.papers.ldpc.lifting import regenerate
from nnlpzip.papers.ldpc.model import MAX_DEPTH, LdpcLevel, shipped_model
from nnlpzip.papers.ldpc.payload import RATE_SLACK, pack_bits, unpack_bits

PILOT_SAMPLES = 1 << 13
CHUNK_SAMPLES = 1 << 14  # Keeps BP's messages in the cache.
REACHES = (1.4, 1.7, 2.0, 2.4, 2.8)  # Half the span of all the cells, in deviations.
CONFIDENCES = (0.5, 1.0, 2.0, 3.0)  # Half the log-odds of a bit, for a sample that lies on one of its points.


@dataclass(frozen=True)
class PlaneTuning:
    rates: tuple[Fraction, ...]  # Of each plane, from the lowest.
    reach: float
    confidence: float


@dataclass(frozen=True)
class Multilevel:
    """Without `soft` this is the paper's "quantization-compression": BP sees only the bits of a scalar quantizer.

    With it, BP sees each sample's distances to the points that the planes below have left.
    """

    code: str
    lift: int
    soft: bool
    max_planes: int = MAX_DEPTH

    def __call__(self, values: np.ndarray, rate: float) -> tuple[bytes, np.ndarray]:
        """Tune on a pilot, and make the round trip."""
        samples = values.ravel().astype(np.float64)
        pilot = samples[:PILOT_SAMPLES]

        def pilot_error(tuning: PlaneTuning) -> float:
            return float(np.mean((self.decode(self.encode(pilot, tuning)) - pilot) ** 2))

        file = self.encode(samples, min(self._tunings(rate), key=pilot_error))
        return file, self.decode(file).reshape(values.shape)

    def encode(self, samples: np.ndarray, tuning: PlaneTuning) -> bytes:
        levels = [self._levels[rate] for rate in tuning.rates]
        n_points = 1 << len(levels)
        places = (samples - samples.mean()) / samples.std() * n_points / (2 * tuning.reach) + (n_points - 1) / 2
        rounded = np.rint(places).clip(0, n_points - 1).astype(np.int64)
        labels = np.zeros(len(samples), np.int64)
        planes = []
        for depth, level in enumerate(levels):
            evidence = _leanings(places, labels, depth, n_points) if self.soft else 2 * (rounded >> depth & 1) - 1
            planes.append(_compress_plane(tuning.confidence * evidence, level))
            labels |= _plane(planes[-1], level, len(samples)) << depth
        cells, n_cells = _cells(labels, levels)
        centroids = np.bincount(cells, samples, n_cells) / np.bincount(cells, minlength=n_cells).clip(min=1)
        writer = Writer()
        writer.varint(len(samples))
        writer.sized(bytes(list(self._levels).index(rate) for rate in tuning.rates))
        writer.sized(centroids.astype("<f2").tobytes())
        return bytes(writer) + pack_bits(planes)

    def decode(self, file: bytes) -> np.ndarray:
        reader = Reader(file)
        n_samples = reader.varint()
        levels = [list(self._levels.values())[index] for index in reader.sized()]
        centroids = np.frombuffer(reader.sized(), "<f2").astype(np.float64)
        planes = unpack_bits(reader, [(level.n_blocks(n_samples), level.n_checks) for level in levels])
        labels = np.sum([_plane(planes[depth], level, n_samples) << depth for depth, level in enumerate(levels)], 0)
        return centroids[_cells(labels, levels)[0]]

    @property
    def _levels(self) -> dict[Fraction, LdpcLevel]:
        """The matrices that NN-LP-LDPC uses, by rate. The networks beside them play no part."""
        systems = shipped_model(self.code, self.lift).systems
        return {system.rate: system.levels[0] for system in systems if len(system.levels) == 1}

    def _tunings(self, rate: float) -> Iterator[PlaneTuning]:
        """Every allocation of the highest total within `rate` that compresses two planes at most."""
        allocations = [
            rates
            for n_planes in range(1, self.max_planes + 1)
            for rates in itertools.combinations_with_replacement(sorted(self._levels), n_planes)
            if sum(rates) <= rate + RATE_SLACK and n_planes - rates.count(Fraction(1)) <= 2
        ]
        total = max(map(sum, allocations))
        for rates in (rates for rates in allocations if sum(rates) == total):
            # One plane has no step to choose: its confidence alone scales the evidence.
            reaches = REACHES if len(rates) > 1 else REACHES[:1]
            yield from itertools.starmap(PlaneTuning, itertools.product([rates], reaches, CONFIDENCES))


def _leanings(places: np.ndarray, labels: np.ndarray, depth: int, n_points: int) -> np.ndarray:
    """How much nearer, in squared spacings of this plane, each sample is to a point whose bit is 1 than 0."""
    period = 2 << depth
    squares = []
    for first in (labels, labels + (1 << depth)):
        nearest = first + period * np.rint((places - first) / period).clip(0, n_points // period - 1)
        squares.append((places - nearest) ** 2)
    return (squares[0] - squares[1]) / 4**depth


def _compress_plane(evidence: np.ndarray, level: LdpcLevel) -> np.ndarray:
    blocks = np.pad(evidence, (0, -len(evidence) % level.width)).reshape(-1, level.width)
    parts = np.array_split(blocks, -(-blocks.size // CHUNK_SAMPLES))
    return np.concatenate([propagate(part, level.matrix) for part in parts])


def _plane(check_bits: np.ndarray, level: LdpcLevel, n_samples: int) -> np.ndarray:
    return regenerate(check_bits, level.matrix).ravel()[:n_samples].astype(np.int64)


def _cells(labels: np.ndarray, levels: list[LdpcLevel]) -> tuple[np.ndarray, int]:
    """A centroid for each label at each position of the lowest plane's block, since some bits are surer than others."""
    width = levels[0].width if levels[0].matrix.size else 1
    return labels * width + np.arange(len(labels)) % width, width << len(levels)
