"""From folders of prediction maps to one tidy frame of scores, and from that frame to tables."""

from polyplab.results.claims import verdicts
from polyplab.results.decoders import decoder_spread, networks, same_backbone
from polyplab.results.evaluation import Evaluation
from polyplab.results.folders import evaluate, score
from polyplab.results.shipped import (
    published,
    reference,
    reference_histories,
    reference_names,
    reference_sweep,
)
from polyplab.results.summary import dice_definitions, summarise
from polyplab.results.sweep import Sweep
from polyplab.results.sweep_effects import effects, run_means, seed_spread
from polyplab.results.sweep_tables import network_table, sweep_table, verdict_table
from polyplab.results.table import Table
from polyplab.results.tables import (
    BENCHMARK,
    DETECTION,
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
    "compare",
    "compare_with",
    "decoder_spread",
    "dice_definitions",
    "dice_table",
    "effects",
    "evaluate",
    "intervals",
    "network_table",
    "networks",
    "paper_table",
    "published",
    "reference",
    "reference_histories",
    "reference_names",
    "reference_sweep",
    "run_means",
    "same_backbone",
    "score",
    "seed_spread",
    "summarise",
    "summary_table",
    "sweep_table",
    "verdict_table",
    "verdicts",
]
