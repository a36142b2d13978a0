"""Codes a run of like arrays as series, tile by tile, and keeps those if they beat the arrays coded alone."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nnlpzip import arrays
from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.mends import mended
from nnlpzip.container.parts import cut, region_shape
from nnlpzip.container.shared import pack_shared_values, pack_step
from nnlpzip.container.tiling import Place
from nnlpzip.pipeline import tiling
from nnlpzip.pipeline.encode import FrameCutter
from nnlpzip.pipeline.remainders import remainder_of
from nnlpzip.pipeline.sharing.held import HeldArray
from nnlpzip.pipeline.sharing.likeness import kind_of
from nnlpzip.pipeline.sharing.prices import pays, size_of
from nnlpzip.pipeline.writer import CodedFrame, SharedPiece
from nnlpzip.system.forks import delaying_forks
from nnlpzip.system.parallel import Job

# Under `snr` each piece of a map is held to its own deviation, which is dear. So tiles stay large, and series short.
MAX_SNR_STEPS_WHEN_TILED = 8
STEPS_FOR_EACH_PROBE = 12
CLEAR_SHARE = 0.85  # Series below this share of what the smallest probe foretells are kept without coding the rest.
CHEAP_MENDS_SHARE = 0.25  # Of a step's part of its series. With dearer mends, the frame is tried alone too.
CHEAP_MENDS_BYTES = 40  # No frame alone is smaller.


class ArrayRun:
    """Run its `series_jobs`, and code its `probes` alone. Then code alone those that are `in_doubt`, and `settle`."""

    def __init__(self, steps: list[HeldArray]) -> None:
        self._arrays = steps
        n_probes = 1 + len(steps) // STEPS_FOR_EACH_PROBE
        self.probes = [steps[(2 * number + 1) * len(steps) // (2 * n_probes)] for number in range(n_probes)]
        self._frames: dict[HeldArray, dict[int, CodedFrame]] = {array: {} for array in steps}

    def series_jobs(self) -> Iterator[Job[None]]:
        kinds = [kind_of(array) for array in self._arrays]
        spec = self._arrays[0].source.spec
        first = Place(spec, self._tile(kinds))
        cutters = [_cutter(array, kind, first) for array, kind in zip(self._arrays, kinds, strict=True)]
        n_values = int(np.prod(first.tile))
        n_series = -(-len(cutters) // max(arrays.USUAL_FRAME_VALUES // n_values, 1))
        edges = [len(cutters) * number // n_series for number in range(n_series + 1)]
        for number, (start, stop) in itertools.product(range(first.n_tiles), itertools.pairwise(edges)):
            place = Place(spec, first.tile, number)
            job = partial(self._code_series, place, self._arrays[start:stop], cutters[start:stop])
            yield Job(job, n_values * (stop - start))

    def in_doubt(self) -> list[HeldArray]:
        least_probe = min(size_of(probe.coded or ()) for probe in self.probes)
        if self._size_as_series() < CLEAR_SHARE * least_probe * len(self._arrays):
            return []
        return self._arrays

    def settle(self) -> None:
        alone = [array.coded for array in self._arrays if array.coded is not None]
        if len(alone) < len(self._arrays) or pays(self._size_as_series(), sum(map(size_of, alone))):
            for array, frames in self._frames.items():
                array.coded = [frames[number] for number in sorted(frames)]

    def _size_as_series(self) -> int:
        return size_of(frame for frames in self._frames.values() for frame in frames.values())

    def _tile(self, kinds: list[Kind]) -> tuple[int, ...]:
        """As if each value were as wide as its steps together, so that a series has the usual size of a frame."""
        first = self._arrays[0]
        if chunks := first.recipe.chunks_for(first.source.spec):
            return tiling.chunked_tile(first.source.spec, kinds[0], chunks)
        n_steps = len(self._arrays)
        if first.recipe.settings.target.metric == "snr":
            n_steps = min(n_steps, MAX_SNR_STEPS_WHEN_TILED)
        itemsize = n_steps * arrays.MAX_FRAME_BYTES // arrays.USUAL_FRAME_VALUES
        kind = next((kind for kind in kinds if kind in (Kind.STREAM, Kind.CHANNELS)), Kind.GRID)
        return tiling.frame_shape(first.source.spec.shape, itemsize, kind)

    def _code_series(self, place: Place, steps: list[HeldArray], cutters: list[FrameCutter]) -> None:
        from nnlpzip.codec.encoder.series.joining import encode_series

        region = place.region
        frames = [cutter.frame_at(region, array.values[region]) for array, cutter in zip(steps, cutters, strict=True)]
        linked: dict[int, CodedFrame] = {}
        cheap = set()
        with delaying_forks(), np.errstate(all="ignore"):
            for series in encode_series(frames):
                shared = SharedPiece(pack_shared_values(place.spec.dtype, series.decoded.shape, series.payload))
                cheap_bytes = CHEAP_MENDS_BYTES + CHEAP_MENDS_SHARE * len(series.payload) / len(series.mends)
                rows = series.decoded.reshape(len(series.mends), *region_shape(region))
                for step, (number, mends) in enumerate(series.mends.items()):
                    if mends is None:
                        continue
                    coded = cutters[number].coded(place, mends)
                    if steps[number].recipe.remainders and not mends.quality.exact:
                        coded.remainder = remainder_of(frames[number], mended(rows[step], mends.payload))
                    linked[number] = replace(coded, payload=pack_step(step, mends.payload), shared=shared)
                    if len(mends.payload) <= cheap_bytes:
                        cheap.add(number)
        for number, array in enumerate(steps):
            choices = [linked[number]] if number in linked else []
            if number not in cheap:
                choices.append(cutters[number].job_at(place, frames[number].values).run())
            self._frames[array][place.number] = min(choices, key=lambda frame: len(frame.payload))


def _cutter(array: HeldArray, kind: Kind, first: Place) -> FrameCutter:
    cutter = FrameCutter(array.source, kind, array.recipe, None)
    if not first.alone:
        cutter.survey(first.spec, partial(cut, array.values))
    return cutter
