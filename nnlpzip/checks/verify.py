"""`verify`: decodes what was just written, and checks it against the input."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nnlpzip.checks.arrays import ArrayPair
from nnlpzip.checks.pairs import file_pairs
from nnlpzip.checks.promises import faults_of
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.bodies import MemberStart
from nnlpzip.container.catalog import Catalog
from nnlpzip.container.items import read_summaries
from nnlpzip.container.parts import ArraySource
from nnlpzip.container.sidecar import SidecarChoice, attach_sidecar
from nnlpzip.errors import CorruptError, InputError, VerifyError
from nnlpzip.pipeline.lazy import TiledArray
from nnlpzip.system.parallel import Workers
from nnlpzip.system.streams import Source


def verify_arrays(
    originals: Sequence[ArraySource], compressed: bytes | Path, workers: Workers, sidecar: SidecarChoice = False
) -> None:
    """The originals can be read again, and are all that the stream holds. With a sidecar, it is checked both ways."""
    if sidecar:
        verify_arrays(originals, compressed, workers)
        originals = [replace(original, read=original.read_hidden or original.read) for original in originals]
    with Source.open(compressed) if isinstance(compressed, Path) else Source(io.BytesIO(compressed)) as source:
        try:
            attach_sidecar(source, sidecar)
            (summary,) = read_summaries(source)
            source.seek(0)
            for original, listed, recorded in zip(originals, Catalog(source).arrays, summary.arrays, strict=True):
                _verify_array(original, TiledArray([listed]), recorded.accuracy, workers)
        except CorruptError as error:
            raise _failure([f"it does not decode: {error}"]) from None


def _verify_array(original: ArraySource, array: TiledArray, recorded: Accuracy | None, workers: Workers) -> None:
    if (array.shape, array.spec.dtype) != (original.spec.shape, original.spec.dtype):
        raise _failure([f"it decodes to {array.spec.dtype} {array.shape}"])
    decoded = replace(original, read=lambda region: array.read((*region, ...), workers))
    if faults := faults_of(ArrayPair(original, decoded, recorded)):
        raise _failure(faults)


def verify_files(
    original_of: Callable[[MemberStart], Path], compressed: Path, workers: Workers, sidecar: SidecarChoice = False
) -> None:
    """Rebuilds every file, and reads it as its users will: without a sidecar, and with it."""
    if sidecar:
        verify_files(original_of, compressed, workers)
    faults: list[str] = []
    try:
        for pair in file_pairs(original_of, compressed, workers, sidecar):
            found = list(pair.faults())
            if not found and not pair.is_identical:
                found = [fault for arrays in pair.arrays() for fault in faults_of(arrays)]
            path = pair.summary.start.path
            faults += [f"{path}: {fault}" if path else fault for fault in found]
    except (CorruptError, InputError) as error:
        faults.append(f"it does not restore: {error}")
    if faults:
        raise _failure(faults)


def _failure(faults: Iterable[str]) -> VerifyError:
    return VerifyError("verification failed: " + "; ".join(faults))
