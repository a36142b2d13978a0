import re
import subprocess
import sys
from pathlib import Path

from forging import smooth

import nnlpzip


def test_numba_is_imported_before_any_of_its_parts():
    """Codecs are imported on first use, by any thread. Python locks a part before its package, so a thread that starts
    with a part can deadlock with one that is importing the package."""
    pattern = re.compile(r"^(?:from|import) (numba[\w.]*)", re.MULTILINE)
    firsts = {path.name: pattern.search(path.read_text()) for path in Path(nnlpzip.__file__).parent.rglob("*.py")}
    assert firsts["jit.py"]
    assert [name for name, first in firsts.items() if first and first[1] != "numba"] == []


def test_decoding_imports_no_encoder(tmp_path):
    (tmp_path / "a.nlz").write_bytes(nnlpzip.compress(smooth(40, 50)))
    script = (
        "import sys, nnlpzip; nnlpzip.decompress(open('a.nlz', 'rb').read()); nnlpzip.open('a.nlz')[3]\n"
        "assert 'nnlpzip.codec.encoder' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
