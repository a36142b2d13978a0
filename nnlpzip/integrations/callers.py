"""Finds out which array a codec is being set up for.

Zarr has no way to tell a codec which filters come before it, nor in format 2 the fill value. They can be seen in the
variables of Zarr's calls that lead here. Under a Zarr that is arranged otherwise nothing is found, and nothing fails.
"""

import inspect
from collections.abc import Iterable, Iterator
from itertools import takewhile
from types import FrameType
from typing import Any, NamedTuple

CREATING_FUNCTIONS = ("init_array", "_create")


class Format2Array(NamedTuple):
    filters: list[str]  # The names of those before the codec.
    fill_value: object


def is_creating_array() -> bool:
    return any(call.f_code.co_name in CREATING_FUNCTIONS for call in _zarr_calls())


def format_3_filters(codec: object) -> list[str]:
    """The names of the filters before this codec, inside its shard and outside."""
    names: list[str] = []
    for call in _zarr_calls():
        for variable in call.f_locals.values():
            if isinstance(variable, tuple):
                names += [earlier.to_dict()["name"] for earlier in _codecs_before(codec, variable) or ()]
    return list(dict.fromkeys(names))


def format_2_array(codec_id: str) -> Format2Array | None:
    """The array whose metadata is being read or written."""
    for call in _zarr_calls():
        metadata = call.f_locals.get("self")
        if type(metadata).__name__ == "ArrayV2Metadata":
            fields = call.f_locals if call.f_code.co_name == "__init__" else vars(metadata)
            names = map(_codec_id, fields.get("filters") or ())
            return Format2Array(list(takewhile(lambda name: name != codec_id, names)), fields.get("fill_value"))
    return None


def _zarr_calls() -> Iterator[FrameType]:
    call = inspect.currentframe()
    while call is not None:
        if call.f_globals.get("__name__", "").startswith("zarr."):
            yield call
        call = call.f_back


def _codecs_before(codec: object, chain: Iterable[Any]) -> list[Any] | None:
    """None if the codec is not in the chain, or the chain is not one of codecs."""
    before: list[Any] = []
    for member in chain:
        if member is codec:
            return before
        if not hasattr(member, "resolve_metadata"):
            return None
        inside = _codecs_before(codec, getattr(member, "codecs", ()))
        if inside is not None:
            return before + inside
        before.append(member)
    return None


def _codec_id(codec: Any) -> str:
    """Of a numcodecs codec or its configuration."""
    return str(codec.get("id") if isinstance(codec, dict) else getattr(codec, "codec_id", codec))
