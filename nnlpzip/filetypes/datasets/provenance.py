"""What a restored variable says about its precision: the targets that it went through, and no claim that they broke."""

import re

from nnlpzip.container.parts import DecodedArray
from nnlpzip.filetypes.datasets.attributes import text_in
from nnlpzip.settings import Target

ATTRIBUTE = "nnlpzip"
_SEPARATOR = "; "
# As the netCDF library, CF, netCDF4-python and NCO record quantization.
_CLAIM = re.compile(
    r"_?Quantize\w+|quantization(_nsd|_nsb|_maximum_relative_error)?"
    r"|least_significant_digit|number_of_significant_(digits|bits)"
)


def is_claim(attribute: str) -> bool:
    """Whether an attribute of this name promises that so many digits are right."""
    return _CLAIM.fullmatch(attribute) is not None


def lossy_target(array: DecodedArray) -> Target | None:
    """Once its slabs are read. None if the array is exact, or is of format 1, which records no target."""
    accuracy = array.accuracy()
    return accuracy.terms.target if accuracy and accuracy.terms else None


def history(earlier: object, target: Target) -> bytes:
    """The attribute's new value, from the one that the variable had, if any."""
    generations = filter(None, (text_in(earlier), str(target)))
    return _SEPARATOR.join(generations).encode("utf-8", "replace")
