"""The options and help of `c`, `d`, `t` and `info`. The work is done in the modules that each imports."""

import os
import warnings
from pathlib import Path
from typing import Annotated

import typer

from nnlpzip.cli.console import Console
from nnlpzip.cli.options import (
    CorrectionFile,
    Files,
    Force,
    Output,
    OutputText,
    Quiet,
    Stdout,
    Threads,
    UseCorrection,
    option,
    parse_chunks,
    parse_override,
    parse_range,
    parse_rate,
    parse_shape,
)
from nnlpzip.errors import ArgumentError


def compress(
    files: Files = None,
    output: OutputText = None,
    stdout: Stdout = False,
    force: Force = False,
    quiet: Quiet = False,
    recursive: Annotated[
        bool,
        typer.Option("--recursive", "-r", help="Take folders: file by file, or with -o FILE or -c as one archive."),
    ] = False,
    append: Annotated[bool, typer.Option("--append", help="Add to the archive that -o names.")] = False,
    threads: Threads = None,
    snr: Annotated[float | None, option("--snr", "DB", "Error this far below the deviation. Default: 50.")] = None,
    psnr: Annotated[float | None, option("--psnr", "DB", "Error this far below the range.")] = None,
    rmse: Annotated[float | None, option("--rmse", "X", "Root-mean-square error at most X.")] = None,
    max_error: Annotated[float | None, option("--max-error", "X", "No sample off by more than X.")] = None,
    rel_error: Annotated[
        str | None, option("--rel-error", "SHARE", "No sample off by more than this share of itself: 0.01 or 1%.")
    ] = None,
    bits: Annotated[float | None, option("--bits", "N", "At most N bits per sample in the file.")] = None,
    lossless: Annotated[bool, typer.Option("--lossless", help="Every bit of every sample comes back.")] = False,
    correction: Annotated[
        bool, typer.Option("--correction", help="Also write FILE.nlzc, with which `d` gives what --lossless would.")
    ] = False,
    correction_file: CorrectionFile = None,
    overrides: Annotated[
        list[str] | None,
        option(
            "--set",
            "NAME:TARGET",
            "Another target for arrays or channels: 'temp*:max-error=0.01', 96:lossless, 'x[0-3]:snr=70'. Repeatable.",
        ),
    ] = None,
    time_axis: Annotated[
        int | None, option("--time-axis", "N", "Axis N is time (-1: the last): the promises for streams hold along it.")
    ] = None,
    chunks: Annotated[
        str | None, option("--chunks", "A,B,...", "The frames' shape, which is what a small read decodes. -1: all.")
    ] = None,
    effort: Annotated[str, option("--effort", "LEVEL", "fast, default or best.")] = "default",
    verify: Annotated[
        bool, typer.Option("--verify", help="Restore what was written, and check it against the input.")
    ] = False,
    raw: Annotated[str | None, option("--raw", "TYPE", "Read bare samples: f32, i16, c64, ci16, f64be...")] = None,
    channels: Annotated[int | None, option("--channels", "N", "With --raw: interleaved channels.")] = None,
    shape: Annotated[str | None, option("--shape", "A,B,...", "With --raw: a grid, slowest axis first.")] = None,
    skip: Annotated[int | None, option("--skip", "BYTES", "With --raw: a header, which is kept as it is.")] = None,
    rate: Annotated[str | None, option("--rate", "HZ", "With --raw: samples per second, for `d --range`.")] = None,
    model: Annotated[Path | None, option("--model", "PATH", "From `nnlpzip train`. It travels in the file.")] = None,
    code: Annotated[str | None, option("--code", "NAME", "NN-LP-LDPC as published: ar3a, ar4ja or ara.")] = None,
    lift: Annotated[int | None, option("--lift", "N", "With --code: the lifting factor. Default: 5.")] = None,
    bottleneck: Annotated[
        str | None, option("--bottleneck", "SIZES", "The autoencoder: 10-3-3-10, fast, sequential or auto.")
    ] = None,
    device: Annotated[str, option("--device", "NAME", "auto, cpu or cuda.")] = "auto",
) -> None:
    """Compress FILE to FILE.nlz (also: compress).

    With - or no FILE, compress stdin to stdout. The input is never changed or removed.

    Name one target at most, or --rel-error with --max-error, of which the larger allowance applies. With none, the
    SNR is 50 dB, and integers that are not audio, coordinates, timestamps and the like stay exact.
    """
    from nnlpzip.api import make_settings
    from nnlpzip.cli.compress.command import run_compression
    from nnlpzip.cli.compress.job import Compression
    from nnlpzip.cli.sidecars import sidecar_choice
    from nnlpzip.filetypes.base import RawLayout
    from nnlpzip.pipeline.recipe import Recipe
    from nnlpzip.settings import Target

    if raw is None and any(value is not None for value in (channels, shape, skip, rate)):
        raise ArgumentError("--channels, --shape, --skip and --rate describe headerless samples, so they need --raw")
    if lift is not None and code is None:
        raise ArgumentError("--lift belongs to --code")
    target = Target.from_keywords(
        snr=snr, psnr=psnr, rmse=rmse, max_error=max_error, rel_error=rel_error, bits=bits, lossless=lossless
    )
    lift = 5 if lift is None else lift
    console = Console(quiet=quiet)
    with warnings.catch_warnings(record=True) as caught:
        settings = make_settings(
            target,
            model,
            chunks=None if chunks is None else parse_chunks(chunks),
            time_axis=time_axis,
            effort=effort,
            device=device,
            code=code,
            lift=lift,
            bottleneck=bottleneck,
        )
    for warning in caught:
        console.say(str(warning.message))
    output_path = None if output is None else Path(output)
    into_folder = output is not None and (output.endswith(("/", os.sep)) or os.path.isdir(output))
    is_archive = recursive and (stdout or output is not None) and not into_folder
    sidecar = sidecar_choice(
        correction or None, correction_file, is_many=not is_archive and _are_many(files, recursive)
    )
    recipe = Recipe(settings, tuple(map(parse_override, overrides or ())), remainders=bool(sidecar))
    sizes = None if shape is None else parse_shape(shape)
    sample_rate = 0 if rate is None else parse_rate(rate)
    layout = None if raw is None else RawLayout(raw, channels, sizes, skip or 0, sample_rate)
    job = Compression(console, output_path, stdout, force, threads, recipe, layout, verify, correction_file)
    raise typer.Exit(run_compression(job, files or [], recursive=recursive, append=append, into_folder=into_folder))


