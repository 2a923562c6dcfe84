"""From folders of prediction maps to one tidy frame of scores, and from that frame to tables."""

from polyplab.results.evaluation import KINDS, Evaluation
from polyplab.results.folders import evaluate, score
from polyplab.results.shipped import (
    citation,
    published,
    reference,
    reference_histories,
    reference_names,
    reference_sweep,
)
from polyplab.results.summary import dice_definitions, summarise
from polyplab.results.sweep import Sweep
from polyplab.results.table import Table
from polyplab.results.tables import (
    BENCHMARK,
    DETECTION,
    THRESHOLD,
    dice_table,
    paper_table,
    summary_table,
)
from polyplab.results.uncertainty import compare, compare_with, intervals

__all__ = [
    "BENCHMARK",
    "DETECTION",
    "KINDS",
    "THRESHOLD",
    "Evaluation",
    "Sweep",
    "Table",
    "citation",
    "compare",
    "compare_with",
    "dice_definitions",
    "dice_table",
    "evaluate",
    "intervals",
    "paper_table",
    "published",
    "reference",
    "reference_histories",
    "reference_names",
    "reference_sweep",
    "score",
    "summarise",
    "summary_table",
]
