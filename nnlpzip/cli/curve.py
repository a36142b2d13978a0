"""`nnlpzip curve`: rate against distortion, measured on real files, beside the source's limit."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnlpzip.cli.console import Console, printable
from nnlpzip.cli.options import Force, Quiet, option
from nnlpzip.errors import ArgumentError

if TYPE_CHECKING:
    from nnlpzip.papers.curves.chart import Panel
    from nnlpzip.settings import Settings

MIN_SAMPLES, MAX_SAMPLES = 1 << 12, 1 << 24


def curve(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="gaussian, laplacian, a file, or paper for its Figures 8 to 12.")
    ] = "gaussian",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="Default: curve.png. For paper, a folder.", readable=False),
    ] = None,
    force: Force = False,
    quiet: Quiet = False,
    code: Annotated[str | None, option("--code", "NAME", "ar3a (the default), ar4ja or ara.")] = None,
    lift: Annotated[int | None, option("--lift", "N", "The lifting factor. Default: 5.")] = None,
    model: Annotated[Path | None, option("--model", "PATH", "From `nnlpzip train --code`.")] = None,
    baselines: Annotated[bool, typer.Option("--baselines", help="Add multilevel coding with BP.")] = False,
    samples: Annotated[int, option("--samples", "N", "At most this many.", min=MIN_SAMPLES, max=MAX_SAMPLES)] = 1 << 20,
    seed: Annotated[int, option("--seed", "N", "Of generated samples.", min=0)] = 0,
    epochs: Annotated[int, option("--epochs", "N", "For paper: of each level that it trains.", min=1)] = 1000,
    device: Annotated[str, option("--device", "NAME", "auto, cpu or cuda.")] = "auto",
) -> None:
    """Draw rate against distortion, as PNG and CSV.

    Each point is a real file, decoded again. NN-LP-LDPC as published and the default codec are drawn beside the
    source's limit. Of a file, the start of the largest array is used.
    """
    from nnlpzip.api import read_model
    from nnlpzip.papers.curves.chart import require_matplotlib
    from nnlpzip.papers.ldpc import payload as published
    from nnlpzip.settings import Settings, Target

    if source == "paper" and (code or lift is not None or model or baselines):
        raise ArgumentError("the paper's figures are fixed, so paper takes no --code, --lift, --model or --baselines")
    if source != "paper" and output and output.suffix.lower() != ".png":
        raise ArgumentError("-o takes a name that ends in .png; the table goes beside it, as .csv")
    target = Target("bits", published.MAX_RATE, named=True)
    settings = Settings(target, "default", device, read_model(model), code or "ar3a", 5 if lift is None else lift)  # type: ignore[arg-type]
    require_matplotlib()
    published.check(settings)
    console = Console(quiet=quiet)
    with console.attempting(source):
        if source == "paper":
            _remake_paper(output or Path(), force, console, samples, seed, epochs, settings)
        else:
            picture = output or Path("curve.png")
            with _chart_files(picture, force, console, [Path(source), *([model] if model else [])]) as save:
                save("", [_one_source(source, settings, samples, seed, baselines)])
    raise typer.Exit(console.failed)


def _one_source(name: str, settings: "Settings", n_samples: int, seed: int, baselines: bool) -> "Panel":
    from nnlpzip.papers.curves import figures, sources

    generate = {"gaussian": sources.gaussian, "laplacian": sources.laplacian}.get(name)
    source = generate(n_samples, seed) if generate else sources.from_file(Path(name), printable(name), n_samples)
    return figures.source_panel(source, settings, baselines)


def _remake_paper(
    folder: Path, force: bool, console: Console, n_samples: int, seed: int, epochs: int, settings: "Settings"
) -> None:
    from nnlpzip.papers.curves.figures import Paper

    figures = list(Paper(n_samples, seed, epochs, settings.device).figures())
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:  # All are opened first: a name that is taken should not cost minutes.
        paths = [folder / f"figure-{number}.png" for number, _, _ in figures]
        savers = [stack.enter_context(_chart_files(path, force, console, [])) for path in paths]
        for save, (number, title, measure) in zip(savers, figures, strict=True):
            save(f"Figure {number}. {title}", measure())


@contextlib.contextmanager
def _chart_files(
    picture: Path, force: bool, console: Console, inputs: list[Path]
) -> Iterator[Callable[[str, list["Panel"]], None]]:
    from nnlpzip.cli.plumbing import resolve_output
    from nnlpzip.papers.curves.chart import to_csv, to_png
    from nnlpzip.system.output import OutputFile

    statuses = [path.stat() for path in inputs if path.exists()]
    paths = [resolve_output(path, statuses) for path in (picture, picture.with_suffix(".csv"))]
    with OutputFile(paths[0], replace=force) as png, OutputFile(paths[1], replace=force) as table:

        def save(title: str, panels: list["Panel"]) -> None:
            for file, contents in ((png, to_png(title, panels)), (table, to_csv(panels))):
                file.stream.write(contents)
                file.commit()
            console.say(f"wrote {paths[0]} and {paths[1]}")

        yield save
