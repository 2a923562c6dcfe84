"""A finished table, and its rendering as text, Markdown, LaTeX and HTML."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError

# "Yours" would be wrong for other people's maps, which the user has only scored.
KIND_WORDS = {"yours": "scored here"}
KIND_HEADINGS = {
    "published": "Published",
    "reference": "Reference scores of polyplab",
    "scored here": "Scored here",
    "synthetic": "Synthetic data",
}
LINE_WIDTH = 130  # characters of numbers in a LaTeX row; further test sets go into a block below

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "†": r"$^\dagger$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}  # a row must not start with [ or *
)
_SHRINK_TO_LINE = r"""\ifdim\wd0>\linewidth\ifdefined\resizebox
\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\usebox0"""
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
        body = _without_sole_kind(self._escaped(str, "{}*", "{} ")).to_string()
        lines = [self.caption, *body.splitlines(), *self._notes("*")]
        return "\n".join(line.rstrip() for line in lines)

    def markdown(self) -> str:
        cells = _without_sole_kind(self._escaped(_markdown, "**{}**"))
        headings = [" ".join(c) if isinstance(c, tuple) else c for c in cells.columns]
        rows = [
            [*map(str, cells.index.names), *headings],
            [":--"] * cells.index.nlevels + ["--:"] * len(headings),
            *cells.reset_index(allow_duplicates=True).to_numpy().tolist(),
        ]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([_markdown(self.caption), body, *map(_markdown, self._notes("Bold"))])

    def latex(self) -> str:
        """A `table` environment. It needs booktabs, and with graphicx shrinks to fit the line."""
        cells = _without_sole_kind(self._escaped(_latex, r"\textbf{{{}}}"))
        blocks = [cells[groups] for groups in self._blocks(cells)]
        labels = cells.index.nlevels - _has_kind_headings(cells)
        columns = "l" * labels + "c" * max(block.shape[1] for block in blocks)
        body = "\n\\midrule\n".join("\n".join(_latex_rows(block, labels)) for block in blocks)
        notes = _latex(" ".join(self._notes("Bold")))
        lines = [
            r"\begin{table}",
            r"\centering",
            r"\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{_latex(self.caption)}}}",
            self.label and rf"\label{{{self.label}}}",
            r"\setlength{\tabcolsep}{4pt}",
            rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", body, r"\bottomrule", r"\end{tabular}}", _SHRINK_TO_LINE),
            notes and rf"\par\smallskip{{\footnotesize {notes}\par}}",
            r"\end{table}",
        ]
        return "\n".join(filter(None, lines)) + "\n"

    def html(self) -> str:
        body = self._escaped(html.escape, "<b>{}</b>").to_html(escape=False, border=0)
        body = re.sub(r'(<th colspan="\d+") halign="left"', rf"\1 {_CENTRED}", body)
        notes = "<br>".join(map(html.escape, self._notes("Bold")))
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.caption)}</p>'
            f"{body}<p><small>{notes}</small></p></div>"
        )

    __repr__ = text
    _repr_html_ = html

    def _escaped(self, escape: Callable[[str], str], bold: str, plain: str = "{}") -> pd.DataFrame:
        cells = self.cells.map(escape)
        best = cells.isna() if self.best is None else self.best
        cells = cells.map(bold.format).where(best, cells.map(plain.format))
        if "kind" in cells.index.names:
            cells = cells.rename(index=KIND_WORDS, level="kind")
        return cells.rename(index=escape, columns=escape)

    def _notes(self, mark: str) -> list[str]:
        legend = f"{mark}: the best of the rows that were scored on the same whole test set."
        marked = self.best is not None and self.best.any(axis=None)
        return [legend, *self.notes] if marked else list(self.notes)

    def _blocks(self, escaped: pd.DataFrame) -> list[list[str]]:
        """The column groups, shared out evenly among as few blocks as stay legible."""
        groups = escaped.columns.unique(0)
        width = (self.cells.map(len).max() + 2).sum() if escaped.columns.nlevels > 1 else 1
        count = min(-(-width // LINE_WIDTH), len(groups))
        return [list(block) for block in np.array_split(groups.to_numpy(), count)]


class ScoreTable(Table):
    """A table with a row per test set, kind and method, which a paper prints side by side."""

    def side_by_side(self) -> Table:
        """A row per method, and a group of columns per test set."""
        cells = self.cells.drop(columns="n", errors="ignore")
        best = cells.isna() if self.best is None else self.best[cells.columns]
        rows = cells.droplevel("dataset").index.unique()
        rows = rows[np.argsort(rows.get_level_values("kind").factorize()[0], kind="stable")]

        def widened(long: pd.DataFrame, missing: str | bool) -> pd.DataFrame:
            sets = long.index.unique("dataset")
            parts = {name: long.loc[name].reindex(rows, fill_value=missing) for name in sets}
            return pd.concat(parts, axis=1)

        cells, best = widened(cells, "-"), widened(best, False)
        notes = self.notes + ("-: not measured.",) * bool((cells == "-").any(axis=None))
        return Table(self.frame, cells, self.caption, notes, best, self.label)

    def latex(self) -> str:
        return self.side_by_side().latex()


def _without_sole_kind(cells: pd.DataFrame) -> pd.DataFrame:
    """A table of nothing but the user's own measurements need not say so in every row."""
    if "kind" in cells.index.names[:-1] and set(cells.index.unique("kind")) == {"scored here"}:
        return cells.droplevel("kind")
    return cells


def _has_kind_headings(cells: pd.DataFrame) -> bool:
    return cells.index.nlevels > 1 and cells.index.names[0] == "kind"


def _latex_rows(cells: pd.DataFrame, labels: int) -> Iterator[str]:
    """The header and the rows of one block. Its first `labels` columns name the rows."""

    def row(*parts: Iterable[str]) -> str:
        return " & ".join(text for part in parts for text in part) + r" \\"

    if cells.columns.nlevels > 1:
        sizes = cells.columns.get_level_values(0).value_counts(sort=False)
        groups = list(zip(sizes.index, sizes, labels + sizes.cumsum(), strict=True))
        yield row([""] * labels, (rf"\multicolumn{{{n}}}{{c}}{{{name}}}" for name, n, _ in groups))
        yield " ".join(rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for name, n, end in groups if name)
    titles = [_latex(str(name or "").capitalize()) for name in cells.index.names[-labels:]]
    yield row(titles, cells.columns.get_level_values(-1))
    above: tuple[str, ...] = ()
    for index, values in cells.iterrows():
        names = index if isinstance(index, tuple) else (index,)
        if not above or (len(names) > 1 and names[0] != above[0]):
            yield r"\midrule"
            if _has_kind_headings(cells):
                heading = KIND_HEADINGS.get(names[0], names[0])
                yield rf"\multicolumn{{{labels + len(values)}}}{{l}}{{\emph{{{heading}}}}} \\"
        new = ["" if names[: i + 1] == above[: i + 1] else name for i, name in enumerate(names)]
        yield row(new[-labels:], values)
        above = names


def _latex(text: str) -> str:
    text = re.sub(r"(?<!\S)-(?=\d)", "$-$", text.translate(_LATEX))
    return re.sub(r'"([^"]*)"', r"``\1''", text)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))
