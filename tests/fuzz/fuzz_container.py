"""Every reader of a stream, and every format's way back to a file. Lengths and checksums are repaired first."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile
from scipy.io import netcdf_file

import nnlpzip
from nnlpzip.archive.destinations import Destination
from nnlpzip.archive.unpack import Unpacker
from nnlpzip.cli.console import Console
from nnlpzip.cli.info import read_summaries
from nnlpzip.cli.main import main
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.container.catalog import Catalog
from nnlpzip.container.records import CHECKSUM_BYTES, SIGNATURE, seal
from nnlpzip.pipeline.lazy import ChosenArray
from nnlpzip.pipeline.select import Selection, Span
from nnlpzip.system.parallel import ONE_THREAD
from nnlpzip.system.streams import Source

MAX_OUTPUT_BYTES = 1 << 24


class EnoughOutput(Exception):
    """A valid file may well be far smaller than what it holds."""


class Output(io.BytesIO):
    def write(self, data) -> int:
        if self.tell() > MAX_OUTPUT_BYTES:
            raise EnoughOutput
        return super().write(data)


class Silent(Console):
    def fail(self, name, problem) -> None:
        pass


def repaired(data: bytes) -> bytes:
    """A record runs to the next signature. One whose checksum is all zeros is left damaged, for salvage."""
    start, *pieces = data.split(SIGNATURE)
    records = [start]
    for piece in pieces:
        records.append(SIGNATURE + piece)
        reader = Reader(piece[:-CHECKSUM_BYTES])
        with contextlib.suppress(nnlpzip.CorruptError):
            word, member, number = reader.varint(), reader.varint(), reader.varint()
            if any(piece[-CHECKSUM_BYTES:]):
                records[-1] = seal(word & 7, member, number, bytes(reader.rest()), last=bool(word & 8))
    return b"".join(records)


def slice_each_array(source: Source) -> None:
    arrays = Catalog(source).arrays
    for name in (None, *(array.name for array in arrays[:3])):
        with contextlib.suppress(nnlpzip.ArgumentError):
            chosen = ChosenArray(arrays, name)
            chosen.read(lambda array: array.read((slice(-2, None),) * len(array.shape), ONE_THREAD))


def unpacker(source: Source, **selection) -> Unpacker:
    return Unpacker(source, Silent(quiet=True), selection=Selection(**selection))


def discard(is_archive: bool) -> Destination:
    return Destination(Output())


READERS = (
    read_summaries,
    slice_each_array,
    lambda source: nnlpzip.decompress(source.read(source.size), threads=1),
    lambda source: unpacker(source).restore(discard),
    lambda source: unpacker(source, patterns=("*a*",)).restore(discard),
    lambda source: unpacker(source, span=Span(0.001, 0.003)).restore(discard),
    lambda source: unpacker(source).salvage(discard),
)


def check(data: bytes) -> None:
    data = repaired(data)
    for read in READERS:
        with contextlib.suppress(nnlpzip.NnlpzipError, EnoughOutput), Source(io.BytesIO(data)) as source:
            read(source)


def write_files(folder: Path) -> None:
    ramp = np.arange(80).reshape(40, 2)
    for name, subtype in {"a.wav": "PCM_24", "a.flac": "PCM_16", "a.aiff": "PCM_16", "a.caf": "ALAC_16"}.items():
        soundfile.write(folder / name, ramp / 128, 8000, subtype)
    np.save(folder / "a.npy", np.zeros(3, [("x", ">f4", (2,)), ("y", "M8[s]")]))
    np.savez(folder / "a.npz", first=ramp, second=ramp.T)
    np.savetxt(folder / "a.csv", np.sin(ramp), "%.3f", ",", header="x,y")
    with netcdf_file(folder / "a.nc", "w") as dataset:
        dataset.createDimension("t", None)
        for name, dtype in (("x", "f4"), ("y", "i2")):
            dataset.createVariable(name, dtype, ("t",))[:] = ramp[:, 0]


def seeds() -> Iterator[bytes]:
    values = np.arange(60, dtype="f4").reshape(5, 12)
    yield nnlpzip.compress(values) + nnlpzip.compress(values)
    yield nnlpzip.compress(np.ma.masked_greater(values, 50), lossless=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "tree"), Path(scratch, "out.nlz")
        folder.mkdir()
        (folder / "a link").symlink_to("a note")
        (folder / "a note").write_text("note " * 30)
        np.save(folder / "an array", values)
        main(["c", "-qfr", str(folder), "-o", str(out)])
        yield out.read_bytes()
        write_files(folder)
        for path in sorted(folder.glob("a.*")):
            with mock.patch("zstandard.compress", lambda data, *_: data):  # Metadata is fuzzed as it is, not packed.
                main(["c", "-qf", str(path), "-o", str(out), "--snr", "20"])
            yield out.read_bytes()
        with mock.patch("nnlpzip.pipeline.tiling.frame_shape", lambda *_, **__: (3, 8)):
            yield nnlpzip.compress(np.asfortranarray(values), lossless=True)
            with nnlpzip.open(out, "w", lossless=True) as writer:
                writer.append(values)
        yield out.read_bytes()
