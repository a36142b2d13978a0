"""Finds coded audio that poses as PCM: DTS, IEC 61937 and SMPTE 337 bursts, and DSD over PCM.

A receiver decodes such samples bit by bit, so the smallest error turns them to noise. Only the top 16 bits of each
sample are looked at, since that is where every one of these puts its sync words.
"""

from dataclasses import dataclass

import numpy as np

from nnlpzip.container.parts import ArraySource, ArraySpec, blocks
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.plain import value_bytes

SCAN_VALUES = 1 << 18  # Few enough to stay in the cache.
_WORD_BITS = 16
_MAX_PERIOD_ROWS = 1 << 16  # Sync words recur sooner than this. Chance matches in noise do not.
_DOP_MARKERS = (0x05, 0xFA, 0x06, 0xF9)  # The top byte, which is inverted from one row to the next.
_DOP_ROWS = 128  # Four times what a converter asks for, so that a sweep near the Nyquist frequency does not match.


@dataclass(frozen=True)
class _Sync:
    name: str
    words: tuple[int, ...]
    masks: tuple[int, ...] = (0xFFFF, 0xFFFF)

    def swapped(self) -> "_Sync":
        words = np.array(self.words, np.uint16).byteswap()
        masks = np.array(self.masks, np.uint16).byteswap()
        return _Sync(self.name, tuple(words.tolist()), tuple(masks.tolist()))


_SYNCS_OF_16_BITS = (
    _Sync("a DTS bitstream", (0x7FFE, 0x8001, 0xFC00), (0xFFFF, 0xFFFF, 0xFC00)),
    _Sync("a 14-bit DTS bitstream", (0x1FFF, 0xE800, 0x07F0), (0xFFFF, 0xFFFF, 0xFFF0)),
    _Sync("an IEC 61937 or SMPTE 337 bitstream", (0xF872, 0x4E1F)),
)
_SYNCS = (
    *_SYNCS_OF_16_BITS,
    *(sync.swapped() for sync in _SYNCS_OF_16_BITS),
    _Sync("a 20-bit SMPTE 337 bitstream, such as Dolby E", (0x6F87, 0x54E1)),
    _Sync("a 24-bit SMPTE 337 bitstream, such as Dolby E", (0x96F8, 0xA54E)),
)


class Scanner:
    """Looks through a recording, one slab after another."""

    def __init__(self, spec: ArraySpec) -> None:
        self._n_bits = 8 * value_bytes(spec)
        self._n_rows = 0
        self._last_rows: dict[_Sync, int] = {}

    def find(self, slab: np.ndarray) -> str | None:
        """What the next rows hold, if it is a bitstream."""
        if self._n_bits < _WORD_BITS or not slab.size:
            return None
        rows = slab.reshape(len(slab), -1)
        step = max(SCAN_VALUES // rows.shape[1], 2 * _DOP_ROWS)
        for start in range(0, len(rows), step):
            words = self._top_words(rows[start : start + step])
            if self._n_bits > _WORD_BITS and _holds_dop(words):
                return "DSD over PCM (DoP)"
            for sync in _SYNCS:
                if self._holds(sync, words):
                    return sync.name
            self._n_rows += len(words)
        return None

    def check(self, slab: np.ndarray) -> None:
        if name := self.find(slab):
            raise StoreExactly(f"its samples hold {name}, which any error would turn to noise")

    def _top_words(self, rows: np.ndarray) -> np.ndarray:
        if rows.dtype.kind == "f":
            with np.errstate(all="ignore"):
                rows = np.floor(rows * 2.0 ** (_WORD_BITS - 1)).astype(np.int32)
        elif self._n_bits > _WORD_BITS:
            rows = rows >> (self._n_bits - _WORD_BITS)
        return np.ascontiguousarray(rows, np.int16).view(np.uint16)

    def _holds(self, sync: _Sync, words: np.ndarray) -> bool:
        """Noise matches 32 bits about once in a few hours, so sync words must also follow silence or recur."""
        n_channels = words.shape[1]
        for position in _positions(sync, words):
            row, channel = divmod(position, n_channels)
            row_in_recording = self._n_rows + row
            before = words[max(row - 2, 0) : row, channel]
            if len(before) == min(row_in_recording, 2) and not before.any():
                return True
            if sync in self._last_rows and row_in_recording - self._last_rows[sync] <= _MAX_PERIOD_ROWS:
                return True
            self._last_rows[sync] = row_in_recording
        return False


def check_recording(array: ArraySource) -> None:
    """Reads the whole of an array of known shape."""
    scanner = Scanner(array.spec)
    for region in blocks(array.spec, SCAN_VALUES):
        scanner.check(array.read(region))


def _positions(sync: _Sync, words: np.ndarray) -> list[int]:
    """Where the sync words begin, whether the bitstream runs through every channel, a pair of them or only one."""
    n_channels = words.shape[1]
    flat = words.reshape(-1)
    starts = np.flatnonzero(flat == sync.words[0])
    found: set[int] = set()
    for offsets in {(1, 2), (1, n_channels), (n_channels, 2 * n_channels)}:
        matches = starts
        for offset, word, mask in zip(offsets, sync.words[1:], sync.masks[1:], strict=False):
            if len(matches):
                matches = matches[flat.take(matches + offset, mode="clip") & mask == word]
        found.update(matches.tolist())
    return sorted(found)


def _holds_dop(words: np.ndarray) -> bool:
    n_runs = len(words) // _DOP_ROWS
    runs = words[: n_runs * _DOP_ROWS].reshape(n_runs, _DOP_ROWS, words.shape[1])
    numbers, channels = np.nonzero((runs[:, 0] ^ runs[:, 1]) >> 8 == 0xFF)
    is_marked = np.isin(runs[numbers, 0, channels] >> 8, _DOP_MARKERS)
    markers = runs[numbers[is_marked], :, channels[is_marked]] >> 8
    return bool(np.any(np.all(markers[:, 1:] ^ markers[:, :-1] == 0xFF, axis=1)))
