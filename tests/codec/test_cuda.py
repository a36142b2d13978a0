"""The torch kernels must give the CPU's bytes. Without a GPU, torch runs them on the CPU."""

import numpy as np
import pytest
import torch

import nnlpzip
from nnlpzip.codec.encoder import search
from nnlpzip.codec.encoder.passes import offload


@pytest.fixture
def torch_kernels(monkeypatch):
    """Counts the searches that went through torch."""
    if not torch.cuda.is_available():
        monkeypatch.setattr(search, "torch_device", lambda *_: torch.device("cpu"))
        monkeypatch.setattr("nnlpzip.pipeline.coders.torch_device", lambda *_: torch.device("cpu"))
    calls, real = [], offload.search
    monkeypatch.setattr(offload, "search", lambda code, costs: calls.append(code.n_states) or real(code, costs))
    return calls


def walk(*shape):
    return np.random.default_rng(0).standard_t(4, shape).cumsum(0).astype("f4")


@pytest.mark.parametrize(
    ("array", "options", "n_states"),
    [
        (walk(420, 400), {"snr": 55}, 32),  # Passes of more than one code block
        (walk(3000, 2), {"bits": 2, "effort": "fast"}, 8),
        (walk(1500), {"snr": 30, "effort": "best"}, 512),
    ],
    ids=["default", "fast", "best"],
)
def test_torch_writes_the_same_bytes(torch_kernels, array, options, n_states):
    assert nnlpzip.compress(array, device="cuda", **options) == nnlpzip.compress(array, device="cpu", **options)
    assert n_states in torch_kernels


def test_a_failure_on_the_device_is_not_lost(torch_kernels, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(offload, "run_network", fail)
    with pytest.raises(MemoryError):
        nnlpzip.compress(walk(40, 40), device="cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(nnlpzip.ArgumentError, match="no CUDA device"):
        nnlpzip.compress(walk(40, 40), device="cuda")
