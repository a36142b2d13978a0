"""A compressed file and its sidecar, which appear together or not at all."""

import os
from pathlib import Path

from nnlpzip.container.sidecar import sidecar_path
from nnlpzip.errors import ArgumentError
from nnlpzip.system.output import OutputFile
from nnlpzip.system.streams import Sink


def sink_of(sidecar: OutputFile | None) -> Sink | None:
    """It flushes each twin, so that after a crash every frame that was written has its remainder."""
    return Sink(sidecar.stream, seekable=False) if sidecar else None


class PairedOutput(OutputFile):
    def __init__(
        self,
        path: Path,
        sidecar: Path | None,
        *,
        replace: bool,
        live: bool = False,
        private: bool = False,
        adopt: bool = False,
    ) -> None:
        """Without a `sidecar` it is a plain `OutputFile`. `adopt` is for a sidecar that a killed run has left."""
        if sidecar is not None and sidecar.resolve() == path.resolve():
            raise ArgumentError(f"{path} cannot be both the output and its correction file")
        self.sidecar: OutputFile | None = None
        super().__init__(path, replace=replace, live=live, private=private)
        try:
            if sidecar is not None:
                is_live = live and not self.replacing  # The old file must not get the new one's sidecar.
                self.sidecar = OutputFile(sidecar, replace=replace, live=is_live, private=private, adopt=adopt)
        except BaseException:
            self.discard()
            raise

    def commit(self, mode: int | None = None, mtime_ns: int | None = None) -> None:
        """The sidecar goes first, so that a compressed file under its name is a finished pair."""
        if self.sidecar:
            self.stream.flush()
            if self.replacing:  # Whatever can fail for want of room does so while the old pair is whole.
                os.fsync(self.stream.fileno())
            self.sidecar.commit(mode, mtime_ns)
        super().commit(mode, mtime_ns)

    def keep_unfinished(self) -> Path:
        kept = super().keep_unfinished()
        if self.sidecar:
            kept_sidecar = self.sidecar.keep_unfinished()
            if not os.path.lexists(sidecar_path(kept)):  # Where `d` looks for it.
                kept_sidecar.rename(sidecar_path(kept))
        return kept

    def discard(self) -> None:
        if self.sidecar:
            self.sidecar.discard()
        super().discard()
