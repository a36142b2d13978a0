"""The interface for arrays: `compress`, `decompress`, `open` and `load`.

Whatever leads to the encoder is imported where it is used, so that decoding loads none of it.
"""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.catalog import arrays_in_memory
from nnlpzip.container.parts import ArraySource
from nnlpzip.container.sidecar import SidecarChoice, attach_sidecar, sidecar_path
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.limits import MAX_MODEL_BYTES, check_limit
from nnlpzip.pipeline.lazy import ChosenArray, LazyArray
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.settings import ChannelTarget, Device, Effort, Metric, Settings, Target
from nnlpzip.system.forks import delaying_forks
from nnlpzip.system.parallel import Workers
from nnlpzip.system.streams import Sink, Source

if TYPE_CHECKING:
    from nnlpzip.archive.mapping import Framework, LazyMapping
    from nnlpzip.pipeline.appender import ArrayWriter

Model = bytes | str | os.PathLike[str]
Channels = Mapping[Any, Mapping[str, float]]  # From a number, or a text such as "0-3,7", to the keywords of a target.
CorrectionPath = bool | str | os.PathLike[str] | None
Chunks = int | Sequence[int | None]
WORKING_VALUES = 1 << 26  # Unless the user names a number of threads, at most this many are being coded at once.


class Options(TypedDict, total=False):
    """The keywords of `compress`."""

    snr: float | None
    psnr: float | None
    rmse: float | None
    max_error: float | None
    rel_error: float | None
    bits: float | None
    lossless: bool
    channels: Channels | None
    time_axis: int | None
    chunks: Chunks | None
    effort: Effort
    device: Device
    model: Model | None
    code: str | None
    lift: int
    bottleneck: str | None
    verify: bool


@overload
def compress(
    array: ArrayLike, *, correction: Literal[False] = False, threads: int | None = None, **options: Unpack[Options]
) -> bytes: ...
@overload
def compress(
    array: ArrayLike, *, correction: Literal[True], threads: int | None = None, **options: Unpack[Options]
) -> tuple[bytes, bytes]: ...
def compress(
    array: ArrayLike,
    *,
    snr: float | None = None,
    psnr: float | None = None,
    rmse: float | None = None,
    max_error: float | None = None,
    rel_error: float | None = None,
    bits: float | None = None,
    lossless: bool = False,
    channels: Channels | None = None,
    time_axis: int | None = None,
    chunks: Chunks | None = None,
    effort: Effort = "default",
    threads: int | None = None,
    device: Device = "auto",
    model: Model | None = None,
    code: str | None = None,
    lift: int = 5,
    bottleneck: str | None = None,
    verify: bool = False,
    correction: bool = False,
) -> bytes | tuple[bytes, bytes]:
    """Compress an array of any shape, layout and type but `object`. The array is not changed.

    Name one target at most. Each is measured on the decoded values, and NaN, infinities and fill values are always
    exact. With none named, `snr` is 50, and integers, timestamps and the like are kept exact as well.

    Args:
        array: Streams are (time,) or (time, channel). A masked array keeps its mask. A torch tensor will do.
        snr: The error lies this many dB below the data's standard deviation.
        psnr: The error lies this many dB below the data's range.
        rmse: The root-mean-square error is at most this.
        max_error: No value is off by more than this.
        rel_error: No value is off by more than this share of itself, so zeros and signs are exact. It may go with
            `max_error`, and the larger of the two allowances then applies, as in `math.isclose`.
        bits: The result holds at most this many bits per value.
        lossless: Every bit comes back.
        channels: Other targets for some channels of a 2-D array: `{96: {"lossless": True}, "0-3": {"snr": 70}}`.
        time_axis: The axis that is time, along which the promises for streams then hold. -1 is the last.
        chunks: The shape of the frames, which are what a slice decodes. -1 or None is a whole axis.
        effort: "fast", "default" or "best".
        threads: None or 0 for all cores. The result does not depend on it.
        device: "auto", "cpu" or "cuda".
        model: A file from `nnlpzip train`, or its contents. It travels in the result.
        code: "ar3a", "ar4ja" or "ara" selects NN-LP-LDPC as published, at the fixed rate `bits`.
        lift: The lifting factor of `code`.
        bottleneck: Layer sizes such as "10-3-3-10", or "auto", select the bottleneck autoencoder.
        verify: Decode the result, and check the promise against the array.
        correction: Return a pair: the same result, and a correction with which `decompress` gives every bit back.

    Raises:
        ArgumentError: The options conflict, or `bits` leaves no room for the header.
        InputError: The array holds Python objects.
        LimitError: The array is past a limit of docs/limits.md.
        VerifyError: With `verify`, the check failed.
    """
    target = Target.from_keywords(
        snr=snr, psnr=psnr, rmse=rmse, max_error=max_error, rel_error=rel_error, bits=bits, lossless=lossless
    )
    settings = make_settings(
        target,
        model,
        channels,
        time_axis=time_axis,
        chunks=chunks,
        effort=effort,
        device=device,
        code=code,
        lift=lift,
        bottleneck=bottleneck,
    )
    if not isinstance(correction, bool | np.bool_):
        raise ArgumentError(f"correction must be True or False, not {correction!r}; nnlpzip.open writes to a path")
    sidecar = io.BytesIO() if correction else None
    blob = compress_with(array, settings, threads, verify=verify, sidecar=sidecar)
    return blob if sidecar is None else (blob, sidecar.getvalue())


