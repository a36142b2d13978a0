"""Archives whose files share series, repeated arrays and headers."""

import json

import h5py
import netCDF4
import numpy as np
import pytest
from support import promises
from support.forging import records_of, smooth, spoiled

import nnlpzip
from nnlpzip.archive import groups
from nnlpzip.container import shelf
from nnlpzip.container.records import Type, seal
from nnlpzip.errors import CorruptError
from nnlpzip.pipeline.sharing import group

TARGETS = [{}, {"snr": 30}, {"psnr": 50}, {"rmse": 0.02}, {"max_error": 0.02}, {"rel_error": 0.01}, {"lossless": True}]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()


def steps_of(n_steps, *shape):
    """Rough in space, and slow in time."""
    rough = np.random.default_rng(1).normal(0, 0.2, shape)
    return (smooth(*shape) + rough + 0.1 * smooth(n_steps, *shape)).astype("f4")


def save(steps):
    for number, step in enumerate(steps):
        np.save(f"run/{number}.npy", step)


def options_for(target):
    return [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in target.items()]


def pack(cli, *options):
    result = cli("c", "-r", "run", "-c", *options)
    assert result.code == 0 and "shares nothing" not in result.stderr, result.stderr
    with open("run.nlz", "wb") as file:
        file.write(result.stdout)
    return result.stdout


def pack_alone(cli, *options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groups, "_allows_sharing", lambda *_: False)
        return cli("c", "-r", "run", "-c", *options).stdout


def shared_in(blob):
    return [record for record in records_of(blob) if record.type == Type.SHARED]


def restored(cli, blob, n_steps):
    """Through a pipe."""
    assert cli("d", "-o", "out", stdin=blob).code == 0
    return [np.load(f"out/{number}.npy") for number in range(n_steps)]


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_each_step_keeps_its_own_promises(cli, target):
    steps = steps_of(16, 32, 40)
    steps[2] *= 1e-3
    steps[3, :5] = np.nan
    steps[4, 1, :20] = 0
    steps[5] = np.minimum(steps[5], np.quantile(steps[5], 0.97))
    steps[6, 7] = 0.3
    steps[7, 9, 9] = 1e3
    steps[8] = np.rint(steps[8] * 9)
    steps[9:11] = np.abs(steps[9:11]) + 1e-3
    steps[11] = steps[12]
    steps[13] = 2.5
    save(steps)
    blob = pack(cli, "--verify", *options_for(target))
    assert shared_in(blob)
    assert len(blob) < len(pack_alone(cli, *options_for(target)))
    for step, decoded in zip(steps, restored(cli, blob, len(steps)), strict=True):
        promises.check(step, decoded, target, exact=step == 1e3)


@pytest.mark.parametrize(
    ("shape", "convert", "target", "kind"),
    [
        ((600,), np.asarray, {}, "stream"),
        ((400, 3), np.asarray, {"snr": 40}, "stream"),
        ((4, 16, 20), np.asfortranarray, {}, None),
        ((30, 40), lambda step: step.astype(">f8"), {"max_error": 0.01}, None),
        ((30, 40), lambda step: step + 1e-3j * step[::-1], {"snr": 40}, None),
        ((30, 40), lambda step: (step * 300).astype("i2"), {"max_error": 2}, None),
        ((30, 40), lambda step: (step * 300).astype("i2"), {}, None),
    ],
)
def test_shapes_and_types(cli, shape, convert, target, kind):
    steps = [convert(step) for step in steps_of(8, *shape)]
    save(steps)
    blob = pack(cli, "--verify", *options_for(target))
    assert shared_in(blob)
    for step, decoded in zip(steps, restored(cli, blob, len(steps)), strict=True):
        promises.check(step, decoded, target, kind=kind)


def test_tiled_steps(cli, small_frames):
    steps = steps_of(6, 90, 100)
    save(steps)
    blob = pack(cli, "--verify", "-T", 2)
    assert len(shared_in(blob)) > 1
    assert blob == pack(cli, "-T", 1)
    decoded = restored(cli, blob, len(steps))
    promises.check(steps[4], decoded[4], {})
    with nnlpzip.open("run.nlz", name="4.npy") as array:
        assert np.array_equal(array[50:70, 3], decoded[4][50:70, 3])


