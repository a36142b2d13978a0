"""The primitive fields of the format: varints, floats and sized byte strings, all little-endian."""

import struct

from nnlpzip.codec.bitstream.constants import MAX_VARINT_BYTES
from nnlpzip.errors import CorruptError


def varint_bytes(value: int) -> int:
    return -(-value.bit_length() // 7) or 1


class Writer(bytearray):
    """A growing byte string with a method for each kind of field."""

    def varint(self, value: int) -> None:
        while value >= 0x80:
            self.append(value & 0x7F | 0x80)
            value >>= 7
        self.append(value)

    def signed(self, value: int) -> None:
        self.varint(2 * value if value >= 0 else -2 * value - 1)

    def float64(self, value: float) -> None:
        self.extend(struct.pack("<d", value))

    def sized(self, data: bytes | bytearray | memoryview) -> None:
        self.varint(len(data))
        self.extend(data)


class Reader:
    """Reads what `Writer` wrote, and never past the end."""

    def __init__(self, data: bytes | bytearray | memoryview, depth: int = 0) -> None:
        self._data = memoryview(data)
        self.depth = depth  # How many payloads hold this one.
        self.position = 0

    @property
    def n_left(self) -> int:
        return len(self._data) - self.position

    def take(self, n_bytes: int) -> memoryview:
        if not 0 <= n_bytes <= self.n_left:
            raise CorruptError("a field runs past the end of its record")
        self.position += n_bytes
        return self._data[self.position - n_bytes : self.position]

    def rest(self) -> memoryview:
        return self.take(self.n_left)

    def byte(self) -> int:
        return self.take(1)[0]

    def varint(self, most: int = 2**64 - 1) -> int:
        value = 0
        for shift in range(0, 7 * MAX_VARINT_BYTES, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                if value > most:
                    raise CorruptError(f"a field holds {value}; the most allowed is {most}")
                return value
        raise CorruptError("a number is too long")

    def signed(self, most: int = 2**63) -> int:
        value = self.varint(2 * most)
        return -(value + 1) // 2 if value & 1 else value // 2

    def float64(self) -> float:
        return float(struct.unpack("<d", self.take(8))[0])

    def sized(self) -> memoryview:
        return self.take(self.varint())
