"""Tables in LaTeX, laid out as the field's papers print them.

pandas' own LaTeX has neither rules under groups of columns nor headings between rows.
"""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

LINE_WIDTH = 145  # characters in a row, without its name; further test sets go into a block below
KIND_HEADINGS = {"reference": "Reference scores of polyplab", "synthetic": "Synthetic data"}

# pdflatex reads accented letters as they are, but stops at Greek ones and at these signs.
_SIGNS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΠΣΦΨΩ±≤≥≈≠"
_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Psi Omega pm leq geq "
    "approx neq"
)
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # at the start of a row, they would be options of \\
    | {"†": r"$^\dagger$", "\N{MINUS SIGN}": "$-$", "\n": " "}
    | {sign: f"$\\{name}$" for sign, name in zip(_SIGNS, _COMMANDS.split(), strict=True)}
)
_SHRINK_TO_LINE = r"""\ifdim\wd0>\linewidth\ifdefined\resizebox
\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\usebox0"""


def escape(text: str) -> str:
    """Text that prints as it is, with proper minus signs and quotation marks."""
    text = re.sub(r"(?<!\S)-(?=\d)", "$-$", text.translate(_ESCAPES))
    return re.sub(r'"([^"]*)"', r"``\1''", text)


def table(cells: pd.DataFrame, width: int, caption: str, label: str, notes: str) -> str:
    """A `table` environment around escaped `cells`, which print `width` characters wide."""
    groups = cells.columns.unique(0).to_numpy()
    count = min(math.ceil(width / LINE_WIDTH), len(groups)) if cells.columns.nlevels > 1 else 1
    blocks = [cells[list(names)] for names in np.array_split(groups, count)]
    # Where rows are sorted by their kind, each kind gets a heading in place of a column.
    labels = cells.index.nlevels - (cells.index.names[:-1][:1] == ["kind"])
    columns = "l" * labels + "c" * max(block.shape[1] for block in blocks)
    lines = [
        r"\begin{table}",
        r"\centering",
        r"\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{escape(caption)}}}",
        label and rf"\label{{{label}}}",
        r"\setlength{\tabcolsep}{4pt}",
        rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        "\n\\midrule\n".join("\n".join(_block(block, labels)) for block in blocks),
        r"\bottomrule",
        r"\end{tabular}}",
        _SHRINK_TO_LINE,
        notes and rf"\par\smallskip{{\footnotesize {escape(notes)}\par}}",
        r"\end{table}",
    ]
    return "\n".join(filter(None, lines)) + "\n"


def _block(cells: pd.DataFrame, labels: int) -> Iterator[str]:
    """The header and the rows. The last `labels` levels of the index are printed as columns."""
    if cells.columns.nlevels > 1:
        sizes = cells.columns.get_level_values(0).value_counts(sort=False)
        groups = list(zip(sizes.index, sizes, labels + sizes.cumsum(), strict=True))
        yield _row([""] * labels, (rf"\multicolumn{{{n}}}{{c}}{{{name}}}" for name, n, _ in groups))
        yield " ".join(rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for name, n, end in groups if name)
    titles = [escape(str(name or "").capitalize()) for name in cells.index.names[-labels:]]
    yield _row(titles, cells.columns.get_level_values(-1))
    above: tuple[str, ...] = ()
    for index, values in cells.iterrows():
        names = index if isinstance(index, tuple) else (index,)
        if not above or (len(names) > 1 and names[0] != above[0]):
            yield r"\midrule"
            if len(names) > labels:
                heading = KIND_HEADINGS.get(names[0], names[0].capitalize())
                yield rf"\multicolumn{{{labels + len(values)}}}{{l}}{{\emph{{{heading}}}}} \\"
        new = ["" if names[: i + 1] == above[: i + 1] else name for i, name in enumerate(names)]
        yield _row(new[-labels:], values)
        above = names


def _row(labels: Iterable[str], values: Iterable[str]) -> str:
    return " & ".join([*labels, *values]) + r" \\"
