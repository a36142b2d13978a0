"""torch's tensors as NumPy's arrays, and back. torch is imported only by whoever has tensors or asks for them."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnlpzip.errors import InputError, import_extra

_NOT_IN_NUMPY = ("bfloat16", "float8_")  # torch and ml_dtypes give these types the same names.


def as_array(array: ArrayLike) -> np.ndarray:
    """As `np.asarray`, but also for a tensor that has gradients, lies on another device or holds bfloat16."""
    if isinstance(array, Mapping):
        advice = "save them as safetensors, .npz or netCDF, and compress that file with nnlpzip c"
        raise InputError(f"this is a mapping of arrays, not one array; {advice}")
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(array, getattr(torch, "Tensor", ())):  # Another thread may be importing it.
        return np.asarray(array)
    try:
        return _tensor_values(array, torch)
    except (TypeError, RuntimeError) as error:  # It is sparse, quantized, nested or without values.
        raise InputError(f"only a dense tensor of plain numbers can be compressed: {error}") from None


def _tensor_values(tensor: Any, torch: Any) -> np.ndarray:
    type_name = str(tensor.dtype).removeprefix("torch.")
    if not type_name.startswith(_NOT_IN_NUMPY):
        return np.asarray(tensor.numpy(force=True))
    dtype = getattr(import_extra("ml_dtypes", "torch", type_name), type_name)
    integers = tensor.detach().resolve_neg().view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return np.asarray(integers.numpy(force=True)).view(dtype)


def as_tensor(values: np.ndarray) -> Any:
    """It shares the array's memory, if the byte order is the machine's."""
    torch = import_extra("torch", "torch", "loading tensors")
    if isinstance(values, np.ma.MaskedArray):
        raise InputError("a tensor cannot keep a mask")
    dtype = values.dtype
    if dtype.name.startswith(_NOT_IN_NUMPY):
        return torch.from_numpy(values.view(f"i{dtype.itemsize}")).view(getattr(torch, dtype.name))
    if dtype.kind not in "biufc":
        raise InputError(f"a tensor cannot hold the type {dtype}")
    return torch.from_numpy(values.astype(dtype.newbyteorder("="), copy=False))
