"""FITS: its images are the runs. Headers, tables, random groups and tile-compressed images are kept as they are."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nnlpzip.container.parts import ArraySpec, DecodedArray, DecodedPart, Part
from nnlpzip.errors import import_extra
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.instruments import runs
from nnlpzip.filetypes.instruments.runs import Run, RunLayout, Scaling
from nnlpzip.filetypes.instruments.seals import CARD_BYTES, Seal, SealKind
from nnlpzip.filetypes.left_alone import LeftAlone
from nnlpzip.system.streams import Sink, Source

_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}  # By BITPIX.
# FITS lacks these types. It stores one as its twin of the other sign, with this BZERO.
_TWINS = {(8, -(2**7)): "i1", (16, 2**15): ">u2", (32, 2**31): ">u4", (64, 2**63): ">u8"}
_UNSET_SUM = re.compile(rb".{8}= +' *'.*", re.DOTALL)  # The standard's way to say that there is none.
# The extensions in which pipelines keep flags and labels, and those that hold coordinates.
_LABELS = re.compile(r".*(MASK|FLAG|QUAL|BADPIX|SEGM|LABEL).*|(.*[^A-Z])?(\w*DQ|BPM|MSK|SEG|CTX|CON)([^A-Z].*)?")
_COORDINATES = re.compile(r".*(WCS|D2IM|WAVE|LAMBDA|LOGLAM).*|(.*[^A-Z])?(RA|DEC|GLON|GLAT|FREQ(UENCY)?)")


@dataclass(frozen=True)
class _Hdu:
    name: str
    header_start: int
    data_start: int
    stop: int
    image: Run | None
    has_md5: bool  # ESO's digest of all the data in the file, which is not renewed.


def split(source: Source, intake: Intake) -> Iterator[Part]:
    path = source.as_path()
    hdus = _read_hdus(path, source.size or 0)
    if not any(hdu.image for hdu in hdus):
        raise StoreExactly("it holds no image, or only tile-compressed ones; tables are kept as they are")
    layout = RunLayout()
    left_alone = LeftAlone()
    doubt = "DATAMD5 would no longer be true" if any(hdu.has_md5 for hdu in hdus) else ""
    with path.open("rb") as file:
        for hdu in hdus:
            if hdu.image is not None:
                _add_image(layout, replace(hdu.image, doubt=doubt), _seals(hdu, file), file, intake)
            elif hdu.stop > hdu.data_start:
                left_alone.add(hdu.name, "tables and compressed images")
    yield from runs.split(source, intake, layout)
    if intake.target_for("").metric != "lossless":
        intake.notes += left_alone.notes()


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    runs.restore(map(_as_stored, parts), sink, outlet)


def _as_stored(part: DecodedPart) -> DecodedPart:
    if isinstance(part, DecodedArray) and any(part.spec.dtype == twin for twin in _TWINS.values()):
        return replace(part, slabs=((region, _flip_top_bit(slab)) for region, slab in part.slabs))
    return part


def _flip_top_bit(values: np.ndarray) -> np.ndarray:
    limits = np.iinfo(values.dtype)
    top_bit = limits.min or limits.max // 2 + 1
    return np.asarray(values ^ values.dtype.type(top_bit), values.dtype)


def _add_image(layout: RunLayout, image: Run, seals: list[Seal], file: BinaryIO, intake: Intake) -> None:
    """A false checksum may tell of damage, so it is left false."""
    true = [seal for seal in seals if seal.holds(file)]
    for seal in seals:
        if seal not in true:
            intake.notes.append(f"the {seal.kind.name} of {image.spec.name} is false already, and is left as it is")
    if seals and not true:
        image = replace(image, doubt="its checksum is false")
    layout.runs.append(image)
    layout.seals += true


def _seals(hdu: _Hdu, file: BinaryIO) -> list[Seal]:
    """DATASUM comes first, since CHECKSUM covers its card."""
    positions: dict[bytes, int] = {}
    file.seek(hdu.header_start)
    for position in range(hdu.header_start, hdu.data_start, CARD_BYTES):
        card = file.read(CARD_BYTES)
        if card.startswith((b"DATASUM =", b"CHECKSUM=")) and not _UNSET_SUM.fullmatch(card):
            positions.setdefault(card[:8].rstrip(), position)
    starts = {SealKind.DATASUM: hdu.data_start, SealKind.CHECKSUM: hdu.header_start}
    found = (kind for kind in starts if kind.name.encode() in positions)
    return [Seal(kind, starts[kind], hdu.stop, positions[kind.name.encode()]) for kind in found]


def _read_hdus(path: Path, file_bytes: int) -> list[_Hdu]:
    """The library gets an open file, since it takes some names for web addresses."""
    fits = import_extra("astropy.io.fits", "fits", "reading FITS")
    options = {"memmap": False, "do_not_scale_image_data": True, "disable_image_compression": True}
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file, fits.open(file, **options) as hdus:
            return [_describe(hdu, number, file_bytes) for number, hdu in enumerate(hdus)]
    except Exception as error:  # A damaged header raises anything from OSError to TypeError.
        raise StoreExactly(f"astropy cannot read it ({error})") from None


def _describe(hdu: Any, number: int, file_bytes: int) -> _Hdu:
    header = hdu.header
    place = hdu.fileinfo()
    if place["datSpan"] < 0:  # The library would go back, and read the same headers for ever.
        raise ValueError("a size is negative")
    name = str(header.get("EXTNAME") or "").strip() or (f"HDU{number}" if number else "PRIMARY")
    stop = min(place["datLoc"] + place["datSpan"], file_bytes)  # Some writers leave out the last padding.
    image = _image(header, name, place["datLoc"]) if _is_image(hdu) else None
    return _Hdu(name, place["hdrLoc"], place["datLoc"], stop, image, "DATAMD5" in header)


def _is_image(hdu: Any) -> bool:
    header = hdu.header
    is_plain = header.get("PCOUNT", 0) == 0 and header.get("GCOUNT", 1) == 1 and not header.get("GROUPS")
    return bool(hdu.is_image and is_plain and hdu.shape and min(hdu.shape) > 0)


def _image(header: Any, name: str, start: int) -> Run:
    n_bits = header["BITPIX"]
    shape = tuple(int(header[f"NAXIS{axis}"]) for axis in range(header["NAXIS"], 0, -1))
    scale, zero = header.get("BSCALE", 1), header.get("BZERO", 0)
    blank = header.get("BLANK")  # Floats should have none, but some do.
    spec = ArraySpec(np.dtype(_TYPES[n_bits]), shape, name)
    if not all(isinstance(number, int | float) for number in (scale, zero, blank or 0)):
        return Run(spec, start, Scaling(math.nan))
    run = Run(spec, start, Scaling(scale, zero, in_single=True), blank, exact_because=_role(name))
    if scale != 1 or (n_bits, zero) not in _TWINS:
        return run
    spec = replace(spec, dtype=np.dtype(_TWINS[n_bits, zero]))
    blank = None if blank is None else blank + int(zero)
    return replace(run, spec=spec, scaling=Scaling(), blank=blank, convert=_flip_top_bit)


def _role(name: str) -> str:
    if _LABELS.fullmatch(name.upper()):
        return "masks and flags"
    return "coordinates" if _COORDINATES.fullmatch(name.upper()) else ""
