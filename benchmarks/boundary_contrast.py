"""Measure the boundary contrast of every real test frame, and ship it. Needs POLYPLAB_DATA.

python benchmarks/boundary_contrast.py
"""

from polyplab.csv_files import write_csv
from polyplab.data.benchmarks import TEST_SETS, data_root, test_set
from polyplab.results.failures import CONTRAST_FILE, measure_contrast

if __name__ == "__main__":
    test_sets = {name: test_set(name, data_root()) for name in TEST_SETS}
    contrast = measure_contrast(test_sets)
    write_csv(contrast, CONTRAST_FILE, decimals=3)
    print(f"{len(contrast)} of {sum(map(len, test_sets.values()))} frames have an outline")
    print(contrast.groupby("dataset")["contrast"].describe().round(1))
