"""Where each frame lies in its array, and which frames make up a slab."""

import math
from dataclasses import dataclass, field

from nnlpzip import arrays, limits
from nnlpzip.container.parts import ArraySpec, Region


@dataclass(slots=True)
class Place:
    """One tile of an array. Tiles are numbered in the array's storage order.

    While the array's length is unknown, `tile[0]` is the number of rows in this slab, which starts at `first_row`.
    """

    spec: ArraySpec
    tile: tuple[int, ...]
    number: int = 0
    first_row: int = 0
    extent: tuple[int, ...] = field(init=False, compare=False)  # What the grid of tiles covers.
    n_tiles: int = field(init=False, compare=False)  # In that grid.
    region: Region = field(init=False, compare=False)

    def __post_init__(self) -> None:
        self.extent = tuple(
            side if size is None else size for size, side in zip(self.spec.shape, self.tile, strict=True)
        )
        self.n_tiles = 1
        region = [slice(0, 0)] * len(self.tile)
        for axis in reversed(storage_axes(self.spec)):
            size, side = self.extent[axis], self.tile[axis]
            n_cuts = -(-size // side) if size else 1
            start = self.number // self.n_tiles % n_cuts * side
            shift = 0 if axis else self.first_row
            region[axis] = slice(shift + start, shift + min(start + side, size))
            self.n_tiles *= n_cuts
        self.region = tuple(region)

    @property
    def alone(self) -> bool:
        """Whether this frame is the whole array."""
        return self.tile == self.spec.shape

    @property
    def shape_so_far(self) -> tuple[int, ...]:
        """The array's shape. If its length is unknown, this has the length that this tile reaches."""
        return (self.region[0].stop, *self.extent[1:]) if self.spec.open_ended else self.extent

    @property
    def ends_array(self) -> bool:
        """Whether the array may end here. One of unknown length may end after any slab."""
        return (self.number + 1) % self.n_tiles == 0

    @property
    def slab(self) -> Region:
        """The smallest run of whole tiles around this one that is contiguous in storage order."""
        slab = list(self.region)
        for axis in self._axes_inside_slab():
            slab[axis] = slice(0, self.extent[axis])
        return tuple(slab)

    @property
    def ends_slab(self) -> bool:
        return all(self.region[axis].stop == self.extent[axis] for axis in self._axes_inside_slab())

    def within(self, slab: Region) -> Region:
        pairs = zip(self.region, slab, strict=True)
        return tuple(slice(mine.start - outer.start, mine.stop - outer.start) for mine, outer in pairs)

    def following(self, n_rows: int | None = None) -> "Place":
        """The next tile. If it starts a slab of an array of unknown length, `n_rows` is that slab's."""
        if self.spec.open_ended and self.ends_array:
            return Place(self.spec, (n_rows or self.tile[0], *self.tile[1:]), self.number + 1, self.region[0].stop)
        return Place(self.spec, self.tile, self.number + 1, self.first_row)

    def last_of_slab(self) -> "Place":
        place = self
        while not place.ends_slab:
            place = place.following()
        return place

    def _axes_inside_slab(self) -> range:
        axes = storage_axes(self.spec)
        if self.spec.open_ended:
            return axes[1:]
        return next((axes[i + 1 :] for i, axis in enumerate(axes) if self.tile[axis] > 1), range(0))


def storage_axes(spec: ArraySpec) -> range:
    """The axes from the slowest to the fastest."""
    return range(len(spec.shape))[:: -1 if spec.fortran else 1]


def check_spec(spec: ArraySpec) -> None:
    limits.check_limit("the number of dimensions", len(spec.shape), limits.MAX_RANK)
    n_bytes = math.prod(size or 1 for size in spec.shape) * max(spec.dtype.itemsize, 1)
    if spec.open_ended:
        limits.check_limit("the size of one row in bytes", n_bytes, limits.MAX_ROW_BYTES)
    limits.check_limit("the array's size in bytes", n_bytes, limits.MAX_ARRAY_BYTES)


def check_place(place: Place) -> None:
    if place.spec.empty:
        return
    n_values, itemsize = math.prod(place.tile), place.spec.dtype.itemsize
    limits.check_limit("the number of values in a frame", n_values, arrays.MAX_FRAME_VALUES)
    limits.check_limit("a frame's size in bytes", n_values * itemsize, arrays.MAX_FRAME_BYTES)
    if not place.alone:
        slab_values = math.prod(axis.stop - axis.start for axis in place.slab)
        limits.check_limit("a slab's size in bytes", slab_values * itemsize, limits.MAX_SLAB_BYTES)
