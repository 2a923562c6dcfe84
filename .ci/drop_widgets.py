"""Remove from executed notebooks the outputs that mean nothing without a kernel.

A widget would show as an error, and a finished progress bar leaves an empty output.
"""

import sys

import nbformat

WIDGET = "application/vnd.jupyter.widget-view+json"


def worth_keeping(output: nbformat.NotebookNode) -> bool:
    return "data" not in output or (bool(output.data) and WIDGET not in output.data)


for path in sys.argv[1:]:
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(worth_keeping, cell.outputs))
    nbformat.write(notebook, path)
