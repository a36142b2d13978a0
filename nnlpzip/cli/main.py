"""The `nnlpzip` command."""

import contextlib
import gc
import os
import signal
import sys
from typing import Annotated

import typer

import nnlpzip
from nnlpzip.cli import commands, signals
from nnlpzip.cli.compare.command import compare
from nnlpzip.cli.console import Console
from nnlpzip.cli.curve import curve
from nnlpzip.cli.train import train

app = typer.Typer(
    name="nnlpzip",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing rich would double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for short_name, command in (("c", commands.compress), ("d", commands.decompress), ("t", commands.test)):
    app.command(short_name)(command)
    app.command(hidden=True)(command)
for other in (commands.info, compare, curve, train):
    app.command()(other)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nnlpzip {nnlpzip.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Compress recordings, arrays and datasets, within an error that you choose.

    \b
      nnlpzip c signal.wav                  writes signal.wav.nlz
      nnlpzip d signal.wav.nlz -o copy.wav
      nnlpzip c -r data/ -o data.nlz --max-error 0.01
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    console, code = Console(), 0
    with signals.handling_signals():
        try:
            with console.attempting(""):
                try:
                    app(arguments, prog_name="nnlpzip")
                except SystemExit as end:
                    code = end.code if isinstance(end.code, int) else int(end.code is not None)
                with contextlib.suppress(OSError) if code else contextlib.nullcontext():  # It has been reported.
                    sys.stdout.flush()
        except BrokenPipeError:
            code = 128 + getattr(signal, "SIGPIPE", 13)
        except signals.Interrupted:
            pass
    return signals.exit_code() or code or int(console.failed)


def run() -> None:
    """The entry point."""
    gc.set_threshold(50_000)  # Importing numba makes many objects and no garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Frames run in parallel; idle BLAS threads would only spin.
    code = main()
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    # Every output is closed. Unloading numba, or waiting for a thread that reads a pipe, only costs time.
    os._exit(code)
