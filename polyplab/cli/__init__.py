"""The command line. Commands parse, call and print; each imports what it needs when it runs."""

import sys

import typer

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


def main() -> None:
    try:
        app(prog_name="polyplab")
    except (PolyplabError, OSError) as error:
        sys.exit(f"error: {error}")
