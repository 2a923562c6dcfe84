"""What `polyplab evaluate` prints and writes."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from polyplab.data.names import abridged
from polyplab.errors import PolyplabError
from polyplab.files import checksum, write_text
from polyplab.metrics.overlap import CURVES
from polyplab.results.evaluation import INDEX, KEYS, Evaluation
from polyplab.results.summary import combine_runs, shown_names
from polyplab.results.table import Table
from polyplab.results.tables import DETECTION, OVERLAP, comparison_table, summary_table
from polyplab.results.uncertainty import compare_with

FORMS = {"json": "summary.json", "markdown": "tables.md", "latex": "tables.tex"}
PLOTS = [f"{name}.{kind}" for name in ("precision_recall", "f_measure") for kind in ("png", "pdf")]
FILES = ["scores.csv", "curves.csv", *FORMS.values(), *PLOTS, INDEX]
RECORD = "report.json"  # the inputs, and a checksum of each file that was written
OVERLAP_CAPTION = "The six benchmark scores (maps stretched), then Dice and IoU at 0.5."
DETECTION_CAPTION = "At 0.5: boundaries (HD95 in pixels), polyps, and false alarms per frame."


class Report:
    """The tables of an evaluation. The other arguments are those of `summary_table`.

    Without chosen `metrics` there are two tables: one of overlap and one of detection.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        metrics: Sequence[str],
        names: Mapping[str, str],
        compare: str | None,
        caption: str | None,
        label: str,
    ) -> None:
        self.evaluation, self.metrics, self.names = evaluation, metrics, names
        scores, columns = evaluation.scores, metrics or OVERLAP
        caption = caption or ("Mean scores per test set." if metrics else OVERLAP_CAPTION)
        self.table = summary_table(
            scores, columns, names=names, compare=compare, caption=caption, label=label
        )
        self.tests = None
        if compare is not None:
            self.tests = compare_with(combine_runs(scores, names), compare, columns[0])

    def curves(self) -> pd.DataFrame:
        """The curves under the table's names. A row of several runs gets their mean."""
        curves = self.evaluation.curves
        curves = curves.replace({"method": shown_names(curves["method"].unique(), self.names)})
        means = curves.groupby([*KEYS, "threshold"], sort=False)[list(CURVES)].mean().reset_index()
        return means.merge(self.table.frame[[*KEYS, "n", "expected"]])

    def render(self, form: str) -> str:
        """The report as `text`, `markdown`, `latex` or `json`."""
        if form == "json":
            return self._json()
        first, notes = self.table, self.evaluation.notes
        further = [] if self.metrics else [self._detection]
        if form == "latex":  # notes about files do not belong on a paper's page
            comments = "".join(f"% {' '.join(note.split())}\n" for note in notes)
            return comments + "\n".join(table.latex() for table in (first, *further)).rstrip()
        if self.tests is not None:
            further.append(comparison_table(self.tests))
        first = replace(first, notes=(*first.notes, *notes))
        return "\n\n".join(getattr(table, form)() for table in (first, *further))

    def write(self, folder: Path) -> None:
        self.evaluation.save(folder)
        for form, name in FORMS.items():
            write_text(folder / name, self.render(form) + "\n")

    @cached_property
    def _detection(self) -> Table:
        """Without a polyp-free frame, the column for them is left out."""
        metrics = [name for name in DETECTION if self.table.frame[name].notna().any()]
        scores = self.evaluation.scores
        return summary_table(scores, metrics, names=self.names, caption=DETECTION_CAPTION)

    def _json(self) -> str:
        """`results` has an object per method and data set. A single one is also the top level."""
        max_e = self.curves().groupby(KEYS)["e_measure"].max().rename("max_e")
        results = _objects(self.table.frame.join(max_e, on=KEYS))
        content = {"results": results, "notes": [*self.evaluation.notes, *self.table.notes]}
        if self.tests is not None:
            content["comparisons"] = _objects(self.tests)
        return json.dumps((results[0] if len(results) == 1 else {}) | content, indent=2)


def check_replaceable(folder: Path) -> None:
    """Refuse a folder in which a report would replace a file that no earlier report wrote."""
    present = [name for name in FILES if (folder / name).exists()]
    if (folder / RECORD).exists():
        try:
            written = {**json.loads((folder / RECORD).read_bytes())["files"]}
            foreign = [name for name in present if written.get(name) != checksum(folder / name)]
        except (ValueError, KeyError, TypeError):
            foreign = [RECORD]
    else:  # the first release kept no record, and always wrote all of these
        foreign = [] if {INDEX, *FORMS.values()} <= {*present} else present
    if foreign:
        raise PolyplabError(
            f"{folder}: {abridged(foreign)} would be replaced, but `evaluate` did not write it or "
            "it was edited since; move it away or choose another --out"
        )


@contextmanager
def replacing(folder: Path, inputs: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder, whose files then take the place of the whole report in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        yield (draft := Path(name))
        check_replaceable(folder)
        files = {name: checksum(draft / name) for name in FILES if (draft / name).exists()}
        for name in reversed(FILES):
            (folder / name).unlink(missing_ok=True)
        record = {"inputs": inputs, "files": files}
        write_text(folder / RECORD, json.dumps(record, indent=1, default=str) + "\n")
        for name in files:
            (draft / name).replace(folder / name)


def _objects(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(frame.to_json(orient="records"))  # NaN becomes null
