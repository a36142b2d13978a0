"""Teaches numba a vector type, its operators, and how the primitives of simd.py become LLVM instructions."""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

# This defines the bits, and is no tuning knob: the format's vectors, trellis lanes, sums and pairs of cosine lines
# all count in it. A CPU with narrower registers takes several for each vector.
LANES = 32
I8, I16, I32, I64 = (ir.IntType(width) for width in (8, 16, 32, 64))


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


class X86(NamedTuple):
    """What the CPU that is compiled for has; nothing, if it is of another kind."""

    avx2: bool
    avx512: bool  # With its operations on bytes and words.
    byte_sums: bool  # VNNI, in the widest of those registers.


_ADD_64_BYTES = """
define void @f(<64 x i8>* %p) {
    %a = load <64 x i8>, <64 x i8>* %p
    %b = add <64 x i8> %a, %a
    store <64 x i8> %b, <64 x i8>* %p
    ret void
}"""


@functools.cache
def _x86_of(generator: Any) -> X86:
    """A CPU's name implies features, and one feature can switch others off, so look at what LLVM emits."""
    assembly = generator._tm.emit_assembly(binding.parse_assembly(_ADD_64_BYTES))
    registers = set(re.findall(r"vpaddb\s+%([yz])mm", assembly))
    avx2 = bool(registers)
    avx512 = "z" in registers
    vnni = "+avx512vnni" if avx512 else "+avxvnni"
    features = generator.magic_tuple()[2].split(",")
    return X86(avx2, avx512, byte_sums=avx2 and vnni in features)


class Call:
    """One call that is being lowered: its arguments, and shorthands for the IR that it needs."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context = context
        self.builder = builder
        self.types = signature.args
        self.args = args
        self.result = signature.return_type

    def integer(self, position: int) -> Any:
        return self.context.cast(self.builder, self.args[position], self.types[position], types.int64)

    def vector(self, position: int, dtype: Any) -> Any:
        """The argument as a vector; a number goes to every lane."""
        if isinstance(self.types[position], VectorType):
            return self.args[position]
        return self.broadcast(self.context.cast(self.builder, self.args[position], self.types[position], dtype))

    def broadcast(self, value: Any) -> Any:
        single = self.builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, I32(0))
        return self.shuffle(single, single, [0] * LANES)

    def shuffle(self, first: Any, second: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))

    def joined(self, parts: list[Any]) -> Any:
        """Vectors of one length, end to end. Their number is a power of two."""
        while len(parts) > 1:
            parts = [self.shuffle(a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def llvm(self, name: str, result: Any, *args: Any) -> Any:
        function_type = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, function_type, name), args)

    def address(self, index: Any, n_items: Any = None) -> Any:
        """Of item `index` of the first argument, a contiguous array taken as flat."""
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.args[0])
        if self.context.enable_boundscheck:
            self._check_bounds(index, I64(LANES) if n_items is None else n_items, array.nitems)
        return self.builder.gep(array.data, [index])

    def _check_bounds(self, index: Any, n_items: Any, size: Any) -> None:
        builder = self.builder
        end = builder.add(index, n_items)
        outside = builder.or_(builder.icmp_signed("<", index, I64(0)), builder.icmp_signed(">", end, size))
        touches_memory = builder.icmp_signed(">", end, index)
        with builder.if_then(builder.and_(outside, touches_memory), likely=False):
            self.context.call_conv.return_user_exc(builder, IndexError, ("vector is out of bounds",))

    @property
    def x86(self) -> X86:
        return _x86_of(self.context.codegen())

    def first_lanes(self, count: Any) -> Any:
        lanes = ir.VectorType(I32, LANES)(list(range(LANES)))
        return self.builder.icmp_signed("<", lanes, self.broadcast(self.builder.trunc(count, I32)))

    def clipped_count(self, position: int) -> Any:
        count = self.llvm("llvm.smin.i64", I64, self.integer(position), I64(LANES))
        return self.llvm("llvm.smax.i64", I64, count, I64(0))


def _register(key: Any, result_type: Callable[..., Any], emit: Callable[[Call], Any], patterns: list[Any]) -> None:
    """Type and lower directly; numba's `overload` would compile a function for each use, which takes seconds."""

    def generic(_: Any, args: Any, keywords: Any) -> Any:
        keeps_literals = key.__name__ == "scratch"  # Its size must be known when it is compiled.
        args = [
            arg if keeps_literals and isinstance(arg, types.IntegerLiteral) else types.unliteral(arg) for arg in args
        ]
        result = result_type(*args)
        return None if result is None else result(*args)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = emit(Call(context, builder, signature, args))
        return context.get_dummy_value() if value is None else value

    template = type("Template", (templates.AbstractTemplate,), {"key": key, "generic": generic})
    templates.infer_global(key)(template)
    for pattern in patterns:
        lower_builtin(key, *pattern)(lower)


