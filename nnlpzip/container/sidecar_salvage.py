"""Uses what is intact of a sidecar, for what is intact of its compressed file."""

from collections import defaultdict

from nnlpzip.container.records import Record, Type, read_records
from nnlpzip.container.salvage import Complain, intact_records
from nnlpzip.container.sidecar import Sidecar, SidecarChoice, SidecarError, Twin, open_sidecar
from nnlpzip.system.streams import Source


class _SidecarRemains(Sidecar):
    """Damage may have moved records, so they are known by number and checksum. Arrays still count as lossy."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._found: dict[tuple[int, bytes], list[Twin]] = defaultdict(list)
        for record in intact_records(source.cursor(), lambda problem: None):
            if record.type == Type.TWIN:
                with self.blamed():
                    twin = Twin.of(record)
                self._found[twin.number, twin.checksum].append(twin)

    def amend(self, record: Record) -> None:
        twins = self._found.get((record.number, record.checksum), [])
        if len(twins) == 1:  # Joined streams may hold one frame twice, from originals that differ.
            self._apply(twins[0], record)


def salvage_sidecar(compressed: Source, choice: SidecarChoice, complain: Complain) -> Source | None:
    """As `attach_sidecar`, but a frame whose twin is lost stays lossy."""
    source = open_sidecar(compressed, choice)
    if source is None:
        return None
    sidecar = Sidecar(source)
    try:
        is_whole = sidecar.pair_with(compressed.cursor())
        with sidecar.blamed():
            for _ in read_records(source.cursor()):
                pass
    except SidecarError as error:
        complain(f"{error}; frames that have no intact correction stay lossy")
        is_whole = False
    compressed.amend = (sidecar if is_whole else _SidecarRemains(source)).amend
    return source
