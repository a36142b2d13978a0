"""A plan says how a layer decorrelates its samples before the passes code them."""

from enum import IntEnum
from typing import NamedTuple


class Axis(IntEnum):
    """An axis's role: what a plan does along it."""

    NOTHING = 0
    PYRAMID = 1
    COSINE = 2
    ROTATION = 3


class Pyramid(IntEnum):
    """What happens between levels, along the axes marked `Axis.PYRAMID`."""

    WAVELET = 0
    PREDICTION = 1  # Details are what cubic interpolation of the rebuilt coarser level misses.
    PLAIN = 2  # Samples are coded as they are, only in the pyramid's order.


class Plan(NamedTuple):
    pyramid: Pyramid
    axes: tuple[Axis, ...]  # Empty for the MDCT along the last axis.
    scanned: bool = False  # A scan codes its planes, in place of the passes. Never with the wavelet.

    @property
    def lapped(self) -> bool:
        return not self.axes

    def __str__(self) -> str:
        if self.scanned:
            return "scanned" if self.pyramid == Pyramid.PREDICTION else f"{self._replace(scanned=False)}, scanned"
        if self.lapped:
            return "MDCT"
        pyramid = "nothing" if self.pyramid == Pyramid.PLAIN else self.pyramid.name.lower()
        return " x ".join(pyramid if role == Axis.PYRAMID else role.name.lower() for role in self.axes)


MDCT = Plan(Pyramid.PLAIN, ())


def uniform_plan(pyramid: Pyramid, n_axes: int) -> Plan:
    return Plan(pyramid, (Axis.PYRAMID,) * n_axes)
