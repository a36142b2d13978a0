"""The layer sizes of a bottleneck autoencoder: what a user may name, and what `auto` tries."""

import itertools
import re

import numpy as np

from nnlpzip.errors import ArgumentError
from nnlpzip.papers.bottleneck.autoencoder import MAX_HIDDEN

Sizes = tuple[int, ...]

MAX_WIDTH = 4096
MAX_SIZES = 12
MAX_GROWTH = 4  # No layer is more than this many times a row's width, which bounds the work per decoded value.
NAMES = ("auto", "fast", "sequential")
VALUES_PER_WEIGHT = 16  # With fewer, the weights alone take about a bit a value, so `auto` does not try the shape.
N_NEIGHBOURS = 10
DIMENSION_ROWS = 1500
EDGE_POWER = 1.1  # Rows near an edge have fewer neighbours, so cubes of 3, 5 and 8 dimensions read as 2.8, 4.3 and 6.4.


def fault_in(sizes: Sizes) -> str | None:
    """What keeps these sizes from being a bottleneck, if anything."""
    if not 3 <= len(sizes) <= MAX_SIZES or sizes[0] != sizes[-1]:
        return f"it needs 3 to {MAX_SIZES} sizes, and the first and last are both a row's width"
    if not 1 <= min(sizes) < sizes[0] <= MAX_WIDTH:
        return f"rows hold at most {MAX_WIDTH} values, and the narrowest layer fewer than a row and at least one"
    if max(sizes[1:-1]) > min(MAX_HIDDEN, MAX_GROWTH * sizes[0]):
        return f"a hidden layer is at most {MAX_HIDDEN} wide, and at most {MAX_GROWTH} times a row"
    return None


def decoder_sizes(sizes: Sizes) -> Sizes:
    """From the first of the narrowest layers on."""
    return sizes[sizes.index(min(sizes)) :]


def name_of(sizes: Sizes) -> str:
    return "-".join(map(str, sizes))


def parse(text: str) -> Sizes | None:
    """The sizes that `text` spells out, or None if it is one of `NAMES`."""
    if text in NAMES:
        return None
    if not re.fullmatch(r"[0-9]{1,9}(-[0-9]{1,9})*", text):
        raise ArgumentError(f"bottleneck must be {', '.join(NAMES)} or layer sizes such as 10-3-3-10, not {text!r}")
    sizes = tuple(map(int, text.split("-")))
    if fault := fault_in(sizes):
        raise ArgumentError(f"bottleneck {text} cannot be used: {fault}")
    return sizes


def row_width(text: str, n_columns: int | None) -> int:
    """`n_columns` is None for an array of one axis, which is cut into rows of the width that the sizes give."""
    sizes = parse(text)
    if sizes and n_columns not in (None, sizes[0]):
        raise ArgumentError(f"bottleneck {text} takes rows of {sizes[0]} values, but these hold {n_columns}; try auto")
    if sizes:
        return sizes[0]
    if n_columns is None:
        raise ArgumentError(
            f"bottleneck {text} needs rows, and this array has one axis. Give sizes such as 10-3-3-10 to cut it into "
            "rows. A CSV is coded column by column, so save its numbers as one .npy array"
        )
    if not 2 <= n_columns <= MAX_WIDTH:
        raise ArgumentError(f"bottleneck needs rows of 2 to {MAX_WIDTH} values, but these hold {n_columns}")
    return n_columns


def fast(width: int, neck: int) -> Sizes:
    return width, neck, neck, width


def sequential(width: int, neck: int) -> Sizes:
    """Narrows in the proportions of 10-8-5-3."""
    down = (width, *(min(MAX_HIDDEN, neck + round((width - neck) * share)) for share in (5 / 7, 2 / 7)), neck)
    return down + down[::-1]


def candidates(text: str, rows: np.ndarray) -> list[Sizes]:
    """The shapes to train for `text`. The article's neck is a third of a row; `auto` also asks the rows."""
    if sizes := parse(text):
        return [sizes]
    width = rows.shape[1]
    third = min(MAX_HIDDEN, max(1, width // 3))
    if text != "auto":
        return [fast(width, third) if text == "fast" else sequential(width, third)]
    necks = sorted({third, min(width - 1, MAX_HIDDEN, degrees_of_freedom(rows) or third)})
    smallest, *others = (shape(width, neck) for neck in necks for shape in (fast, sequential))
    return [smallest, *(sizes for sizes in others if _n_stored_weights(sizes) * VALUES_PER_WEIGHT <= rows.size)]


def _n_stored_weights(sizes: Sizes) -> int:
    return sum(n_in * n_out for n_in, n_out in itertools.pairwise(decoder_sizes(sizes)))


def degrees_of_freedom(rows: np.ndarray) -> int | None:
    """The dimension of the surface that the rows lie near, from how fast distances to their neighbours grow."""
    points = np.unique(rows[:: max(1, len(rows) // DIMENSION_ROWS)], axis=0)
    if len(points) <= 4 * N_NEIGHBOURS:
        return None
    points = points / np.abs(points).max()
    points -= points.mean(0)
    norms = (points**2).sum(1)
    squares = np.sort(norms[:, None] + norms - 2 * points @ points.T, axis=1)[:, 1 : N_NEIGHBOURS + 1].clip(min=1e-300)
    growth = np.log(squares[:, -1:] / squares[:, :-1]).mean() / 2
    return max(1, round(growth**-EDGE_POWER)) if growth > 0 else None