def decompress(
    files: Files = None,
    output: Output = None,
    stdout: Stdout = False,
    force: Force = False,
    quiet: Quiet = False,
    recursive: Annotated[
        bool, typer.Option("--recursive", "-r", help="Take every .nlz file in folders. -o FOLDER mirrors the tree.")
    ] = False,
    threads: Threads = None,
    only: Annotated[
        list[str] | None, option("--only", "PATTERN", "Only these files of an archive or tree: 'run3/*'. Repeatable.")
    ] = None,
    span: Annotated[
        str | None, option("--range", "START:END", "Only this stretch of a recording: 90:120 or 1:30-2:00.")
    ] = None,
    salvage: Annotated[
        bool, typer.Option("--salvage", help="Recover all that is intact in a damaged file, and list the gaps.")
    ] = False,
    correction: UseCorrection = None,
    correction_file: CorrectionFile = None,
) -> None:
    """Restore FILE.nlz to FILE (also: decompress).

    With - or no FILE, restore stdin to stdout. An archive becomes a folder. The original itself is never replaced
    by other bytes, even with -f. With FILE.nlzc beside it, the result is that of --lossless.
    """
    from nnlpzip.cli.restoring import Restoration
    from nnlpzip.cli.sidecars import sidecar_choice
    from nnlpzip.pipeline.select import Selection, Span

    selection = Selection(tuple(only or ()), None if span is None else Span(*parse_range(span)))
    sidecar = sidecar_choice(correction, correction_file, is_many=_are_many(files, recursive))
    job = Restoration(Console(quiet=quiet), output, stdout, force, threads, selection, salvage, sidecar)
    raise typer.Exit(job.run(files or ["-"], recursive=recursive))


def test(
    files: Files = None,
    quiet: Quiet = False,
    recursive: Annotated[bool, typer.Option("--recursive", "-r", help="Take every .nlz file in folders.")] = False,
    threads: Threads = None,
    correction: UseCorrection = None,
    correction_file: CorrectionFile = None,
) -> None:
    """Check files by decoding them, and write nothing (also: test)."""
    from nnlpzip.cli.restoring import test_files
    from nnlpzip.cli.sidecars import sidecar_choice

    sidecar = sidecar_choice(correction, correction_file, is_many=_are_many(files, recursive))
    raise typer.Exit(test_files(files or ["-"], Console(quiet=quiet), threads, sidecar, recursive=recursive))


def info(
    files: Files = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each file.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also show how the frames are coded.")] = False,
) -> None:
    """Show what a file holds, and the quality reached.

    Only the headers are read; `t` checks the rest.
    """
    from nnlpzip.cli.info import show_files

    raise typer.Exit(show_files(files or ["-"], Console(), as_json=as_json, verbose=verbose))


def _are_many(files: list[str] | None, recursive: bool) -> bool:
    return recursive or len(files or ()) > 1
