"""Size, latency and memory of every network, for one 352x352 frame.

python benchmarks/networks.py                               rewrites the shipped reference table
python benchmarks/networks.py --device cuda --out gpu.csv
"""

import argparse
from pathlib import Path

from polyplab import list_models
from polyplab.csv_files import write_csv
from polyplab.models.probe import cost_table
from polyplab.results.costs import MEASURED, measure_table, title

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=MEASURED)
    arguments = parser.parse_args()
    networks = {title(name): (name, {}) for name in list_models()}
    table = cost_table(networks).join(measure_table(networks, device=arguments.device, seconds=2))
    write_csv(table.reset_index(names="network"), arguments.out)
    print(table.to_string())
