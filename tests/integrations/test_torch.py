import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from forging import smooth
from safetensors.torch import load_file, save_file

import nnlpzip

pytestmark = pytest.mark.usefixtures("work")
WEIGHTS = torch.from_numpy(smooth(30, 40))


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert torch.equal(*(each.contiguous().reshape(-1).view(torch.uint8) for each in (found, expected)))


@pytest.mark.parametrize(
    "tensor",
    [
        torch.nn.Parameter(WEIGHTS),
        torch.nn.Parameter(WEIGHTS.bfloat16()).T[::2],
        WEIGHTS[0, 0].bfloat16(),
        WEIGHTS.half(),
        (WEIGHTS * (1 + 2j)).conj(),
        WEIGHTS > 0,
    ],
)
def test_a_tensor_comes_back(tensor):
    Path("a.nlz").write_bytes(nnlpzip.compress(tensor, lossless=True))
    assert_same_bits(nnlpzip.load("a.nlz", framework="torch")["data"], tensor.detach().resolve_conj())


def test_a_writer_takes_tensors_and_keeps_its_promise():
    weights = torch.nn.Parameter(WEIGHTS.bfloat16())
    with nnlpzip.open("a.nlz", "w", max_error=0.05) as writer:
        writer.append(weights)
    assert 0 < np.abs(nnlpzip.open("a.nlz")[:].astype("f4") - weights.detach().float().numpy()).max() <= 0.05


@pytest.mark.parametrize("tensor", [WEIGHTS.to_sparse(), WEIGHTS.to("meta"), WEIGHTS.to(torch.float8_e5m2)])
def test_other_tensors_are_refused(tensor):
    with pytest.raises(nnlpzip.InputError):
        nnlpzip.compress(tensor)


def test_load_gives_every_tensor_of_the_restored_file(cli, monkeypatch):
    tensors = {
        "weight": WEIGHTS,
        "bias": WEIGHTS[0, :5],
        "half/weight": WEIGHTS.bfloat16(),
        "half/bias": WEIGHTS[1, :7].bfloat16(),
        "steps": torch.tensor(12),
        "empty": torch.zeros(0, 3),
        "mask": WEIGHTS > 0,
        "narrow": WEIGHTS.to(torch.float8_e4m3fn),
    }
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, "a.safetensors", {"format": "pt"})
    monkeypatch.setattr("nnlpzip.system.streams.Source.chunks.__defaults__", (None, 500))  # Tensors then span parts.
    assert cli("c", "a.safetensors", "-o", "a.nlz").code == 0
    assert cli("d", "a.nlz", "-o", "restored.safetensors").code == 0
    loaded = nnlpzip.load("a.nlz", framework="torch")
    assert sorted(loaded) == sorted(tensors)
    for name, tensor in load_file("restored.safetensors").items():
        assert_same_bits(loaded[name], tensor)


class Alarm:
    def __reduce__(self):
        return Path("unpickled").touch, ()


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickled_checkpoint_is_refused_with_advice(cli, zipped):
    torch.save({"weight": WEIGHTS, "alarm": Alarm()}, "model.pt", _use_new_zipfile_serialization=zipped)
    result = cli("c", "model.pt")
    assert result.code == 1 and "model.pt" in result.stderr and "safetensors" in result.stderr
    with pytest.raises(nnlpzip.InputError, match=r"model\.pt: .*safetensors"):
        nnlpzip.load("model.pt")
    assert cli("c", "-r", "model.pt", "field.npy", "-o", "a.nlz").code == 0
    assert cli("d", "a.nlz", "--only", "model.pt", "-c").stdout == Path("model.pt").read_bytes()
    assert not Path("unpickled").exists() and not Path("model.pt.nlz").exists()


def test_a_checkpoint_in_shards_goes_into_a_model(cli):
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 10)
    Path("model").mkdir()
    Path("model/config.json").write_text("{}")
    for name, tensor in model.state_dict().items():
        save_file({name: tensor}, f"model/{name}.safetensors")
    save_file({"bias": torch.zeros(3)}, "model/optimizer.st")
    assert cli("c", "-r", "model", "-o", "model.nlz", "--lossless").code == 0
    tensors = nnlpzip.load("model.nlz", member="*.safetensors", framework="torch")
    other = torch.nn.Linear(64, 10)
    other.load_state_dict(pickle.loads(pickle.dumps(tensors)))
    assert torch.equal(other.weight, model.weight) and torch.equal(other.bias, model.bias)
    for pattern, message in {"*": "have an array called 'bias'", "*.json": "no file"}.items():
        with pytest.raises(nnlpzip.ArgumentError, match=message):
            nnlpzip.load("model.nlz", member=pattern)


def test_a_state_dict_is_refused_with_advice():
    with pytest.raises(nnlpzip.InputError, match="save them as safetensors"):
        nnlpzip.compress(torch.nn.Linear(4, 2).state_dict())
