"""Tells the user of a `--set` pattern, `--time-axis` or `--chunks` that finds no array, as early as can be."""

import contextlib
import stat
from functools import partial

from nnlpzip.archive.entries import TreeEntry
from nnlpzip.archive.matching import ONE_ARRAY, NamedInput, look_for_matches, unmatched
from nnlpzip.cli.console import Console
from nnlpzip.cli.plumbing import STDIO, input_status, open_source
from nnlpzip.container.summary import MemberSummary
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.filetypes.left_alone import listed
from nnlpzip.pipeline.recipe import CHUNKS, TIME_AXIS, Recipe
from nnlpzip.system.streams import Source


class MatchCheck:
    def __init__(self, recipe: Recipe, raw: RawLayout | None, console: Console) -> None:
        self._recipe = recipe
        self._raw = raw
        self._console = console

    def before_files(self, names: list[str]) -> bool:
        """Whether to go ahead. A pipe cannot be read twice, so with one it is too soon to say."""
        with contextlib.suppress(OSError):
            if unmatched(self._recipe) and all(map(input_status, names)):
                return self._before([("", partial(_open_again, name)) for name in names])
        return True

    def before_tree(self, entries: list[TreeEntry]) -> bool:
        """Whether to go ahead. Files that an earlier run has done count too."""
        if not entries or not unmatched(self._recipe):
            return True
        files = [entry for entry in entries if stat.S_ISREG(entry.status.st_mode)]
        return self._before([(entry.name, partial(Source.open, entry.path)) for entry in files])

    def during(self, summary: MemberSummary) -> None:
        """For the only input. What comes from a pipe may not come again, so the work goes on."""
        if summary.arrays and summary.start.format in ONE_ARRAY:
            self._report("the output is being written without it")

    def after(self) -> None:
        if not self._console.failed:
            self._report("the output was written without it")

    def _before(self, inputs: list[NamedInput]) -> bool:
        names = look_for_matches(inputs, self._recipe, self._raw)
        if names is None or not unmatched(self._recipe):
            return True
        self._report("nothing was written" + f". The arrays are {listed(names)}" * bool(names))
        return False

    def _report(self, outcome: str) -> None:
        for pattern in unmatched(self._recipe):
            self._recipe.matched.add(pattern)  # So that it is told once.
            if pattern == TIME_AXIS:
                time_axis = self._recipe.settings.time_axis
                self._console.fail("--time-axis", f"axis {time_axis} can be time in no array; {outcome}")
            elif pattern == CHUNKS:
                n_axes = len(self._recipe.settings.chunks or ())
                self._console.fail("--chunks", f"no array has {n_axes} axes; {outcome}")
            else:
                cause = f"no array is named {pattern!r}, nor has any all those channels, counted from 0"
                self._console.fail("--set", f"{cause}; {outcome}")


def _open_again(name: str) -> Source:
    """A file on stdin must stay where it stands."""
    source = open_source(name)
    return source.cursor() if name == STDIO else source
