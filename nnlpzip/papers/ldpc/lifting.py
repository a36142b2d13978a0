"""The published system's protographs, lifted by progressive edge growth (PEG) and masked to a rate."""

from itertools import permutations

import numpy as np

from nnlpzip.errors import ArgumentError

# The order is part of the format: a code is stored as its position here.
PROTOGRAPHS = {
    "ar3a": ((0, 1, 1, 0, 2), (1, 1, 0, 1, 2), (1, 2, 0, 1, 1)),
    "ar4ja": ((0, 0, 1, 0, 2), (1, 1, 0, 1, 3), (1, 2, 0, 2, 1)),
    "ara": ((0, 0, 1, 0, 2), (1, 1, 0, 2, 2), (1, 1, 0, 2, 2)),
}
CODES = tuple(PROTOGRAPHS)
BASE_CHECKS = 3
BASE_VARIABLES = 5
MIN_LIFT = 3  # AR4JA has a triple edge, which needs three copies to spread over.
MAX_LIFT = 64


def check_code(code: str, lift: int) -> None:
    if code not in PROTOGRAPHS:
        raise ArgumentError(f"code must be one of {', '.join(CODES)}, not {code!r}")
    if not isinstance(lift, int | np.integer) or not MIN_LIFT <= lift <= MAX_LIFT:
        raise ArgumentError(f"lift must be a whole number from {MIN_LIFT} to {MAX_LIFT}, not {lift!r}")


def lift_protograph(code: str, lift: int) -> np.ndarray:
    """The (3 lift, 5 lift) boolean matrix H. Each base entry e becomes a block with e ones in each row and column."""
    check_code(code, lift)
    base = np.array(PROTOGRAPHS[code])
    matrix = np.zeros((BASE_CHECKS * lift, BASE_VARIABLES * lift), bool)
    for column in np.argsort(base.sum(0), kind="stable"):  # PEG places the nodes of low degree first.
        for variable in range(column * lift, (column + 1) * lift):
            for row in np.repeat(np.arange(BASE_CHECKS), base[:, column]):
                checks = np.arange(row * lift, (row + 1) * lift)
                n_placed = matrix[checks, column * lift : (column + 1) * lift].sum(1)
                # Taking only the least used checks keeps the block regular, and never leaves a later edge stranded.
                free = ~matrix[checks, variable]
                checks = checks[free & (n_placed == n_placed[free].min())]
                distances = _distances(matrix, variable)[checks]
                matrix[checks[np.lexsort((matrix[checks].sum(1), -distances))[0]], variable] = True
    return matrix


def _distances(matrix: np.ndarray, variable: int) -> np.ndarray:
    """How many checks lie between a variable node and each check. An edge to the farthest closes the longest cycle."""
    n_checks = len(matrix)
    distances = np.full(n_checks, n_checks)
    frontier = matrix[:, variable]
    depth = 0
    while frontier.any():
        distances[frontier] = depth
        frontier = matrix[:, matrix[frontier].any(0)].any(1) & (distances == n_checks)
        depth += 1
    return distances


def masks(lift: int, n_kept: int) -> list[np.ndarray]:
    """The ways to keep `n_kept` variable nodes: whole columns of the protograph, and the start of one more.

    A masked node has no cost and no sample, so leaving its column out of H is the same as zeroing its coefficient.
    """
    copies = np.arange(BASE_VARIABLES * lift).reshape(BASE_VARIABLES, lift)
    kept = {tuple(np.sort(copies[list(order)].ravel()[:n_kept])) for order in permutations(range(BASE_VARIABLES))}
    return [np.array(nodes, int) for nodes in sorted(kept)]


def generator_of(matrix: np.ndarray) -> np.ndarray:
    """[H | I]: flipping a bit of q_c flips its neighbours in q_v."""
    return np.hstack([matrix, np.eye(len(matrix), dtype=bool)])


def regenerate(check_bits: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The blocks q = [q_v | q_c], as zeros and ones, from their q_c."""
    n_ones = check_bits.astype(np.float32) @ matrix.astype(np.float32)  # Small integers, so exact.
    return np.hstack([(n_ones.astype(np.int32) & 1).astype(np.uint8), check_bits])
