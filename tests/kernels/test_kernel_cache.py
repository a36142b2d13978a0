"""Compiled kernels on disk: first runs at once, damage, nowhere to write, and changing sources."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nnlpzip
from nnlpzip.kernels import stamps
from nnlpzip.kernels import store as kernel_files

PACKAGE = Path(nnlpzip.__file__).parent

SCRIPT = """
import numpy as np
from nnlpzip.kernels import compiling
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
compiling.on_compile(lambda: print("compiled"))
assert unpack_numbers(memoryview(pack_numbers(np.arange(99))), 99)[0].sum() == 4851
"""


def start(folder):
    command, environment = [sys.executable, "-c", SCRIPT], os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output


def test_first_runs_at_once_and_then_a_damaged_cache(tmp_path):
    assert "compiled" in "".join([output_of(process) for process in [start(tmp_path) for _ in range(8)]])
    assert output_of(start(tmp_path)) == ""
    first, second, *_ = sorted(tmp_path.rglob("*.kernel"))
    first.write_bytes(first.read_bytes()[:1000])
    data = bytearray(second.read_bytes())
    data[len(data) // 2] ^= 1
    second.write_bytes(data)
    assert output_of(start(tmp_path)) == "compiled\n"
    assert output_of(start(tmp_path)) == ""


def test_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    assert output_of(start(tmp_path / "file" / "below")) == "compiled\n"


PROBE = """
from nnlpzip.kernels.jit import kernel
try:
    from .answer2 import ANSWER
except ImportError:
    raise

@kernel
def answer():
    return ANSWER
"""


@pytest.fixture
def answer_of(tmp_path):
    """Runs a kernel in a copy of the package. Given an `edit`, its constant changes on disk after the import."""

    def run(version, edit=None):
        package = tmp_path / str(version) / "nnlpzip"
        if not package.exists():
            shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__", "weights"))
            (package / "probe.py").write_text(PROBE)
            (package / "answer2.py").write_text(f"ANSWER = {version}")
        script = f"""
from nnlpzip import answer2
from nnlpzip.kernels import compiling
compiling.on_compile(lambda: print("compiled", end=" "))
if {edit}:
    with open(answer2.__file__, "w") as file:
        file.write("ANSWER = {edit}")
from nnlpzip.probe import answer
print(answer(), end="")
"""
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(package.parent)}
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=package.parent, env=environment, text=True)

    return run


def test_a_kernel_is_stamped_with_the_source_that_was_imported(answer_of):
    assert answer_of(1, edit=22) == "compiled 1"
    assert answer_of(1) == "compiled 22"


def test_two_versions_share_a_folder(answer_of):
    assert [answer_of(version) for version in (1, 2, 1, 2)] == ["compiled 1", "compiled 2", "1", "2"]


def test_the_stamp_sees_every_import():
    for path in PACKAGE.rglob("*.py"):
        text = path.read_text()
        if "nnlpzip.kernels.jit" not in text:
            continue
        found = stamps.dependencies(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("nnlpzip"):
                assert node.module in found
                assert all(f"{node.module}.{name.name}" in found for name in node.names if name.name[0].islower())


def test_the_folder_keeps_only_what_was_used_last(tmp_path, monkeypatch):
    def write(kernel, version, age):
        kernel_files.KernelFile(kernel, version, str(tmp_path)).write(bytes(968))
        os.utime(tmp_path / "nnlpzip" / f"{kernel}.{version}.kernel", (1e9 - age, 1e9 - age))

    def kept():
        return sorted(path.stem for path in (tmp_path / "nnlpzip").iterdir())

    monkeypatch.setattr(kernel_files, "MAX_VERSIONS", 2)
    monkeypatch.setattr(kernel_files, "MAX_FOLDER_BYTES", 3000)
    write("a", "1", age=9)
    write("a", "2", age=8)
    assert kernel_files.KernelFile("a", "1", str(tmp_path)).read() == bytes(968)
    write("a", "3", age=7)
    assert kept() == ["a.1", "a.3"]
    write("b", "1", age=6)
    write("c", "1", age=5)
    assert kept() == ["a.1", "b.1", "c.1"]
