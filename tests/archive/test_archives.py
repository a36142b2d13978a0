import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from nnlpzip.container.bodies import MemberEnd, MemberStart, Node, pack_bytes
from nnlpzip.container.formats import Format
from nnlpzip.pipeline.writer import StreamWriter
from nnlpzip.system.streams import Source


@pytest.fixture(autouse=True)
def data(work):
    for folder in ("data/run3/deep", "data/empty", "data/run30"):
        os.makedirs(folder)
    for name, place in {"signal.wav": "run3", "field.npy": "run3/deep", "sensors.csv": "run30"}.items():
        shutil.copy(name, f"data/{place}")
    Path("data/notes é.txt").write_text("Words.\n" * 50)
    Path("data/nothing").touch()
    Path("data/cut.npy").write_bytes(Path("field.npy").read_bytes()[:999])
    Path("data/latest").symlink_to("run3")
    Path("data/dangling").symlink_to("gone")
    Path("data/nothing").chmod(0o751)
    Path("data/run30").chmod(0o700)
    for number, path in enumerate(Path("data").rglob("*")):
        os.utime(path, ns=(0, 10**18 + number), follow_symlinks=False)


def listing(root):
    def facts(path):
        held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return held, path.lstat().st_mode, path.lstat().st_mtime_ns

    return {path.relative_to(root).as_posix(): facts(path) for path in Path(root).rglob("*")}


def members(cli, archive):
    return {member["path"]: member for member in json.loads(cli("info", "--json", archive).stdout)["members"]}


def forge(*starts):
    with open("forged.nlz", "wb") as stream:
        writer = StreamWriter(stream.write)
        for start in starts:
            for piece in (start, *[pack_bytes(b"forged", "fast")] * (start.node == Node.FILE), MemberEnd()):
                writer.write(piece)
        writer.close_with_index()


def test_the_whole_tree_comes_back(cli):
    result = cli("c", "-r", "data/", "-o", "data.nlz", "--lossless")
    assert result.code == 0
    assert "cut.npy: stored exactly: it is cut short" in result.stderr and "6 files (3 stored)" in result.stderr
    assert cli("d", "data.nlz", "-o", "out/").code == 0
    assert cli("d", "-o", "piped", stdin=Path("data.nlz").read_bytes()).code == 0
    assert listing("out") == listing("piped") == listing("data")


def test_info_lists_members_with_ratio_and_error(cli):
    assert cli("c", "-r", "data", "-o", "data.nlz", "--set", "run3/deep/*:max-error=0.5").code == 0
    listed = members(cli, "data.nlz")
    assert listed.keys() == {".", *listing("data")}
    assert (listed["notes é.txt"]["format"], listed["latest"]["link_target"]) == ("stored", "run3")
    assert listed["run3/signal.wav"]["ratio"] > 3
    assert 0.2 < listed["run3/deep/field.npy"]["max_error"] <= 0.5
    assert "notes é.txt: stored exactly, 350 B, ratio " in cli("info", "data.nlz").stdout.decode()


def test_threads_change_no_byte(cli):
    assert cli("c", "-rc", "data", "-T1").stdout == cli("c", "-rc", "data", "-T4").stdout != b""


@pytest.fixture
def few_are_many(monkeypatch):
    for name, value in {"MIN_FILES_FOR_PROCESSES": 5, "BATCH_FILES": 3, "SMALL_FILE_BYTES": 180_000}.items():
        monkeypatch.setattr(f"nnlpzip.archive.members.{name}", value)


def test_processes_change_no_byte_and_no_message(cli, few_are_many):
    one, two = (cli("c", "-rc", "data", "--set", "pressure:lossless", "-T", n_threads) for n_threads in (1, 2))
    assert one == two and one.code == 0


def test_only_reads_only_those_members(cli):
    blob = cli("c", "-rc", "data", "--lossless").stdout
    position = blob.index(b"run30/sensors.csv") + 500
    Path("data.nlz").write_bytes(blob[:position] + bytes(9) + blob[position + 9 :])
    assert cli("t", "data.nlz").code == 1
    assert cli("d", "data.nlz", "-o", "out", "--only", "run3/*").code == 0
    assert cli("d", "-o", "piped", "--only", "run3", stdin=blob).code == 0
    assert listing("out/run3") == listing("piped/run3") == listing("data/run3")
    assert os.listdir("out") == os.listdir("piped") == ["run3"]
    assert cli("d", "data.nlz", "-c", "--only", "*.txt").stdout == b"Words.\n" * 50
    assert "no member matches 'run4'" in cli("d", "data.nlz", "-o", "none", "--only", "run4").stderr


