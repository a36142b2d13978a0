"""What the pass loop asks of an encoder. A decoder passes None instead, and none of this is then compiled."""

from typing import Protocol

import numpy as np

from nnlpzip.codec.bitstream.entropy.rans import Coder
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.context import Predictor
from nnlpzip.codec.bitstream.passes.geometry import LevelLayout
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.kernels.simd import Vector


class PassChoices(Protocol):
    """In the order of their calls. Kernels call them, so see `kernels.tuples.with_methods`."""

    @property
    def missed(self) -> np.ndarray:
        """The phases that a prediction level is to code."""

    def subtract_base(
        self, targets: np.ndarray, base: np.ndarray, layout: LevelLayout, gains: np.ndarray, lines: np.ndarray
    ) -> None:
        """Set `missed` to `targets` less the grid `base`."""

    def choose_step_code(self, pass_number: int, step_code: int) -> int:
        """Given that of the pass before. Passes are numbered through their plane."""

    def choose_taps(
        self, phases: Phases, columns: np.ndarray, spare: np.ndarray, step: float, codes: np.ndarray
    ) -> tuple[int, int]:
        """Set the weights' `codes`; return their count and fractional bits. `spare` has an item for each vector."""

    def choose_live(self, phases: Phases, columns: np.ndarray, step: float, flags: np.ndarray) -> tuple[bool, bool]:
        """Turn the `flags` of the vectors that should be live from 0 to 1. Return whether any is, and all are."""

    def choose_scales(
        self, phases: Phases, columns: np.ndarray, live: np.ndarray, step: float, defaults: Predictor, codes: np.ndarray
    ) -> tuple[bool, bool, int]:
        """Return whether to send the weights' `codes`, else whether to send a gain, and the code of trim or gain."""

    def run_network(self, model: ContextModel, pass_type: int, n_vectors: int) -> None:
        """From the batch's inputs to its outputs, on any device."""

    def choose_points(self, phases: Phases, live: np.ndarray, step: float) -> None:
        """Set the batch's points."""

    def write_block(self, coder: Coder, model: ContextModel, n_lanes: int, start: int, end: int) -> None:
        """Record those of the batch's points."""

    def squared_miss(self, sample: int, rebuilt: Vector) -> Vector:
        """Of the batch's vector from `sample` on, in steps."""

    def note_block(self, squared_misses: Vector, step: float) -> None:
        """A block is coded, with this sum of `squared_miss`."""

    def note_batch(self, pass_type: int, n_vectors: int) -> None:
        """A batch is coded."""

    def note_pass(self, coder: Coder, first_symbol: int, pass_number: int, n_vectors: int, step_code: int) -> None:
        """A pass is coded, in the symbols from `first_symbol` on."""