def compress_with(
    array: ArrayLike,
    settings: Settings,
    threads: int | None = None,
    traits: ArrayTraits | None = None,
    *,
    verify: bool = False,
    sidecar: io.BytesIO | None = None,
) -> bytes:
    """`compress` for integrations, which need settings and traits that it does not offer."""
    with delaying_forks():
        from nnlpzip.pipeline import in_memory

    parts = in_memory.split(array, settings.target, traits)
    workers = Workers.choose(threads, WORKING_VALUES)
    blob = in_memory.compress_parts(parts, settings, workers, None if sidecar is None else Sink(sidecar))
    if verify:
        _verify(parts, blob, False if sidecar is None else sidecar.getvalue(), workers)
    return blob


def _verify(originals: list[ArraySource], compressed: bytes | Path, sidecar: SidecarChoice, workers: Workers) -> None:
    from nnlpzip.checks.verify import verify_arrays

    verify_arrays(originals, compressed, workers, sidecar)


def decompress(
    blob: bytes | bytearray | memoryview,
    threads: int | None = None,
    *,
    correction: bytes | bytearray | memoryview | None = None,
) -> np.ndarray:
    """Rebuild the array that `compress` was given, with the same shape, type, byte order and memory order.

    The contents of an .nlz file that holds one array will do too. Joined streams are joined along the first axis.
    With the `correction` that `compress` gave, or the contents of an .nlzc file, every bit comes back.

    Raises:
        CorruptError: The data is damaged or cut short, or the correction was made for other data. The message names
            the record, and says if it is a frame.
        LimitError: The array does not fit in memory; `open` reads it in slices.
    """
    workers = Workers.choose(threads, WORKING_VALUES)
    if isinstance(blob, tuple) or not isinstance(correction, bytes | bytearray | memoryview | None):
        raise ArgumentError("decompress takes the bytes of a pair as decompress(blob, correction=correction)")
    if isinstance(blob, str | os.PathLike):
        raise ArgumentError("decompress takes the compressed bytes; nnlpzip.open takes a path")
    source = Source(io.BytesIO(blob))
    attach_sidecar(source, correction)
    chosen = ChosenArray(arrays_in_memory(source), None)
    values: np.ndarray = chosen.read(lambda array: array.read_all(workers))
    return values


@overload
def open(
    path: str | os.PathLike[str],
    mode: Literal["r"] = "r",
    *,
    name: str | None = None,
    threads: int | None = None,
    correction: CorrectionPath = None,
) -> LazyArray: ...
@overload
def open(
    path: str | os.PathLike[str],
    mode: Literal["w", "x"],
    *,
    threads: int | None = None,
    correction: CorrectionPath = None,
    **options: Unpack[Options],
) -> "ArrayWriter": ...
def open(
    path: str | os.PathLike[str],
    mode: str = "r",
    *,
    name: str | None = None,
    threads: int | None = None,
    correction: CorrectionPath = None,
    **options: Any,
) -> "LazyArray | ArrayWriter":
    """Open an .nlz file as a lazy array, or as a writer that appends blocks along the first axis.

    Args:
        mode: "r" reads. "w" writes, and replaces an existing file only once it is closed. "x" refuses to replace
            one.
        name: Which array to read, if there are several: its name, after its member's path in an archive.
        threads: None or 0 for all cores.
        correction: The path of a correction file, True for FILE.nlzc, or False for none. By default that file is
            read if it is there, and is not written.
        options: For writing, the keywords of `compress`.
    """
    workers = Workers.choose(threads, WORKING_VALUES)
    if mode == "r":
        if options:
            raise ArgumentError(f"{', '.join(options)} can only be given for writing")
        return LazyArray(Path(path), name, workers, correction)
    if name is not None:
        raise ArgumentError("name is for reading")
    if mode not in ("w", "x"):
        raise ArgumentError(f"mode must be r, w or x, not {mode!r}")
    if correction is True:
        correction = sidecar_path(Path(path).resolve())
    sidecar = Path(correction) if correction else None
    return _open_writer(Path(path), sidecar, workers, options, overwrite=mode == "w")


