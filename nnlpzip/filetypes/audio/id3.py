"""The ID3v2 tags that taggers put in front of any kind of recording."""

import re
from collections.abc import Callable

from nnlpzip.filetypes.base import StoreExactly

MAX_ID3_BYTES = 1 << 23
_MAX_TAGS = 16
_HEADER_BYTES = 10  # A footer, if there is one, has the same size.
_HEADER = re.compile(rb"ID3[^ -~].{6}", re.DOTALL)  # The version is no letter, as it would be in a table's heading.


def id3_size(peek: Callable[[int], bytes]) -> int:
    """The length of the leading tags, or 0. `peek(n)` gives the file's first `n` bytes."""
    position = 0
    for _ in range(_MAX_TAGS):
        header = peek(position + _HEADER_BYTES)[position:]
        if not _HEADER.match(header):
            break
        position += _HEADER_BYTES + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(header[6:])))
        if position > MAX_ID3_BYTES:
            raise StoreExactly(f"its ID3 tag is longer than {MAX_ID3_BYTES} bytes")
        if peek(position + _HEADER_BYTES).startswith(b"3DI", position):
            position += _HEADER_BYTES
    return position
