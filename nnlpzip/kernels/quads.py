"""Vector operations on quads: four bytes in each int32 lane, the first one lowest.

LLVM does not find x86's instructions for these by itself. Each has a plain form too, with the same result.
"""

from collections.abc import Callable
from typing import Any

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
from llvmlite import ir
from numba.core import types

from nnlpzip.kernels.lowering import I8, I16, I32, LANES, Call, common_type, primitive, register_primitives


def _in_registers(call: Call, width: int, emit: Callable[..., Any]) -> Any:
    """Apply `emit` to `width` lanes of the arguments at a time."""
    vectors = [call.vector(position, types.int32) for position in range(len(call.args))]
    parts = [
        emit(*(call.shuffle(vector, vector, range(first, first + width)) for vector in vectors))
        for first in range(0, LANES, width)
    ]
    while len(parts) > 1:
        parts = [call.shuffle(a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@primitive(common_type)
def add_products(call: Call) -> Any:
    """add_products(sums, quads, weights): unsigned bytes times signed ones, which must lie from -64 to 64."""
    builder, width = call.builder, 16 if call.x86.avx512 and call.x86.byte_sums else 8
    words, halves, singles = (ir.VectorType(item, width * 32 // item.width) for item in (I32, I16, I8))

    def emit(sums: Any, quads: Any, weights: Any) -> Any:
        if call.x86.byte_sums:
            return call.llvm(f"llvm.x86.avx512.vpdpbusd.{32 * width}", words, sums, quads, weights)
        if call.x86.avx2:
            factors = builder.bitcast(quads, singles), builder.bitcast(weights, singles)
            pairs = call.llvm("llvm.x86.avx2.pmadd.ub.sw", halves, *factors)
            return builder.add(sums, call.llvm("llvm.x86.avx2.pmadd.wd", words, pairs, halves([1] * halves.count)))
        quads, weights, eight = builder.bitcast(quads, halves), builder.bitcast(weights, halves), halves([8] * 16)
        lows = builder.mul(builder.and_(quads, halves([255] * 16)), builder.ashr(builder.shl(weights, eight), eight))
        pairs = builder.add(lows, builder.mul(builder.lshr(quads, eight), builder.ashr(weights, eight)))
        pairs, sixteen = builder.bitcast(pairs, words), words([16] * width)
        return builder.add(
            builder.add(sums, builder.ashr(pairs, sixteen)), builder.ashr(builder.shl(pairs, sixteen), sixteen)
        )

    return _in_registers(call, width, emit)


@primitive(common_type)
def pack_quads(call: Call) -> Any:
    """pack_quads(a, b, c, d): each is clipped to 0 and 255."""
    builder, width = call.builder, 16 if call.x86.avx512 else 8
    words, halves, singles = (ir.VectorType(item, width * 32 // item.width) for item in (I32, I16, I8))

    def emit(*parts: Any) -> Any:
        if call.x86.avx2:
            name = "llvm.x86.avx512.{}.512" if width == 16 else "llvm.x86.avx2.{}"
            low, high = (call.llvm(name.format("packssdw"), halves, *pair) for pair in (parts[:2], parts[2:]))
            packed = call.llvm(name.format("packuswb"), singles, low, high)
            order = [item & ~15 | (item & 3) << 2 | item >> 2 & 3 for item in range(singles.count)]
            return builder.bitcast(call.shuffle(packed, packed, order), words)
        packed = words(None)
        for index, part in enumerate(parts):
            part = call.llvm("llvm.smax.v8i32", words, part, words(None))
            part = call.llvm("llvm.smin.v8i32", words, part, words([255] * width))
            packed = builder.or_(packed, builder.shl(part, words([8 * index] * width)))
        return packed

    return _in_registers(call, width, emit)


register_primitives()