_PRIMITIVES: list[tuple[Any, Any]] = []


def register_primitives() -> None:
    """numba looks each one up by name, so this must wait until they are all defined."""
    while _PRIMITIVES:
        emit, result_type = _PRIMITIVES.pop()
        _register(emit, result_type, emit, [(types.VarArg(types.Any),)])


def primitive(result_type: Callable[..., Any]) -> Callable[[Callable[[Call], Any]], Any]:
    """Makes a function that emits IR callable from kernels. `result_type` gives None for arguments that do not fit."""

    def decorate(emit: Callable[[Call], Any]) -> Any:
        _PRIMITIVES.append((emit, result_type))
        return emit

    return decorate


def common_type(*args: Any) -> VectorType | None:
    """The one vector type among the arguments."""
    vectors = {arg for arg in args if isinstance(arg, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def suffix(vector_type: Any) -> str:
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def operands(call: Call) -> tuple[bool, Any, Any]:
    """Whether the last two arguments are floats, and both of them as vectors."""
    dtype = next(arg.dtype for arg in call.types[-2:] if isinstance(arg, VectorType))
    return isinstance(dtype, types.Float), call.vector(-2, dtype), call.vector(-1, dtype)


def _arithmetic(on_integers: str, on_floats: str) -> Callable[[Call], Any]:
    def emit(call: Call) -> Any:
        is_float, left, right = operands(call)
        return getattr(call.builder, on_floats if is_float else on_integers)(left, right)

    return emit


def comparison(symbol: str) -> Callable[[Call], Any]:
    def emit(call: Call) -> Any:
        is_float, left, right = operands(call)
        return (call.builder.fcmp_ordered if is_float else call.builder.icmp_signed)(symbol, left, right)

    return emit


def _comparison_type(*args: Any) -> VectorType | None:
    return None if common_type(*args) is None else VectorType(types.boolean)


_OPERAND_PATTERNS = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
_ARITHMETIC = [  # The operator, its form in place, and LLVM's instructions for integers and for floats.
    (operator.add, operator.iadd, "add", "fadd"),
    (operator.sub, operator.isub, "sub", "fsub"),
    (operator.mul, operator.imul, "mul", "fmul"),
    (operator.truediv, operator.itruediv, "", "fdiv"),
    (operator.and_, operator.iand, "and_", ""),
    (operator.or_, operator.ior, "or_", ""),
    (operator.xor, operator.ixor, "xor", ""),
    (operator.lshift, operator.ilshift, "shl", ""),
    (operator.rshift, operator.irshift, "ashr", ""),
]
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _register_operators() -> None:
    for plain, in_place, on_integers, on_floats in _ARITHMETIC:
        for key in (plain, in_place):
            _register(key, common_type, _arithmetic(on_integers, on_floats), _OPERAND_PATTERNS)
    for symbol, compare in _COMPARISONS.items():
        _register(compare, _comparison_type, comparison(symbol), _OPERAND_PATTERNS)


_register_operators()
