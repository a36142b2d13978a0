"""Vector operations on quads: four bytes in each int32 lane, the first one lowest.

LLVM does not find x86's instructions for these by itself. Each has a plain form too, with the same result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
from llvmlite import ir
from numba.core import types

from nnlpzip.kernels.lowering import I8, I16, I32, LANES, Call, common_type, primitive, register_primitives

_NARROW = 8  # The lanes in a register of 256 bits.
_WIDE = 16  # Those in one of 512.


def _in_registers(call: Call, width: int, emit: Callable[..., Any]) -> Any:
    """Apply `emit` to `width` lanes of the arguments at a time."""
    vectors = [call.vector(position, types.int32) for position in range(len(call.args))]
    parts = [
        emit(*(call.shuffle(vector, vector, range(first, first + width)) for vector in vectors))
        for first in range(0, LANES, width)
    ]
    return call.joined(parts)


def _register_types(width: int) -> tuple[Any, Any, Any]:
    """A register of `width` lanes as 32-bit words, as 16-bit halves and as single bytes."""
    return ir.VectorType(I32, width), ir.VectorType(I16, 2 * width), ir.VectorType(I8, 4 * width)


def _pair_products(call: Call, quads: Any, weights: Any) -> Any:
    """In each 16-bit half, the sum of its two bytes' products."""
    builder = call.builder
    _, halves, singles = _register_types(_NARROW)
    if call.x86.avx2:
        factors = builder.bitcast(quads, singles), builder.bitcast(weights, singles)
        return call.llvm("llvm.x86.avx2.pmadd.ub.sw", halves, *factors)
    eight = halves([8] * halves.count)
    quads = builder.bitcast(quads, halves)
    weights = builder.bitcast(weights, halves)
    low_bytes = builder.and_(quads, halves([255] * halves.count))
    low_weights = builder.ashr(builder.shl(weights, eight), eight)
    lows = builder.mul(low_bytes, low_weights)
    highs = builder.mul(builder.lshr(quads, eight), builder.ashr(weights, eight))
    return builder.add(lows, highs)


def _add_to_words(call: Call, sums: Any, quads: Any, weights: Any) -> Any:
    builder = call.builder
    words, halves, _ = _register_types(_NARROW)
    pairs = _pair_products(call, quads, weights)
    if call.x86.avx2:
        return builder.add(sums, call.llvm("llvm.x86.avx2.pmadd.wd", words, pairs, halves([1] * halves.count)))
    sixteen = words([16] * words.count)
    pairs = builder.bitcast(pairs, words)
    sums = builder.add(sums, builder.ashr(pairs, sixteen))
    return builder.add(sums, builder.ashr(builder.shl(pairs, sixteen), sixteen))


def _add_to_halves(call: Call, sums: Any, quads: Any, weights: Any) -> Any:
    builder = call.builder
    words, halves, _ = _register_types(_NARROW)
    return builder.bitcast(builder.add(builder.bitcast(sums, halves), _pair_products(call, quads, weights)), words)


@primitive(common_type)
def add_products(call: Call) -> Any:
    """add_products(sums, quads, weights): unsigned bytes times signed ones, which must lie from -64 to 64."""
    if call.x86.byte_sums:
        width = _WIDE if call.x86.avx512 else _NARROW
        name = f"llvm.x86.avx512.vpdpbusd.{32 * width}"
        return _in_registers(call, width, partial(call.llvm, name, ir.VectorType(I32, width)))
    return _in_registers(call, _NARROW, partial(_add_to_words, call))


@primitive(common_type)
def add_half_products(call: Call) -> Any:
    """As `add_products`, and twice as fast, but each half of a sum takes its own two products, and wraps."""
    return _in_registers(call, _NARROW, partial(_add_to_halves, call))


def _pack_x86(call: Call, width: int, a: Any, b: Any, c: Any, d: Any) -> Any:
    words, halves, singles = _register_types(width)
    name = "llvm.x86.avx512.{}.512" if width == _WIDE else "llvm.x86.avx2.{}"
    low = call.llvm(name.format("packssdw"), halves, a, b)
    high = call.llvm(name.format("packssdw"), halves, c, d)
    packed = call.llvm(name.format("packuswb"), singles, low, high)
    # Each 16 bytes now hold four of a, four of b, and so on. Transpose those squares.
    order = [item & ~15 | (item & 3) << 2 | item >> 2 & 3 for item in range(singles.count)]
    return call.builder.bitcast(call.shuffle(packed, packed, order), words)


def _pack_plain(call: Call, *parts: Any) -> Any:
    words = ir.VectorType(I32, _NARROW)
    packed = words(None)
    for index, part in enumerate(parts):
        part = call.llvm("llvm.smax.v8i32", words, part, words(None))
        part = call.llvm("llvm.smin.v8i32", words, part, words([255] * _NARROW))
        packed = call.builder.or_(packed, call.builder.shl(part, words([8 * index] * _NARROW)))
    return packed


@primitive(common_type)
def pack_quads(call: Call) -> Any:
    """pack_quads(a, b, c, d): each is clipped to 0 and 255."""
    if not call.x86.avx2:
        return _in_registers(call, _NARROW, partial(_pack_plain, call))
    width = _WIDE if call.x86.avx512 else _NARROW
    return _in_registers(call, width, partial(_pack_x86, call, width))


register_primitives()
