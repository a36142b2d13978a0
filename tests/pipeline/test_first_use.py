import re
from pathlib import Path

import nnlpzip


def test_numba_is_imported_before_any_of_its_parts():
    """Codecs are imported on first use, by any thread. Python locks a part before its package, so a thread that starts
    with a part can deadlock with one that is importing the package."""
    pattern = re.compile(r"^(?:from|import) (numba[\w.]*)", re.MULTILINE)
    firsts = {path.name: pattern.search(path.read_text()) for path in Path(nnlpzip.__file__).parent.rglob("*.py")}
    assert firsts["jit.py"]
    assert [name for name, first in firsts.items() if first and first[1] != "numba"] == []
