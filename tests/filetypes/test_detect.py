import io
import random

import numpy as np
import pytest
import soundfile
from stand_in import Pipe, decoded, restored, sound, take_apart

from nnlpzip.container.formats import Format
from nnlpzip.errors import InputError, NnlpzipError
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.detect import HDF5_SIGNATURE, detect
from nnlpzip.system.streams import Source


@pytest.mark.parametrize(("file_format", "name"), [("MP3", "MP3"), ("OGG", "Ogg")])
def test_lossy_audio_is_refused_with_advice(file_format, name):
    stream = io.BytesIO()
    soundfile.write(stream, sound(), 44100, format=file_format)
    with pytest.raises(InputError, match=f"{name} is already compressed.*ffmpeg"):
        take_apart(stream.getvalue(), pipe=True)


def test_unknown_bytes_are_refused_with_advice():
    with pytest.raises(InputError, match="--raw"):
        take_apart(sound().tobytes())


def test_a_weak_signature_is_not_enough():
    with pytest.raises(StoreExactly):
        take_apart(b"\1\4" + b"looks like a name " + np.arange(5000, dtype="u4").tobytes())


@pytest.mark.parametrize("name", ["signal.wav", "sensors.csv"])
def test_damaged_descriptions_raise_only_our_errors(request, name):
    file_format, parts = take_apart((request.config.rootpath / "samples" / name).read_bytes())
    rng = random.Random(0)
    n_refused = 0
    for _ in range(60):
        damaged = list(parts)
        head = bytearray(damaged[0])
        head[rng.randrange(min(len(head), 60))] = rng.randrange(256)
        damaged[0] = bytes(head[: rng.choice([None, None, rng.randrange(len(head))])])
        try:
            restored(file_format, decoded(damaged))
        except NnlpzipError:
            n_refused += 1
    assert n_refused


@pytest.mark.parametrize("n_bytes", [512, 16384, 1 << 20])
@pytest.mark.parametrize(("filler", "pipe"), [(b"\0", False), (b"\0", True), (b"a,b\n", False), (b"\xff\xfb", False)])
def test_hdf5_after_a_user_block(n_bytes, filler, pipe):
    data = filler * (n_bytes // len(filler)) + HDF5_SIGNATURE + bytes(100)
    source = Source((Pipe if pipe else io.BytesIO)(data))
    assert detect(source) == Format.HDF5
    assert source.read(len(data)) == data
