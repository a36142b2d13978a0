"""The transforms against their definitions, and the entropy coder and the pass loop at their edges."""

import numba
import numpy as np
import pytest
import scipy.fft
import scipy.ndimage

import nnlpzip
from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.entropy import numbers, rans
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.passes import pyramid, walk
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.bitstream.transforms.cosines import cosines_along
from nnlpzip.codec.encoder.passes.analysis import Analysis
from nnlpzip.codec.encoder.passes.pass_encoder import PassEncoder
from nnlpzip.kernels import jit, stamps

CDF_97_LOW = [0.6029490182363579, 0.2668641184428723, -0.07822326652898785, -0.01686411844287495, 0.02674875741080976]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("side", [1, 2, 3, 8, 31, 60, 77, 128, 251, 1024])
@pytest.mark.parametrize(("before", "after"), [(70, 1), (2, 5), (1, 100)])
def test_cosines_are_the_orthonormal_dct(side, before, after):
    grid = noise(before, side, after)
    spectrum = cosines_along(grid, 1)
    assert np.allclose(spectrum, scipy.fft.dct(grid, axis=1, norm="ortho"), atol=1e-5)
    assert np.allclose(cosines_along(spectrum, 1, inverse=True), grid, atol=1e-5)


@pytest.mark.parametrize("size", [32, 64, 2048])
def test_blocks_go_through_the_dct_iv(size):
    blocks, result, starts = noise(37, size), np.empty(37 * size, np.float32), np.arange(37) * size
    mdct.dct4(blocks.ravel(), starts, result, starts, size)
    assert np.allclose(result.reshape(37, size), scipy.fft.dct(blocks, 4, norm="ortho"), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 63), (1, 2049), (2, 65), (23, 40), (5, 14, 129), (30, 3, 2)])
def test_the_root_is_what_the_9_7_filter_leaves(shape):
    plane, expected = pyramid.Plane(shape, len(shape), Pyramid.WAVELET), noise(*shape).astype(float)
    for depth, level in enumerate(plane.geometry.levels):
        expected = expected.reshape(level.shape)
        taps = np.array(CDF_97_LOW[:0:-1] + CDF_97_LOW) * 1.230174104914001 * constants.WAVELET_GAINS[min(depth, 4), 0]
        for axis in range(expected.ndim):
            expected = scipy.ndimage.correlate1d(expected, taps, axis, mode="mirror")
        expected = expected[level.coarse_cells]
    assert np.allclose(Analysis(plane, noise(*shape), 1).root, expected.ravel(), atol=1e-4)


@pytest.mark.parametrize(("count", "n_states"), [(50, 1), (3000, 4), (40_001, 32)])
def test_a_stream_of_any_length_holds_certain_and_rare_symbols(count, n_states):
    rng = np.random.default_rng(count)
    values = rng.integers(-(2**60), 2**60, count) >> rng.integers(0, 61, count)
    values[count // 3 : count // 2] = 0
    data = numbers.pack_numbers(values)
    assert rans.new_decoder(data).state[rans.STATE_MASK] == n_states - 1
    assert (numbers.unpack_numbers(memoryview(data), count)[0] == values).all()


def test_running_out_of_room_for_records_changes_nothing(monkeypatch):
    field = noise(400, 400).cumsum(0)
    tries = []
    real = pyramid.LevelWalk.code
    expected = nnlpzip.compress(field, snr=60)
    monkeypatch.setattr(pyramid.LevelWalk, "code", lambda *arguments: tries.append(real(*arguments)) or tries[-1])
    for module in ("encoder.layers.layer", "encoder.passes.plane"):
        monkeypatch.setattr(f"nnlpzip.codec.{module}.usual_records", lambda *_: 20_000)
    assert nnlpzip.compress(field, snr=60) == expected
    assert not tries[0] and tries[-1]


def test_the_pass_loop_imports_nothing_of_the_encoder():
    assert not [name for name in stamps.dependencies(pyramid.__name__) if name.startswith("nnlpzip.codec.encoder")]


def test_only_the_encoders_pass_loop_is_stamped_with_the_encoders_sources(monkeypatch):
    def file_names():
        signatures = (numba.typeof(PassEncoder(0, 0, 0, 0, 0)),), (numba.typeof(None),)
        generator = walk.code_levels.targetctx.codegen()
        return [walk.code_levels._cache._file(signature, generator)._name for signature in signatures]

    encoder, decoder = file_names()
    monkeypatch.setattr(jit, "stamp", lambda name: b"edited" if name == PassEncoder.__module__ else stamps.stamp(name))
    edited_encoder, edited_decoder = file_names()
    assert len({encoder, edited_encoder, decoder}) == 3
    assert edited_decoder == decoder