def test_extraction_spares_what_is_there(cli):
    assert cli("c", "-r", "data", "-o", "data.nlz").code == 0
    recording = Path("data/run3/signal.wav").read_bytes()
    Path("data/nothing").write_text("edited")
    Path("data/cut.npy").unlink()
    assert cli("d", "data.nlz").code == 1
    assert (Path("data/nothing").read_text(), Path("data/cut.npy").exists()) == ("edited", True)
    assert "signal.wav is the original" in cli("d", "data.nlz", "-f").stderr
    assert (Path("data/nothing").read_text(), Path("data/run3/signal.wav").read_bytes()) == ("", recording)


def test_extraction_never_writes_outside_its_folder(cli, work):
    os.makedirs("outside")
    os.makedirs("box/out")
    Path("box/out/planted").symlink_to(work / "outside")
    Path("box/out/victim").symlink_to(work / "outside/victim")
    paths = ("../up", "a/../../up", f"{work}/outside/root", "link/through", "planted/through", "victim", "kept")
    link = MemberStart(Format.STORED, "link", Node.LINK, link_target=str(work / "outside"))
    forge(link, *(MemberStart(Format.STORED, path, mode=0o4755) for path in paths))
    assert cli("d", "forged.nlz", "-f", "-o", "box/out").code == 1
    assert (os.listdir("outside"), os.listdir("box")) == ([], ["out"])
    assert Path("box/out/kept").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("n_threads", [1, 2])
def test_an_unreadable_file_does_not_lose_the_rest(cli, small_frames, monkeypatch, n_threads):
    receive = Source._receive

    def failing(source, *arguments):
        if source.name.endswith("signal.wav") and source.position > 50000:
            raise OSError(errno.EIO, "Input/output error")
        return receive(source, *arguments)

    monkeypatch.setattr(Source, "_receive", failing)
    monkeypatch.setattr("nnlpzip.archive.pack.STORED_PART_BYTES", 20000)
    os.mkfifo("data/fifo")
    result = cli("c", "-r", "data", "-o", "data.nlz", "--lossless", "-T", n_threads)
    assert result.code == 1
    assert "signal.wav: Input/output error" in result.stderr and "fifo: skipped" in result.stderr
    assert cli("t", "data.nlz").code == cli("d", "data.nlz", "-o", "out").code == 0
    assert listing("data").keys() - listing("out").keys() == {"run3/signal.wav", "fifo"}
    assert listing("out").items() < listing("data").items()
    earlier = Path("data.nlz").read_bytes()
    assert "was not replaced" in cli("c", "-rf", "data", "-o", "data.nlz").stderr
    assert Path("data.nlz").read_bytes() == earlier


def test_a_file_that_fails_part_way_is_stored_exactly(cli, small_frames):
    np.savez_compressed("data/bad.npz", good=np.load("field.npy"), bad=np.load("field.npy"))
    data = bytearray(Path("data/bad.npz").read_bytes())
    data[-9000] ^= 1
    Path("data/bad.npz").write_bytes(data)
    assert cli("c", "-r", "data", "-o", "data.nlz").code == cli("d", "data.nlz", "-o", "out").code == 0
    assert cli("d", "data.nlz", "-o", "one", "--only", "bad.npz").code == 0
    assert Path("out/bad.npz").read_bytes() == Path("one/bad.npz").read_bytes() == data
    assert cli("d", "data.nlz", "-c", "--only", "bad.npz")[:2] == (0, data)
    assert members(cli, "data.nlz")["bad.npz"]["format"] == "stored"


def test_an_archive_inside_its_own_folder(cli):
    for _ in range(2):
        assert cli("c", "-rf", "data", "-o", "data/all.nlz").code == 0
    assert "all.nlz" not in members(cli, "data/all.nlz")


def test_file_by_file(cli):
    before = listing("data")
    assert cli("c", "-r", "data", "--lossless").code == 0
    assert listing("data").keys() - before.keys() == {
        f"{name}.nlz" for name, (held, *_) in before.items() if isinstance(held, bytes)
    }
    Path("data/nothing.nlz").unlink()
    result = cli("c", "-r", "data", "--lossless")
    assert (result.code, result.stderr.count("ratio")) == (0, 1) and "skipped 5" in result.stderr
    Path("data/nothing").write_text("edited")
    assert "made from other contents" in cli("c", "-r", "data").stderr
    for path in list(Path("data").rglob("*.nlz")):
        path.with_suffix("").unlink()
    assert cli("t", "-r", "data").code == cli("d", "-r", "data").code == 0
    assert all(listing("data")[name] == facts for name, facts in before.items() if isinstance(facts[0], bytes))
