"""`polyplab data`: getting the benchmarks, and checking a folder."""

from pathlib import Path
from typing import Annotated

import typer

from polyplab.errors import PolyplabError

app = typer.Typer(help="Get the benchmarks, or check a data folder.", no_args_is_help=True)


@app.command()
def fetch(
    name: Annotated[
        str,
        typer.Argument(
            help="pranet (all five benchmarks), pranet-train, pranet-test, kvasir-seg, "
            "or a benchmark's name."
        ),
    ] = "pranet",
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The data folder. Default: POLYPLAB_DATA, else ./data."),
    ] = None,
) -> None:
    """Download benchmarks into the data folder."""
    from polyplab.data import benchmarks, fetch

    root = benchmarks.data_folder(data)
    fetch.fetch(name, root, typer.echo)
    typer.echo(f"Done. To verify the files, run: polyplab data check {root}")


@app.command()
def check(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The data folder, or your own frames and masks.")
    ],
) -> None:
    """Report counts, sizes, faulty files, empty masks, duplicates and leaks."""
    from polyplab.data.audit import audit, report

    result = audit(folder, progress=True)
    typer.echo(report(result))
    if result.errors:
        raise PolyplabError(f"{folder}: {result.errors} problem(s) to fix")
