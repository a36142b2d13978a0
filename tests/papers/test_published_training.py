"""The model files of NN-LP-LDPC, and the training that makes them."""

import contextlib
from fractions import Fraction

import numpy as np
import pytest
import torch
import zstandard

import nnlpzip
from nnlpzip.errors import ArgumentError, CorruptError, InputError
from nnlpzip.papers.ldpc.fit import LdpcRecipe, Trainer, dithered_bits
from nnlpzip.papers.ldpc.lifting import CODES, lift_protograph
from nnlpzip.papers.ldpc.model import MAGIC, SHIPPED_LIFTS, parse_model, shipped_model
from nnlpzip.papers.ldpc.perceptron import UNIT, Perceptron
from nnlpzip.papers.ldpc.stages import encode_samples
from nnlpzip.papers.ldpc.training import GRID, SIGNS, gaussian, train_published

CPU = torch.device("cpu")
NOISE = np.random.default_rng(7).standard_normal(1 << 15)


def mse_of(system, samples=NOISE):
    return np.mean((system.decode(encode_samples(system, samples, CPU), len(samples)) - samples) ** 2)


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("lift", SHIPPED_LIFTS)
def test_shipped_weights_cover_the_grid_and_each_rate_beats_the_one_below(code, lift):
    systems = shipped_model(code, lift).systems
    assert [system.rate for system in systems] == [signs + rate for signs in range(4) for rate in (*GRID, 1)]
    assert (systems[0].levels[0].matrix == lift_protograph(code, lift)).all()
    errors = np.array([mse_of(system) for system in systems])
    assert (np.diff(errors) < 0).all()
    assert (errors[5::6] < 1.15 * np.array([0.3634, 0.1175, 0.03454, 0.009497])).all()  # Max's quantizers.


@pytest.mark.parametrize(("n_in", "n_out", "largest_input"), [(512, 512, 1024), (4, 1, 2**15 - 1)])
def test_networks_are_exact_at_the_largest_weights(n_in, n_out, largest_input):
    random = np.random.default_rng(0)
    whole = Perceptron(*(random.integers(2**15 - 99, 2**15, shape) for shape in Perceptron.shapes(n_in, 32, n_out)))
    inputs = np.full((3, n_in), largest_input)
    hidden = inputs @ whole.hidden_weights + (whole.hidden_bias << 10)
    linear = inputs * whole.skip if n_out > 1 else inputs @ whole.skip[:, None]
    expected = hidden @ whole.output_weights + (linear << 10) + (whole.output_bias << 20)
    found = Perceptron(*(part * UNIT for part in whole)).apply(inputs * UNIT)
    assert ((found * 2**30).astype(np.int64) == expected).all()


def test_the_finite_difference_is_the_slope_of_the_expected_bit():
    blocks = torch.tensor([-2.0, -0.4, 0.1, 0.6]).repeat(20000, 1).requires_grad_()
    uniform = torch.rand(blocks.shape, generator=torch.Generator().manual_seed(0))
    bits = dithered_bits(lambda values: (values > 0).float(), blocks, 1.0, uniform)
    bits.sum().backward()
    assert np.allclose(bits.detach().mean(0), [0, 0.1, 0.6, 1], atol=0.01)
    assert blocks.grad[0].tolist() == [0, 1, 1, 0]


def test_from_random_weights_only_the_finite_difference_teaches_the_transforms():
    def trained(finite_difference):
        recipe = LdpcRecipe(250, 256, finite_difference=finite_difference, residual_start=False)
        return mse_of(Trainer(gaussian(0), recipe, 0, CPU).fit([SIGNS])[0])

    assert trained(True) < 0.5 < trained(False)


def test_the_defaults_are_table_3():
    assert (LdpcRecipe().learning_rate, LdpcRecipe().batch_blocks, LdpcRecipe().epochs) == (5e-3, 1024, 1000)


def test_a_model_for_another_lift_and_rate_travels_in_the_file():
    calls = []
    model = train_published(None, code="ara", lift=7, bits=1.7, epochs=20, progress=lambda *call: calls.append(call))
    assert calls == [(done, 40) for done in range(1, 41)]
    assert [system.rate for system in parse_model(model).systems] == [Fraction(17, 10)]
    blob = nnlpzip.compress(NOISE, code="ara", lift=7, bits=1.7, model=model)
    assert 0 < len(blob) - len(model) - 1.7 * NOISE.size / 8 < 150
    assert np.mean((nnlpzip.decompress(blob) - NOISE) ** 2) < 0.2
    with pytest.raises(ArgumentError, match="the model is for code ara and lift 7"):
        nnlpzip.compress(NOISE, code="ara", bits=1.7, model=model)
    with pytest.raises(ArgumentError, match="no rate as low as 1 "):
        nnlpzip.compress(NOISE, code="ara", lift=7, bits=1, model=model)


def test_with_no_rate_named_the_whole_grid_is_trained():
    calls = []
    model = train_published(None, code="ar3a", epochs=1, progress=lambda *call: calls.append(call))
    assert calls[-1] == (24, 24)
    assert [one.rate for one in parse_model(model).systems] == [one.rate for one in shipped_model("ar3a", 5).systems]


def test_training_on_a_folder_fits_its_source_and_repeats_itself(tmp_path):
    ours, unseen = np.random.default_rng(0).uniform(10, 20, (2, 50000))
    ours[::1000] = np.nan
    np.save(tmp_path / "uniform.npy", ours)
    (tmp_path / "photo.bin").write_bytes(bytes(range(256)))
    model = train_published(tmp_path, code="ar3a", bits=2, epochs=60)
    assert model == train_published(tmp_path, code="ar3a", bits=2, epochs=60)
    trained, shipped = (
        np.mean((nnlpzip.decompress(nnlpzip.compress(unseen, code="ar3a", bits=2, model=which)) - unseen) ** 2)
        for which in (model, None)
    )
    assert trained < 0.9 * shipped


def test_bad_requests_to_train_are_refused(tmp_path):
    for options in ({"code": "x"}, {"lift": 2}, {"bits": 4.5}, {"epochs": 0}, {"seed": -1}):
        with pytest.raises(ArgumentError):
            train_published(None, **{"code": "ara", **options})
    with pytest.raises(InputError, match="0 samples that vary"):
        train_published(tmp_path, code="ara")


def test_a_damaged_model_is_refused_or_still_decodes_to_finite_values():
    model = shipped_model("ar3a", 5)
    whole = type(model)(model.code, model.lift, model.systems[7:8]).to_bytes()
    body, random = zstandard.decompress(whole[len(MAGIC) :]), np.random.default_rng(0)
    for bad in (b"", whole[:-1], whole + b"\0", MAGIC + zstandard.compress(bytes(1 << 25))):
        with pytest.raises(CorruptError):
            parse_model(bad)
    for length in range(0, len(body), 7):
        with pytest.raises(CorruptError):
            parse_model(MAGIC + zstandard.compress(body[:length]))
    for position in (*range(12), *random.integers(len(body), size=200)):
        changed = bytearray(body)
        changed[position] ^= 1 << random.integers(8)
        with contextlib.suppress(CorruptError):
            system = parse_model(MAGIC + zstandard.compress(changed)).systems[0]
            ones = [np.ones((level.n_blocks(100), level.n_checks), np.uint8) for level in system.levels]
            assert np.isfinite(system.decode(ones, 100)).all()
