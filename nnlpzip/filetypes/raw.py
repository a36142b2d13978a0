"""Headerless samples, laid out as the user says."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.container.parts import ArraySpec, Part
from nnlpzip.errors import ArgumentError, InputError, import_extra
from nnlpzip.filetypes.audio.pcm import recording_spec
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.filetypes.plain import array_at, row_bytes, value_bytes
from nnlpzip.system.streams import Source

_WIDTHS = {"f": (16, 32, 64), "i": (8, 16, 24, 32, 64), "u": (8, 16, 32, 64), "c": (64, 128)}
_SPELLINGS = {"float": "f", "int": "i", "s": "i", "uint": "u", "complex": "c"}


def split_raw(source: Source, layout: RawLayout) -> Iterator[Part]:
    if layout.shape is not None and layout.channels is not None:
        raise ArgumentError("give --channels for a stream or --shape for an array, not both")
    n_channels = 1 if layout.channels is None else layout.channels
    if min(layout.shape or (n_channels,)) < 1:
        raise ArgumentError("--channels and the sizes in --shape must be 1 or more")
    spec = _stream_spec(layout.type_name, n_channels)
    if layout.shape is None:
        yield from _split_stream(source, spec)
        return
    n_bytes = math.prod(layout.shape) * value_bytes(spec)
    if source.size not in (None, n_bytes):
        raise InputError(f"that shape and type take {n_bytes} bytes, but it has {source.size}")
    yield array_at(source, replace(spec, shape=layout.shape), ArrayTraits())
    if source.peek(1):
        raise InputError(f"that shape and type take {n_bytes} bytes, but it has more")


def _split_stream(source: Source, spec: ArraySpec) -> Iterator[Part]:
    if source.size is not None:
        n_rows, n_spare_bytes = divmod(source.size, row_bytes(spec))
        if n_spare_bytes:
            raise InputError(
                f"its {source.size} bytes are not whole rows of {row_bytes(spec)}; check --raw and --channels"
            )
        spec = replace(spec, shape=(n_rows, *spec.shape[1:]))
    yield array_at(source, spec, ArrayTraits(Kind.STREAM))
    yield from source.chunks()  # A pipe may break off in the middle of a row.


def _stream_spec(type_name: str, n_channels: int) -> ArraySpec:
    if type_name.lower() in ("bf16", "bfloat16"):
        dtype = np.dtype(import_extra("ml_dtypes", "safetensors", "bfloat16").bfloat16)
        return replace(recording_spec("f", 2, "<", None, n_channels, 0), dtype=dtype)
    if match := re.fullmatch(r"([a-z]+)([0-9]{1,3})([lb]e)?", type_name.lower()):
        kind, n_bits = _SPELLINGS.get(match[1], match[1]), int(match[2])
        if n_bits in _WIDTHS.get(kind, ()):
            return recording_spec(kind, n_bits // 8, ">" if match[3] == "be" else "<", None, n_channels, 0)
    names = ", ".join(f"{kind}{n_bits}" for kind, widths in _WIDTHS.items() for n_bits in widths)
    raise ArgumentError(f"--raw must be one of {names} (add be for big-endian) or bf16, not {type_name!r}")
