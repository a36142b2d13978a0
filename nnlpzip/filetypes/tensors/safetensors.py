"""safetensors: the header is kept byte for byte, and the tensors that follow it become arrays."""

import json
from collections.abc import Iterator

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import ArraySpec, Part
from nnlpzip.errors import InputError, import_extra
from nnlpzip.filetypes.base import Intake
from nnlpzip.filetypes.integers import IntegerRule, n_values
from nnlpzip.filetypes.left_alone import LeftAlone
from nnlpzip.filetypes.plain import MIN_VALUES, array_at
from nnlpzip.system.streams import Source

# Other types (booleans, and floats of 8 bits or fewer) stay among the exact bytes.
_TYPES = {f"{kind}{8 * n}": f"<{kind.lower()}{n}" for kind in "FIU" for n in (1, 2, 4, 8) if (kind, n) != ("F", 1)}
_TYPES["C64"] = "<c8"
_ML_TYPES = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
LENGTH_BYTES = 8  # Those before the header, which give its length.


def numpy_type(name: str) -> np.dtype | None:
    """None for the types of under 8 bits."""
    if name in _ML_TYPES:
        return np.dtype(getattr(import_extra("ml_dtypes", "safetensors", "reading safetensors"), _ML_TYPES[name]))
    code = "?" if name == "BOOL" else _TYPES.get(name)
    return None if code is None else np.dtype(code)


def split(source: Source, intake: Intake) -> Iterator[Part]:
    safetensors = import_extra("safetensors", "safetensors", "reading safetensors")
    bfloat16 = import_extra("ml_dtypes", "safetensors", "reading safetensors").bfloat16
    try:
        with safetensors.safe_open(source.as_path(), "numpy") as tensors:  # Checks every shape and offset.
            names = tensors.offset_keys()
    except safetensors.SafetensorError as error:
        raise InputError(f"damaged safetensors file: {error}") from None
    data_start = LENGTH_BYTES + int.from_bytes(source.peek(LENGTH_BYTES), "little")
    header = json.loads(source.peek(data_start)[LENGTH_BYTES:])  # The library does not give the offsets.
    types = {**_TYPES, "BF16": bfloat16, "BOOL": bool}
    specs = []
    for name in names:
        dtype = np.dtype(types.get(header[name]["dtype"], np.float16))  # The rest are narrow floats.
        specs.append(ArraySpec(dtype, tuple(header[name]["shape"]), name))
    left_alone = LeftAlone()
    rule = IntegerRule(specs, intake.target_for, left_alone)
    large = [spec for spec in specs if n_values(spec) >= MIN_VALUES and spec.dtype != bool]
    intake.lossy_arrays += (
        spec for spec in large if header[spec.name]["dtype"] in types and rule.leaves_to_target(spec)
    )
    for spec in large:
        tensor = header[spec.name]
        if tensor["dtype"] not in types:
            left_alone.add(spec.name, f"of type {tensor['dtype']}")
            continue
        yield from source.chunks(data_start + tensor["data_offsets"][0] - source.position)
        yield array_at(source, spec, ArrayTraits(exact=rule.spares(spec)))
    intake.notes += left_alone.notes()
    yield from source.chunks()
