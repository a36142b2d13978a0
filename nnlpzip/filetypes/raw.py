"""Samples laid out as the user says, perhaps after a header that nnlpzip does not read."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.container.parts import ArraySpec, DecodedPart, Part
from nnlpzip.errors import ArgumentError, InputError, import_extra
from nnlpzip.filetypes.audio.pcm import recording_spec
from nnlpzip.filetypes.base import Outlet, RawLayout
from nnlpzip.filetypes.integers import n_values
from nnlpzip.filetypes.plain import array_at, row_bytes, value_bytes, write_array
from nnlpzip.system.streams import Sink, Source

_WIDTHS = {
    "f": (16, 32, 64),
    "i": (8, 16, 24, 32, 64),
    "u": (8, 16, 32, 64),
    "c": (64, 128),
    # As in SigMF, these give the bits of each part.
    "cf": (32, 64),
    "ci": (8, 16, 32),
    "cu": (8, 16, 32),
}
_SPELLINGS = {"float": "f", "int": "i", "s": "i", "uint": "u", "complex": "c"}
_SPELLINGS |= {"rf": "f", "ri": "i", "ru": "u", "cs": "ci", "sc": "ci", "fc": "cf"}  # SigMF, SoapySDR and UHD.
_WAV_SAMPLES = {("u", 1), ("i", 1), ("i", 2), ("i", 3), ("i", 4), ("f", 4), ("f", 8)}
_PAIRS = ("ci", "cu")  # NumPy has no complex integers, so I and Q are two channels.


def split_raw(source: Source, layout: RawLayout) -> Iterator[Part]:
    if layout.shape is not None and layout.channels is not None:
        raise ArgumentError("give --channels for a stream or --shape for an array, not both")
    n_channels = 1 if layout.channels is None else layout.channels
    if min(layout.shape or (n_channels,)) < 1:
        raise ArgumentError("--channels and the sizes in --shape must be 1 or more")
    if layout.header_bytes < 0:
        raise ArgumentError("--skip takes a number of bytes, 0 or more")
    spec, traits = stream_of(layout.type_name, n_channels, layout.sample_rate)
    if layout.shape is not None:
        spec, traits = replace(spec, shape=(*layout.shape, *spec.shape[1:])), ArrayTraits()
    if source.size is not None:
        spec = _fitted(spec, source.size, layout.header_bytes)
    yield from source.chunks(layout.header_bytes)
    _check_header(source.position, layout.header_bytes)
    yield array_at(source, spec, traits)
    if layout.shape is not None and source.peek(1):
        raise InputError(f"that shape and type take {_n_bytes(spec)} bytes, but it has more")
    yield from source.chunks()  # A pipe may break off in the middle of a row.


def restore_raw(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    for part in parts:
        if isinstance(part, bytes):
            sink.write(part)
            continue
        has_header = sink.position > 0
        if outlet.as_wav and not has_header:
            from nnlpzip.filetypes.audio import wav

            if wav.can_convert(part.spec) and (part.spec.dtype.kind, value_bytes(part.spec)) in _WAV_SAMPLES:
                wav.convert(part, sink)
                return
        write_array(part, sink)
        if part.excerpt is not None:
            if has_header:
                outlet.notes.append("its header is unchanged, and may still describe the whole recording")
            return  # A partial last row belongs to no excerpt.


def stream_of(type_name: str, n_channels: int, sample_rate: int) -> tuple[ArraySpec, ArrayTraits]:
    """A stream of unknown length."""
    traits = ArrayTraits(Kind.STREAM)
    if type_name.lower() in ("bf16", "bfloat16"):
        dtype = np.dtype(import_extra("ml_dtypes", "safetensors", "bfloat16").bfloat16)
        return replace(recording_spec("f", 2, "<", None, n_channels, sample_rate), dtype=dtype), traits
    kind, n_bytes, order = _parse_type(type_name)
    if kind == "cf":
        kind, n_bytes = "c", 2 * n_bytes
    elif kind in _PAIRS:
        traits = replace(traits, channel_names=("I", "Q") if n_channels == 1 else ())
        kind, n_channels = kind[1], 2 * n_channels
    return recording_spec(kind, n_bytes, order, None, n_channels, sample_rate), traits


def _parse_type(type_name: str) -> tuple[str, int, str]:
    """A key of `_WIDTHS`, the bytes that go with it, and the byte order."""
    if match := re.fullmatch(r"([a-z]+)([0-9]{1,3})(?:_?([lb]e))?", type_name.lower()):
        kind, n_bits = _SPELLINGS.get(match[1], match[1]), int(match[2])
        if n_bits in _WIDTHS.get(kind, ()):
            return kind, n_bits // 8, ">" if match[3] == "be" else "<"
    names = ", ".join(f"{kind}{n_bits}" for kind, widths in _WIDTHS.items() for n_bits in widths)
    raise ArgumentError(f"--raw must be one of {names} (add be for big-endian) or bf16, not {type_name!r}")


def _fitted(spec: ArraySpec, file_bytes: int, header_bytes: int) -> ArraySpec:
    """With its length, once it is sure that the array fills the file after the header."""
    _check_header(file_bytes, header_bytes)
    n_bytes = file_bytes - header_bytes
    after = " after the header" if header_bytes else ""
    if not spec.open_ended:
        if n_bytes != _n_bytes(spec):
            raise InputError(f"that shape and type take {_n_bytes(spec)} bytes, but it has {n_bytes}{after}")
        return spec
    n_rows, n_spare_bytes = divmod(n_bytes, row_bytes(spec))
    if n_spare_bytes:
        raise InputError(
            f"its {n_bytes} bytes{after} are not whole rows of {row_bytes(spec)}; check --raw, --channels and --skip"
        )
    return replace(spec, shape=(n_rows, *spec.shape[1:]))


def _check_header(n_bytes: int, header_bytes: int) -> None:
    if n_bytes < header_bytes:
        raise InputError(f"--skip is {header_bytes} bytes, but it has only {n_bytes}")


def _n_bytes(spec: ArraySpec) -> int:
    return n_values(spec) * value_bytes(spec)
