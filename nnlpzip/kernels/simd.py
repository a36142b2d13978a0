"""Vectors of 32 lanes for numba kernels. LLVM lowers them for any CPU, and every CPU gives the same result.

The usual operators work between two vectors of one type, or a vector and a number. Integers are signed and wrap;
a comparison gives a vector of booleans. With NUMBA_BOUNDSCHECK=1, loads and stores are checked too.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from nnlpzip.arrays import LOOK_UP_SIZE
from nnlpzip.kernels.jit import inlined
from nnlpzip.kernels.lowering import (
    I16,
    I32,
    I64,
    LANES,
    Call,
    VectorType,
    common_type,
    comparison,
    operands,
    primitive,
    register_primitives,
    suffix,
)

Vector: TypeAlias = Any  # For annotations. A kernel sees a `VectorType`.
LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
_CACHE_LINE_BITS = 512
_RUN_ITEMS = 4


@primitive(lambda array, index: VectorType(array.dtype))
def load(call: Call) -> Any:
    """load(array, index): the 32 items from `index` on."""
    vector_type = call.context.get_value_type(call.result)
    return call.builder.load(call.builder.bitcast(call.address(call.integer(1)), vector_type.as_pointer()), align=1)


@primitive(lambda array, index, vector: types.none if vector == VectorType(array.dtype) else None)
def store(call: Call) -> None:
    """store(array, index, vector)"""
    address = call.builder.bitcast(call.address(call.integer(1)), call.args[2].type.as_pointer())
    call.builder.store(call.args[2], address, align=1)


@primitive(lambda array, index, count: VectorType(array.dtype))
def load_first(call: Call) -> Any:
    """load_first(array, index, count): as `load`, but lanes from `count` on are zero and touch no memory."""
    count = call.clipped_count(2)
    vector_type = call.context.get_value_type(call.result)
    arguments = call.address(call.integer(1), count), I32(1), call.first_lanes(count), vector_type(None)
    return call.llvm(f"llvm.masked.load.{suffix(vector_type)}.p0", vector_type, *arguments)


@primitive(lambda array, index, vector, count: types.none if vector == VectorType(array.dtype) else None)
def store_first(call: Call) -> None:
    """store_first(array, index, vector, count): store the first `count` lanes."""
    count = call.clipped_count(3)
    vector = call.args[2]
    arguments = vector, call.address(call.integer(1), count), I32(1), call.first_lanes(count)
    call.llvm(f"llvm.masked.store.{suffix(vector.type)}.p0", ir.VoidType(), *arguments)


@primitive(lambda array, index, offsets, first: VectorType(array.dtype))
def load_runs(call: Call) -> Any:
    """load_runs(array, index, offsets, first): four items from `index` plus each of 8 offsets, from `first` on."""
    builder = call.builder
    offsets = call.context.make_array(call.types[2])(call.context, builder, call.args[2]).data
    run_type = ir.VectorType(call.context.get_value_type(call.result.dtype), _RUN_ITEMS)
    runs = []
    for run in range(LANES // _RUN_ITEMS):
        offset = builder.load(builder.gep(offsets, [builder.add(call.integer(3), I64(run))]))
        address = call.address(builder.add(call.integer(1), offset), I64(_RUN_ITEMS))
        runs.append(builder.load(builder.bitcast(address, run_type.as_pointer()), align=1))
    return call.joined(runs)


@primitive(lambda array, index: types.none)
def prefetch(call: Call) -> None:
    """prefetch(array, index): start to fetch the 32 items from `index` on, which need not exist."""
    data = call.context.make_array(call.types[0])(call.context, call.builder, call.args[0]).data
    for first in range(0, LANES, _CACHE_LINE_BITS // call.types[0].dtype.bitwidth):
        address = call.builder.gep(data, [call.builder.add(call.integer(1), I64(first))])
        call.llvm("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))  # Read, second cache, data.


def _word_at(call: Call, index: Any) -> Any:
    address = call.address(call.builder.zext(index, I64), I64(32 // call.types[0].dtype.bitwidth))
    return call.builder.load(call.builder.bitcast(address, I32.as_pointer()), align=1)


@primitive(lambda array, index: types.int32)
def word_at(call: Call) -> Any:
    """word_at(array, index): the four bytes from that item on, the first one lowest."""
    return _word_at(call, call.integer(1))


@primitive(lambda array, indices: VectorType(types.int32))
def gather_words(call: Call) -> Any:
    """gather_words(array, indices): `word_at` for each."""
    words = ir.VectorType(I32, LANES)(ir.Undefined)
    for lane in map(I32, range(LANES)):
        word = _word_at(call, call.builder.extract_element(call.args[1], lane))
        words = call.builder.insert_element(words, word, lane)
    return words


@primitive(lambda table, indices: indices if indices == VectorType(table.dtype) else None)
def look_up(call: Call) -> Any:
    """look_up(table, indices): int16 from a table of 256, which is quicker than a gather."""
    builder = call.builder
    indices = call.args[1]
    if not call.x86.avx512:
        found = indices
        for lane in map(I32, range(LANES)):
            address = call.address(builder.zext(builder.extract_element(indices, lane), I64), I64(1))
            found = builder.insert_element(found, builder.load(address), lane)
        return found
    parts = [builder.bitcast(call.address(I64(at)), indices.type.as_pointer()) for at in range(0, LOOK_UP_SIZE, LANES)]
    found = None
    for first in range(0, len(parts), 2):
        low, high = (builder.load(part, align=1) for part in parts[first : first + 2])
        items = call.llvm("llvm.x86.avx512.vpermi2var.hi.512", indices.type, low, indices, high)
        within = builder.icmp_signed(">=", indices, call.broadcast(I16(first * LANES)))
        found = items if found is None else builder.select(within, items, found)
    return found


@primitive(lambda value, dtype: VectorType(dtype.dtype))
def splat(call: Call) -> Any:
    """splat(number, dtype): that number in every lane."""
    return call.vector(0, call.result.dtype)


def _conversion(source: Any, target: Any) -> str:
    """LLVM's instruction from one type of number to another. Booleans have neither a width nor a sign."""
    from_float = isinstance(source, types.Float)
    to_float = isinstance(target, types.Float)
    signed = getattr(source, "signed", False)
    narrows = getattr(source, "bitwidth", 1) > target.bitwidth
    if from_float and to_float:
        return "fptrunc" if narrows else "fpext"
    if from_float:
        return "fptosi"
    if to_float:
        return "sitofp" if signed else "uitofp"
    if narrows:
        return "trunc"
    return "sext" if signed else "zext"


