"""Compiles kernels with numba and keeps them on disk.

numba's own cache does not notice a change in a kernel's helpers, trusts damaged files, and can mix up the
entries of processes that start together. This one keeps one file per kernel, signature and version.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, codegen, compiler, registry, serialize, types

from nnlpzip.kernels import compiling, sources
from nnlpzip.kernels.stamps import stamp
from nnlpzip.kernels.store import KernelFile
from nnlpzip.system.forks import delaying_forks

_TOOLS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
# Without numba's runtime a kernel cannot allocate, but it counts no references and loads much faster.
_CONFIG: Any = numba.config
_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "boundscheck": None}
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls: compiled on first use, cached, and run without the GIL. It cannot allocate."""
    dispatcher = _Dispatcher(function, targetoptions={**_OPTIONS, "nogil": True})
    dispatcher._cache = _Cache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return _Helper(function, targetoptions={**_HELPER_OPTIONS, "forceinline": False}, pipeline_class=_HelperCompiler)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper for inner loops, where a call would push vectors out of their registers."""
    return _Helper(function, targetoptions={**_HELPER_OPTIONS, "forceinline": True}, pipeline_class=_HelperCompiler)


class _Dispatcher(registry.CPUDispatcher):
    _cache: Any

    def _compile_for_args(self, *args: Any, **kws: Any) -> Any:
        with delaying_forks(urgent=True):
            return super()._compile_for_args(*args, **kws)  # type: ignore[misc]

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile once for all constant arguments, not once for each."""
        return super().get_call_template(tuple(types.unliteral(arg) for arg in args), kws)


class _Helper(_Dispatcher):
    """Has no machine code of its own. numba would optimise and compile it once more for each level of callers."""

    def add_overload(self, result: Any) -> None:
        key = object()  # In place of an entry point.
        self.targetctx.insert_user_function(key, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=key)


class _HelperCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.no_compile = True
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), "helper")


class _HelperLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Left to the kernel that links it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Cache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = function.__module__
        self._name = function.__qualname__
        if not sources.is_ours(self._module):
            sources.remember(self._module, function.__code__.co_filename)

    def load_overload(self, signature: Any, context: Any) -> Any:
        body = self._file(signature, context.codegen()).read()
        if body is None:
            compiling.announce()
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(body))

    def save_overload(self, signature: Any, result: Any) -> None:
        self._file(signature, result.codegen).write(serialize.dumps(result._reduce()))

    def _file(self, signature: Any, generator: Any) -> KernelFile:
        variant = _short_hash(self._module, signature, generator.magic_tuple(), _TOOLS, _CONFIG.BOUNDSCHECK)
        stamps = [stamp(module) for module in sorted({self._module, *_tuple_modules(signature)})]
        return KernelFile(f"{self._name}-{variant}", _short_hash(*stamps), _CONFIG.CACHE_DIR)


def _tuple_modules(signature: Any) -> list[str]:
    """Where the named tuples among the arguments come from. Their methods are compiled into the kernel."""
    tuples: list[Any] = [arg for arg in signature if isinstance(arg, types.BaseNamedTuple)]
    modules = [arg.instance_class.__module__ for arg in tuples]
    return [module for module in modules if sources.is_ours(module)]


def _short_hash(*key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:16]
