"""Chooses the form and the zstandard level of a stored payload: what every other codec falls back on."""

from functools import partial

import numpy as np

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.stored import Form, items_of, narrow, pack, packed_forms
from nnlpzip.settings import Effort

TINY_BYTES = 1 << 11  # An array this small is its own excerpt, and a slow level gains nothing on it.
SMALL_BYTES = 1 << 17  # Up to here, a slow level is affordable.
SLOW_LEVELS = {"fast": 1, "default": 15, "best": 19}
QUICK_LEVELS = {"fast": 1, "default": 3, "best": 12}
EXCERPT_LEVEL = 1

# Forms are judged on an excerpt, which must cost little beside the rest of the coding.
MAX_EXCERPT_BYTES = 1 << 15
ARRAY_BYTES_PER_EXCERPT_BYTE = 128
RIVAL_BYTES_PER_EXCERPT_BYTE = 16
N_EXCERPT_RUNS = 2

MIN_PACKED_BYTES = 24  # A packed payload's own headers take about this.
FORMS_APART = 3  # One form seldom takes more than this many times the bytes of another.


def encode(values: np.ndarray, effort: Effort, may_repeat: bool = False) -> bytes:
    """If values `may_repeat`, they are also packed as they are, whatever an excerpt says."""
    if not values.nbytes:
        return bytes([Codec.STORED, Form.RAW])
    if is_constant(values):
        return bytes([Codec.STORED, Form.CONSTANT]) + values.flat[:1].tobytes()
    items = items_of(values)
    forms = packed_forms(values.itemsize) if effort == "best" else [_likely_best_form(values)]
    if may_repeat and Form.PACKED not in forms:
        forms.append(Form.PACKED)
    trials = {form: pack(items, form, _level(values, effort)) for form in forms}
    if min(map(len, trials.values())) >= items.size:
        trials[Form.RAW] = items.tobytes()
    if values.dtype.kind in "iu" and values.itemsize > 1:
        trials[Form.NARROW] = narrow(values)
    best = min(trials, key=lambda form: len(trials[form]))
    payload = bytes([Codec.STORED, best]) + trials[best]
    if best == Form.PACKED and values.ndim == 2 and len(values) > values.shape[1] > 1:  # Whole values repeat.
        return min(payload, encode_columns(values, effort), key=len)
    return payload


def encode_columns(values: np.ndarray, effort: Effort) -> bytes:
    return bytes([Codec.STORED, Form.COLUMNS]) + pack(items_of(values.T), Form.PACKED, _level(values, effort))


def _level(values: np.ndarray, effort: Effort) -> int:
    return (SLOW_LEVELS if TINY_BYTES < values.nbytes <= SMALL_BYTES else QUICK_LEVELS)[effort]


def is_constant(values: np.ndarray) -> bool:
    if values.flat[:1].tobytes() != values.flat[-1:].tobytes():
        return False
    data = items_of(values).reshape(-1)
    return bool((data[values.itemsize :] == data[: -values.itemsize]).all())


def may_beat(values: np.ndarray, rival_bytes: float) -> bool:
    """Whether storage might take fewer bytes than that."""
    if rival_bytes <= MIN_PACKED_BYTES:
        return False
    excerpt = _excerpt(values, int(rival_bytes) // RIVAL_BYTES_PER_EXCERPT_BYTE)
    wanted = rival_bytes / values.size
    for form in reversed(packed_forms(values.itemsize)):
        estimate = _bytes_per_value(excerpt, form)
        if estimate < wanted:
            return True
        if estimate >= FORMS_APART * wanted:
            break
    return False


def _likely_best_form(values: np.ndarray) -> Form:
    return min(packed_forms(values.itemsize), key=partial(_bytes_per_value, _excerpt(values)))


def _excerpt(values: np.ndarray, most_bytes: int = MAX_EXCERPT_BYTES) -> np.ndarray:
    """The items of a few evenly spaced runs."""
    n_bytes = min(values.nbytes // ARRAY_BYTES_PER_EXCERPT_BYTE, most_bytes, MAX_EXCERPT_BYTES)
    n_bytes = max(n_bytes, TINY_BYTES)
    if values.nbytes <= n_bytes:
        return items_of(values)
    length = max(n_bytes // N_EXCERPT_RUNS // values.itemsize, 1)
    starts = [(values.size - length) * (run + 1) // (N_EXCERPT_RUNS + 1) for run in range(N_EXCERPT_RUNS)]
    flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
    return np.concatenate([items_of(flat[start : start + length]) for start in starts])


def _bytes_per_value(excerpt: np.ndarray, form: Form) -> float:
    return len(pack(excerpt, form, EXCERPT_LEVEL)) / len(excerpt)