@primitive(lambda vector, dtype: VectorType(dtype.dtype))
def convert(call: Call) -> Any:
    """convert(vector, dtype): floats are cut towards zero, and must fit."""
    emit = getattr(call.builder, _conversion(call.types[0].dtype, call.result.dtype))
    return emit(call.args[0], call.context.get_value_type(call.result))


@primitive(lambda vector, dtype: VectorType(dtype.instance_type))
def reinterpret(call: Call) -> Any:
    """reinterpret(vector, dtype): the same bits as another type of that width."""
    return call.builder.bitcast(call.args[0], call.context.get_value_type(call.result))


@primitive(lambda mask, chosen, other: common_type(chosen, other))
def where(call: Call) -> Any:
    """where(mask, chosen, other)"""
    return call.builder.select(call.args[0], *operands(call)[1:])


@primitive(common_type)
def minimum(call: Call) -> Any:
    """minimum(a, b): `b` where `a` is NaN."""
    return call.builder.select(comparison("<")(call), *operands(call)[1:])


@primitive(common_type)
def maximum(call: Call) -> Any:
    """maximum(a, b): `b` where `a` is NaN."""
    return call.builder.select(comparison(">")(call), *operands(call)[1:])


@primitive(common_type)
def add_saturating(call: Call) -> Any:
    """add_saturating(a, b): integers that stop at the ends of their range."""
    _, left, right = operands(call)
    return call.llvm(f"llvm.sadd.sat.{suffix(left.type)}", left.type, left, right)


