import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def files_in(package: Path) -> set[Path]:
    return {path.relative_to(package) for path in package.rglob("*") if "__pycache__" not in path.parts}


def test_a_wheel_holds_the_whole_package_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "nnlpzip", source / "nnlpzip", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True)
    assert files_in(site / "nnlpzip") == files_in(source / "nnlpzip")
    environment = {**os.environ, "PYTHONPATH": str(site), "PYTHONVERBOSE": "1"}
    command = [sys.executable, site / "bin" / "nnlpzip", "c", "-rc", source / "README.md"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
    assert result.stdout.startswith(b"\x8eNZ")
    assert os.fsencode(site / "nnlpzip" / "archive" / "tree.py") in result.stderr
    script = "from nnlpzip.errors import import_extra; import_extra('absent', 'hdf5', 'this')"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    assert b"this needs absent; run: pip install 'nnlpzip[hdf5]'" in result.stderr


@pytest.mark.parametrize(
    ("module", "command", "extra"),
    [
        ("h5py", "c weather.nc", "hdf5"),
        ("torch", "c field.npy --code ar3a --bits 1", "torch"),
        ("scipy", "train field.npy -o a.model", "torch"),
        ("scipy", "compare field.npy field.nlz --plot a.png", "plot"),
    ],
)
def test_a_missing_extra_gives_the_command_that_adds_it(work, cli, spawn, module, command, extra):
    assert cli("c", "field.npy", "-o", "field.nlz").code == 0
    process = spawn(*command.split(), setup=f"import sys; sys.modules[{module!r}] = None")
    (line,) = process.communicate()[1].decode().splitlines()
    assert f"needs {module}" in line and line.endswith(f"pip install '.[{extra}]'")
    assert process.returncode == 1


def test_the_codec_needs_no_scipy(work, spawn):
    """numba would want it for a matrix product in a kernel."""
    process = spawn("c", "-r", ".", "-o", "all.nlz", "--verify", setup="import sys; sys.modules['scipy'] = None")
    assert b"stored" not in process.communicate()[1]
    assert process.returncode == 0
