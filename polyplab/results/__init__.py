"""From folders of prediction maps to one tidy frame of scores, and from that frame to tables."""

# ruff: noqa: F401

from polyplab.results.ablations import (
    decoder_spread,
    effects,
    network_table,
    run_means,
    seed_spread,
    sweep_table,
    verdict_table,
)
from polyplab.results.evaluate_folders import evaluate, score
from polyplab.results.evaluation import Evaluation
from polyplab.results.shipped import (
    longest_runs,
    published,
    reference,
    reference_names,
    reference_sweep,
    reference_sweep_names,
)
from polyplab.results.summary import combine_runs, dice_definitions, summarise
from polyplab.results.sweep import Sweep
from polyplab.results.table import Table
from polyplab.results.tables import (
    DETECTION,
    comparison_table,
    dice_table,
    paper_table,
    summary_table,
)
from polyplab.results.uncertainty import compare, compare_with, intervals
