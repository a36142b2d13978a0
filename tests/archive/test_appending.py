import fcntl
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from forging import records_of, spoiled

import nnlpzip
from nnlpzip.archive.appending import Appendix
from nnlpzip.container.index import read_index
from nnlpzip.container.items import read_summaries
from nnlpzip.container.records import Type
from nnlpzip.system.streams import Source

OLD = {"a.txt": b"first a", "sub/b.txt": b"only b"}
NEW = {"a.txt": b"second a", "sub/c.txt": b"only c"}
ARCHIVE = Path("all.nlz")


def make(root, files):
    for name, data in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(data)


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


@pytest.fixture
def restored(cli, tmp_path_factory):
    def restore(*options, code=0, **keywords):
        folder = tmp_path_factory.mktemp("out")
        result = cli("d", *options, "-o", folder, **keywords)
        assert result.code == code, result.stderr
        return contents(folder)

    return restore


@pytest.fixture
def old(cli, work):
    make("old", OLD)
    make("new", NEW)
    assert cli("c", "-r", "old", "-o", ARCHIVE).code == 0
    return ARCHIVE.read_bytes()


def append(cli, *options):
    return cli("c", "-r", "--append", "new", "-o", ARCHIVE, *options)


def test_a_later_member_replaces_an_earlier_one(cli, old, restored):
    result = append(cli, "--verify")
    assert result.code == 0 and "appended to all.nlz: 2 files" in result.stderr and "replaced a.txt" in result.stderr
    blob = ARCHIVE.read_bytes()
    assert blob.startswith(old)
    assert restored(ARCHIVE) == restored(stdin=blob) == restored(ARCHIVE, "--salvage") == OLD | NEW
    assert cli("d", ARCHIVE, "-c", "--only", "a.txt").stdout == b"second a"
    assert cli("d", "-c", stdin=blob).code == 1
    assert "3 files" in cli("t", ARCHIVE).stderr and b"1 replaced" in cli("info", ARCHIVE).stdout
    paths = [member["path"] for member in json.loads(cli("info", "--json", ARCHIVE).stdout)["members"]]
    assert sorted(paths) == [".", "a.txt", "sub", "sub/b.txt", "sub/c.txt"]
    make("both", OLD | NEW)
    assert cli("compare", "both", ARCHIVE).code == 0
    with Source.open(ARCHIVE) as source:
        assert [entry.offset for entry in read_index(source) if entry.number == 0] == [0, len(old)]


def test_python_sees_the_latest_arrays(cli, work):
    for name, start in (("x.npy", 0), ("y.npy", 100), ("x.npy", 200)):
        np.save(name, np.arange(start, start + 50))
        assert cli("c", "--append", name, "-o", ARCHIVE).code == 0
    for tail in (b"", b"\xf1NZ\2"):
        ARCHIVE.write_bytes(ARCHIVE.read_bytes() + tail)
        for name, start in (("x.npy", 200), ("y.npy", 100)):
            with nnlpzip.open(ARCHIVE, name=name) as array:
                assert array[:].tolist() == list(range(start, start + 50))


def test_replacing_one_file_of_a_run_spares_those_that_share_with_it(cli, work, restored):
    os.mkdir("run")
    field = np.load("field.npy")
    for step in range(6):
        np.savez(f"run/{step}.npz", grid=field[0], values=field[step + 1])
    for _ in range(2):
        assert cli("c", "-r", "--append", "run", "-o", ARCHIVE, "--max-error", 0.1, "--verify").code == 0
    assert b"shared by" in cli("info", "-v", ARCHIVE).stdout
    before = restored(ARCHIVE)
    make("run", {"0.npz": b"mended"})
    assert cli("c", "--append", "run/0.npz", "-o", ARCHIVE).code == 0
    assert restored(ARCHIVE) == restored(stdin=ARCHIVE.read_bytes()) == before | {"0.npz": b"mended"}
    assert cli("d", "-c", "--only", "0.npz", ARCHIVE).stdout == b"mended"
    with nnlpzip.open(ARCHIVE, name="5.npz/values") as array:
        assert abs(array[:] - field[6]).max() <= 0.1


def test_a_crash_at_any_byte_leaves_the_old_content(cli, old, restored, monkeypatch):
    written = []
    commit = Appendix.commit
    monkeypatch.setattr(Appendix, "commit", lambda self: (written.append(ARCHIVE.read_bytes()), commit(self)))
    assert append(cli).code == 0
    pending, whole = written[0], ARCHIVE.read_bytes()
    assert sum(a != b for a, b in zip(pending, whole, strict=True)) == 1
    for size in range(len(old), len(pending) + 1):
        ARCHIVE.write_bytes(pending[:size])
        with Source.open(ARCHIVE) as source:
            assert sorted(member.start.path for member in read_summaries(source)) == [".", "a.txt", "sub", "sub/b.txt"]
        if size - len(old) in (1, 2, 3, 40) or size == len(pending):
            assert restored(ARCHIVE) == restored(ARCHIVE, "--salvage") == restored(stdin=pending[:size]) == OLD
            assert "has not finished" in cli("t", ARCHIVE).stderr
            assert append(cli).code == 0 and ARCHIVE.read_bytes() == whole


def test_a_finished_append_that_is_cut_short_is_damage(cli, old, restored):
    assert append(cli).code == 0
    cut = ARCHIVE.read_bytes()[: ARCHIVE.read_bytes().index(b"second a") + 12]
    ARCHIVE.write_bytes(cut)
    assert restored(ARCHIVE, code=1) == OLD
    assert restored(ARCHIVE, "--salvage", code=1) == OLD | {"a.txt.partial": b"second a"}
    assert append(cli).code == 1 and ARCHIVE.read_bytes() == cut


