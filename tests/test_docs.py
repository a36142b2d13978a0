"""Runs the `sh` and `python` examples of each page, in order, in a folder that holds a copy of samples/."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = (
    "cli.md",
    "audio.md",
    "arrays.md",
    "archives.md",
    "datasets.md",
    "instruments.md",
    "zarr.md",
    "xarray.md",
    "paper.md",
    "correction.md",
)


def run_line(cli, line):
    if line.startswith("nnlpzip ") and not re.search(r"[|<>]", line):
        result = cli(*shlex.split(line, comments=True)[1:])
        assert result.code == 0, result.stderr
    else:
        path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
        subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True, env={**os.environ, "PATH": path})


@pytest.mark.parametrize("page", PAGES)
def test_examples(cli, tmp_path, monkeypatch, page):
    shutil.copytree(ROOT / "samples", tmp_path / "samples", ignore=shutil.ignore_patterns("*.nlz", "*.nlzc"))
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    assert examples
    for language, text in examples:
        if language == "sh":
            for line in text.splitlines():
                run_line(cli, line)
        else:
            (tmp_path / "example.py").write_text(text)
            runpy.run_path(str(tmp_path / "example.py"), run_name="__main__")


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\(((?!http)[\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
