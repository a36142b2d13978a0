"""Compiles kernels with numba and keeps them on disk.

numba's own cache does not notice a change in a kernel's helpers, trusts damaged files, and can mix up the
entries of processes that start together. This one keeps one checksummed file per kernel and signature.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, compiler, registry, serialize, types

from nnlpzip import compiling

_PACKAGE_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from (nnlpzip[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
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


@functools.cache
def _source(module: str) -> tuple[bytes, frozenset[str]]:
    """A module's digest and the names that it imports from this package; nothing for a name that is no module."""
    try:
        text = (_PACKAGE_ROOT / f"{module.replace('.', '/')}.py").read_bytes()
    except OSError:
        return b"", frozenset()
    imports = set()
    for parent, names in _IMPORT.findall(text):
        imports |= {parent, *(parent + b"." + name for name in re.findall(rb"\b[a-z_]+\b", names))}
    return hashlib.sha256(text).digest(), frozenset(name.decode() for name in imports)


@functools.cache
def _stamp(module: str) -> bytes:
    """Changes whenever the module, or anything of ours that it imports, does."""
    seen, waiting = set(), {module}
    while waiting:
        seen |= waiting
        waiting = set().union(*(_source(name)[1] for name in waiting)) - seen
    return b"".join(_source(name)[0] for name in sorted(seen))


@functools.cache
def _folders() -> tuple[Path, ...]:
    if _CONFIG.CACHE_DIR:
        return (Path(_CONFIG.CACHE_DIR, "nnlpzip"),)
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return (Path(__file__).parent / "__pycache__", *([home / "nnlpzip"] if home.is_absolute() else []))


class _Cache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__qualname__

    def _file_name(self, signature: Any, generator: Any) -> str:
        key = (self._module, signature, generator.magic_tuple(), numba.__version__, sys.version, _CONFIG.BOUNDSCHECK)
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.kernel"

    def _checksum(self, body: bytes) -> bytes:
        return hashlib.sha256(_stamp(self._module) + body).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            with contextlib.suppress(OSError):
                data = (folder / name).read_bytes()
                if data[:32] == self._checksum(data[32:]):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(data[32:]))
        compiling.announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        body = serialize.dumps(result._reduce())
        for folder in _folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    written = Path(scratch, "kernel")
                    written.write_bytes(self._checksum(body) + body)
                    written.replace(folder / self._file_name(signature, result.codegen))
                return
