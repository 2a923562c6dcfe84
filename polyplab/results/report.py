"""What `polyplab evaluate` prints and writes."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from polyplab.data.names import abridged
from polyplab.errors import PolyplabError
from polyplab.files import write_text
from polyplab.results.evaluation import INDEX, KEYS, Evaluation
from polyplab.results.summary import combine_runs, shown_names
from polyplab.results.table import Table
from polyplab.results.tables import DETECTION, OVERLAP, comparison_table, summary_table
from polyplab.results.uncertainty import compare_with

FORMS = {"json": "summary.json", "markdown": "tables.md", "latex": "tables.tex"}
PLOTS = [f"{name}.{kind}" for name in ("precision_recall", "f_measure") for kind in ("png", "pdf")]
FILES = ["scores.csv", "curves.csv", *FORMS.values(), *PLOTS, INDEX]
RECORD = "report.json"  # the inputs, and a checksum of each file that was written


@dataclass(frozen=True)
class Report:
    """The tables of an evaluation. The other fields are `summary_table`'s arguments.

    Without chosen `metrics` there are two tables: one of overlap and one of detection.
    """

    evaluation: Evaluation
    metrics: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    compare: str | None = None
    caption: str | None = None
    label: str = ""

    @cached_property
    def tables(self) -> list[Table]:
        scores = self.evaluation.scores
        usual = "The six benchmark scores (maps stretched), then Dice and IoU at 0.5."
        first = summary_table(
            scores,
            self.metrics or OVERLAP,
            names=self.names,
            compare=self.compare,
            caption=self.caption or ("Mean scores per test set." if self.metrics else usual),
            label=self.label,
        )
        if self.metrics:
            return [first]
        caption = "At 0.5: boundaries (HD95 in pixels), polyps, and false alarms per frame."
        return [first, summary_table(scores, list(DETECTION), names=self.names, caption=caption)]

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        if self.compare is None:
            return pd.DataFrame()
        scores = combine_runs(self.evaluation.scores, self.names)
        return compare_with(scores, self.compare, (self.metrics or OVERLAP)[0])

    def render(self, form: str) -> str:
        """The report as `text`, `markdown`, `latex` or `json`."""
        if form == "json":
            return self._json()
        tables, notes = self.tables, self.evaluation.notes
        if form == "latex":  # notes about files do not belong on a paper's page
            comments = "".join(f"% {' '.join(note.split())}\n" for note in notes)
            return comments + "\n".join(table.latex() for table in tables).rstrip()
        if self.compare is not None:
            tables = [*tables, comparison_table(self.comparisons)]
        tables = [replace(tables[0], notes=(*tables[0].notes, *notes)), *tables[1:]]
        return "\n\n".join(getattr(table, form)() for table in tables)

    def _json(self) -> str:
        """`results` has an object per method and data set. A single one is also the top level."""
        table, curves = self.tables[0], self.evaluation.curves
        curves = curves.replace({"method": shown_names(curves["method"].unique(), self.names)})
        e_measure = curves.groupby([*KEYS, "threshold"])["e_measure"].mean()
        results = _objects(table.frame.join(e_measure.groupby(KEYS).max().rename("max_e"), on=KEYS))
        content = {"results": results, "notes": [*self.evaluation.notes, *table.notes]}
        if self.compare is not None:
            content["comparisons"] = _objects(self.comparisons)
        return json.dumps((results[0] if len(results) == 1 else {}) | content, indent=2)

    def write(self, folder: Path) -> None:
        self.evaluation.save(folder)
        for form, name in FORMS.items():
            write_text(folder / name, self.render(form) + "\n")


def check_replaceable(folder: Path) -> None:
    """Refuse a folder in which a report would replace a file that no earlier report wrote."""
    present = [name for name in FILES if (folder / name).exists()]
    if (folder / RECORD).exists():
        try:
            written = {**json.loads((folder / RECORD).read_bytes())["files"]}
            foreign = [name for name in present if written.get(name) != _digest(folder / name)]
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
        files = {name: _digest(draft / name) for name in FILES if (draft / name).exists()}
        for name in reversed(FILES):
            (folder / name).unlink(missing_ok=True)
        record = {"inputs": inputs, "files": files}
        write_text(folder / RECORD, json.dumps(record, indent=1, default=str) + "\n")
        for name in files:
            (draft / name).replace(folder / name)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _objects(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(frame.to_json(orient="records"))  # NaN becomes null
