"""Exact RMD: its output lies in the code, and no codeword costs less."""

import itertools

import numpy as np
import pytest

import nnlpzip
from nnlpzip.codec.bitstream.entropy.indices import LATTICE
from nnlpzip.codec.bitstream.trellis import TRELLIS_CODES, count_lanes
from nnlpzip.codec.encoder import search as searching
from nnlpzip.codec.encoder.passes.branches import search_batch
from nnlpzip.codec.encoder.passes.rmd import MAX_BRANCH_COST
from nnlpzip.codec.encoder.passes.work import BATCH_CODED, new_work
from nnlpzip.training.examples import Recorder

TRELLIS_CODES = pytest.mark.parametrize("code", TRELLIS_CODES[1:], ids=lambda code: f"{code.n_states} states")


def band(polynomial, length):
    return sum((polynomial >> delay & 1) * np.eye(length, k=-delay, dtype=int) for delay in range(12))


def syndromes(code, subsets):
    """H c for (step, lane) subsets, with H = [h0(D) h1(D)] written out."""
    return (band(code.h0, len(subsets)) @ (subsets & 1) + band(code.h1, len(subsets)) @ (subsets >> 1)) % 2


def searched(code, costs):
    """From (subset, step, lane) costs, which fill whole vectors."""
    work = new_work(code)
    work.costs[:, : costs[0].size] = costs.reshape(4, -1)
    search_batch(code, work, costs[0].size // 32)
    return work.subsets[: costs[0].size].reshape(costs.shape[1:]).astype(int)


@TRELLIS_CODES
def test_the_search_equals_exhaustive_search(code):
    n_free, rng = 14, np.random.default_rng(1)
    q_c = np.array(list(itertools.product((0, 1), repeat=n_free))).T
    q_v = np.zeros_like(q_c)
    for step in range(n_free):
        q_v[step] = syndromes(code, 2 * q_c + q_v)[step]
    codewords = 2 * q_c + q_v
    assert not syndromes(code, codewords).any()

    costs = rng.integers(0, MAX_BRANCH_COST // 4, (4, 64, 32))
    costs[:, n_free:] = 0
    found = np.take_along_axis(costs, searched(code, costs)[None], 0).sum((0, 1))
    assert (found == costs[codewords, np.arange(n_free)[:, None]].sum(0).min(0)).all()


@TRELLIS_CODES
def test_the_largest_costs_do_not_overflow(code):
    costs = np.random.default_rng(2).choice([0, MAX_BRANCH_COST, MAX_BRANCH_COST], (4, 512, 32))
    subsets = searched(code, costs)
    assert not syndromes(code, subsets).any()
    scaled = np.take_along_axis(costs, searched(code, costs // MAX_BRANCH_COST)[None], 0)
    assert (np.take_along_axis(costs, subsets[None], 0).sum(1) == scaled.sum(1)).all()


class BlockChecker(Recorder):
    n_blocks = 0

    def on_stage(self, stage, pass_type, n_vectors):
        super().on_stage(stage, pass_type, n_vectors)
        code, work = self.code, self.work
        if stage == BATCH_CODED and code.n_states > 1:
            points, tables = work.points[: 32 * n_vectors], work.tables[: 32 * n_vectors]
            q_v = work.subsets[: 32 * n_vectors] & 1
            odd_subset = (np.abs(points) + 1) >> 1 & 1 ^ ((tables & LATTICE != 0) & (points < 0) & q_v)
            subsets = (2 * odd_subset + q_v).reshape(-1, count_lanes.py_func(n_vectors))
            self.sound &= not syndromes(code, subsets).any() and ((points == 0) | (points & 1 == q_v)).all()
            self.n_blocks += 1


@pytest.mark.parametrize(("effort", "snr"), [("fast", 45), ("default", 20), ("default", 70)])
def test_every_block_of_a_real_encode_satisfies_the_parity_checks(monkeypatch, effort, snr):
    checker, engine = BlockChecker(None), searching.Engine.for_model
    checker.sound = True
    monkeypatch.setattr(searching.Engine, "for_model", lambda *arguments: checker.attached(engine(*arguments)))
    field = np.random.default_rng(3).standard_t(3, (200, 210)).cumsum(0).cumsum(1)
    nnlpzip.compress(field, snr=snr, effort=effort)
    assert checker.sound and checker.n_blocks > 5
