"""An array whose slices decode only the frames that they touch."""

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from nnlpzip.container.catalog import Catalog, ListedArray
from nnlpzip.container.dtypes import coded_dtype
from nnlpzip.container.formats import Format
from nnlpzip.container.parts import Region, cut, region_shape
from nnlpzip.container.sidecar import SidecarChoice, attach_sidecar, pinned
from nnlpzip.errors import ArgumentError, CorruptError, LimitError
from nnlpzip.pipeline.frame_cache import CachedFrame
from nnlpzip.pipeline.keys import Picks, split_key
from nnlpzip.system.forks import delaying_forks
from nnlpzip.system.parallel import ONE_THREAD, Job, Workers, run_in_order
from nnlpzip.system.streams import Source

MAX_NAMES_SHOWN = 500  # All of one file's, but not those of a large archive.


class TiledArray:
    """One array, or several that continue one another along the first axis, as joined streams do."""

    def __init__(self, pieces: list[ListedArray]) -> None:
        self.spec = pieces[0].tiles[0][0].spec
        self.shape = pieces[0].shape
        self._tiles = [(place.region, decode) for place, decode in pieces[0].tiles]
        self.frame_shape = pieces[0].tiles[0][0].tile
        self._frames: dict[int, CachedFrame] = {}
        for piece in pieces[1:]:
            self._join(piece)

    def _join(self, piece: ListedArray) -> None:
        has_rows = bool(self.shape and piece.shape)
        same_type = piece.tiles[0][0].spec.dtype == self.spec.dtype
        if not has_rows or not same_type or piece.shape[1:] != self.shape[1:]:
            raise ArgumentError("the joined streams hold arrays of different types or shapes")
        n_rows = self.shape[0]
        for place, decode in piece.tiles:
            rows, *rest = place.region
            region = (slice(rows.start + n_rows, rows.stop + n_rows), *rest)
            self._tiles.append((region, decode))
        self.shape = (n_rows + piece.shape[0], *self.shape[1:])

    def read_all(self, workers: Workers) -> np.ndarray:
        if len(self._tiles) == 1:
            with delaying_forks():
                values = self._tiles[0][1]().view(self.spec.dtype)
            return np.asfortranarray(values) if self.spec.fortran and values.ndim else values
        return self.gather([range(size) for size in self.shape], workers)

    def read(self, key: Any, workers: Workers) -> Any:
        picks, residual = split_key(key, self.shape)
        return self.gather(picks, workers)[residual]

    def gather(self, picks: Sequence[Picks], workers: Workers) -> np.ndarray:
        """The cells at every combination of those positions."""
        shape = tuple(map(len, picks))
        dtype = self.spec.dtype
        try:
            out = np.empty(shape, coded_dtype(dtype), "F" if self.spec.fortran else "C")
        except (MemoryError, ValueError):
            n_bytes = math.prod(shape) * dtype.itemsize
            raise LimitError(f"{n_bytes:,} bytes do not fit in memory; read slices through nnlpzip.open") from None
        jobs = list(self._jobs(picks, out))
        for _ in run_in_order(jobs, workers if len(jobs) > 1 else ONE_THREAD):
            pass
        return out.view(dtype)

    def _jobs(self, picks: Sequence[Picks], out: np.ndarray) -> Iterator[Job[None]]:
        for number in self._tiles_around(picks):
            region, decode = self._tiles[number]
            target = []
            for wanted, axis in zip(picks, region, strict=True):
                first = bisect.bisect_left(wanted, axis.start)  # type: ignore[arg-type]
                stop = bisect.bisect_left(wanted, axis.stop)  # type: ignore[arg-type]
                if first == stop:
                    break
                target.append(slice(first, stop))
            else:
                frame = self._frames.setdefault(number, CachedFrame(decode))
                copy = partial(self._copy, frame, region, picks, tuple(target), out)
                if frame.values is None:
                    yield Job(copy, math.prod(region_shape(region)))
                else:
                    copy()  # Now, before the frames that are still to be decoded push it out of the cache.

    def _tiles_around(self, picks: Sequence[Picks]) -> list[int]:
        """Those that meet the box around the positions. Small chunks make many, so they are tested together."""
        if not all(map(len, picks)):
            return []
        with delaying_forks():  # A cached property holds a lock.
            starts, stops = self._corners
        meets = (starts <= [wanted[-1] for wanted in picks]) & (stops > [wanted[0] for wanted in picks])
        return np.flatnonzero(meets.all(axis=1)).tolist()

    @cached_property
    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        starts = [[axis.start for axis in region] for region, _ in self._tiles]
        stops = [[axis.stop for axis in region] for region, _ in self._tiles]
        return np.array(starts), np.array(stops)

    def _copy(
        self, frame: CachedFrame, region: Region, picks: Sequence[Picks], target: Region, out: np.ndarray
    ) -> None:
        values = frame.read(keep=region_shape(target) != region_shape(region))
        for axis, (wanted, here, outer) in enumerate(zip(picks, target, region, strict=True)):
            inside = wanted[here]
            if isinstance(inside, range):
                in_frame = slice(inside.start - outer.start, inside.stop - outer.start, inside.step)
                values = values[(slice(None),) * axis + (in_frame,)]
            else:
                values = values.take(inside - outer.start, axis)
        cut(out, target)[...] = values


