"""`polyplab evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polyplab.errors import PolyplabError
from polyplab.files import check_apart


class Form(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"
    json = "json"


def evaluate(
    predictions: Annotated[
        Path, Argument(help="A folder of maps, of <dataset>/ folders, or of <method>/<dataset>/.")
    ],
    masks: Annotated[
        str | None, Argument(help="A folder of masks, a test set's name, or the data folder.")
    ] = None,
    data: Annotated[Path | None, Option(help="The data folder; default: POLYPLAB_DATA.")] = None,
    name: Annotated[str | None, Option(help="The method's name; default: its folder's.")] = None,
    subset: Annotated[bool, Option("--subset", help="Allow masks without a map.")] = False,
    form: Annotated[Form, Option("--format", help="How to print the summary.")] = Form.text,
    json: Annotated[bool, Option("--json", help="Short for --format json.")] = False,
    out: Annotated[Path | None, Option(help="A folder for per-image scores and tables.")] = None,
    plots: Annotated[bool, Option("--plots", help="Also draw the curves into --out.")] = False,
) -> None:
    """Score prediction maps against masks."""
    from polyplab import results
    from polyplab.data.benchmarks import data_folder
    from polyplab.results import report

    if plots and not out:
        raise PolyplabError("--plots needs --out, the folder to write them to")
    if out:
        check_apart(out, [predictions, data_folder(data), data_folder(masks or data)])
    evaluation = results.evaluate(predictions, masks, data=data, method=name, subset=subset)
    if out:
        report.write_report(evaluation, out)
    if out and plots:
        from polyplab.viz.curves import save_curves

        save_curves(evaluation.curves, out)
    print(report.render(evaluation, Form.json if json else form))