def load(
    path: str | os.PathLike[str],
    *,
    member: str | None = None,
    framework: "Framework" = "numpy",
    threads: int | None = None,
    correction: CorrectionPath = None,
) -> "LazyMapping":
    """A mapping from the name of each array in an .nlz file to its values, which are decoded when they are asked for.

    Args:
        member: In an archive, a file, a folder or a pattern. Only the arrays of those files are given, by their own
            names, as a checkpoint in shards needs.
        framework: "numpy" gives arrays. "torch" gives tensors, so that `load_state_dict` takes the mapping.
        threads: None or 0 for all cores.
        correction: As for `open`.
    """
    from nnlpzip.archive.mapping import LazyMapping
    from nnlpzip.pipeline.shared_file import SharedFile

    workers = Workers.choose(threads, WORKING_VALUES)
    pattern = None if member is None else os.fspath(member)
    return LazyMapping(SharedFile.open(Path(path), correction), framework, workers, pattern)


def _open_writer(
    path: Path, sidecar: Path | None, workers: Workers, options: dict[str, Any], *, overwrite: bool
) -> "ArrayWriter":
    from nnlpzip.pipeline.appender import ArrayWriter

    if unknown := options.keys() - Options.__optional_keys__:
        raise ArgumentError(f"unknown option: {', '.join(sorted(unknown))}")
    target = Target.from_keywords(**{key: options.pop(key) for key in get_args(Metric) if key in options})
    verify = partial(_verify, workers=workers) if options.pop("verify", False) else None
    recipe = Recipe(make_settings(target, **options), workers=workers)
    return ArrayWriter(path, recipe, overwrite=overwrite, verify=verify, sidecar=sidecar)


def make_settings(
    target: Target,
    model: Model | None = None,
    channels: Channels | None = None,
    chunks: Chunks | None = None,
    **options: Any,
) -> Settings:
    """Settings from the other keywords of `compress`. What cannot work is refused now, before any input is read."""
    from nnlpzip.pipeline.coders import check_settings
    from nnlpzip.pipeline.tiling import read_chunks

    if channels is not None:
        target = replace(target, channels=_channel_targets(channels))
    settings = Settings(
        target, model=read_model(model), chunks=None if chunks is None else read_chunks(chunks), **options
    )
    try:
        check_settings(settings)
    except CorruptError as error:
        raise ArgumentError(str(error) if isinstance(model, bytes) else f"{model}: {error}") from None
    return settings


def _channel_targets(channels: Channels) -> tuple[ChannelTarget, ...]:
    usage = 'channels maps channels to targets, as in {96: {"lossless": True}, "0-3": {"snr": 70}}'
    if not isinstance(channels, Mapping):
        raise ArgumentError(usage)
    choices = []
    for key, keywords in channels.items():
        if not isinstance(keywords, Mapping) or not keywords.keys() <= set(get_args(Metric)):
            raise ArgumentError(f"{usage}; not to {keywords!r}")
        target = Target.from_keywords(**keywords)  # type: ignore[arg-type]
        choice = ChannelTarget(str(key), replace(target, by_name=True))
        if not target.named or choice.runs() is None:
            raise ArgumentError(f"{usage}; not {key!r} to {keywords!r}")
        choices.append(choice)
    return tuple(choices)


def read_model(model: Model | None) -> bytes | None:
    if model is None or isinstance(model, bytes):
        return model
    with Path(model).open("rb") as file:
        contents = file.read(MAX_MODEL_BYTES + 1)
    check_limit(f"the size in bytes of the model {os.fspath(model)}", len(contents), MAX_MODEL_BYTES)
    return contents
