"""The limits of docs/limits.md. Encoder and decoder both refuse what is past them, before allocating.

None may be lowered, since released files may reach it.
"""

from nnlpzip.errors import LimitError

MAX_RANK = 32
MAX_ARRAY_BYTES = 1 << 50
MAX_ITEM_BYTES = 1 << 24  # One value: a long string, or a structure.
MAX_ROW_BYTES = 1 << 26  # All the channels of an array whose length is unknown.
MAX_SLAB_BYTES = 1 << 29
MAX_PART_BYTES = 1 << 24  # One run of exact bytes. Longer runs are cut into several.
MAX_NAME_BYTES = 1 << 16  # A member's path, a link's target or an array's name.
MAX_TYPE_BYTES = 1 << 20  # The description of a structured type.
MAX_MODEL_BYTES = 1 << 24
MAX_RECORD_BYTES = 1 << 27
MAX_SHARED_BYTES = 1 << 28  # The shared records of one group of files, once unpacked.
MAX_GAP_BYTES = 1 << 30  # Salvage fills gaps in, so a small file that claims a huge array could fill a disk.
MAX_THREADS = 1024


def check_limit(what: str, value: int, most: int) -> None:
    if value > most:
        raise LimitError(f"{what} is {value:,}; the limit is {most:,}")
