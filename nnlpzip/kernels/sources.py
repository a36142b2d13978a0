"""Keeps the text of each of our modules as it was imported. An upgrade or an edit may replace the file afterwards."""

import os
import sys

PACKAGE = __name__.partition(".")[0]
_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_imported: dict[str, bytes] = {}


def imported_text(module: str) -> bytes | None:
    return _imported.get(module)


def remember(module: str, path: str | None = None) -> None:
    """A module that is reloaded keeps its earlier text too, since objects made from that live on."""
    text = read(module, path)
    earlier = _imported.get(module, b"")
    if not earlier.endswith(text):
        _imported[module] = earlier + text


def read(module: str, path: str | None = None) -> bytes:
    """What its file holds now; nothing for a name that is no module."""
    if path is None:
        path = os.path.join(_stem(module), "__init__.py") if is_package(module) else _stem(module) + ".py"
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


def is_package(module: str) -> bool:
    return os.path.isdir(_stem(module))


def _stem(module: str) -> str:
    return os.path.join(_ROOT, module.replace(".", os.sep))


class _Witness:
    """A finder that finds nothing, and only takes note of what is being imported."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if is_ours(name):
            remember(name)


for _name in filter(is_ours, list(sys.modules)):
    remember(_name)
sys.meta_path.insert(0, _Witness())
