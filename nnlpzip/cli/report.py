"""The line that says what became of a file."""

from collections.abc import Iterable

from nnlpzip.arrays import Rule
from nnlpzip.cli.console import format_size
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.bodies import Ending, Node
from nnlpzip.container.formats import Format
from nnlpzip.container.summary import ArraySummary, MemberSummary, bytes_by_rule, worst

LOSSY = "lossy"
EXACT_SAMPLES = "exact samples"
EXACT = "exact"
LEAST_RULE_SHARE = 0.05  # A rule that set less of the size explains nothing, and is not named.
RULE_WORDS = {  # Each follows "size set by".
    Rule.MAPS: "quiet maps",
    Rule.SLICES: "quiet slices",
    Rule.TILES: "quiet tiles",
    Rule.WINDOWS: "quiet passages",
    Rule.RELATIVE: "the 1% limit on each value",
    Rule.BANDS: "weak frequency bands",
    Rule.TOTALS: "totals that must not fall",
    Rule.WHOLE_NUMBERS: "exact whole numbers",
    Rule.SHORT_STREAMS: "streams too short to judge",
}


def fidelity(summaries: list[MemberSummary]) -> str:
    """Exact means the same bytes."""
    if any(summary.accuracy for summary in summaries):
        return LOSSY
    return EXACT if all(summary.is_verbatim for summary in summaries) else EXACT_SAMPLES


def describe(summaries: list[MemberSummary], n_bytes: int, *, restoring: bool = False) -> str:
    files = [summary for summary in summaries if summary.start.node == Node.FILE]
    accuracy = worst([summary.accuracy for summary in files])
    n_original_bytes = sum(summary.n_original_bytes for summary in files)
    sizes = [format_size(n_original_bytes), format_size(n_bytes)][:: -1 if restoring else 1]
    words = [
        fidelity(files),
        f"{' -> '.join(sizes)}",
        f"ratio {format_ratio(n_original_bytes, n_bytes)}",
    ]
    if len(summaries) != 1 or summaries[0].start.path:
        n_stored = sum(summary.start.format == Format.STORED for summary in files)
        words.insert(0, f"{len(files):,} file{'s' * (len(files) != 1)}" + f" ({n_stored:,} stored)" * bool(n_stored))
    if accuracy:
        words.append("lowest " * (sum(len(summary.arrays) for summary in files) > 1) + format_accuracy(accuracy))
    if not restoring:
        words += rule_words(array for summary in files for array in summary.arrays)
    if any(summary.ending == Ending.INTERRUPTED for summary in files):
        words.append("interrupted while recording")
    return ", ".join(words)


def rule_words(arrays: Iterable[ArraySummary]) -> list[str]:
    """One phrase for the rules that set the size, the weightiest first; none if the target's own figure did."""
    sizes = bytes_by_rule(arrays)
    least_bytes = LEAST_RULE_SHARE * sizes.total()
    rules = [rule for rule, n_bytes in sizes.most_common() if rule != Rule.TARGET and n_bytes >= least_bytes]
    if not rules:
        return []
    share = sum(sizes[rule] for rule in rules) / sizes.total()
    subject = "size" if share > 1 - LEAST_RULE_SHARE else f"{share:.0%} of the size"
    return [f"{subject} set by {' and '.join(RULE_WORDS[rule] for rule in rules)}"]


def format_ratio(n_original_bytes: int, n_bytes: int) -> str:
    return f"{n_original_bytes / max(n_bytes, 1):.2f}"


def format_accuracy(accuracy: Accuracy) -> str:
    return f"SNR {accuracy.snr_db:.1f} dB, largest error {float(f'{accuracy.max_error:.3g}'):g}"
