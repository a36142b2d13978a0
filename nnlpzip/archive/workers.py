"""How many threads the commands run."""

from nnlpzip.system.parallel import Workers

# How many values are coded at once unless the user names a number of threads. At about 80 bytes for each value, with
# two slabs and numba itself, a file takes under 1 GB and a pipe under 600 MB.
FILE_WORKING_VALUES = 1 << 23
PIPE_WORKING_VALUES = 1 << 22
DECODING_FACTOR = 2  # The decoder needs under half as much for each value.


def choose_workers(threads: int | None, *, pipe: bool, decoding: bool = False) -> Workers:
    n_values = PIPE_WORKING_VALUES if pipe else FILE_WORKING_VALUES
    if decoding:
        n_values *= DECODING_FACTOR
    return Workers.choose(threads, n_values)