def _on_floats(call: Call, name: str) -> Any:
    (vector,) = call.args
    return call.llvm(f"llvm.{name}.{suffix(vector.type)}", vector.type, vector)


@primitive(common_type)
def magnitude(call: Call) -> Any:
    """magnitude(floats)"""
    return _on_floats(call, "fabs")


@primitive(common_type)
def root(call: Call) -> Any:
    """root(floats): the square roots."""
    return _on_floats(call, "sqrt")


@primitive(common_type)
def nearest(call: Call) -> Any:
    """nearest(floats): the nearest whole numbers, ties to even."""
    return _on_floats(call, "rint")


def _fold(call: Call, combine: Callable[[Any, Any], Any]) -> Any:
    vector = call.args[0]
    width = LANES
    while width > 1:
        width //= 2
        lower = call.shuffle(vector, vector, range(width))
        upper = call.shuffle(vector, vector, range(width, 2 * width))
        vector = combine(lower, upper)
    return call.builder.extract_element(vector, I32(0))


@primitive(lambda vector: vector.dtype)
def total(call: Call) -> Any:
    """total(vector): the sum, by adding the upper half to the lower until one lane is left."""
    return _fold(call, call.builder.fadd if isinstance(call.result, types.Float) else call.builder.add)


@primitive(lambda vector: vector.dtype)
def largest(call: Call) -> Any:
    """largest(floats)"""
    return _fold(call, lambda a, b: call.builder.select(call.builder.fcmp_ordered(">", a, b), a, b))


@primitive(lambda mask: types.int64)
def count_true(call: Call) -> Any:
    """count_true(mask)"""
    return call.builder.zext(call.llvm("llvm.ctpop.i32", I32, call.builder.bitcast(call.args[0], I32)), I64)


@primitive(common_type)
def reverse(call: Call) -> Any:
    """reverse(vector)"""
    return call.shuffle(call.args[0], call.args[0], range(LANES - 1, -1, -1))


@primitive(lambda array, start, mask: VectorType(array.dtype))
def unpack(call: Call) -> Any:
    """unpack(array, start, mask): 32-bit items from `start` on go, in order, to the lanes that are true.

    The other lanes hold anything. There must be 32 items to read.
    """
    builder = call.builder
    at = call.integer(1)
    mask = call.args[2]
    if not call.x86.avx512:
        items = ir.VectorType(I32, LANES)(None)
        for lane in map(I32, range(LANES)):
            items = builder.insert_element(items, builder.load(call.address(at, I64(1))), lane)
            at = builder.add(at, builder.zext(builder.extract_element(mask, lane), I64))
        return items
    halves = []
    half_type = ir.VectorType(I32, 16)
    for lanes in (range(16), range(16, 32)):
        half = builder.load(builder.bitcast(call.address(at, I64(16)), half_type.as_pointer()), align=1)
        flags = call.shuffle(mask, mask, lanes)
        halves.append(call.llvm("llvm.x86.avx512.mask.expand.v16i32", half_type, half, half, flags))
        at = builder.add(at, builder.zext(call.llvm("llvm.ctpop.i16", I16, builder.bitcast(flags, I16)), I64))
    return call.shuffle(halves[0], halves[1], range(LANES))