def write_netcdf(path, grid, step, version):
    with netCDF4.Dataset(path, "w", format=version) as file:
        file.history = f"{np.random.default_rng(0).bytes(300).hex()} {path}"
        for name, size in zip("yx", grid.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("lat", "f4", ("y", "x"))[:] = grid
        variable = file.createVariable("t", "f4", ("y", "x"), fill_value=np.nan)
        variable.coordinates = "lat"
        variable[:] = step


def write_hdf5(path, grid, step):
    with h5py.File(path, "w") as file:
        file["lat"] = grid
        file["t"] = step


WRITERS = {
    "3.nc": lambda *arguments: write_netcdf(*arguments, "NETCDF3_CLASSIC"),
    "4.nc": lambda *arguments: write_netcdf(*arguments, "NETCDF4"),
    "h5": write_hdf5,
    "npz": lambda path, grid, step: np.savez(path, lat=grid, t=step),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_reader_on_every_type(cli, suffix, tmp_path):
    steps, grid = steps_of(6, 40, 50), smooth(40, 50)
    for number, step in enumerate(steps):
        WRITERS[suffix](f"run/{number}.{suffix}", grid, step)
    options = ["--max-error", 0.01, "--set", "lat:lossless", "--set", f"5.{suffix}/t:max-error=0.001"]
    blob = pack(cli, "--verify", *options)
    assert len(blob) < 0.4 * len(pack_alone(cli, *options))
    assert cli("t", "run.nlz").code == 0
    assert cli("compare", "run", "run.nlz").code == 0
    facts = json.loads(cli("info", "--json", "run.nlz").stdout)
    assert 0.9 * len(blob) < sum(member["compressed_bytes"] for member in facts["members"]) <= len(blob)
    assert "shared by 6" in cli("info", stdin=blob).stdout.decode()
    assert cli("d", "run.nlz", "-o", "all").code == 0
    for arguments, stdin in ((["run.nlz"], b""), ([], blob)):
        result = cli("d", *arguments, "--only", f"3.{suffix}", "-c", stdin=stdin)
        assert result.stdout == (tmp_path / "all" / f"3.{suffix}").read_bytes()
    (tmp_path / "twice.nlz").write_bytes(blob * 2)
    assert cli("t", "twice.nlz").code == 0
    for name, original, bound in (("3.{}/lat", grid, 0), ("3.{}/t", steps[3], 0.01), ("5.{}/t", steps[5], 0.001)):
        with nnlpzip.open("run.nlz", name=name.format(suffix)) as array:
            assert np.abs(array[...] - original).max() <= bound


def test_a_correction_file_makes_steps_exact(cli):
    steps = steps_of(6, 30, 40)
    save([*steps, steps[0]])
    assert cli("c", "-r", "run", "-o", "run.nlz", "--correction", "--verify").code == 0
    assert "shared by" in cli("info", "run.nlz").stdout.decode()
    assert cli("d", "run.nlz", "-o", "out").code == 0
    assert np.array_equal([np.load(f"out/{number}.npy") for number in range(7)], [*steps, steps[0]])


def test_unlike_files_are_coded_as_before(cli):
    noise = np.random.default_rng(0).normal(size=(3, 80, 80))
    save([*noise, smooth(30, 31), smooth(500)])
    assert pack(cli) == pack_alone(cli)


def test_a_budget_stays_with_its_file(cli):
    save(steps_of(4, 30, 40))
    assert not shared_in(pack(cli, "--bits", 4))


@pytest.mark.parametrize(("name", "limit"), [("MAX_GROUP_FILES", 4), ("MAX_GROUP_BYTES", 24_000)])
def test_damage_stays_in_its_group(cli, monkeypatch, tmp_path, name, limit):
    monkeypatch.setattr(group, name, limit)
    steps = steps_of(8, 30, 40)
    save(steps)
    blob = pack(cli)
    first, _ = shared_in(blob)
    (tmp_path / "run.nlz").write_bytes(spoiled(blob, first))
    assert cli("t", "run.nlz").code == 1
    assert cli("d", "run.nlz", "-o", "out").code == 1
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [f"{number}.npy" for number in range(4, 8)]
    assert cli("d", "run.nlz", "--only", "5.npy", "-o", "one").code == 0
    with nnlpzip.open("run.nlz", name="1.npy") as array, pytest.raises(CorruptError, match="damaged"):
        array[0]
    result = cli("d", "--salvage", "run.nlz", "-o", "saved")
    assert result.code == 1 and "gap filled with NaN" in result.stderr
    assert np.isnan(np.load("saved/3.npy")).all()
    promises.check(steps[4], np.load("saved/4.npy"), {})


def test_salvage_keeps_the_arrays_of_files_whose_headers_are_lost(cli, tmp_path):
    steps = steps_of(3, 30, 40)
    for number, step in enumerate(steps):
        WRITERS["3.nc"](f"run/{number}.nc", steps[0], step)
    blob = pack(cli)
    (tmp_path / "run.nlz").write_bytes(spoiled(blob, shared_in(blob)[0]))
    assert cli("d", "--salvage", "run.nlz", "-o", "saved").code == 1
    promises.check(steps[2], np.load("saved/2.nc.2.npy").astype("f4"), {})


def test_forged_links_and_mends_are_refused(cli, tmp_path):
    save(steps_of(3, 30, 40))
    blob = pack(cli, "--lossless")
    frame = next(record for record in records_of(blob) if record.type == Type.SAMPLES)
    head, _, link = bytes(frame.body).partition(b"\xf0")
    link = link[:-1]
    one_cell = b"\0\4\xb0\x09" + bytes(4)
    for payload, problem in [
        (b"\1\1\0", "signature|group"),
        (b"\xff\x7f\1\0", "outside the stream"),
        (link[:-1] + b"\1\0", "missing"),
        (link + b"\3", "step"),
        (link + b"\0\3", "too many mends"),
        (link + one_cell, "outside its frame"),
    ]:
        record = seal(Type.SAMPLES, frame.member, frame.number, head, b"\xf0", payload)
        result = cli("t", stdin=blob[: frame.offset] + record + blob[frame.offset + frame.n_bytes :])
        assert result.code == 1 and any(words in result.stderr for words in problem.split("|")), result.stderr


def test_a_group_past_the_limit_is_refused(cli, monkeypatch):
    save(steps_of(3, 30, 40))
    blob = pack(cli)
    monkeypatch.setattr(shelf, "MAX_SHARED_BYTES", 10_000)
    assert "the limit is 10,000" in cli("t", stdin=blob).stderr
