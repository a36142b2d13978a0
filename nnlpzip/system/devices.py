"""Where torch runs. Importing this module does not import torch."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nnlpzip.errors import ArgumentError, import_extra
from nnlpzip.settings import Device

if TYPE_CHECKING:
    import torch


def torch_device(device: Device, purpose: str = "training") -> "torch.device":
    """Resolve `auto`, `cpu` or `cuda`. `purpose` says what needed torch, should it be missing."""
    module = import_extra("torch", "torch", purpose)
    has_cuda = device != "cpu" and module.cuda.is_available()
    if device == "cuda" and not has_cuda:
        raise ArgumentError("device cuda was asked for, but torch finds no CUDA device; use cpu or auto")
    return module.device("cuda" if has_cuda else "cpu")


def has_torch() -> bool:
    try:
        importlib.import_module("torch")
    except (ImportError, OSError):  # The second is a library of its own that does not load.
        return False
    return True


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Frames already run in parallel, and sums split over threads would make the bytes depend on the core count."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
