"""A finished table, and its rendering as text, Markdown, HTML and LaTeX."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.results import latex

_CENTRED = 'align="center" style="text-align: center; border-bottom: 1px solid"'


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`frame` holds the numbers, `cells` their text, and `best` which cells are bold, if any."""

    frame: pd.DataFrame
    cells: pd.DataFrame
    caption: str
    notes: tuple[str, ...] = ()
    best: pd.DataFrame | None = None
    label: str = ""  # for LaTeX's \ref

    def __post_init__(self) -> None:
        if re.search(r"[\\{}%#~\n]", self.label):
            raise PolyplabError(f"the label {self.label!r} may not contain any of \\ {{ }} % # ~")

    def text(self) -> str:
        body = _without_own_kind(self._shown(str, bold="{}*", plain="{} ")).to_string()
        lines = [self.caption, *body.splitlines(), *self._notes("*")]
        return "\n".join(line.rstrip() for line in lines)

    def markdown(self) -> str:
        cells = _without_own_kind(self._shown(_markdown, bold="**{}**"))
        headings = [" ".join(c) if isinstance(c, tuple) else c for c in cells.columns]
        rows = [
            [*map(str, cells.index.names), *headings],
            [":--"] * cells.index.nlevels + ["--:"] * len(headings),
            *cells.reset_index(allow_duplicates=True).to_numpy().tolist(),
        ]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([_markdown(self.caption), body, *map(_markdown, self._notes())])

    def html(self) -> str:
        body = self._shown(html.escape, bold="<b>{}</b>").to_html(escape=False, border=0)
        body = re.sub(r'(<th colspan="\d+") halign="left"', rf"\1 {_CENTRED}", body)
        notes = "<br>".join(map(html.escape, self._notes()))
        # The two classes keep Jupyter from reading a "$" in a name as the start of a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.caption)}</p>'
            f"{body}<p><small>{notes}</small></p></div>"
        )

    def latex(self) -> str:
        """A `table` environment. It needs booktabs, and with graphicx shrinks to fit the line."""
        cells = _without_own_kind(self._shown(latex.escape, bold=r"\textbf{{{}}}"))
        headings = self.cells.columns.get_level_values(-1).str.len()
        width = sum(np.maximum(self.cells.map(len).max().to_numpy(), headings) + 2)
        return latex.table(cells, width, self.caption, self.label, " ".join(self._notes()))

    __repr__ = text
    _repr_html_ = html

    def _shown(self, escape: Callable[[str], str], bold: str, plain: str = "{}") -> pd.DataFrame:
        """The cells and their labels in one output format. `bold` and `plain` wrap a cell."""
        text = self.cells.map(escape)
        cells = text.map(plain.format)
        if self.best is not None:
            cells = cells.mask(self.best, text.map(bold.format))
        if "kind" in cells.index.names:
            # "Yours" would be wrong for other people's maps, which the user has only scored.
            cells = cells.rename(index={"yours": "scored here"}, level="kind")
        return cells.rename(index=escape, columns=escape)

    def _notes(self, mark: str = "Bold") -> tuple[str, ...]:
        if self.best is None or not self.best.any(axis=None):
            return self.notes
        legend = f"{mark}: the best of the rows that were scored on the same whole test set."
        return legend, *self.notes


class ScoreTable(Table):
    """A table with a row per test set, kind and method, which a paper prints side by side."""

    def side_by_side(self) -> Table:
        """A row per method, those of one kind together, and a group of columns per test set."""
        rows = self.cells.droplevel("dataset").index.unique()
        rows = rows[np.argsort(rows.get_level_values("kind").factorize()[0], kind="stable")]

        def widened(long: pd.DataFrame, missing: str | bool) -> pd.DataFrame:
            long, sets = long.drop(columns="n", errors="ignore"), long.index.unique("dataset")
            parts = {name: long.loc[name].reindex(rows, fill_value=missing) for name in sets}
            return pd.concat(parts, axis=1)

        cells = widened(self.cells, "-")
        best = None if self.best is None else widened(self.best, False)
        notes = (*self.notes, "-: not measured.") if "-" in cells.to_numpy() else self.notes
        return Table(self.frame, cells, self.caption, notes, best, self.label)

    def latex(self) -> str:
        return self.side_by_side().latex()


def _without_own_kind(cells: pd.DataFrame) -> pd.DataFrame:
    """Outside a notebook, a table of only the user's own measurements need not say so."""
    if "kind" in cells.index.names[:-1] and set(cells.index.unique("kind")) == {"scored here"}:
        return cells.droplevel("kind")
    return cells


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))
