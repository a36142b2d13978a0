"""NumPy types on the wire: one byte for the usual ones, and JSON for the rest."""

import json
import re
from typing import Any

import numpy as np

from nnlpzip.arrays import is_bfloat16
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError, InputError, import_extra
from nnlpzip.limits import MAX_ITEM_BYTES, MAX_TYPE_BYTES, check_limit

_DESCRIBED, _BFLOAT16, _FIRST_CODE = 0, 1, 2
_WIDE = ("i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
_TYPES = [np.dtype(name) for name in ("?", "i1", "u1", *(order + name for order in "<>" for name in _WIDE))]
_CODES = {dtype: code for code, dtype in enumerate(_TYPES, _FIRST_CODE)}
_SIMPLE = re.compile(r"[<>|]([biufcSUV]\d{1,9}|[Mm]8(\[\d{0,9}[a-zA-Z]{1,2}\])?)")
_USER_DEFINED = 2  # Of `dtype.isbuiltin`.


def write_dtype(writer: Writer, dtype: np.dtype) -> None:
    if code := _CODES.get(dtype):
        writer.append(code)
    elif is_bfloat16(dtype) and dtype.isnative:
        writer.append(_BFLOAT16)
    else:
        check_limit("the size of one value in bytes", dtype.itemsize, MAX_ITEM_BYTES)
        text = json.dumps(_describe(dtype), separators=(",", ":")).encode()
        check_limit("the size of the type's description in bytes", len(text), MAX_TYPE_BYTES)
        writer.append(_DESCRIBED)
        writer.sized(text)


def read_dtype(reader: Reader) -> np.dtype:
    code = reader.varint(_FIRST_CODE + len(_TYPES) - 1)
    if code >= _FIRST_CODE:
        return _TYPES[code - _FIRST_CODE]
    if code == _BFLOAT16:
        return np.dtype(import_extra("ml_dtypes", "safetensors", "bfloat16").bfloat16)
    text = bytes(reader.take(reader.varint(MAX_TYPE_BYTES)))
    try:
        dtype = _build(json.loads(text))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise CorruptError("its type is not one that nnlpzip writes") from None
    if dtype.subdtype or not 0 <= dtype.itemsize <= MAX_ITEM_BYTES:
        raise CorruptError("its type is not one that nnlpzip writes")
    return dtype


def opaque(values: np.ndarray) -> np.ndarray:
    """A view in the type that the frame coders get."""
    return values if values.dtype.names is None else values.view(coded_dtype(values.dtype))


def coded_dtype(dtype: np.dtype) -> np.dtype:
    """Structures are coded as plain bytes, because NumPy leaves their padding out when it copies them."""
    return dtype if dtype.names is None else np.dtype((np.void, dtype.itemsize))


def _describe(dtype: np.dtype) -> Any:
    if dtype.hasobject:
        raise InputError("arrays of Python objects are not supported; convert to numbers or fixed-width strings")
    if dtype.subdtype:
        return [_describe(dtype.subdtype[0]), dtype.subdtype[1]]
    if dtype.names is not None and dtype.fields is not None:
        layouts = (dtype.fields[name] for name in dtype.names)
        fields = [[name, _describe(base), *rest] for name, (base, *rest) in zip(dtype.names, layouts, strict=True)]
        return {"fields": fields, "itemsize": dtype.itemsize}
    if dtype.isbuiltin == _USER_DEFINED or is_bfloat16(dtype) or not _SIMPLE.fullmatch(dtype.str):
        raise InputError(f"the type {dtype} is not supported; view it as unsigned integers to store it exactly")
    return dtype.str


def _build(description: Any) -> np.dtype:
    if isinstance(description, list):
        base, shape = description
        return np.dtype((_build(base), tuple(shape)))
    if isinstance(description, dict):
        fields = [
            (name, _build(base), offset, *(title or [None])) for name, base, offset, *title in description["fields"]
        ]
        columns = {
            key: [field[i] for field in fields] for i, key in enumerate(("names", "formats", "offsets", "titles"))
        }
        return np.dtype({**columns, "itemsize": description["itemsize"]})  # type: ignore[call-overload,no-any-return]
    if not _SIMPLE.fullmatch(description):
        raise ValueError(description)
    return np.dtype(description)
