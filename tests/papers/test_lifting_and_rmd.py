"""The lifted codes and the two searches, each against a plainer truth."""

import itertools

import numpy as np
import pytest
import torch

from nnlpzip.errors import ArgumentError
from nnlpzip.papers.ldpc.belief import propagate
from nnlpzip.papers.ldpc.greedy_rmd import GreedyRmd, learn_map
from nnlpzip.papers.ldpc.lifting import CODES, PROTOGRAPHS, generator_of, lift_protograph, masks, regenerate

CPU = torch.device("cpu")


def n_four_cycles(matrix):
    shared = np.triu(matrix.astype(int) @ matrix.T.astype(int), 1)
    return int((shared * (shared - 1) // 2).sum())


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("lift", [3, 4, 5, 7, 20])
def test_each_base_edge_becomes_a_regular_block(code, lift):
    blocks = lift_protograph(code, lift).reshape(3, lift, 5, lift)
    base = np.array(PROTOGRAPHS[code])
    assert (blocks.sum(3) == base[:, None, :]).all()
    assert (blocks.sum(1) == base[:, :, None]).all()


@pytest.mark.parametrize("code", CODES)
def test_edge_growth_leaves_far_fewer_short_cycles_than_chance(code):
    matrix, random = lift_protograph(code, 20), np.random.default_rng(0)
    shuffled = [
        np.block([[block[random.permutation(20)] for block in np.hsplit(row, 5)] for row in np.vsplit(matrix, 3)])
        for _ in range(10)
    ]
    assert n_four_cycles(matrix) < np.mean([n_four_cycles(other) for other in shuffled]) / 3


@pytest.mark.parametrize(("code", "lift"), [("turbo", 5), ("ara", 2), ("ara", 65), ("ara", 5.0)])
def test_unknown_codes_are_refused(code, lift):
    with pytest.raises(ArgumentError, match="must be"):
        lift_protograph(code, lift)


def test_masks_keep_the_number_asked_for():
    found = masks(5, 9)
    assert len({tuple(kept) for kept in found}) == len(found) == 20
    assert all(len(set(kept)) == 9 for kept in found)


def algorithm_1(matrix, samples, points, check_weight, n_iterations):
    """The paper's loop for one block, with every cost worked out afresh where Algorithm 3 would update it."""
    n_checks, n_variables = matrix.shape
    check_bits = (samples[n_variables:] > 0).astype(int)
    nodes = np.arange(len(samples))
    for iteration in itertools.count():
        bits = np.r_[check_bits @ matrix % 2, check_bits]
        costs = (samples - points[1 - bits, nodes]) ** 2 - (samples - points[bits, nodes]) ** 2
        costs /= (points[0] - points[1]) ** 2
        totals = [check_weight * costs[n_variables + k] for k in range(n_checks)]
        totals += (1 - check_weight) * (matrix @ costs[:n_variables])
        if iteration == n_iterations or totals.min() >= 0:
            return bits
        check_bits[totals.argmin()] ^= 1


@pytest.mark.parametrize(
    ("code", "lift", "n_kept", "check_weight", "n_iterations"),
    [("ar3a", 5, 25, 0.5, 30), ("ar4ja", 5, 15, 0.25, 30), ("ara", 20, 100, 0.75, 30), ("ar3a", 20, 100, 0.5, 3)],
)
def test_rmd_follows_the_papers_algorithm(code, lift, n_kept, check_weight, n_iterations):
    matrix, random = lift_protograph(code, lift)[:, :n_kept], np.random.default_rng(1)
    width = sum(matrix.shape)
    # Multiples of a power of two, so that both sides compute exactly, and break the same ties.
    blocks = np.rint(random.standard_normal((100, width)) * 64) / 64
    low = random.integers(-8, 0, width) / 8
    points = np.array([low, low + 2.0 ** random.integers(0, 2, width)])
    search = GreedyRmd(matrix, CPU, check_weight)
    found = search.quantize(torch.tensor(blocks).float(), torch.tensor(points).float(), n_iterations).numpy()
    assert (found == [algorithm_1(matrix, block, points, check_weight, n_iterations) for block in blocks]).all()
    assert (found == regenerate(found[:, n_kept:].astype(np.uint8), matrix)).all()


def test_rmd_ends_on_values_that_overflow_its_costs():
    matrix = lift_protograph("ar3a", 5)
    blocks = torch.tensor(np.random.default_rng(2).choice([-3e38, 3e38, 0], (50, 40))).float()
    found = GreedyRmd(matrix, CPU).quantize(blocks, torch.tensor([[-1.0], [1.0]]).expand(2, 40)).numpy()
    assert (found == regenerate(found[:, 25:].astype(np.uint8), matrix)).all()


def test_the_map_learns_the_centroids_of_a_sign_quantizer():
    points, random = torch.tensor([[0.0] * 4, [1.0] * 4]), np.random.default_rng(3)
    for _ in range(200):
        blocks = torch.tensor(random.standard_normal((256, 4))).float()
        learn_map(points, blocks, (blocks > 0).float(), 2e-4)
    centroid = (2 / np.pi) ** 0.5
    assert np.allclose(points, [[-centroid] * 4, [centroid] * 4], atol=0.04)


def test_both_searches_lie_between_no_search_and_the_best_codeword():
    matrix = lift_protograph("ar3a", 3)
    blocks = np.random.default_rng(4).standard_normal((400, 24))
    codebook = np.array(list(itertools.product((0, 1), repeat=9))) @ generator_of(matrix) % 2

    def fit(bits):
        return ((2.0 * bits - 1) * blocks).sum(1)

    best = (blocks @ (2 * codebook - 1).T).max(1)
    start = fit(regenerate((blocks[:, 15:] > 0).astype(np.uint8), matrix))
    points = torch.tensor([[-1.0], [1.0]]).expand(2, 24)
    greedy = fit(GreedyRmd(matrix, CPU).quantize(torch.tensor(blocks).float(), points).numpy())
    belief = fit(regenerate(propagate(blocks, matrix), matrix))
    assert (greedy >= start - 0.01).all()
    assert 0.85 * best.mean() < min(greedy.mean(), belief.mean()) <= max(greedy.mean(), belief.mean()) < best.mean()
    assert start.mean() < 0.65 * best.mean()


def test_bp_corrects_a_codeword_with_one_wrong_bit():
    matrix, random = lift_protograph("ar3a", 20), np.random.default_rng(5)
    check_bits = random.integers(0, 2, (60, 60), np.uint8)
    evidence = 2.0 * regenerate(check_bits, matrix) - 1
    evidence[np.arange(60), 100 + np.arange(60)] *= -1
    assert (propagate(evidence, matrix) == check_bits).all()
