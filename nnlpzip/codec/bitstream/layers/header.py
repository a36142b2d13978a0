"""The few bytes that say how a layer is coded. Reading them does not import numba."""

import math
import struct
from typing import NamedTuple

from nnlpzip.codec.bitstream.constants import (
    AXIS_ROLE_BITS,
    AXIS_ROLE_MASK,
    LAYER_CODE_MASK,
    LAYER_CODE_SHIFT,
    LAYER_KIND_MASK,
    LAYER_KIND_MDCT,
    LAYER_MAPPED_FLAG,
    LAYER_NETWORK_FLAG,
    LAYER_PATCH_FLAG,
    LAYER_SCALED_FLAG,
    LAYER_SCANNED_FLAG,
    LAYER_WHOLE_FLAG,
    MAX_LAYER_EXPONENT,
    MAX_LAYER_FLAGS,
    MAX_OFFSET,
    PLAIN_ROUNDING,
)
from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


class LayerHeader(NamedTuple):
    plan: Plan
    code: int  # An index into `TRELLIS_CODES`.
    network: bool
    whole: bool  # Predictions are rounded to whole numbers.
    scaled: bool  # Rows or columns have offsets and gains of their own.
    exponent: int  # The layer counts in units of 2**exponent.
    step: float  # In those units; a float16.
    offset: int
    mapped: bool = False  # It has a gain map, in place of the scales of rows and columns.
    patch: bool = False  # It covers some regions alone.

    def write(self, writer: Writer) -> None:
        flags = LAYER_KIND_MDCT if self.plan.lapped else int(self.plan.pyramid)
        flags |= self.code << LAYER_CODE_SHIFT
        if self.network:
            flags |= LAYER_NETWORK_FLAG
        if self.whole:
            flags |= LAYER_WHOLE_FLAG
        if self.scaled:
            flags |= LAYER_SCALED_FLAG
        if self.mapped:
            flags |= LAYER_MAPPED_FLAG
        if self.patch:
            flags |= LAYER_PATCH_FLAG
        if self.plan.scanned:
            flags |= LAYER_SCANNED_FLAG
        writer.varint(flags)
        if not self.plan.lapped:
            writer.append(sum(role << AXIS_ROLE_BITS * axis for axis, role in enumerate(self.plan.axes)))
        writer.signed(self.exponent)
        writer.extend(struct.pack("<e", self.step))
        writer.signed(self.offset)

    @classmethod
    def read(cls, reader: Reader, n_axes: int) -> "LayerHeader":
        flags = reader.varint(MAX_LAYER_FLAGS)
        plan = _read_plan(reader, flags & LAYER_KIND_MASK, n_axes)
        if flags & LAYER_SCANNED_FLAG:
            if plan.pyramid == Pyramid.WAVELET:
                raise CorruptError("a layer with a wavelet is marked as scanned")
            plan = plan._replace(scanned=True)
        exponent = reader.signed(MAX_LAYER_EXPONENT)
        (step,) = struct.unpack("<e", reader.take(2))
        if not 0 < step < math.inf:
            raise CorruptError("a layer's step is invalid")
        offset = reader.signed(MAX_OFFSET)
        return cls(
            plan=plan,
            code=flags >> LAYER_CODE_SHIFT & LAYER_CODE_MASK,
            network=bool(flags & LAYER_NETWORK_FLAG),
            whole=bool(flags & LAYER_WHOLE_FLAG),
            scaled=bool(flags & LAYER_SCALED_FLAG),
            exponent=exponent,
            step=step,
            offset=offset,
            mapped=bool(flags & LAYER_MAPPED_FLAG),
            patch=bool(flags & LAYER_PATCH_FLAG),
        )

    def __str__(self) -> str:
        if self.patch:
            return "a patch"
        return f"{self.plan}, rounded" if self.code == PLAIN_ROUNDING else str(self.plan)


def _read_plan(reader: Reader, kind: int, n_axes: int) -> Plan:
    if kind == LAYER_KIND_MDCT:
        return MDCT
    packed = reader.byte()
    roles = tuple(Axis(packed >> AXIS_ROLE_BITS * axis & AXIS_ROLE_MASK) for axis in range(n_axes))
    return Plan(Pyramid(kind), roles)
