"""Turns recordings and arrays into training examples, by running the encoder and watching its passes."""

import dataclasses

import numpy as np

from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.constants import ESCAPE, MEAN_OUTPUT_GAIN, SPREAD_MARGIN
from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT, EMPTY, LOW_BITS_MASK
from nnlpzip.codec.bitstream.network.inference import INPUT_WORDS, OUTPUT_WORDS, evaluate
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.passes.branches import search_batch
from nnlpzip.codec.encoder.passes.work import BATCH_CODED, RUN_NETWORK, RUN_SEARCH, Hooked, Work
from nnlpzip.kernels.simd import LANES

# The columns of an example's labels.
BASE = 0  # The base scale.
RESIDUAL = 1  # The target, before the network moved its mean.
EXCESS = 2  # How far the target of a point of magnitude 1 lies beyond its context's centroid; else NaN.
WEIGHT = 3  # 0 for a cell that is not valid.

Examples = tuple[np.ndarray, np.ndarray, np.ndarray]  # Inputs (vector, lane, input), labels likewise, pass types.


class Recorder(Hooked):
    """Counts every symbol that the encoder codes. Given `rng`, it also keeps examples."""

    def __init__(self, rng: np.random.Generator | None) -> None:
        super().__init__()
        self.counts = np.zeros((constants.N_TABLES, constants.ALPHABET))
        self.misses = np.zeros((constants.N_CONTEXTS, 2, 2))  # See `tables.moved_centroid_shifts`.
        self._rng = rng
        self._recent: list[Examples] = []
        self._kept: list[Examples] = []

    def keep_some(self, n_vectors: int) -> None:
        """Of those since the last call. Each case so counts alike, however few bits it takes."""
        if self._recent and self._rng is not None:
            recent = [np.concatenate(parts) for parts in zip(*self._recent, strict=True)]
            picked = self._rng.permutation(len(recent[0]))[:n_vectors]
            inputs, labels, pass_types = (part[picked] for part in recent)
            self._kept.append((inputs.swapaxes(1, 2).reshape(-1, LANES, constants.N_INPUTS), labels, pass_types))
        self._recent.clear()

    def examples(self) -> Examples:
        inputs, labels, pass_types = (np.concatenate(parts) for parts in zip(*self._kept, strict=True))
        self._kept.clear()
        return inputs, labels, pass_types

    def attached(self, engine: Engine) -> Engine:
        self._model = engine.model
        return dataclasses.replace(engine, work_for=self.work_for)

    def work_for(self, code: Code) -> Work:
        self._has_outputs = False
        return super().work_for(code)

    def on_stage(self, stage: int, pass_type: int, n_vectors: int) -> None:
        work = self.work
        if stage == RUN_NETWORK:
            evaluate(self._model.packed[pass_type], work.batch.inputs, work.batch.outputs, n_vectors)
            self._has_outputs = True
        elif stage == RUN_SEARCH:
            search_batch(self.code, work, n_vectors)
        elif stage == BATCH_CODED:
            valid = work.tables.reshape(-1, LANES)[:n_vectors] & LOW_BITS_MASK != EMPTY
            self._count(work, valid)
            if self._has_outputs and self._rng is not None:
                self._keep(work, pass_type, valid)

    def _count(self, work: Work, valid: np.ndarray) -> None:
        n_samples = valid.size
        points = work.points[:n_samples]
        tables = work.tables[:n_samples]
        parities = work.subsets[:n_samples] & 1
        index = (np.abs(points) + 1) >> 1
        n_low = (tables & LOW_BITS_MASK) * valid.ravel()
        contexts = (tables >> CONTEXT_SHIFT).astype(np.int64)
        rows = contexts * constants.TABLES_PER_CONTEXT + (parities if self.code.n_states > 1 else 2)
        symbols = np.minimum(np.where(n_low > 0, (2 * index - (points > 0) - parities) >> n_low, index), ESCAPE)
        np.add.at(self.counts.reshape(-1), rows * constants.ALPHABET + symbols, 1.0)
        for size, rebuilt in ((1, work.batch.ones), (2, work.batch.twos)):
            at = np.flatnonzero((np.abs(points) == size) & (self.code.n_states > 1))
            beyond = work.targets[at] * np.sign(points[at]) - rebuilt[at] / constants.POINT_UNIT
            for column, weights in enumerate((None, beyond)):
                self.misses[:, size - 1, column] += np.bincount(contexts[at], weights, constants.N_CONTEXTS)

    def _keep(self, work: Work, pass_type: int, valid: np.ndarray) -> None:
        kept = slice(len(valid))
        batch = work.batch
        base, target, point, one = (
            array.reshape(-1, LANES)[kept] for array in (batch.bases, work.targets, batch.points, batch.ones)
        )
        outputs = batch.outputs.reshape(-1, OUTPUT_WORDS // LANES, LANES)[kept]
        mean_move = outputs[:, constants.MEAN_OUTPUT] * (base + SPREAD_MARGIN) * MEAN_OUTPUT_GAIN
        centroid_shift = outputs[:, constants.CENTROID_OUTPUT].clip(-constants.OUTPUT_UNIT, constants.OUTPUT_UNIT)
        context_centroid = (one - centroid_shift) / constants.POINT_UNIT
        excess = np.where(np.abs(point) == 1, target * point - context_centroid, np.nan)
        quads = batch.inputs.view(np.uint8).reshape(-1, INPUT_WORDS // LANES, LANES, 4)[kept]
        labels = np.stack([base, target + mean_move, excess, valid], axis=-1).astype(np.float32)
        self._recent.append(((quads - constants.INPUT_ZERO).view(np.int8), labels, np.full(len(valid), pass_type)))
