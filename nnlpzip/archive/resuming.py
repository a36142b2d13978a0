"""Tells whether an earlier run has done a file, so that a folder can be taken up where it stopped."""

from pathlib import Path

from nnlpzip.archive.destinations import is_original, is_original_of
from nnlpzip.archive.entries import TreeEntry
from nnlpzip.container.accuracy import Terms, pack_terms
from nnlpzip.container.items import read_summaries
from nnlpzip.errors import ArgumentError
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.settings import Target
from nnlpzip.system.streams import Source


def check_compressed(entry: TreeEntry, output: Path, recipe: Recipe | None) -> None:
    """Raise unless `output` is finished, and was made from that file.

    In a mirror, for which `recipe` is given, it must also have that target, and size and time prove nothing: the
    cards of a recorder with no clock all have the same ones.
    """
    with Source.open(output) as source:
        members = read_summaries(source)
    original = members[-1].end.original if members and members[-1].end else None
    has_same_time = output.stat().st_mtime_ns == entry.status.st_mtime_ns
    looks_untouched = recipe is None and has_same_time and original is not None and original[0] == entry.status.st_size
    if not looks_untouched and not (original and is_original(entry.path, original)):
        raise ArgumentError(f"it was made from other contents than {entry.path.name} has now; -f replaces it")
    if recipe is None:
        return
    for array in members[-1].arrays:
        terms = array.accuracy.terms if array.accuracy else None
        if terms and not _was_made_with(terms, recipe.target_for(array.spec.name)):
            target = terms.target if terms.target.named else "the default"
            raise ArgumentError(f"it was made with another target, {target}; -f replaces it")


def is_restored(compressed: Source, output: Path) -> bool:
    """Whether `output` is the original. A lossy copy can only be told by restoring it again."""
    if compressed.path is None or not output.is_file():
        return False
    members = read_summaries(compressed)
    compressed.seek(0)
    return is_original_of(output, members)


def _was_made_with(terms: Terms, wanted: Target) -> bool:
    """Figures are compared as they are recorded. Values with an offset get a plain bound for a relative one."""

    def recorded(target: Target) -> bytes:
        return pack_terms(Terms(Target(target.metric, target.value, target.named, floor=target.floor), terms.kind))

    allowed = {recorded(target) for target in wanted.all_targets}
    is_relative = any(target.metric == "rel_error" for target in wanted.all_targets)
    lossy = [target for target in terms.target.all_targets if target.metric != "lossless"]
    return all(recorded(target) in allowed or (is_relative and target.metric == "max_error") for target in lossy)
