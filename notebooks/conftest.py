"""Make nbval run the solutions of a chapter's exercises too, in the kernel that it leaves."""

import re
from collections import defaultdict

import pytest
from nbformat.v4 import new_code_cell
from nbval.plugin import IPyNbCell, IPyNbFile

FOLDED = re.compile(r"<summary>Solution</summary>(.*?)</details>", re.DOTALL)
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if isinstance(collector, IPyNbFile) and report.passed:
        prose = "\n".join(c.source for c in collector.nb.cells if c.cell_type == "markdown")
        for number, solution in enumerate(FOLDED.findall(prose), 1):
            if code := CODE.findall(solution):
                item = IPyNbCell.from_parent(
                    collector,
                    name=f"Solution {number}",
                    cell_num=len(report.result),
                    cell=new_code_cell("\n".join(code)),
                    options=defaultdict(bool),  # it must not raise; its output is not compared
                )
                report.result.append(item)
    return report


def pytest_runtest_call(item):
    # nbval reads a cell's messages only when the cell has ended. ZeroMQ drops what exceeds its
    # queue, so after many progress updates the message that the cell is done would never arrive.
    item.parent.kernel.kc.iopub_channel.socket.rcvhwm = 0  # no limit
