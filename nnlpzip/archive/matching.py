"""Learns from the headers of the inputs whether each `--set` pattern, the time axis and the chunks find an array."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from nnlpzip.container.formats import Format
from nnlpzip.container.parts import ArraySource, Part
from nnlpzip.errors import InputError
from nnlpzip.filetypes import registry
from nnlpzip.filetypes.base import Intake, RawLayout
from nnlpzip.pipeline.patterns import matches
from nnlpzip.pipeline.recipe import CHUNKS, TIME_AXIS, Recipe
from nnlpzip.system.streams import Source

ONE_ARRAY = frozenset({Format.NPY, Format.RAW, Format.WAV, Format.FLAC, Format.SOUNDFILE})

NamedInput = tuple[str, Callable[[], Source]]  # The path that patterns see, and what opens the file.


def unmatched(recipe: Recipe) -> list[str]:
    """The patterns that have found nothing so far, and `TIME_AXIS` and `CHUNKS` if those have not."""
    wanted = [pattern for pattern, _ in recipe.overrides]
    if recipe.settings.time_axis is not None:
        wanted.append(TIME_AXIS)
    if recipe.settings.chunks:
        wanted.append(CHUNKS)
    return [pattern for pattern in dict.fromkeys(wanted) if pattern not in recipe.matched]


def look_for_matches(inputs: Iterable[NamedInput], recipe: Recipe, raw: RawLayout | None) -> list[str] | None:
    """Fills `recipe.matched`, and stops as soon as nothing is unmatched.

    Returns the names of the arrays seen, or None if a file might hold more, which only coding it will show.
    """
    patterns = unmatched(recipe)
    names: dict[str, None] = {}
    is_sure = True
    for path, open_input in sorted(inputs, key=lambda one: not any(matches(one[0], each) for each in patterns)):
        if not unmatched(recipe):
            break
        try:
            with closing(open_input()) as source:
                names |= dict.fromkeys(_apply(source, replace(recipe, path=path), raw))
        except Exception:  # In any library. Coding the file reports it.
            is_sure = False
    return [name for name in names if name] if is_sure else None


def _apply(source: Source, recipe: Recipe, raw: RawLayout | None) -> Iterator[str]:
    """Offers the recipe each array of a file, reads none of them, and gives their names."""
    try:
        file_format, parts = registry.split(source, raw, Intake(recipe.target_for))
    except InputError:
        if recipe.path:  # In a tree it is stored exactly, and so has no arrays.
            return
        raise
    for array in _telling_arrays(file_format, parts):
        if not array.spec.empty:
            recipe.applied_to(array)
        yield array.spec.name
        if not unmatched(recipe):
            return


def _telling_arrays(file_format: Format, parts: Iterator[Part]) -> Iterator[ArraySource]:
    """As few as show every name. The blocks of a table all have the columns of the first."""
    has_arrays = False
    for part in parts:
        if isinstance(part, ArraySource):
            has_arrays = True
            yield part
        if has_arrays and (file_format in ONE_ARRAY or (file_format == Format.CSV and isinstance(part, bytes))):
            return
