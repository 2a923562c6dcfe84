"""The command line. Commands parse, call and print; each imports what it needs when it runs."""

import sys

import typer

from polyplab.cli import data, evaluate, study
from polyplab.errors import PolyplabError

app = typer.Typer(
    help="A study kit for polyp segmentation in colonoscopy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data.app, name="data")
for command in (study.reproduce, study.train, evaluate.evaluate, study.notebooks):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="polyplab")
    except (PolyplabError, OSError) as error:
        sys.exit(f"error: {error}")