def test_damage_to_one_member_spares_those_appended(cli, old, restored):
    assert append(cli).code == 0
    ARCHIVE.write_bytes(ARCHIVE.read_bytes().replace(b"only b", b"only ?"))
    assert restored(ARCHIVE, code=1) == NEW


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_real_full_disk_and_a_real_kill(cli, old, restored, spawn, is_killed):
    setup = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({len(old) + 50},) * 2)"
    if is_killed:  # Python ignores the signal that comes with the limit, and this one ends the process on the spot.
        setup += "; import os, signal; signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))"
    process = spawn("c", "-r", "--append", "new", "-o", ARCHIVE, setup=setup)
    assert process.wait() == (-signal.SIGKILL if is_killed else 1)
    assert ARCHIVE.stat().st_size == len(old) + 50 * is_killed
    assert restored(ARCHIVE) == OLD
    assert append(cli).code == 0 and restored(ARCHIVE) == OLD | NEW


def test_appends_take_turns(old, restored, spawn):
    with ARCHIVE.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        processes = [spawn("c", "-r", "--append", name, "-o", ARCHIVE) for name in ("new/a.txt", "new/sub/c.txt")]
        assert all(b"waiting" in process.stderr.readline() for process in processes)
        assert ARCHIVE.read_bytes() == old
    assert [process.wait() for process in processes] == [0, 0]
    assert restored(ARCHIVE) == OLD | {"a.txt": b"second a", "c.txt": b"only c"}


def test_what_is_refused_changes_nothing(cli, old):
    assert cli("c", "-r", "new/a.txt").code == 0
    assert cli("c", "-r", "old", "-o", "paired.nlz", "--correction").code == 0
    Path("sub").write_text("a file")
    before = contents(".")
    for command, message in [
        ("field.npy -o new/a.txt.nlz", "only an archive"),
        ("field.npy -o signal.wav", "not an .nlz file"),
        ("field.npy -c", "name that file with -o"),
        ("field.npy -o new/", "name that file with -o"),
        ("new -o all.nlz", "use -r"),
        ("all.nlz -o all.nlz", "the input itself"),
        ("sub -o all.nlz", "is a folder in the archive"),
        ("field.npy -o all.nlz --correction", "cannot be added to"),
        ("field.npy -o paired.nlz", "cannot be added to"),
        ("absent -o fresh.nlz", "No such file"),
    ]:
        result = cli("c", "--append", *command.split())
        assert result.code == 1 and message in result.stderr
        assert contents(".") == before


def test_from_a_pipe_an_earlier_version_does_not_displace_the_original(cli, work):
    make("tree", {"field.npy": b"an early draft"})
    assert cli("c", "-r", "tree", "-o", ARCHIVE).code == 0
    original = Path("field.npy").read_bytes()
    make("tree", {"field.npy": original})
    assert cli("c", "-r", "--append", "tree", "-o", ARCHIVE).code == 0
    assert "is the original" in cli("d", "-f", "-o", "tree", stdin=ARCHIVE.read_bytes()).stderr
    assert contents("tree") == {"field.npy": original}


def test_a_file_can_give_way_to_a_link_or_a_folder(cli, old, restored):
    make("other", {"a.txt/inside": b"deep"})
    os.makedirs("other/sub")
    Path("other/sub/b.txt").symlink_to("../a.txt/inside")
    assert cli("c", "-r", "--append", "other", "-o", ARCHIVE).code == 0
    assert restored(ARCHIVE) == restored(stdin=ARCHIVE.read_bytes()) == {"a.txt/inside": b"deep", "sub/b.txt": b"deep"}


@pytest.mark.parametrize("way", ["file", "salvage", "pipe"])
def test_damage_never_puts_an_earlier_version_in_place_of_a_later_one(cli, old, way):
    assert append(cli).code == 0
    blob = ARCHIVE.read_bytes()
    warned = set()
    spoilt = [spoiled(blob, record) for record in records_of(blob)]
    for number, damaged in enumerate([*spoilt, blob[: len(old) + 20]]):
        Path("bad.nlz").write_bytes(damaged)
        inputs = {"file": ["bad.nlz"], "salvage": ["bad.nlz", "--salvage"], "pipe": []}[way]
        result = cli("d", *inputs, "-f", "-o", "new", stdin=damaged)
        assert Path("new/a.txt").read_bytes() == NEW["a.txt"]
        fresh = cli("d", *inputs, "-o", f"out{number}", stdin=damaged)
        if way != "pipe" and contents(f"out{number}").get("a.txt") == OLD["a.txt"]:
            assert fresh.code == 1 and "earlier version" in fresh.stderr
        warned.add("may hide a later version" in result.stderr)
    assert warned == {False, True}


def test_damage_to_contents_leaves_no_doubt(cli, old):
    assert append(cli).code == 0
    blob = ARCHIVE.read_bytes()
    last_contents = [record for record in records_of(blob) if record.type == Type.BYTES][-1]
    ARCHIVE.write_bytes(spoiled(blob, last_contents))
    make("out", {"sub/b.txt": b"something else"})
    result = cli("d", ARCHIVE, "-f", "-o", "out")
    assert result.code == 1 and "version" not in result.stderr
    assert contents("out") == {"a.txt": NEW["a.txt"], "sub/b.txt": OLD["sub/b.txt"]}
