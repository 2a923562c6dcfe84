"""The command line. Commands parse, call and print; each imports what it needs when it runs."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from polyplab import __version__
from polyplab.cli import data, evaluate, predict, study
from polyplab.errors import PolyplabError

app = typer.Typer(
    help="A study kit for polyp segmentation in colonoscopy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(study.reproduce)
app.command()(study.train)
app.command()(evaluate.evaluate)
app.command()(predict.predict)
app.command()(predict.export)
app.command()(study.notebooks)
app.add_typer(data.app, name="data")


def _version(asked: bool) -> None:
    if asked:
        print(f"polyplab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the terminal's code
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # else Python searches all of torch for cycles before it exits
    try:
        app(prog_name="polyplab")
    except (PolyplabError, OSError) as error:
        sys.exit(f"error: {error}")
