"""`polyplab data`: getting the benchmarks, checking a folder, and importing annotations."""

from pathlib import Path
from typing import Annotated

import typer

from polyplab.errors import PolyplabError

app = typer.Typer(
    help="Get the benchmarks, check a folder, or import labels.", no_args_is_help=True
)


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
    from polyplab.data import fetch

    root = fetch.fetch(name, data, typer.echo)
    typer.echo(f"Done. To verify the files, run: polyplab data check {root}")


@app.command()
def check(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The data folder, or your own frames and masks.")
    ],
) -> None:
    """Report counts, sizes, faulty files, empty masks, duplicates and leaks."""
    from polyplab.data.audit import audit, report

    result = audit(folder)
    typer.echo(report(result))
    if result.errors:
        raise PolyplabError(f"{folder}: {result.errors} problem(s) to fix")


@app.command("import")
def import_(
    labels: Annotated[
        Path, typer.Argument(help="A file or folder of COCO, LabelMe, CVAT or YOLO annotations.")
    ],
    images: Annotated[Path, typer.Option(metavar="DIR", help="The frames that they describe.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where images/ and masks/ will go.")],
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class",
            metavar="NAME",
            help="A class that counts as polyp. Needed if there are several; may be repeated.",
        ),
    ] = None,
) -> None:
    """Write images/ and masks/ from COCO JSON, LabelMe, CVAT XML or YOLO polygons."""
    from polyplab.data.annotations import import_annotations

    typer.echo(import_annotations(labels, images, out, classes or ()))
