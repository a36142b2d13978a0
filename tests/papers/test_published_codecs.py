"""What both published systems owe to any array, and to any damaged payload."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
import torch

import nnlpzip
from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.container import payloads
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.pipeline import coders
from nnlpzip.settings import Settings, Target

LDPC = {"code": "ar3a", "bits": 3.5}
BOTTLENECK = {"bottleneck": "6-2-2-6", "snr": 30, "effort": "fast"}
both = pytest.mark.parametrize("options", [LDPC, BOTTLENECK], ids=["ldpc", "bottleneck"])


def table(n_rows=600):
    random = np.random.default_rng(0)
    return np.tanh(random.uniform(-1, 1, (n_rows, 2)) @ random.standard_normal((2, 6)))


def with_specials():
    values = np.abs(table()).astype(np.float32)
    values[::7, 1], values[5, 2], values[9, 3], values[100:130] = np.nan, np.inf, -np.inf, 9.96921e36
    return values


ARRAYS = {
    "specials": with_specials(),
    "big-endian columns": np.asfortranarray(table().astype(">f8")),
    "float16 in three axes": table().astype(np.float16).reshape(20, 30, 6),
    "int16": (table() * 32767).astype(np.int16),
    "complex": (table()[:, :3] + 1j * table()[:, 3:]).astype(np.complex64),
    "one axis": table().ravel()[:-1],
    "huge": table() * 1.7e308,
    "tiny": table() * 1e-310,
    "offset": table() + 1e9,
}


@both
@pytest.mark.parametrize("name", ARRAYS)
def test_any_array_keeps_its_type_range_and_special_values(name, options):
    values = ARRAYS[name]
    before = values.copy()
    decoded = nnlpzip.decompress(nnlpzip.compress(values, **options))
    assert (decoded.shape, decoded.dtype) == (values.shape, values.dtype)
    assert values.tobytes() == before.tobytes()
    original, decoded = (
        np.stack([x.real, x.imag] if name == "complex" else [x]).astype(float) for x in (values, decoded)
    )
    ordinary = np.isfinite(original) & (original != float(np.float32(9.96921e36)))
    assert np.array_equal(decoded[~ordinary], original[~ordinary], equal_nan=True)
    original, decoded = original[ordinary], decoded[ordinary]
    assert original.min() <= decoded.min() and decoded.max() <= original.max()
    peak = np.abs(original).max()
    snr_db = 10 * np.log10(np.var(original / peak) / np.mean((decoded / peak - original / peak) ** 2))
    assert snr_db >= options.get("snr", 14)


@both
@pytest.mark.parametrize(
    "values",
    [np.zeros((0, 6)), np.full((40, 6), 2.5), np.full((40, 6), np.nan), np.full((3, 6), "text")],
    ids=["empty", "constant", "all NaN", "text"],
)
def test_arrays_with_nothing_to_lose_come_back_exactly(values, options):
    assert nnlpzip.decompress(nnlpzip.compress(values, **options)).tobytes() == values.tobytes()


@both
def test_threads_do_not_change_the_bytes(options, monkeypatch):
    monkeypatch.setattr("nnlpzip.arrays.MAX_FRAME_VALUES", 1 << 13)
    monkeypatch.setattr("nnlpzip.arrays.MAX_FRAME_BYTES", 1 << 17)
    monkeypatch.setattr("nnlpzip.arrays.USUAL_FRAME_VALUES", 1 << 13)
    values = table(2000)
    assert nnlpzip.compress(values, threads=1, **options) == nnlpzip.compress(values, threads=2, **options)


def test_decoding_needs_no_torch(tmp_path):
    for number, options in enumerate((LDPC, BOTTLENECK)):
        (tmp_path / f"{number}.nlz").write_bytes(blob := nnlpzip.compress(table(), **options))
        np.save(tmp_path / f"{number}.npy", nnlpzip.decompress(blob))
    script = (
        "import sys; sys.modules['torch'] = None; from nnlpzip.cli.main import main;"
        "print([main(['d', f'{number}.nlz', '-o', f'{number}.out']) for number in (0, 1)]);"
        "main(['c', '0.npy', '--code', 'ara', '--bits', '1']); main(['c', '1.npy', '--bottleneck', 'auto'])"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "[0, 0]\n"
    assert result.stderr.count("pip install '.[torch]'") == 2
    for number in (0, 1):
        assert (tmp_path / f"{number}.out").read_bytes() == (tmp_path / f"{number}.npy").read_bytes()


def test_the_decoders_import_no_encoder():
    script = (
        "import sys;"
        "from nnlpzip.papers.ldpc import payload; from nnlpzip.papers.bottleneck import correction, payload;"
        "print([name for name in sys.modules if '.encoder' in name and name.startswith('nnlpzip')])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@both
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_is_refused_where_there_is_none(options):
    with pytest.raises(ArgumentError, match="CUDA"):
        nnlpzip.compress(table(), device="cuda", **options)


@both
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_codes_as_well_as_the_cpu(options):
    values = table(5000)
    errors = [
        np.std(nnlpzip.decompress(nnlpzip.compress(values, device=device, **options)) - values)
        for device in ("cuda", "cpu")
    ]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize(
    "settings",
    [Settings(Target("bits", 1.5, True), code="ara"), Settings(Target("snr", 50, True), "fast", bottleneck="6-2-6")],
    ids=["ldpc", "bottleneck"],
)
@pytest.mark.filterwarnings("error")
def test_a_damaged_payload_is_refused_or_decodes_to_the_right_shape(settings):
    """The container's checksums catch damage; this is for a payload that was made wrong."""
    values = with_specials()[:150]
    payload = coders.encode_frame(Frame(values, Kind.STREAM, settings)).payload
    assert payload[0] in (Codec.PUBLISHED, Codec.BOTTLENECK)
    for bad in (*(payload[:length] for length in range(len(payload))), payload + b"\0"):
        with pytest.raises(CorruptError):
            payloads.decode_frame(bad, values.shape, values.dtype)
    for position in range(min(len(payload), 300)):
        for byte in (0, 0x7F, 0xFF, payload[position] ^ 1):
            changed = payload[:position] + bytes([byte]) + payload[position + 1 :]
            with contextlib.suppress(CorruptError):
                payloads.describe_frame(changed[:64])
            with contextlib.suppress(CorruptError):
                assert payloads.decode_frame(changed, values.shape, values.dtype).shape == values.shape
