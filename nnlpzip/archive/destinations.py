"""Where restored members go: a pipe, one file, or a folder."""

import contextlib
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from nnlpzip.archive.events import Observer
from nnlpzip.container.bodies import MemberStart, Node
from nnlpzip.container.formats import Format
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError, CorruptError, MissingExtraError
from nnlpzip.pipeline.decode import Abandoned
from nnlpzip.system.output import OutputFile, remove_leftovers, set_attributes
from nnlpzip.system.streams import CHUNK_BYTES, Sink, Source

Restore = Callable[[Sink], MemberSummary]  # Writes one member.
Fingerprint = tuple[int, int]  # A file's size and CRC-32.
# What file systems round times to: nothing, NTFS's 100 ns, 1 us, exFAT's 10 ms, 1 s and FAT's 2 s.
_TIME_STEPS_NS = (1, 100, 10**3, 10**7, 10**9, 2 * 10**9)


class Destination:
    """Joins the members one after another on an open stream, as zstd does."""

    isolates_members = False  # Whether the others can still be written after a member has failed.
    as_wav = False  # Whether its name asks for recordings as WAV.

    def __init__(self, stream: BinaryIO, *, as_wav: bool = False) -> None:
        self.as_wav = as_wav
        self._stream = stream
        self._paths: set[str] = set()

    def write(self, start: MemberStart, restore: Restore) -> MemberSummary | None:
        if start.node != Node.FILE:
            return None
        if start.path in self._paths:
            raise ArgumentError(f"a later {start.path} replaces the one written; name the archive, do not pipe it")
        sink = Sink(self._stream)
        with contextlib.suppress(Abandoned):
            summary = restore(sink)
            if start.path:
                self._paths.add(start.path)
            return summary
        if sink.position:
            raise CorruptError(f"{start.path or 'the member'} is unfinished, and part of it has been written")
        return None

    def path_of(self, start: MemberStart) -> Path | None:
        """Beside which salvaged arrays can go."""
        return None

    def doubt(self, n_bytes: float) -> None:
        """Members that start within so many bytes of the archive may have later versions, which cannot be read."""

    def finish(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        pass


class FileDestination(Destination):
    def __init__(
        self,
        path: Path,
        like: os.stat_result | None,
        *,
        replace: bool,
        partial: bool,
        as_wav: bool = False,
        dated: bool = True,
    ) -> None:
        """`like` gives the mode, and if `dated` the time. `partial` says that even exact samples may not be the whole
        original."""
        self._output = OutputFile(path, replace=replace, private=like is not None)
        super().__init__(self._output.stream, as_wav=as_wav)
        self._mode = like.st_mode & 0o777 if like else None
        self._mtime_ns = like.st_mtime_ns if like and dated else None
        self._partial = partial
        self._summaries: list[MemberSummary] = []

    def write(self, start: MemberStart, restore: Restore) -> MemberSummary | None:
        if start.path:
            raise ArgumentError("an archive is joined to a single file here; write both to stdout with -c")
        position = self._stream.tell()
        try:
            self._summaries.append(restore(Sink(self._stream, self._output.working_path)))
        except (Abandoned, CorruptError) as error:
            self._stream.truncate(self._stream.seek(position))  # Salvage may go on with the next member.
            raise CorruptError("its member is unfinished") if isinstance(error, Abandoned) else error from None
        return self._summaries[-1]

    def path_of(self, start: MemberStart) -> Path | None:
        return self._output.path

    def finish(self) -> None:
        if self._summaries:
            spare_original(self._output, self._summaries, partial=self._partial)
            self._output.commit(self._mode, self._mtime_ns)

    def close(self) -> None:
        self._output.discard()


class ComparingDestination(FileDestination):
    """Writes nothing, and raises unless the file that is there is the original or has the restored bytes."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, path.stat(), replace=True, partial=False)

    def finish(self) -> None:
        self._stream.flush()
        path = self._output.path
        if not self._is_restored_copy(path) and not is_original_of(path, self._summaries):
            problem = "is not what this restores to, and may be the lossy copy of another run or file"
            raise ArgumentError(f"{path} {problem}; use -f to replace it")

    def _is_restored_copy(self, path: Path) -> bool:
        if _have_same_bytes(path, self._output.working_path):
            return True
        if [summary.start.format for summary in self._summaries] != [Format.HDF5]:
            return False
        from nnlpzip.filetypes.datasets.hdf5 import have_same_values

        return have_same_values(path, self._output.working_path)


class FolderDestination(Destination):
    """Writes nothing outside its folder: paths cannot climb, and no link is followed, whoever made it."""

    isolates_members = True

    def __init__(
        self,
        root: Path,
        archive: os.stat_result | None,
        observer: Observer,
        *,
        replace: bool,
        partial: bool,
        resume: bool = False,
    ) -> None:
        """`archive` is None for a pipe. With `resume`, what an earlier run wrote is compared, and left as it is."""
        self._resume = resume
        self._archive = archive
        self._root, self._observer, self._replace, self._partial = root, observer, replace, partial
        self._folders: dict[Path, bool] = {}  # Those known to be real, and whether they were made here.
        self._later: dict[Path, MemberStart] = {}
        # On a pipe, nothing says beforehand that a later member will replace one. So it may replace what was written
        # here, and files that were there before are replaced only at the end.
        self._written: set[Path] = set()
        self._held: dict[Path, tuple[MemberStart, OutputFile]] = {}
        self._n_doubtful_bytes = 0.0
        self._resumed: list[Path] = []

    def write(self, start: MemberStart, restore: Restore) -> MemberSummary | None:
        """A member that cannot be written is reported, and the rest go on."""
        if not start.path:
            raise ArgumentError("a single file is joined to an archive here; write both to stdout with -c")
        if start.node != Node.FILE:
            self.write_node(start)
            return None
        with self._reporting(start), contextlib.suppress(Abandoned):
            return self._write_file(self._plain_path(start), start, restore)
        return None

    def write_node(self, start: MemberStart) -> None:
        """A folder or a link."""
        with self._reporting(start):
            path = self._plain_path(start)
            self._forget(path)
            if path in self._written:
                self._written.remove(path)
                path.unlink()
            if start.node == Node.FOLDER:
                self._make_folder(path)
            self._later[path] = start

    def path_of(self, start: MemberStart) -> Path | None:
        """The member's path, with real folders leading to it; None if the path is not a plain one."""
        if start.path == "." and start.node == Node.FOLDER:
            return self._root
        steps = start.path.split("/")
        if any(step in ("", ".", "..") or "\0" in step or PurePath(step).name != step for step in steps):
            return None
        path = self._root
        for step in steps:
            self._make_folder(path)
            path /= step
        return path

    def doubt(self, n_bytes: float) -> None:
        self._n_doubtful_bytes = n_bytes

    def finish(self) -> None:
        """Links come last, so that nothing is written through one; then the folders' times, which writing changes."""
        for start, output in self._held.values():
            with self._reporting(start):
                self._spare_later_version(start, output)
                output.take_name()
        remove_leftovers(self._resumed)
        for path, start in sorted(reversed(self._later.items()), key=lambda later: later[1].node == Node.FOLDER):
            try:
                if start.node == Node.LINK:
                    self._make_link(path, start)
                elif self._folders[path] or (self._resume and path != self._root):
                    set_attributes(path, start.mode, start.mtime_ns)
            except (OSError, ValueError, OverflowError) as error:
                self._observer.fail(os.fspath(path), error)

    def close(self) -> None:
        for _, output in self._held.values():
            output.discard()

    @contextlib.contextmanager
    def _reporting(self, start: MemberStart) -> Iterator[None]:
        try:
            yield
        except (OSError, ArgumentError, MissingExtraError) as error:
            self._observer.fail(os.fspath(self._root / start.path), error)

    def _plain_path(self, start: MemberStart) -> Path:
        path = self.path_of(start)
        if path is None:
            raise ArgumentError("refused: its path leads outside the folder")
        return path

    def _forget(self, path: Path) -> None:
        """Drop what was still to be done for an earlier member of that path."""
        self._later.pop(path, None)
        if path in self._held:
            _, output = self._held.pop(path)
            output.discard()

    def _write_file(self, path: Path, start: MemberStart, restore: Restore) -> MemberSummary | None:
        if self._resume:
            self._resumed.append(path)
        if self._resume and not self._replace and has_time(path, start.mtime_ns):
            with contextlib.closing(ComparingDestination(path)) as comparison:  # Its member is decoded anyway.
                comparison.write(MemberStart(), restore)
                comparison.finish()
            return None
        if self._replace and self._archive and path.exists() and os.path.samestat(path.lstat(), self._archive):
            raise ArgumentError("it is the archive itself")
        is_ours = path in self._written
        with contextlib.ExitStack() as stack:
            output = stack.enter_context(OutputFile(path, replace=self._replace or is_ours, private=True))
            summary = restore(Sink(output.stream, output.working_path))
            self._forget(path)
            was_there = output.replacing and not is_ours
            if was_there:
                spare_original(output, [summary], partial=self._partial)
            output.complete(start.mode & 0o777, start.mtime_ns)  # Never set-user-ID: the archive may be a stranger's.
            if was_there:
                self._spare_later_version(start, output)
            if was_there and self._archive is None:
                self._held[path] = start, output
                stack.pop_all()
            else:
                output.take_name()
                self._written.add(path)
        return summary

    def _spare_later_version(self, start: MemberStart, output: OutputFile) -> None:
        """The file that is there may be the original of that, and the last copy of it."""
        if start.offset < self._n_doubtful_bytes and not _have_same_bytes(output.path, output.working_path):
            raise ArgumentError("is not replaced, since the damage may hide a later version; name another folder")

    def _make_folder(self, path: Path) -> None:
        if path in self._folders:
            return
        try:
            path.mkdir(parents=path == self._root)
            self._folders[path] = True
        except FileExistsError:
            if not stat.S_ISDIR(os.stat(path, follow_symlinks=path == self._root).st_mode):
                raise ArgumentError(f"{path} is in the way: it is not a folder") from None
            self._folders[path] = False

    def _make_link(self, path: Path, start: MemberStart) -> None:
        if self._resume and path.is_symlink() and os.readlink(path) == start.link_target:
            return
        if self._replace and path.is_symlink():  # A link never takes the place of a file: that may be an original.
            path.unlink()
        path.symlink_to(start.link_target)
        if os.utime in os.supports_follow_symlinks:
            os.utime(path, ns=(start.mtime_ns, start.mtime_ns), follow_symlinks=False)


def spare_original(output: OutputFile, summaries: list[MemberSummary], *, partial: bool) -> None:
    """Refuse to commit `output` over a file that was compressed into it, unless it has the very same bytes.

    Exact samples are not enough: FLAC, npz and HDF5 are written anew, and may lose what their libraries do not read.
    """
    path = output.path
    if path.is_symlink() or not path.is_file():
        return
    recorded = [summary.end.original if summary.end else None for summary in summaries]
    originals = [original for original in recorded if original]
    is_joined = len(originals) > 1 and is_original(path, *originals)
    if is_joined or any(is_original(path, original) for original in originals):
        what = "a lossy copy" if any(summary.accuracy for summary in summaries) else "other bytes"
        problem = f"is the original, and is never replaced by {what}"
    elif partial and None in recorded:
        problem = "may be the original, and is not replaced by part of it"
    else:
        return
    output.stream.flush()
    if not _have_same_bytes(path, output.working_path):
        raise ArgumentError(f"{path} {problem}; name another output with -o")


def has_time(path: Path, mtime_ns: int) -> bool:
    """Whether it is a file that was given that time, as nearly as its file system can hold it."""
    if path.is_symlink() or not path.is_file():
        return False
    held_ns = path.stat().st_mtime_ns
    return any(held_ns % step == 0 and abs(held_ns - mtime_ns) < step for step in _TIME_STEPS_NS)


def is_original_of(path: Path, members: list[MemberSummary]) -> bool:
    originals = [member.end.original for member in members if member.end and member.end.original]
    return len(originals) == len(members) and is_original(path, *originals)


def is_original(path: Path, *originals: Fingerprint) -> bool:
    """Whether the file is those, joined."""
    with Source.open(path) as source:
        if source.size != sum(size for size, _ in originals):
            return False
        for size, expected in originals:
            checksum = 0
            for chunk in source.chunks(size):
                checksum = zlib.crc32(chunk, checksum)
            if checksum != expected:
                return False
    return True


def _have_same_bytes(first: Path, second: Path) -> bool:
    if os.path.getsize(first) != os.path.getsize(second):
        return False
    with first.open("rb") as one, second.open("rb") as other:
        while chunk := one.read(CHUNK_BYTES):
            if chunk != other.read(CHUNK_BYTES):
                return False
    return True
