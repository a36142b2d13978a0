"""The package's design, as docs/codec.md states it."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "nnlpzip"
FOUNDATIONS = {"arrays", "errors", "limits", "settings", "system", "kernels"}


def nodes_in(folder):
    for path in folder.rglob("*.py"):
        yield from ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imports_in(folder):
    """Dotted names below `nnlpzip`, from imports at any depth."""
    names = set()
    for node in nodes_in(folder):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
    return {name.removeprefix("nnlpzip.") for name in names if name.startswith("nnlpzip.")}


@pytest.mark.parametrize(
    ("package", "below"),
    [
        ("system", set()),
        ("kernels", set()),
        ("codec/bitstream", {"codec.bitstream"}),
        ("codec/encoder", {"codec"}),
        ("container", {"container", "codec.bitstream", "papers.ldpc.payload", "papers.bottleneck.payload"}),
        ("pipeline", {"pipeline", "container", "codec", "papers"}),
        ("filetypes", {"filetypes", "pipeline", "container", "codec"}),
        ("archive", {"archive", "filetypes", "pipeline", "container", "codec"}),
        ("checks", {"checks", "archive", "filetypes", "pipeline", "container", "codec"}),
    ],
)
def test_a_package_imports_only_what_lies_below_it(package, below):
    names = imports_in(PACKAGE / package)
    allowed = tuple(f"{name}." for name in below | FOUNDATIONS)
    assert names
    assert [name for name in names if not f"{name}.".startswith(allowed)] == []


def test_no_two_classes_share_a_name():
    counts = Counter(node.name for node in nodes_in(PACKAGE) if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_few_modules_are_loose():
    assert len(list(PACKAGE.glob("[!_]*.py"))) <= 5


def test_the_frozen_constants_stand_under_sections_of_the_specification():
    links = re.findall(r"^# --- (\S+)#(\S+)$", (PACKAGE / "codec/bitstream/constants.py").read_text(), re.MULTILINE)
    assert links
    for page, anchor in links:
        headings = re.findall(r"^#+ (.*)", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)
        assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_guide_to_the_code_names_files_that_exist():
    guide = (ROOT / "docs/codec.md").read_text(encoding="utf-8")
    paths = [
        "/" + path.relative_to(ROOT).as_posix() for top in ("nnlpzip", "tests") for path in (ROOT / top).rglob("*")
    ]
    named = re.findall(r"`([\w/]+(?:\.py|/))`", guide)
    assert named
    assert [name for name in named if not any(path.endswith("/" + name.rstrip("/")) for path in paths)] == []
