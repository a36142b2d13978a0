"""Tells the variables that place a dataset's values in space and time, or label them, from the values themselves."""

import re
from collections.abc import Iterable

from nnlpzip.filetypes.datasets.attributes import Attributes, text_in
from nnlpzip.filetypes.datasets.conventions import is_coordinate_name

# Attributes whose words name such variables.
_POINTER = re.compile(
    r"""coordinates | bounds | climatology | grid_mapping | cell_measures | formula_terms  # CF
    | geometry | nodes | node_count | part_node_count | interior_ring  # CF geometries
    | coordinate_interpolation | interpolation_parameters | tie_point_mapping | bounds_tie_points  # CF subsampling
    | \w+_coordinates | \w+_connectivity | location_index_set | volume_shape_type  # UGRID, SGRID
    | _CoordinateAxes | edges | axes | [AB]_var  # netCDF-Java, Ferret, NeXus, CAM
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Attributes that only such variables have.
_MARKS = frozenset(
    ("axis", "flag_values", "flag_masks", "compress", "cf_role", "sample_dimension", "instance_dimension")
) | {"start_index", "_CoordinateAxisType"}
_DESCRIPTION = re.compile(
    r"(latitude|longitude)([ ,(].*)?|gauss(ian)? weights|.*(hybrid\b.*\bcoefficient|coordinate formula term).*",
    re.IGNORECASE,
)
_MAX_TEXT_LENGTH = 256  # No more of a text is matched.
# Attributes, each with the texts that give such a variable away.
_TELLING_TEXTS = {
    "standard_name": re.compile(r"time|forecast_(reference_time|period)|(grid_)?(latitude|longitude)|\w+_coordinate"),
    "units": re.compile(r"degrees?[_ ]?(north|east|south|west|N|E|latitude|longitude)|\w+ +since .*", re.IGNORECASE),
    "long_name": _DESCRIPTION,
    "description": _DESCRIPTION,
    "MemoryOrder": re.compile("Z"),  # WRF's vertical grid.
    "CLASS": re.compile("DIMENSION_SCALE"),
    "MATLAB_class": re.compile("char|logical"),
}
# The grids of models whose files point to them nowhere, or not always.
_GRID_NAME = re.compile(
    r"""(?i: (geo|[certuvx])? (lat|long?) (_([cmqtuv]|psi|rho|vertices|corners?))? )  # WRF, WPS, ICON, MOM, POP
    | (?i: (grid|nav_)? (lat|long?|latitude|longitude) s? (_?[23]d|_[0-9]+|_[tuv])? )  # Scripts, NCL, NEMO, the UM
    | ZN[UW] | C[1-4][FH] | MAPFAC_[MUV][XY]? | (SIN|COS)ALPHA(_[UV])? | XTIME  # WRF, WPS
    | (lat|lon|[xyz]) (Cell|Edge|Vertex) | zgrid | area(Cell|Triangle) | (dc|dv|angle)Edge  # MPAS
    | (cells|edges|vertices|nEdges|weights|kiteAreas) On (Cell|Edge|Vertex) | indexTo(Cell|Edge|Vertex)ID
    | (?i: hy[ab][im] | [ab]k | vct(_[ab])? )  # Hybrid coefficients
    | [xy]_(rho|psi) | Cs_[rw] | (glam|gphi)[tuvf]  # ROMS, NEMO
    | _?coord_\w+ | \w+_coord
    """,
    re.VERBOSE,
)


class Coordinates:
    def __init__(self, holders: Iterable[Attributes]) -> None:
        """`holders` are the attributes of the file, and of all its groups and variables."""
        self._named: set[str] = set()
        for attributes in holders:
            for key in filter(_POINTER.fullmatch, attributes):
                self._add_words(text_in(attributes[key]))

    def add(self, path: str) -> None:
        """Only the last part of a path counts, which errs towards exactness."""
        self._named.add(_last_part(path))

    def include(self, path: str, attributes: Attributes) -> bool:
        name = _last_part(path)
        if name in self._named or is_coordinate_name(name) or _GRID_NAME.fullmatch(name):
            return True
        if not _MARKS.isdisjoint(attributes):
            return True
        texts = {key: text_in(attributes[key])[:_MAX_TEXT_LENGTH] for key in _TELLING_TEXTS if key in attributes}
        return any(_TELLING_TEXTS[key].fullmatch(text) for key, text in texts.items())

    def _add_words(self, text: str) -> None:
        self.add(text)  # A name may hold spaces.
        for word in text.split():
            self.add(word)
            for name in word.split(","):
                self.add(name.rpartition(":")[2])  # What comes before a colon is the name of a term.


def tells_of_coordinates(attribute: str) -> bool:
    return attribute in _MARKS or attribute in _TELLING_TEXTS or _POINTER.fullmatch(attribute) is not None


def _last_part(path: str) -> str:
    return path.rpartition("/")[2].removeprefix("_nc4_non_coord_")  # netCDF 4 adds this to a dimension's namesake.
