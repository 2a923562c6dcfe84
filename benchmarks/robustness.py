"""Train EFA-Net with four augmentations, or reuse the runs, and score it on spoiled frames.

python benchmarks/robustness.py [--data DIR] [--out DIR] [--to FOLDER] [--commit C] [--train-only]
"""

import argparse
import time
from pathlib import Path

from polyplab import Study, robustness
from polyplab.results import store
from polyplab.results.robustness import LABELS, RECORD, SCORES, SHIPPED

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--out")
    parser.add_argument("--to", type=Path, default=SHIPPED)
    parser.add_argument("--train-only", action="store_true")
    parser.add_argument("--commit", help="for scores made outside a git checkout")
    options = parser.parse_args()
    study = Study("quick", options.data, options.out)
    if study.synthetic:
        parser.error("reference scores come from real frames, and these are phantoms")
    runs = robustness.train(study, "efanet")
    if not options.train_only:
        start = time.perf_counter()
        result = robustness.measure(study, runs)
        result.record["kind"] = "reference"
        for record in (result.record, *result.record["runs"].values()):
            record["software"]["commit"] = record["software"]["commit"] or options.commit
        rows = [*LABELS, "severity"]
        table = result.scores.pivot_table("dice", rows, "method", sort=False).reset_index()
        store.save(options.to / RECORD, options.to / SCORES, table, result.record, decimals=3)
        print(f"{options.to}: scored in {time.perf_counter() - start:.0f} s")
