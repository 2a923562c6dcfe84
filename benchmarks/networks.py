"""Size, latency and memory of every network, for one 352x352 frame.

python benchmarks/networks.py                               rewrites the shipped reference table
python benchmarks/networks.py --device cuda --out gpu.csv
"""

import argparse
from pathlib import Path

import pandas as pd

from polyplab import hardware
from polyplab.csv_files import write_csv
from polyplab.models.probe import cost
from polyplab.models.registry import MODELS
from polyplab.progress import progress_bar
from polyplab.results.costs import MEASURED, measure

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=MEASURED)
    arguments = parser.parse_args()
    counted = pd.DataFrame(cost(name) for name in MODELS).round(2)
    measured = pd.DataFrame(
        measure(name, device=arguments.device, seconds=2)
        for name in progress_bar(MODELS, "measuring")
    ).round(1)
    where = hardware.describe(hardware.pick_device(arguments.device))
    table = counted.join(measured).assign(size=352, hardware=where)
    table.insert(0, "network", [network.title for network in MODELS.values()])
    write_csv(table, arguments.out)
    print(table.to_string(index=False))
