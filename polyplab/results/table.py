"""A finished table, and its rendering as text, Markdown, LaTeX and HTML."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}  # a row must not start with [ or *
)
_SHRINK = r"""\ifdim\wd0>\linewidth\ifdefined\resizebox
\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\usebox0"""


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`frame` holds the numbers, `cells` their text, and `best` which cells are bold, if any."""

    frame: pd.DataFrame
    cells: pd.DataFrame
    caption: str
    notes: tuple[str, ...] = ()
    best: pd.DataFrame | None = None

    def text(self) -> str:
        body = self._marked(str, "{}*", "{} ").to_string()
        lines = [self.caption, *body.splitlines(), *self._notes("*")]
        return "\n".join(line.rstrip() for line in lines)

    def markdown(self) -> str:
        cells = self._marked(_markdown, "**{}**")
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
        cells = self._marked(_latex, r"\textbf{{{}}}")
        text = cells.style.to_latex(
            column_format="l" * cells.index.nlevels + "r" * cells.shape[1],
            caption=_latex(" ".join([self.caption, *self._notes("Bold")])),
            position_float="centering",
            hrules=True,
            clines="skip-last;data",
            multirow_align="naive",
            multicol_align="c",
        )
        text = re.sub(r"(?m)^\\cline\{1-.*\n", r"\\midrule\n", text)
        text = text.replace("\\midrule\n\\bottomrule", r"\bottomrule")
        text = text.replace(
            r"\begin{tabular}", r"\setlength{\tabcolsep}{4pt}" "\n" r"\sbox0{\begin{tabular}"
        )
        return text.replace(r"\end{tabular}", r"\end{tabular}}" + "\n" + _SHRINK)

    def html(self) -> str:
        body = self._marked(html.escape, "<b>{}</b>").to_html(escape=False, border=0)
        notes = "<br>".join(map(html.escape, self._notes("Bold")))
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.caption)}</p>'
            f"{body}<p><small>{notes}</small></p></div>"
        )

    __repr__ = text
    _repr_html_ = html

    def _marked(self, escape: Callable[[str], str], bold: str, plain: str = "{}") -> pd.DataFrame:
        cells = self.cells.map(escape)
        best = cells.isna() if self.best is None else self.best
        cells = cells.map(bold.format).where(best, cells.map(plain.format))
        return cells.rename(index=escape, columns=escape)

    def _notes(self, mark: str) -> list[str]:
        legend = f"{mark}: the best of the rows that were scored on the same whole test set."
        marked = self.best is not None and self.best.any(axis=None)
        return [legend, *self.notes] if marked else list(self.notes)


def _latex(text: str) -> str:
    return re.sub(r'"([^"]*)"', r"``\1''", text.translate(_LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))
