"""NIfTI-1 and NIfTI-2 in a single file. The image is the one run, with its axes in nibabel's order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nnlpzip.container.parts import ArraySpec, Part
from nnlpzip.errors import import_extra
from nnlpzip.filetypes.base import Intake, StoreExactly
from nnlpzip.filetypes.instruments import runs
from nnlpzip.filetypes.instruments.runs import Run, RunLayout, Scaling
from nnlpzip.system.streams import Source

_EXACT_INTENTS = {
    "labels": (1002, 1003, 3007, 3008),  # LABEL, NEURONAME, and the dense labels of CIFTI.
    "points and indices of a mesh": (1008, 1009, 2002),  # POINTSET, TRIANGLE, NODE_INDEX.
}
_WIDEST_BYTES = {"i": 8, "u": 8, "f": 8, "c": 16}  # Wider floats differ from machine to machine.


def split(source: Source, intake: Intake) -> Iterator[Part]:
    nibabel = import_extra("nibabel", "nifti", "reading NIfTI")
    source.as_path()
    header_type = nibabel.Nifti2Header if source.peek(8)[4:] == b"n+2\0" else nibabel.Nifti1Header
    block = source.peek(header_type.sizeof_hdr)
    try:
        image = _image(header_type(block, check=False))  # Its checks would mend the header, and log that.
    except Exception as error:  # A damaged header raises anything from KeyError to OverflowError.
        raise StoreExactly(f"nibabel cannot read it ({error})") from None
    yield from runs.split(source, intake, RunLayout([image]))


def _image(header: Any) -> Run:
    dtype = header.get_data_dtype()
    shape = header.get_data_shape()
    start = header.get_data_offset()
    if start < header.single_vox_offset or min(shape) < 0 or header["bitpix"] != 8 * dtype.itemsize:
        raise ValueError("its header contradicts itself")
    spec = ArraySpec(dtype, shape, fortran=len(shape) > 1)
    if dtype.names:
        colours = replace(spec, dtype=np.dtype("u1"), shape=(dtype.itemsize, *shape), fortran=True)
        return Run(colours, start, exact_because="colours")
    if dtype.itemsize > _WIDEST_BYTES.get(dtype.kind, 0):
        raise ValueError(f"its values are of type {header.get_value_label('datatype')}")
    slope, intercept = header.get_slope_inter()
    scaling = Scaling() if slope is None else Scaling(slope, intercept, in_single=True)
    intent = int(header["intent_code"])
    role = next((role for role, intents in _EXACT_INTENTS.items() if intent in intents), "")
    return Run(spec, start, scaling, exact_because=role)
