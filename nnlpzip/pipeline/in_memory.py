"""Compresses an array that is held in memory into one stream."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnlpzip import arrays
from nnlpzip.arrays import ArrayTraits
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.container.bodies import MemberEnd, MemberStart
from nnlpzip.container.dtypes import write_dtype
from nnlpzip.container.formats import Format
from nnlpzip.container.parts import ArraySource, cut, from_memory
from nnlpzip.container.records import sealed_bytes
from nnlpzip.pipeline.budget import fit_budget
from nnlpzip.pipeline.encode import part_jobs
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.tensors import as_array
from nnlpzip.pipeline.writer import Piece, StreamWriter
from nnlpzip.settings import Settings, Target
from nnlpzip.system.parallel import ONE_THREAD, Workers, run_in_order
from nnlpzip.system.streams import Sink


def split(array: ArrayLike, target: Target, traits: ArrayTraits | None) -> list[ArraySource]:
    """One part for a plain array, and three for a masked one."""
    values = as_array(array)
    write_dtype(Writer(), values.dtype)  # Refuses what cannot be stored, before any work is done.
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):  # np.ma is slow to import.
        return _masked_parts(array, target)
    return [from_memory(values, traits=traits)]


def compress_parts(
    parts: list[ArraySource], settings: Settings, workers: Workers, sidecar: Sink | None = None
) -> bytes:
    """A plain array is written bare, as frames only. A masked one is a member."""
    n_values = math.prod(size or 0 for size in parts[0].spec.shape)
    if n_values <= arrays.USUAL_FRAME_VALUES // 2:
        workers = ONE_THREAD
    recipe = Recipe(settings, workers=workers, remainders=sidecar is not None)
    recipe.check_fit(parts[0])
    if len(parts) == 1:
        pieces = _code(parts, recipe, [])
    else:
        start = MemberStart(Format.MASKED)
        end = MemberEnd()
        pieces = [start, *_code(parts, recipe, [start.pack(), end.pack()]), end]
    records: list[bytes] = []
    writer = StreamWriter(records.append, settings.model, sidecar=sidecar)
    pieces.reverse()  # So that each payload is dropped as soon as it is in a record.
    while pieces:
        piece = pieces.pop()
        writer.write(piece, final=not pieces)
    return b"".join(records)


def _code(parts: list[ArraySource], recipe: Recipe, other_bodies: list[bytes]) -> list[Piece]:
    """`other_bodies` are those of the member's start and end, which a budget must pay for too."""
    if not recipe.has_budget:
        return list(run_in_order(part_jobs(parts, recipe), recipe.workers))
    fixed_bytes = sum(sealed_bytes(len(body)) for body in other_bodies)
    if recipe.settings.model:
        fixed_bytes += sealed_bytes(len(recipe.settings.model))
    return list(fit_budget(lambda ledger: part_jobs(parts, recipe, ledger), recipe.workers, fixed_bytes, indexed=False))


def _masked_parts(array: Any, target: Target) -> list[ArraySource]:
    """What lies under the mask is no sample, so the fill value takes its place unless every bit is to be kept."""
    data = array.data
    mask = np.ma.getmaskarray(array)
    with np.errstate(all="ignore"):
        fill_value = np.asarray(array.fill_value).astype(data.dtype)
    traits = ArrayTraits()
    read_hidden = None
    kind = data.dtype.kind
    if target.metric != "lossless" and (kind in "fc" or (kind in "iu" and target.named)):
        read_hidden = partial(cut, np.asarray(data))
        data = data.copy("K")
        if kind == "c":
            data[mask] = complex(math.nan, math.nan)
        else:
            data[mask] = fill_value
            if np.isfinite(fill_value):
                traits = ArrayTraits(fill_values=(fill_value.item(),))
    return [
        replace(from_memory(np.asarray(data), "data", traits), read_hidden=read_hidden),
        from_memory(mask, "mask", ArrayTraits(exact=True)),
        from_memory(fill_value, "fill_value", ArrayTraits(exact=True)),
    ]
