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
        Path, Argument(help="A folder of maps, of <dataset>/ or <method>/<dataset>/, or of runs.")
    ],
    masks: Annotated[
        str | None, Argument(help="A folder of masks, a test set's name, or the data folder.")
    ] = None,
    data: Annotated[Path | None, Option(help="The data folder; default: POLYPLAB_DATA.")] = None,
    name: Annotated[str | None, Option(help="The method's name; default: its folder's.")] = None,
    subset: Annotated[bool, Option("--subset", help="Allow masks without a map.")] = False,
    add: Annotated[
        list[str] | None,
        Option(metavar="SCORES", help="Add a run, an earlier --out, or e.g. pranet-released."),
    ] = None,
    rename: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Name a row. OLD may be 'unet-*', to join its seeds."),
    ] = None,
    metrics: Annotated[str, Option(help="The columns to show, as in mdice,miou,hd95.")] = "",
    compare: Annotated[
        str | None,
        Option(metavar="METHOD", help="Mark significant differences from it, in the first metric."),
    ] = None,
    caption: Annotated[str | None, Option(help="The table's caption.")] = None,
    label: Annotated[str, Option(help="The table's LaTeX label.")] = "",
    form: Annotated[Form, Option("--format", help="How to print the summary.")] = Form.text,
    json: Annotated[bool, Option("--json", help="Short for --format json.")] = False,
    out: Annotated[Path | None, Option(help="A folder for per-image scores and tables.")] = None,
    plots: Annotated[bool, Option("--plots", help="Also draw the curves into --out.")] = False,
) -> None:
    """Score prediction maps against masks."""
    from polyplab import results
    from polyplab.data.benchmarks import data_folder
    from polyplab.results.report import Report, check_replaceable, replacing
    from polyplab.results.saved import check_joinable, holds_scores, runs_in, saved_scores
    from polyplab.results.summary import parse_names
    from polyplab.results.tables import parse_metrics

    names, added = parse_names(rename or []), [saved_scores(each) for each in add or []]
    columns = parse_metrics(metrics) if metrics else []
    if plots and not out:
        raise PolyplabError("--plots needs --out, the folder to write them to")
    if out:
        check_apart(out, [predictions, data_folder(data), data_folder(masks or data)])
        check_replaceable(out)
    if masks is None and holds_scores(predictions):
        evaluation = saved_scores(predictions, name)
    elif runs_in(predictions):
        raise PolyplabError(
            f"{predictions} holds runs, not maps. Leave out the masks to see their scores, or "
            "make maps for other frames with `polyplab predict`"
        )
    else:
        evaluation = results.evaluate(predictions, masks, data=data, method=name, subset=subset)
    evaluation = results.Evaluation.concat([*added, evaluation])
    if names:
        check_joinable(evaluation, names)
    report = Report(evaluation, columns, names, compare, caption, label)
    printed = report.render(Form.json if json else form)
    if out:
        given = {"predictions": predictions, "masks": masks, "data": data_folder(data), "add": add}
        with replacing(out, given | {"working_folder": Path.cwd()}) as draft:
            report.write(draft)
            if plots:
                from polyplab.viz.curves import save_curves

                save_curves(report.curves(), draft)
    print(printed)
