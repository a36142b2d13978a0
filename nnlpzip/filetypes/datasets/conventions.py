"""What the names and attributes of a dataset's variables say about their values (the CF conventions, mostly)."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import ArraySource, ArraySpec, Region
from nnlpzip.filetypes.datasets.attributes import Attributes, numbers_in, text_in

_VALIDITY = ("valid_range", "valid_min", "valid_max")
ATTRIBUTE_NAMES = (*_VALIDITY, "_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
_COORDINATE_NAME = re.compile(
    r".*(^|[\W_])(time|times|date|datetime|timestamps?|epoch|utc|m?jd|x?lat|x?long?|latitude|longitude|bnds|bounds)"
    r"([\W_]?[0-9]*| ?[(\[].*|_(s|sec|ms|us|ns|deg|[uv]|rho))",
    re.DOTALL,
)
_NETCDF_FLOAT_FILL = 9.969209968386869e36
_MAX_INVALID_VALUES = 16
_UNPACKING_ROUNDING = 2.0**-22  # Of each term. It covers readers that unpack in float32.


@dataclass(frozen=True)
class Meaning:
    """How to code a variable."""

    dtype: np.dtype  # The type that readers take its bytes for.
    traits: ArrayTraits
    unit: float = 1.0
    slack: float = 1.0
    least_magnitude: float | None = None  # As in `ArraySource`.

    def array(self, spec: ArraySpec, read: Callable[[Region], np.ndarray]) -> ArraySource:
        def read_as_meant(region: Region) -> np.ndarray:
            return read(region).view(self.dtype)

        spec = replace(spec, dtype=self.dtype)
        array = ArraySource(spec, read_as_meant, self.traits, rereadable=True)
        return replace(array, unit=self.unit, slack=self.slack, least_magnitude=self.least_magnitude)


def is_coordinate_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip()[-256:])
    return _COORDINATE_NAME.fullmatch(words.lower()) is not None


def is_packed(attributes: Attributes) -> bool:
    scale = numbers_in(attributes.get("scale_factor"))
    offset = numbers_in(attributes.get("add_offset"))
    return bool((scale != 1).any() or offset.any())


def interpret(dtype: np.dtype, attributes: Attributes, blocks: Iterator[np.ndarray]) -> Meaning:
    """`blocks` gives all the stored values; they are read only for a variable that declares a valid range.

    It is exact only if too many of them lie outside that.
    """
    stored = dtype
    if dtype.kind == "i" and text_in(attributes.get("_Unsigned")).lower() == "true":
        dtype = np.dtype(dtype.str.replace("i", "u"))

    def values_of(key: str) -> list[float]:
        values = numbers_in(attributes.get(key))
        if dtype != stored and values.dtype.kind == "i":
            values = values.astype(stored).view(dtype)
        with np.errstate(over="ignore"):  # Readers compare in the variable's own type.
            return [float(value) for value in (values.astype(dtype) if dtype.kind == "f" else values)]

    fills = {*values_of("_FillValue"), *values_of("missing_value"), *_default_fill(dtype, attributes)}
    if any(key in attributes for key in _VALIDITY):
        low = max(values_of("valid_range")[:1] + values_of("valid_min"), default=-np.inf)
        high = min(values_of("valid_range")[1:] + values_of("valid_max"), default=np.inf)
        if (invalid := _invalid_values((block.view(dtype) for block in blocks), low, high)) is None:
            return Meaning(dtype, ArrayTraits(exact=True))
        fills |= invalid
    fill_values = tuple(sorted(fill for fill in fills if _can_hold(dtype, fill)))
    return Meaning(dtype, ArrayTraits(fill_values=fill_values), *_packing(dtype, attributes))


def least_magnitude(meaning: Meaning, attributes: Attributes, blocks: Iterator[np.ndarray]) -> float | None:
    """How near to zero the unpacked values come, at worst. None if no offset is added to them."""
    scales, offsets = numbers_in(attributes.get("scale_factor")), numbers_in(attributes.get("add_offset"))
    if not offsets.any():
        return None
    if meaning.dtype.kind == "c":
        return 0.0
    scale = float(scales[0]) if scales.size else 1.0
    offset = float(offsets[0])
    least = np.inf
    for block in blocks:
        stored = block.view(meaning.dtype).astype(np.float64)
        stored = stored[np.isfinite(stored) & ~np.isin(stored, meaning.traits.fill_values)]
        with np.errstate(all="ignore"):
            scaled = stored * scale
            doubt = _UNPACKING_ROUNDING * (np.abs(scaled) + abs(offset))
            least = np.min(np.abs(scaled + offset) - doubt, initial=least)
    return float(least) if 0 < least < np.inf else 0.0


def _default_fill(dtype: np.dtype, attributes: Attributes) -> list[float]:
    """What netCDF's readers mask when a variable declares no fill value of its own."""
    if "_FillValue" in attributes or dtype.itemsize == 1:
        return []
    if dtype.kind == "f":
        return [_NETCDF_FLOAT_FILL]
    return [] if dtype.kind == "c" else [float(np.iinfo(dtype).min + 1 if dtype.kind == "i" else np.iinfo(dtype).max)]


def _can_hold(dtype: np.dtype, value: float) -> bool:
    if dtype.kind in "iu":
        return value.is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    return abs(value) <= float(np.finfo(dtype).max)


def _invalid_values(blocks: Iterator[np.ndarray], low: float, high: float) -> set[float] | None:
    """The values that readers mask as out of range, which must stay exact; None if there are too many to list.

    The others stay valid by themselves, since decoded values never leave the range of the input.
    """
    found: set[float] = set()
    for block in blocks:
        outside = np.unique(block[(block.real < np.float64(low)) | (block.real > np.float64(high))].real)
        found.update(map(float, outside[: _MAX_INVALID_VALUES + 1]))
        if len(found) > _MAX_INVALID_VALUES:
            return None
    return found


def _packing(dtype: np.dtype, attributes: Attributes) -> tuple[float, float]:
    """One step of a packed variable, and by how much the rounding of unpacked values may stretch an error."""
    scale, offset = numbers_in(attributes.get("scale_factor")), numbers_in(attributes.get("add_offset"))
    step = abs(float(scale[0])) if scale.size else 1.0
    shift = abs(float(offset[0])) if offset.size else 0.0
    if not 0 < step < np.inf or not shift < np.inf:
        return 1.0, 1.0
    if dtype.kind not in "iu" or (step, shift) == (1.0, 0.0):
        return step, 1.0
    is_single = dtype.itemsize <= 2 and "f4" in (scale.dtype.str[1:], offset.dtype.str[1:])
    return step, 1 + (2.0**-23 if is_single else 2.0**-52) * (2 * np.iinfo(dtype).max + min(shift / step, 2.0**53))
