"""What the commands do about the correction file."""

from pathlib import Path

from nnlpzip.cli.console import Console, format_size
from nnlpzip.cli.report import format_ratio
from nnlpzip.container.sidecar import SidecarChoice, SidecarError, attach_sidecar, sidecar_beside
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError
from nnlpzip.system.streams import Source

LOSSY_COPY_ADVICE = "`d --no-correction` gives the lossy copy"


def sidecar_choice(wanted: bool | None, path: Path | None, *, is_many: bool) -> bool | Path | None:
    """From `--correction` and `--correction-file`. `is_many` says that there may be several .nlz files."""
    if path is None:
        return wanted
    if wanted is False:
        raise ArgumentError("--correction-file names a file that --no-correction would ignore")
    if is_many:
        raise ArgumentError("--correction-file belongs to one .nlz file; for several, each has its own beside it")
    return path


def attach_or_advise(compressed: Source, choice: SidecarChoice) -> Source | None:
    try:
        return attach_sidecar(compressed, choice)
    except SidecarError as error:
        raise SidecarError(f"{error}; {LOSSY_COPY_ADVICE}") from None


def with_sidecar(description: str, sidecar: Source | None) -> str:
    return f"{description}, with {sidecar.name}" if sidecar else description


def size_of(sidecar: Source | None) -> int:
    return (sidecar.size or 0) if sidecar else 0


def describe_pair(sidecar: Path, n_compressed_bytes: int, members: list[MemberSummary]) -> str:
    n_sidecar_bytes = sidecar.stat().st_size
    n_original_bytes = sum(member.n_original_bytes for member in members)
    n_bytes = n_sidecar_bytes + n_compressed_bytes
    together = f"{format_size(n_bytes)} together, ratio {format_ratio(n_original_bytes, n_bytes)}"
    return f"correction to lossless, {format_size(n_sidecar_bytes)}; {together}"


def matching_sidecar(compressed: Path) -> Path | None:
    """The one beside that file, if any. Raises `SidecarError` unless the two belong together."""
    sidecar = sidecar_beside(compressed)
    if sidecar is not None:
        with Source.open(compressed) as source:
            attach_sidecar(source, sidecar)
    return sidecar


def warn_if_stale(compressed: Path, console: Console) -> None:
    """It is not removed, since the .nlz that it belongs to may have been moved elsewhere."""
    try:
        matching_sidecar(compressed)
    except (SidecarError, OSError):
        problem = f"does not belong to the new {compressed.name}, so `d` will refuse it"
        console.note(str(sidecar_beside(compressed)), f"{problem}; move it away, or compress with --correction -f")
