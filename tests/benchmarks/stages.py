"""What each stage of the default codec saves and costs, and how close the planner comes to trying every plan.

Runs the `rmse` cases of a folder, as sizes.py does, with one stage switched off at a time.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

from sizes import Case, cases, real

import nnlpzip
from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.domain import real_shape, working_shape
from nnlpzip.codec.bitstream.layers.plan import Plan, Pyramid, uniform_plan
from nnlpzip.codec.bitstream.trellis import ROUNDING
from nnlpzip.codec.encoder import presets, search
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.codec.encoder.planning import planner


def with_options(**changes: object) -> AbstractContextManager:
    changed = {name: each._replace(options=each.options._replace(**changes)) for name, each in presets.PRESETS.items()}
    return mock.patch.dict(presets.PRESETS, changed)


def with_plan(plan: Plan) -> AbstractContextManager:
    real_task = search.Task
    return mock.patch.object(search, "Task", lambda *arguments: replace(real_task(*arguments), plan=plan))


def measure(case: Case, change: AbstractContextManager, effort: str = "default") -> tuple[int, float, float]:
    """Bytes, and nanoseconds for each sample to encode and to decode."""
    with change:
        start = time.perf_counter()
        blob = nnlpzip.compress(case.array, threads=1, effort=effort, **case.target)
        middle = time.perf_counter()
    nnlpzip.decompress(blob, threads=1)
    per_sample = 1e9 / real(case.array).size
    return len(blob), (middle - start) * per_sample, (time.perf_counter() - middle) * per_sample


def network_at_best(chosen: Iterable[Case]) -> None:
    """Without the network there is no scan either, so the other side is the best plan for the passes."""
    for case in chosen:
        n_bytes, encoding, decoding = measure(case, nullcontext(), "best")
        saving = 1 - n_bytes / measure(case, with_options(network=False), "best")[0]
        print(f"{case.file} {case.level}: the network saves {saving:.1%}; {encoding:.0f} and {decoding:.0f} ns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--best", nargs="+", metavar="NAME", help="only the network, at the best effort, on such files")
    options = parser.parse_args()
    if options.best:
        every = cases(options.folder, ("rmse",))
        network_at_best(case for case in every if any(name in case.file for name in options.best))
        return
    rows = defaultdict(lambda: defaultdict(list))
    regrets = defaultdict(list)
    for case in cases(options.folder, ("rmse",)):
        array = case.array
        shape = working_shape(real_shape(array.shape, array.dtype), classify(array.shape, array) == Kind.STREAM)
        whole = min(measure(case, nullcontext()) for _ in range(3))
        changes = {
            "plan": lambda shape=shape: with_plan(uniform_plan(Pyramid.PLAIN, len(shape))),
            "prediction": lambda: with_options(n_taps=0),
            "network": lambda: with_options(network=False),
            "RMD": lambda: with_options(code=ROUNDING),
        }
        for stage, change in changes.items():
            without = min(measure(case, change()) for _ in range(2))
            rows[stage][case.group].append(whole[0] / without[0])
            rows[stage]["decode"].append(whole[2] - without[2])
        regrets[case.group].append(
            whole[0] / min(whole[0], *(measure(case, with_plan(plan))[0] for plan in planner.all_plans(shape)))
        )

    print(f"| Stage | {' | '.join(regrets)} | ns to decode |")
    for stage, row in rows.items():
        savings = " | ".join(f"{1 - geometric_mean(row[group]):.1%}" for group in regrets)
        print(f"| {stage} | {savings} | {sum(row['decode']) / len(row['decode']):.1f} |")
    for group, ratios in regrets.items():
        print(f"planner over the best plan, {group}: {geometric_mean(ratios) - 1:.1%}, at worst {max(ratios) - 1:.0%}")


if __name__ == "__main__":
    main()
