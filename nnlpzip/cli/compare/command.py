"""`nnlpzip compare`: the errors of a compressed file, measured against its original."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from nnlpzip.cli.console import Console, format_size, printable
from nnlpzip.cli.options import Force, Threads
from nnlpzip.errors import ArgumentError

MAX_CHANNELS_SHOWN = 16
_IMAGE_FORMATS = ("png", "svg", "pdf")
_COLUMNS = {  # The heading and the style of each figure.
    "ratio": ("ratio", ".2f"),
    "snr_db": ("SNR dB", ".2f"),
    "psnr_db": ("PSNR dB", ".2f"),
    "max_error": ("largest error", ".4g"),
    "bias": ("bias", ".2g"),
    "max_rel_error": ("largest relative", ".3g"),
    "zeros_changed": ("zeros changed", ","),
}
_HEADINGS = ["", *(heading for heading, _ in _COLUMNS.values())]
_REGIONS_SHOWN = ("map", "slice", "window")  # Tiles and stretches are in the JSON.


def compare(
    original: Annotated[Path, typer.Argument(help="The file or folder that was compressed.")],
    compressed: Annotated[Path, typer.Argument(help="Its .nlz file, or the archive or mirror that holds it.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every channel.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Draw original, decoded and error.", readable=False)
    ] = None,
    force: Force = False,
    threads: Threads = None,
) -> None:
    """Measure the errors of a compressed file against its original.

    Gives the ratio, SNR, PSNR, largest error and bias of each array and channel; and each array's largest relative
    error, zeros changed, and worst map, slice and window. Run it before deleting: it exits with 1, and says why,
    if an original is not what was compressed, is not in the archive, or breaks a promise.
    """
    console = Console()
    with console.attempting(str(compressed)):
        report = _measure(original, compressed, plot, force, threads)
        print(json.dumps(report) if as_json else "\n".join(_lines(report)), flush=True)
        for problem in report["problems"]:
            console.fail(problem["path"], problem["reason"])
    raise typer.Exit(console.failed)


def _measure(original: Path, compressed: Path, plot: Path | None, force: bool, threads: int | None) -> dict[str, Any]:
    from nnlpzip.archive.workers import choose_workers
    from nnlpzip.cli.compare.picture import Picture
    from nnlpzip.cli.compare.report import Comparison
    from nnlpzip.system.output import OutputFile

    workers = choose_workers(threads, pipe=False, decoding=True)
    if plot is None:
        return Comparison(workers, None).report(original, compressed)
    if (image_format := plot.suffix[1:].lower()) not in _IMAGE_FORMATS:
        raise ArgumentError(f"--plot takes a name that ends in .{', .'.join(_IMAGE_FORMATS)}")
    with contextlib.suppress(FileNotFoundError):
        if plot.samefile(compressed) or plot.samefile(original):
            raise ArgumentError("--plot names one of the inputs")
    picture = Picture()
    with OutputFile(plot, replace=force) as output:
        report = Comparison(workers, picture).report(original, compressed)
        picture.save(output.stream, image_format)
        output.commit()
    return report


def _lines(report: dict[str, Any]) -> Iterator[str]:
    rows = [_HEADINGS, *(row for file in report["files"] for row in _file_rows(file))]
    width = max(len(row[0]) for row in rows)
    for name, *cells in rows:
        padded = (cell.rjust(max(len(heading), 8)) for cell, heading in zip(cells, _HEADINGS[1:], strict=False))
        yield "  ".join([name.ljust(width), *padded]).rstrip()
    sizes = f"{format_size(report['original_bytes'])} -> {format_size(report['compressed_bytes'])}"
    yield f"{sizes}, ratio {report['ratio']:.2f}"


def _file_rows(file: dict[str, Any]) -> Iterator[list[str]]:
    verdict = ["identical"] if file["identical"] else [] if file["arrays"] else ["DIFFERS"]
    yield [printable(file["path"]), f"{file['ratio']:.2f}", *verdict]
    for array in [] if file["identical"] else file["arrays"]:
        label = f"  {printable(array['name']) or 'samples'} ({'x'.join(map(str, array['shape']))} {array['dtype']})"
        yield [label, *_cells(array)[:1], "exact"] if array["exact"] else [label, *_cells(array)]
        if array["special_values_changed"]:
            yield [f"    {array['special_values_changed']:,} special values DIFFER"]
        for name in _REGIONS_SHOWN:
            if worst := array[f"worst_{name}"]:
                snr_db = "-inf" if worst["snr_db"] is None else f"{worst['snr_db']:.2f}"
                yield [f"    worst {name} {worst['index']}", "", snr_db]
        channels = [] if array["exact"] else array["channels"]
        yield from ([f"    {channel['name']}", *_cells(channel)] for channel in channels[:MAX_CHANNELS_SHOWN])
        if len(channels) > MAX_CHANNELS_SHOWN:
            yield [f"    {len(channels) - MAX_CHANNELS_SHOWN:,} more in --json"]


def _cells(figures: dict[str, Any]) -> list[str]:
    return ["" if figures.get(key) is None else format(figures[key], style) for key, (_, style) in _COLUMNS.items()]
