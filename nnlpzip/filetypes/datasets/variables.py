"""Decides how each variable of a netCDF or HDF5 file is coded, from all that the file declares."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import ArraySpec
from nnlpzip.filetypes.base import TargetFor
from nnlpzip.filetypes.datasets import conventions, provenance
from nnlpzip.filetypes.datasets.attributes import Attributes, text_in
from nnlpzip.filetypes.datasets.conventions import Meaning
from nnlpzip.filetypes.datasets.coordinates import Coordinates, tells_of_coordinates
from nnlpzip.filetypes.integers import IntegerRule
from nnlpzip.filetypes.left_alone import LeftAlone, listed

_MAX_HISTORY_SHOWN = 60


@dataclass(frozen=True)
class Declaration:
    spec: ArraySpec
    attributes: Attributes  # Those that `is_relevant` accepts.

    def as_read(self) -> ArraySpec:
        """Readers unpack a packed variable to floats."""
        return replace(self.spec, dtype=np.dtype(float)) if conventions.is_packed(self.attributes) else self.spec


class Interpreter:
    def __init__(self, variables: Sequence[Declaration], others: Iterable[Attributes], target_for: TargetFor) -> None:
        """`variables` are all the file's, coded or not. `others` are its global attributes and those of its groups."""
        self.left_alone = LeftAlone()
        self.coordinates = Coordinates([*(variable.attributes for variable in variables), *others])
        self._integers = IntegerRule(map(Declaration.as_read, variables), target_for, self.left_alone)
        self._target_for = target_for
        self._already_lossy = [variable for variable in variables if provenance.ATTRIBUTE in variable.attributes]

    def meaning(self, variable: Declaration, blocks: Callable[[], Iterator[np.ndarray]]) -> Meaning:
        """`blocks` gives its values, if they are needed. The target decides whether it is exact."""
        spec = variable.spec
        if self.coordinates.include(spec.name, variable.attributes):
            return Meaning(spec.dtype, ArrayTraits(exact=True))
        meaning = conventions.interpret(spec.dtype, variable.attributes, blocks())
        target = self._target_for(spec.name)
        if meaning.traits.exact:
            if target.metric != "lossless":
                self.left_alone.add(spec.name, "many values lie outside the valid range")
        elif not target.named and any(map(provenance.is_claim, variable.attributes)):
            self.left_alone.add(spec.name, "already quantized; name a target to compress further")
        elif not self._integers.spares(variable.as_read()):
            if all(one.metric != "rel_error" for one in target.all_targets):
                return meaning
            return replace(meaning, least_magnitude=conventions.least_magnitude(meaning, variable.attributes, blocks()))
        return replace(meaning, traits=replace(meaning.traits, exact=True))

    def may_be_lossy(self, variable: Declaration) -> bool:
        """As far as can be told without its values."""
        is_coordinate = self.coordinates.include(variable.spec.name, variable.attributes)
        return not is_coordinate and self._integers.leaves_to_target(variable.as_read())

    def notes(self) -> list[str]:
        notes = self.left_alone.notes()
        if self._already_lossy:
            names = listed([_with_history(variable) for variable in self._already_lossy])
            notes.append(f"already lossy, says the attribute {provenance.ATTRIBUTE}, and errors add up: {names}")
        return notes


def is_relevant(attribute: str) -> bool:
    return (
        attribute in conventions.ATTRIBUTE_NAMES
        or attribute == provenance.ATTRIBUTE
        or provenance.is_claim(attribute)
        or tells_of_coordinates(attribute)
    )


def _with_history(variable: Declaration) -> str:
    history = text_in(variable.attributes[provenance.ATTRIBUTE])
    if len(history) > _MAX_HISTORY_SHOWN:
        history = f"{history[:_MAX_HISTORY_SHOWN]}..."
    return f"{variable.spec.name} ({history})"
