"""`--device cuda`: the network and the RMD search through torch, with the very same results as on the CPU."""

from dataclasses import replace

import torch

from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.bitstream.network.inference import INPUT_WORDS, OUTPUT_WORDS
from nnlpzip.codec.bitstream.trellis import Code, count_lanes
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.passes.rmd import FLOOR, RENORMALISE_STEPS, UNREACHABLE
from nnlpzip.codec.encoder.passes.work import RUN_NETWORK, RUN_SEARCH, Hooked, Work
from nnlpzip.kernels.simd import LANES

BATCH_VECTORS = 1 << 14  # Large batches make up for the cost of each trip to the device.


def run_network(layers: list[torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
    """(sample, input) to (sample, output). Every sum is a whole number that float64 holds, so its order is free."""
    values = inputs.double()
    for index, layer in enumerate(layers):
        sums = values @ layer[:, :-1].T + layer[:, -1] * (1 << constants.BIAS_BITS)
        values = torch.floor(sums / (1 << constants.NETWORK_SHIFTS[index]))
        values = values.clamp(0, constants.MAX_BYTE) if index + 1 < len(layers) else values
    return values.int()


def search(code: Code, costs: torch.Tensor) -> torch.Tensor:
    """As `rmd.search`: from (step, subset, lane) to the subset of each (step, lane)."""
    states = torch.arange(code.n_states, device=costs.device)
    parities = (states >= code.n_states // 2).long()
    sources = 2 * states ^ parities * code.h0
    paths = torch.where(states == 0, FLOOR, UNREACHABLE).int()[:, None].expand(-1, costs.shape[2])
    decisions = torch.empty((len(costs), *paths.shape), dtype=torch.bool, device=costs.device)
    for step, branches in enumerate(costs.int()):
        stayed = (paths[sources] + branches[parities]).clamp_(max=UNREACHABLE)
        flipped = (paths[sources ^ code.h1] + branches[parities + 2]).clamp_(max=UNREACHABLE)
        decisions[step] = flipped < stayed
        paths = torch.minimum(flipped, stayed)
        if step % RENORMALISE_STEPS == RENORMALISE_STEPS - 1:
            paths += FLOOR - paths.amin(0)

    state = ((paths - FLOOR) * code.n_states + states[:, None]).amin(0) % code.n_states
    subsets = torch.empty((len(costs), costs.shape[2]), dtype=torch.int16, device=costs.device)
    for step in reversed(range(len(costs))):
        q_c = decisions[step].gather(0, state[None])[0].long()
        subsets[step] = 2 * q_c + parities[state]
        state = sources[state] ^ q_c * code.h1
    return subsets


class Offload(Hooked):
    """Serves the encoder's kernel, which calls back once for each batch of a pass."""

    def __init__(self, model: bytes, device: torch.device) -> None:
        super().__init__(BATCH_VECTORS)
        self._layers = [torch.from_numpy(layer).to(device).double() for layer in models.parse(model)[0]]
        self._device = device
        self._failure: BaseException | None = None

    def attached(self, engine: Engine) -> Engine:
        return replace(engine, work_for=self.work_for)

    def check(self) -> None:
        """An error cannot pass through the kernel, so it waits here. What was coded after it is worthless."""
        if self._failure is not None:
            raise self._failure

    def work_for(self, code: Code) -> Work:
        self.check()
        return super().work_for(code)

    def on_stage(self, stage: int, pass_type: int, n_vectors: int) -> None:
        try:
            if stage == RUN_NETWORK:
                self._run_network(pass_type, n_vectors)
            elif stage == RUN_SEARCH:
                n_whole, n_left = divmod(n_vectors, self.code.block_vectors)
                self._search(0, n_whole, self.code.block_vectors)
                self._search((n_vectors - n_left) * LANES, int(n_left > 0), n_left)
        except BaseException as error:
            self._failure = self._failure or error
            self.work.batch.outputs[:] = self.work.subsets[:] = 0

    def _run_network(self, pass_type: int, n_vectors: int) -> None:
        quads = torch.from_numpy(self.work.batch.inputs[: n_vectors * INPUT_WORDS]).view(torch.uint8).to(self._device)
        inputs = quads.reshape(n_vectors, -1, LANES, 4).transpose(1, 2).reshape(-1, constants.N_INPUTS)
        outputs = run_network([self._layers[0][pass_type], *(layer[0] for layer in self._layers[1:])], inputs)
        by_lane = outputs.reshape(n_vectors, LANES, -1).transpose(1, 2)
        self.work.batch.outputs[: n_vectors * OUTPUT_WORDS] = by_lane.reshape(-1).cpu().numpy()

    def _search(self, start: int, n_blocks: int, block_vectors: int) -> None:
        if not n_blocks:
            return
        n_lanes = count_lanes.py_func(block_vectors)
        samples = slice(start, start + n_blocks * block_vectors * LANES)
        costs = torch.from_numpy(self.work.costs[:, samples]).to(self._device).reshape(4, n_blocks, -1, n_lanes)
        subsets = search(self.code, costs.permute(2, 0, 1, 3).reshape(-1, 4, n_blocks * n_lanes))
        self.work.subsets[samples] = subsets.reshape(-1, n_blocks, n_lanes).transpose(0, 1).reshape(-1).cpu().numpy()
