"""Fuzzes one of nnlpzip's parsers with atheris, with numba's bounds checks on.

    pip install atheris
    python tests/fuzz/harness.py container|frames|models|wav -max_total_time=1200

Further options go to libFuzzer, which saves a failing input in the current folder. Give that file to run it again.
Each target is a module here, with `seeds()` and `check(data)`. The first run compiles the kernels anew.
"""

import importlib
import inspect
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

LIBFUZZER_OPTIONS = ["-timeout=60", "-rss_limit_mb=2048", "-print_final_stats=1"]
COMPILER_MODULES = ("nnlpzip.kernels.jit", "nnlpzip.kernels.lowering", "nnlpzip.kernels.simd", "nnlpzip.kernels.quads")


def plain_functions(owner: object, module_name: str) -> Iterator[object]:
    """Kernels are left out, since numba cannot compile instrumented code."""
    for value in vars(owner).values():
        value = getattr(value, "__func__", value)
        if getattr(value, "__module__", None) == module_name:
            if inspect.isclass(value):
                yield from plain_functions(value, module_name)
            elif inspect.isfunction(value):
                yield value


def main(name: str, *options: str) -> None:
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import atheris

    warnings.simplefilter("ignore")  # Forged numbers may overflow; only a crash or a hang is a fault.
    target = importlib.import_module(f"fuzz_{name}")
    seeds = list(target.seeds())
    for seed in seeds:  # Imports and compiles all that is needed, outside libFuzzer's time limit.
        target.check(seed)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("nnlpzip") and module_name not in COMPILER_MODULES:
            for function in set(plain_functions(module, module_name)):
                atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        is_rerun = any(not option.startswith("-") for option in options)
        atheris.Setup([sys.argv[0], *LIBFUZZER_OPTIONS, *options, *([] if is_rerun else [corpus])], target.check)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