@primitive(lambda array, end, vector, mask: types.int64 if vector == VectorType(array.dtype) else None)
def pack(call: Call) -> Any:
    """pack(array, end, vector, mask): store the true lanes in order, up to `end`, and return where they start.

    The item before them may be spoilt.
    """
    builder = call.builder
    at = call.integer(1)
    vector, mask = call.args[2:]
    if not call.x86.avx512:
        for lane in map(I32, reversed(range(LANES))):
            builder.store(builder.extract_element(vector, lane), call.address(builder.sub(at, I64(1)), I64(1)))
            at = builder.sub(at, builder.zext(builder.extract_element(mask, lane), I64))
        return at
    for lanes in (range(16, 32), range(16)):  # In registers: some CPUs are very slow to compress into memory.
        half = call.shuffle(vector, vector, lanes)
        flags = call.shuffle(mask, mask, lanes)
        half = call.llvm("llvm.x86.avx512.mask.compress.v16i32", half.type, half, half, flags)
        count = builder.zext(call.llvm("llvm.ctpop.i16", I16, builder.bitcast(flags, I16)), I64)
        at = builder.sub(at, count)
        first = call.first_lanes(count)
        arguments = half, call.address(at, count), I32(1), call.shuffle(first, first, range(16))
        call.llvm("llvm.masked.store.v16i32.p0", ir.VoidType(), *arguments)
    return at


@primitive(lambda first, second: types.UniTuple(first, 2))
def unzip(call: Call) -> Any:
    """unzip(a, b): the even and the odd items of `a` followed by `b`."""
    halves = [call.shuffle(call.args[0], call.args[1], range(start, 2 * LANES, 2)) for start in (0, 1)]
    return call.context.make_tuple(call.builder, call.result, halves)


@primitive(lambda evens, odds: types.UniTuple(evens, 2))
def interleave(call: Call) -> Any:
    """interleave(evens, odds): undoes `unzip`."""
    order = [item // 2 + item % 2 * LANES for item in range(2 * LANES)]
    halves = [call.shuffle(call.args[0], call.args[1], order[start : start + LANES]) for start in (0, LANES)]
    return call.context.make_tuple(call.builder, call.result, halves)


@primitive(common_type)
def following(call: Call) -> Any:
    """following(a, b): the item after each of `a`, which `b` continues."""
    return call.shuffle(call.args[0], call.args[1], range(1, LANES + 1))


@primitive(common_type)
def preceding(call: Call) -> Any:
    """preceding(a, b): the item before each of `b`, which continues `a`."""
    return call.shuffle(call.args[0], call.args[1], range(LANES - 1, 2 * LANES - 1))


@primitive(lambda size, dtype: types.Array(dtype.instance_type, 1, "C") if isinstance(size, types.Literal) else None)
def scratch(call: Call) -> Any:
    """scratch(constant, dtype): an uninitialised array on the stack, valid until the caller returns."""
    size = call.types[0].literal_value
    item_type = call.context.get_data_type(call.result.dtype)
    data = cgutils.alloca_once(call.builder, item_type, size=size)
    data.align = _CACHE_LINE_BITS // 8
    array = call.context.make_array(call.result)(call.context, call.builder)
    item_size = call.result.dtype.bitwidth // 8
    populate_array(array, data=data, shape=[I64(size)], strides=[I64(item_size)], itemsize=item_size, meminfo=None)
    return array._getvalue()


@primitive(lambda number: types.int64)
def opaque(call: Call) -> Any:
    """opaque(integer): the same, hidden from LLVM, which would turn arithmetic on a flag into a branch."""
    return call.builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [call.integer(0)], side_effect=False)


@primitive(lambda address, first, second: types.none)
def call_back(call: Call) -> None:
    """call_back(address, a, b): call the C function `void f(int64, int64)` at that address."""
    function = call.builder.inttoptr(call.integer(0), ir.FunctionType(ir.VoidType(), [I64, I64]).as_pointer())
    call.builder.call(function, [call.integer(1), call.integer(2)])


register_primitives()


@inlined
def load_up_to(array: np.ndarray, index: int, count: int) -> Vector:
    return load(array, index) if count >= LANES else load_first(array, index, count)


@inlined
def store_up_to(array: np.ndarray, index: int, vector: Vector, count: int) -> None:
    if count >= LANES:
        store(array, index, vector)
    else:
        store_first(array, index, vector, count)


@inlined
def fill(array: np.ndarray, start: int, end: int, value: int) -> None:
    vector = splat(value, array.dtype)
    for at in range(start, end, LANES):
        store_up_to(array, at, vector, end - at)
