"""A trained NN-LP-LDPC system: its model file, and its decoder. The layout is in docs/format-published.md."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from importlib import resources

import numpy as np
import zstandard

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.papers.ldpc.lifting import BASE_CHECKS, BASE_VARIABLES, CODES, MAX_LIFT, regenerate
from nnlpzip.papers.ldpc.perceptron import Perceptron, read_fixed, round_to_fixed, write_fixed

MAGIC = b"NLZP"
MAX_DEPTH = 4
MAX_ENTRIES = 64  # Of levels, and of rates, in one model.
MAX_DEGREE = 16
MIN_CHECKS = 8
MAX_MODEL_BYTES = 1 << 24
CHUNK_SAMPLES = 1 << 15  # Speed only: so many stay in the cache.
SHIPPED_LIFTS = (5, 20)
SHIPPED_ID = 1  # Names the weights that new files use. Better weights get the next id, and the old ones stay.


@dataclass(frozen=True)
class LdpcLevel:
    """One quantizer Q_i with the networks around it. With no variable nodes left, it is the sign function."""

    depth: int  # How many levels come before it.
    matrix: np.ndarray  # H without its masked columns: (n_checks, n_variables), boolean.
    points: np.ndarray  # RMD's map: (2, width).
    transform: Perceptron  # At depth 0 an MLP of s; deeper, a CNN of s and the earlier levels' feedback.
    feedback: Perceptron  # The MLP from q to q'.

    @property
    def n_checks(self) -> int:
        return len(self.matrix)

    @property
    def width(self) -> int:
        return sum(self.matrix.shape)

    def n_blocks(self, n_samples: int) -> int:
        return -(-n_samples // self.width)

    def write(self, writer: Writer) -> None:
        for number in (self.depth, *self.matrix.shape):
            writer.varint(number)
        writer.extend(np.packbits(self.matrix).tobytes())
        write_fixed(writer, self.points)
        self.transform.write(writer)
        self.feedback.write(writer)

    @classmethod
    def read(cls, reader: Reader) -> "LdpcLevel":
        depth = reader.varint(MAX_DEPTH - 1)
        n_checks = reader.varint(BASE_CHECKS * MAX_LIFT)
        n_variables = reader.varint(BASE_VARIABLES * MAX_LIFT)
        packed = np.frombuffer(reader.take(-(-n_checks * n_variables // 8)), np.uint8)
        matrix = np.unpackbits(packed, count=n_checks * n_variables).reshape(n_checks, n_variables).astype(bool)
        if n_checks < MIN_CHECKS or max(matrix.sum(axis).max(initial=0) for axis in (0, 1)) > MAX_DEGREE:
            raise CorruptError("the model holds a code that is too small or too dense")
        width = n_checks + n_variables
        points = read_fixed(reader, (2, width))
        transform = Perceptron.read(reader, depth + 1, 1) if depth else Perceptron.read(reader, width, width)
        return cls(depth, matrix, points, transform, Perceptron.read(reader, width, width))


@dataclass(frozen=True)
class System:
    """The levels of one rate, and the CNN that joins their feedback into samples."""

    levels: tuple[LdpcLevel, ...]
    decoder: Perceptron

    @property
    def rate(self) -> Fraction:
        """Equation 12."""
        return sum((Fraction(level.n_checks, level.width) for level in self.levels), Fraction())

    def chunks(self, n_samples: int) -> list[slice]:
        """Stretches that fit the cache and hold whole blocks of every level. They do not affect the result."""
        period = int(np.lcm.reduce([level.width for level in self.levels]))
        length = period * max(1, CHUNK_SAMPLES // period)
        return [slice(start, min(start + length, n_samples)) for start in range(0, n_samples, length)]

    def decode(self, check_bits: Sequence[np.ndarray], n_samples: int) -> np.ndarray:
        """Figure 7 of the paper: normalised samples from each level's q_c, (n_blocks, n_checks)."""
        samples = np.empty(n_samples)
        for chunk in self.chunks(n_samples):
            channels = np.empty((len(self.levels), chunk.stop - chunk.start))
            for level, bits, channel in zip(self.levels, check_bits, channels, strict=True):
                blocks = regenerate(bits[chunk.start // level.width : level.n_blocks(chunk.stop)], level.matrix)
                channel[:] = round_to_fixed(level.feedback.apply(2.0 * blocks - 1)).ravel()[: len(channel)]
            samples[chunk] = _join(self.decoder, channels.T)
        return samples


def _join(decoder: Perceptron, channels: np.ndarray, n_rows: int = 4096) -> np.ndarray:
    """A few rows at a time, so that the hidden layer stays in the cache."""
    return np.concatenate([decoder.apply(channels[at : at + n_rows])[:, 0] for at in range(0, len(channels), n_rows)])


@dataclass(frozen=True)
class LdpcModel:
    """Systems for one lifted code at one or more rates. They may share levels."""

    code: str
    lift: int
    systems: tuple[System, ...]

    def to_bytes(self) -> bytes:
        levels = {id(level): level for system in self.systems for level in system.levels}
        writer = Writer()
        for number in (CODES.index(self.code), self.lift, len(levels)):
            writer.varint(number)
        for level in levels.values():
            level.write(writer)
        writer.varint(len(self.systems))
        for system in self.systems:
            writer.sized(bytes(list(levels).index(id(level)) for level in system.levels))
            system.decoder.write(writer)
        return MAGIC + zstandard.ZstdCompressor(level=19, write_checksum=True).compress(writer)


@functools.lru_cache(maxsize=8)
def parse_model(data: bytes) -> LdpcModel:
    if not data.startswith(MAGIC):
        raise CorruptError("this is not a model for --code; make one with: nnlpzip train --code CODE")
    reader = Reader(_unpack(data[len(MAGIC) :]))
    code = CODES[reader.varint(len(CODES) - 1)]
    lift = reader.varint(MAX_LIFT)
    levels = [LdpcLevel.read(reader) for _ in range(reader.varint(MAX_ENTRIES))]
    systems = tuple(_read_system(reader, levels) for _ in range(reader.varint(MAX_ENTRIES)))
    if reader.n_left or not systems:
        raise CorruptError("the model has no rates, or bytes left over")
    return LdpcModel(code, lift, systems)


def _unpack(packed: bytes) -> bytes:
    try:
        if not 0 < zstandard.frame_content_size(packed) <= MAX_MODEL_BYTES:
            raise CorruptError("the model declares an impossible size")
        return zstandard.ZstdDecompressor().decompress(packed, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise CorruptError(f"the model is damaged: {error}") from None


def _read_system(reader: Reader, levels: list[LdpcLevel]) -> System:
    indices = bytes(reader.sized())
    if not indices or any(index >= len(levels) or levels[index].depth != depth for depth, index in enumerate(indices)):
        raise CorruptError("the model's levels do not fit together")
    return System(tuple(levels[index] for index in indices), Perceptron.read(reader, len(indices), 1))


def shipped_name(code: str, lift: int, weights_id: int = SHIPPED_ID) -> str:
    return f"published-{weights_id}-{code}-{lift}.bin"


@functools.cache
def shipped_model(code: str, lift: int, weights_id: int = SHIPPED_ID) -> LdpcModel:
    file = resources.files("nnlpzip.papers.ldpc") / "weights" / shipped_name(code, lift, weights_id)
    if not file.is_file():
        raise CorruptError(f"this nnlpzip has no weights {weights_id} for {code} lifted {lift}; a newer one may")
    return parse_model(file.read_bytes())
