"""Measure the boundary contrast of every real test frame, and ship it. Needs POLYPLAB_DATA.

python benchmarks/boundary_contrast.py
"""

from polyplab.csv_files import write_csv
from polyplab.data.benchmarks import TEST_SETS, data_root, test_set
from polyplab.results.failures import CONTRAST_FILE, measure_contrast

if __name__ == "__main__":
    samples = [sample for name in TEST_SETS for sample in test_set(name, data_root())]
    contrast = measure_contrast(samples)
    write_csv(contrast, CONTRAST_FILE, decimals=3)
    print(f"{len(contrast)} of {len(samples)} frames have an outline")
    print(contrast.groupby("dataset")["contrast"].describe().round(1))
