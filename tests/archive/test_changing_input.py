"""A file that changes while it is compressed."""

import os
import shutil
from pathlib import Path

import pytest

from nnlpzip.filetypes import registry
from nnlpzip.pipeline import coders

pytestmark = pytest.mark.usefixtures("work")


def shrink(path):
    os.truncate(path, path.stat().st_size // 2)


def grow(path):
    with path.open("ab") as stream:
        stream.write(b"1,2\n")


def rewrite_keeping_the_time(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        with path.open("r+b") as stream:
            stream.seek(before.st_size // 2)
            stream.write(b"7")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    os.replace(shutil.copy2(path, "other"), path)


@pytest.fixture
def once_open(monkeypatch):
    """Changes a file when its format has been told."""

    def arrange(path, change):
        split = registry.split

        def split_and_change(source, *rest):
            found = split(source, *rest)
            if source.path == path:
                change(path)
            return found

        monkeypatch.setattr(registry, "split", split_and_change)

    return arrange


@pytest.mark.parametrize("change", [shrink, grow, rewrite_keeping_the_time, replace, Path.unlink])
@pytest.mark.parametrize("name", ["signal.wav", "field.npy", "weather.nc", "sensors.csv"])
def test_it_is_an_error_and_leaves_no_output(cli, once_open, name, change):
    once_open(Path(name), change)
    result = cli("c", name)
    assert result.code == 1
    assert f"{name}: it changed while it was being read" in result.stderr
    assert not list(Path().glob("*.nlz*"))


def test_new_permissions_are_no_change(cli, once_open):
    once_open(Path("field.npy"), lambda path: path.chmod(0o400))
    assert cli("c", "field.npy").code == 0


@pytest.mark.parametrize("change", [shrink, grow])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_member_that_changes_fails_and_the_others_are_kept(cli, once_open, change, threads):
    Path("run").mkdir()
    for name in ("a.npy", "b.npy"):
        shutil.copy("field.npy", Path("run", name))
    once_open(Path("run/a.npy"), change)
    result = cli("c", "-r", "run", "-o", "run.nlz", "-T", threads)
    assert result.code == 1
    assert "a.npy: it changed" in result.stderr
    assert cli("d", "run.nlz", "-o", "restored").code == 0
    assert os.listdir("restored") == ["b.npy"]


def test_a_change_that_first_shows_in_a_job_is_not_stored_on_a_second_try(cli, monkeypatch):
    def fail(frame):
        grow(Path("run/a.npy"))
        raise ValueError("a symptom")

    Path("run").mkdir()
    shutil.copy("field.npy", "run/a.npy")
    monkeypatch.setattr(coders, "encode_frame", fail)
    result = cli("c", "-r", "run", "-T", 2)
    assert result.code == 1
    assert "a.npy: it changed" in result.stderr
    assert os.listdir("run") == ["a.npy"]
