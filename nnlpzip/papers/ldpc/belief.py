"""Quantization by reinforced belief propagation (BP): the baseline that the paper's RMD replaces."""

import numpy as np

N_ITERATIONS = 100
REINFORCEMENT = 0.3  # The share of its belief that a bit feeds back to itself, reached at the last iteration.
NEARLY_ONE = np.float32(1 - 1e-6)
NEARLY_ZERO = np.float32(1e-6)


def propagate(evidence: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The q_c, (n_blocks, n_checks), whose codeword [q_v | q_c] best fits the evidence.

    `evidence` is (n_blocks, width): half the log-odds that each node should be 1. Inside, signs are turned so that
    positive means 0, under which a sum modulo 2 is a product of tanh.
    """
    n_checks, n_variables = matrix.shape
    variables, checks = np.nonzero(matrix.T)  # The edges, grouped by variable node.
    starts = np.searchsorted(variables, np.arange(n_variables))
    gather = (checks == np.arange(n_checks)[:, None]).astype(np.float32)
    leanings = np.ascontiguousarray(-evidence.T, np.float32)
    wanted = np.tanh(leanings[:n_variables])
    own = leanings[n_variables:]
    messages = np.zeros((len(checks), len(evidence)), np.float32)
    beliefs = own
    for iteration in range(N_ITERATIONS if n_variables else 0):
        offered = np.tanh(beliefs[checks] - messages)
        offered = np.copysign(np.maximum(np.abs(offered), NEARLY_ZERO), offered)
        products = np.multiply.reduceat(offered, starts) * wanted
        messages = (messages + np.arctanh((products[variables] / offered).clip(-NEARLY_ONE, NEARLY_ONE))) / 2
        beliefs = own + gather @ messages + REINFORCEMENT * (iteration / N_ITERATIONS) * beliefs
    return (beliefs.T < 0).astype(np.uint8)
