"""Tells apart the versions of the source that a kernel can be compiled from."""

import functools
import hashlib
import re
from importlib.util import resolve_name

from nnlpzip.kernels import sources

_FROM_IMPORT = re.compile(r"from ((?:nnlpzip|\.)[\w.]*) import (\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(r"import (nnlpzip\.[\w.]+)")
_MODULE_NAME = re.compile(r"\b[a-z_][a-z0-9_]*\b")
_COMMENT = re.compile(r"#.*")


def stamp(module: str) -> bytes:
    """Changes whenever the module, or anything of ours that it imports, does."""
    return hashlib.sha256(b"".join(_digest(name) for name in sorted(dependencies(module)))).digest()


def dependencies(module: str) -> set[str]:
    """The module and all that it imports from this package, at any remove. Some of the names are no modules."""
    seen: set[str] = set()
    waiting = {module}
    while waiting:
        seen |= waiting
        waiting = set().union(*(_imports(name, _text(name)) for name in waiting)) - seen
    return seen


def _text(module: str) -> bytes:
    return sources.imported_text(module) or _text_on_disk(module)


_text_on_disk = functools.cache(sources.read)  # No kernel can depend yet on a module that has not been imported.
_digest_of = functools.cache(lambda text: hashlib.sha256(text).digest())


def _digest(module: str) -> bytes:
    text = _text(module)
    return _digest_of(text) if text else b""


@functools.cache
def _imports(module: str, text: bytes) -> frozenset[str]:
    if module == sources.PACKAGE:  # It defines nothing, and leads to everything.
        return frozenset()
    source = _COMMENT.sub("", text.decode(errors="replace"))
    found = set(_PLAIN_IMPORT.findall(source))
    for parent, names in _FROM_IMPORT.findall(source):
        if parent.startswith("."):
            parent = resolve_name(parent, module if sources.is_package(module) else module.rpartition(".")[0])
        found.add(parent)
        found.update(f"{parent}.{name}" for name in _MODULE_NAME.findall(names))
    return frozenset(found)
