"""What the property tests share: their seeds, and ways to cut an array into pieces."""

import contextlib
import os
from unittest import mock

import numpy as np

import nnlpzip
from nnlpzip import arrays
from nnlpzip.pipeline import appender, tiling


def run_seeds(run_case, seeds):
    """Runs every seed, and names those that fail. NNLPZIP_SEED=7 runs only that one, if it is among them."""
    only = os.environ.get("NNLPZIP_SEED")
    errors = []
    for seed in seeds:
        if only is None or int(only) == seed:
            try:
                run_case(seed)
            except Exception as error:
                errors.append(error)
                errors[0].add_note(f"NNLPZIP_SEED={seed}: {error!r}")
    if errors:
        raise errors[0]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


@contextlib.contextmanager
def tiny_frames(n_values):
    """So that even a small array has several, and a writer does not wait for more rows."""
    frame_shape = tiling.frame_shape
    heavy = arrays.MAX_FRAME_BYTES // n_values
    with (
        mock.patch.object(tiling, "frame_shape", lambda shape, itemsize, kind: frame_shape(shape, heavy, kind)),
        mock.patch.object(appender, "SAMPLE_VALUES", 1),
    ):
        yield


def through_a_writer(rng, array, options, folder):
    cuts = np.sort(rng.integers(0, len(array) + 1, rng.integers(6)))
    with nnlpzip.open(folder / "a.nlz", "w", **options) as writer:
        for block in np.split(array, cuts):
            writer.append(block)
            if rng.random() < 0.6:
                writer.flush()
    return (folder / "a.nlz").read_bytes()
