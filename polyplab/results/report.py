"""What `polyplab evaluate` prints and writes."""

import json
from dataclasses import replace
from pathlib import Path

from polyplab.files import write_text
from polyplab.results.evaluation import KEYS, Evaluation
from polyplab.results.summary import summarise
from polyplab.results.tables import DETECTION, summary_table

FILES = {"json": "summary.json", "markdown": "tables.md", "latex": "tables.tex"}


def render(evaluation: Evaluation, form: str) -> str:
    """The summary as `text`, `markdown`, `latex` or `json`."""
    if form == "json":
        return _json(evaluation)
    overlap = summary_table(
        evaluation.scores,
        caption="The six benchmark scores (maps stretched), then Dice and IoU at 0.5.",
    )
    detection = summary_table(
        evaluation.scores,
        list(DETECTION),
        caption="At 0.5: boundaries (HD95 in pixels), polyps, and false alarms per frame.",
    )
    notes = (*overlap.notes, *evaluation.notes)
    tables = replace(overlap, notes=notes), replace(detection, notes=())
    return "\n\n".join(getattr(table, form)() for table in tables)


def write_report(evaluation: Evaluation, folder: Path) -> None:
    evaluation.save(folder)
    for form, name in FILES.items():
        write_text(folder / name, render(evaluation, form) + "\n")


def _json(evaluation: Evaluation) -> str:
    """`results` has an object per method and data set. A single one is also the top level."""
    max_e = evaluation.curves.groupby(KEYS)["e_measure"].max().rename("max_e")
    summary = summarise(evaluation.scores).join(max_e, on=KEYS)
    results = json.loads(summary.to_json(orient="records"))  # NaN becomes null
    single = results[0] if len(results) == 1 else {}
    return json.dumps(single | {"results": results, "notes": evaluation.notes}, indent=2)