def _choices(arrays: list[ListedArray]) -> str:
    names = list(dict.fromkeys(name for array in arrays for name in array.all_names()))
    if not names:
        return "it holds no array"
    shown = ", ".join(map(repr, names[:MAX_NAMES_SHOWN]))
    if len(names) > MAX_NAMES_SHOWN:
        shown += f", and {len(names) - MAX_NAMES_SHOWN:,} more"
    return f"choose an array with nnlpzip.open(path, name=...): {shown}"


class ChosenArray:
    """The array that a user means, with its mask if it has one."""

    def __init__(self, arrays: list[ListedArray], name: str | None) -> None:
        self._mask: TiledArray | None = None
        self._fill_value: Any = None
        if len(arrays) == 1 and name is None:
            self.data = TiledArray(arrays)
            return
        names = list(dict.fromkeys(array.name for array in arrays))
        if name is None and arrays and all(array.member.format == Format.MASKED for array in arrays):
            if names != ["data", "mask", "fill_value"]:
                raise CorruptError("a masked array lacks one of its parts")
            self.data = TiledArray(arrays[0::3])
            self._mask = TiledArray(arrays[1::3])
            fill = TiledArray(arrays[2:3])
            mask_dtype = np.ma.make_mask_descr(self.data.spec.dtype)
            if (self._mask.shape, self._mask.spec.dtype) != (self.data.shape, mask_dtype) or fill.shape:
                raise CorruptError("a masked array's parts do not match")
            self._fill_value = fill.read_all(ONE_THREAD)
            return
        if name is None and len(names) == 1:
            name = names[0]
        chosen = [array for array in arrays if name is not None and array.is_called(name.lstrip("/"))]
        if not chosen:
            raise ArgumentError(_choices(arrays))
        self.data = TiledArray(chosen)

    def read(self, how: Callable[[TiledArray], Any]) -> Any:
        values = how(self.data)
        if self._mask is None:
            return values
        try:
            masked = np.ma.masked_array(values, how(self._mask), fill_value=self._fill_value)
        except (TypeError, ValueError):
            raise CorruptError("a masked array's fill value does not suit its type") from None
        return masked if isinstance(values, np.ndarray) else masked[()]


class LazyArray:
    """What `nnlpzip.open` returns for reading. Index it as a NumPy array; `np.asarray` decodes it all.

    It may be shared between threads, used after a fork, and pickled to other processes that see the same file.
    """

    def __init__(self, path: Path, name: str | None, workers: Workers, sidecar: SidecarChoice = None) -> None:
        self._workers = workers
        self._source = Source.open(path)
        try:
            attached = attach_sidecar(self._source, sidecar)
            self._source.as_path()
            self._chosen = ChosenArray(Catalog(self._source).arrays, name)
        except BaseException:
            self.close()
            raise
        self._arguments = path.absolute(), name, workers, pinned(attached, sidecar)
        self.shape: tuple[int, ...] = self._chosen.data.shape
        self.dtype: np.dtype = self._chosen.data.spec.dtype
        self.chunks: tuple[int, ...] = self._chosen.data.frame_shape
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.sample_rate: int | None = self._chosen.data.spec.sample_rate or None

    def __getitem__(self, key: Any) -> Any:
        return self._chosen.read(lambda array: array.read(key, self._workers))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a compressed array cannot be used without decoding a copy")
        return np.asarray(self._chosen.data.read_all(self._workers), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array with no dimensions")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<nnlpzip array {self.shape} {self.dtype} in {self._source.name!r}>"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return LazyArray, self._arguments

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_source"):
            self.close()

    def close(self) -> None:
        self._source.close()
