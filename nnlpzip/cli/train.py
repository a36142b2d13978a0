"""`nnlpzip train`: makes a model for `--model`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnlpzip.cli.console import Console, format_size
from nnlpzip.cli.options import Force, Quiet, option
from nnlpzip.errors import ArgumentError, import_extra


def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Write here.", readable=False)],
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", hidden=True)] = None,
    force: Force = False,
    quiet: Quiet = False,
    steps: Annotated[int | None, option("--steps", "N", "Of gradient descent. Default: 200000.")] = None,
    seed: Annotated[int, option("--seed", "N", "The same seed and data give the same model.")] = 0,
    device: Annotated[str, option("--device", "NAME", "auto, cpu or cuda.")] = "auto",
    code: Annotated[str | None, option("--code", "NAME", "Train NN-LP-LDPC: ar3a, ar4ja or ara.")] = None,
    lift: Annotated[int | None, option("--lift", "N", "With --code: the lifting factor. Default: 5.")] = None,
    bits: Annotated[float | None, option("--bits", "R", "With --code: one rate, not the whole grid.")] = None,
    epochs: Annotated[int | None, option("--epochs", "N", "With --code: for each level. Default: 1000.")] = None,
) -> None:
    """Train a model on the recordings and arrays in FOLDER.

    Use it with `c --model MODEL`; it then travels in each compressed file. With --code, FOLDER may be left out to
    train on Gaussian noise, as the paper does.
    """
    from nnlpzip.settings import Settings
    from nnlpzip.system.output import OutputFile

    published: dict[str, Any] = {
        name: value for name, value in {"lift": lift, "bits": bits, "epochs": epochs}.items() if value is not None
    }
    if code is None and (published or folder is None):
        raise ArgumentError(f"--{next(iter(published))} needs --code" if published else "name a folder to train on")
    if code is not None and steps is not None:
        raise ArgumentError("with --code, training is counted in --epochs, not --steps")
    console = Console(quiet=quiet)

    def progress(done: int, total: int) -> None:
        if done == 1:
            console.begin("training", total)
        console.advance(1)

    common: dict[str, Any] = {"seed": seed, "device": Settings(device=device).device, "progress": progress}  # type: ignore[arg-type]
    with console.attempting(str(folder or "")), OutputFile(output, replace=force) as file:
        if code is None and folder is not None:
            import_extra("scipy.special", "torch", "training")
            from nnlpzip.training.default import DEFAULT_STEPS, train_default

            model = train_default(folder, steps=DEFAULT_STEPS if steps is None else steps, **common)
        else:
            from nnlpzip.papers.ldpc.training import train_published

            model = train_published(folder, code=str(code), **common, **published)
        file.stream.write(model)
        file.commit()
        console.note(str(output), format_size(len(model)))
    raise typer.Exit(console.failed)
