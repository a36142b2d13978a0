"""The options that several commands share, and the parsing of those that are not plain numbers."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from nnlpzip.errors import ArgumentError
from nnlpzip.settings import Metric, Target

_PREFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9}
_MAX_RATE = 10**15  # A float still counts such samples exactly.

Files = Annotated[list[str] | None, typer.Argument(metavar="FILE", hidden=True)]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="PATH", help="Write here.", readable=False)]
OutputText = Annotated[  # As typed, since a path forgets a slash at its end.
    str | None, typer.Option("--output", "-o", metavar="PATH", help="Write here. With -r, FOLDER/ mirrors the tree.")
]
Stdout = Annotated[bool, typer.Option("--stdout", "-c", help="Write to stdout.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace existing outputs.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print errors only.")]
UseCorrection = Annotated[
    bool | None,
    typer.Option(
        "--correction/--no-correction",
        help="Insist on the correction file, or ignore it. By default FILE.nlzc is used if it is there.",
        show_default=False,
    ),
]
CorrectionFile = Annotated[
    Path | None,
    typer.Option("--correction-file", metavar="PATH", help="As --correction, with the file elsewhere.", readable=False),
]
Threads = Annotated[
    int | None,
    typer.Option(
        "--threads", "-T", metavar="N", help="Default, or 0: as many as the cores and a bounded memory allow."
    ),
]


def option(name: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, **more)


def parse_override(text: str) -> tuple[str, Target]:
    """`PATTERN:TARGET=VALUE`, two of those with a comma between, or `PATTERN:lossless`. A pattern may hold colons."""
    pattern, _, settings = text.rpartition(":")
    keywords: dict[str, Any] = {}
    for setting in settings.split(","):
        name, has_value, value = (word.strip() for word in setting.partition("="))
        metric = name.replace("-", "_")
        is_new = metric in get_args(Metric) and metric not in keywords
        if not pattern or not is_new or bool(has_value) == (metric == "lossless"):
            raise ArgumentError(
                f"--set takes PATTERN:TARGET=VALUE, such as 'temp*:max-error=0.01', or PATTERN:lossless; not {text!r}"
            )
        keywords[metric] = value if has_value else True
    return pattern, replace(Target.from_keywords(**keywords), by_name=True)


def parse_shape(text: str) -> tuple[int, ...]:
    return _parse_sizes(text, r"[0-9]{1,18}", "--shape takes whole numbers, slowest axis first, such as 100,512,512")


def parse_chunks(text: str) -> tuple[int, ...]:
    usage = "--chunks takes a size for each axis, or -1 for all of it, such as -1,32,32"
    return _parse_sizes(text, r"-1|[1-9][0-9]{0,17}", usage)


def _parse_sizes(text: str, pattern: str, usage: str) -> tuple[int, ...]:
    sizes = re.split(r"\s*[,x]\s*|\s+", text.strip("()[], "), flags=re.IGNORECASE)
    if not all(re.fullmatch(pattern, size) for size in sizes):
        raise ArgumentError(f"{usage}; not {text!r}")
    return tuple(map(int, sizes))


def parse_rate(text: str) -> int:
    from decimal import Decimal

    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?(?:e[0-9])?) ?([kMG]?)(?:Hz)?", text.strip())
    rate = Decimal(match[1]) * _PREFIXES[match[2]] if match else Decimal(0)
    if not 1 <= rate <= _MAX_RATE or rate != int(rate):
        raise ArgumentError(f"--rate takes a whole number of samples per second, such as 48000 or 2.4M; not {text!r}")
    return int(rate)


def parse_range(text: str) -> tuple[float, float]:
    """`START:END` in seconds, or `START-END`, in which times may be [[hours:]minutes:]seconds."""
    ends = [end.strip() for end in text.split("-" if "-" in text else ":")]
    if len(ends) != 2 or not all(re.fullmatch(r"(([0-9]+:){0,2}([0-9]+\.?[0-9]*|\.[0-9]+)s?)?", end) for end in ends):
        raise ArgumentError(f"--range takes START:END in seconds (90:120, 90:) or START-END (1:30-2:00); not {text!r}")
    start, end = (
        sum(float(part) * 60**place for place, part in enumerate(reversed(end.rstrip("s").split(":"))))
        if end
        else blank
        for end, blank in zip(ends, (0.0, math.inf), strict=True)
    )
    if start >= end:
        raise ArgumentError(f"--range must end after it starts, and {text!r} is from {start:g} s to {end:g} s")
    return start, end
