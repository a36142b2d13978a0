"""The line that says what became of a file."""

from nnlpzip.cli.console import format_size
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.bodies import Ending, Node
from nnlpzip.container.formats import Format
from nnlpzip.container.summary import MemberSummary, worst

LOSSY = "lossy"
EXACT_SAMPLES = "exact samples"
EXACT = "exact"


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
    if any(summary.ending == Ending.INTERRUPTED for summary in files):
        words.append("interrupted while recording")
    return ", ".join(words)


def format_ratio(n_original_bytes: int, n_bytes: int) -> str:
    return f"{n_original_bytes / max(n_bytes, 1):.2f}"


def format_accuracy(accuracy: Accuracy) -> str:
    return f"SNR {accuracy.snr_db:.1f} dB, largest error {float(f'{accuracy.max_error:.3g}'):g}"
