"""From folders of prediction maps to one tidy frame of scores, and from that frame to tables."""

from polyplab.results.ablations import (
    decoder_spread,
    effects,
    network_table,
    run_means,
    seed_spread,
    sweep_table,
    verdict_table,
    verdicts,
)
from polyplab.results.evaluate_folders import evaluate, score
from polyplab.results.evaluation import Evaluation
from polyplab.results.shipped import (
    longest_runs,
    published,
    reference,
    reference_histories,
    reference_names,
    reference_sweep,
    reference_sweep_names,
)
from polyplab.results.summary import combine_runs, dice_definitions, summarise
from polyplab.results.sweep import Sweep
from polyplab.results.table import Table
from polyplab.results.tables import (
    BENCHMARK,
    DETECTION,
    comparison_table,
    dice_table,
    paper_table,
    summary_table,
)
from polyplab.results.uncertainty import compare, compare_with, intervals

__all__ = [
    "BENCHMARK",
    "DETECTION",
    "Evaluation",
    "Sweep",
    "Table",
    "combine_runs",
    "compare",
    "compare_with",
    "comparison_table",
    "decoder_spread",
    "dice_definitions",
    "dice_table",
    "effects",
    "evaluate",
    "intervals",
    "longest_runs",
    "network_table",
    "paper_table",
    "published",
    "reference",
    "reference_histories",
    "reference_names",
    "reference_sweep",
    "reference_sweep_names",
    "run_means",
    "score",
    "seed_spread",
    "summarise",
    "summary_table",
    "sweep_table",
    "verdict_table",
    "verdicts",
]
