"""nbval reads a cell's messages only when the cell has ended.

ZeroMQ drops what exceeds its queue, so after many progress updates the last message, which says
that the cell is done, would never arrive.
"""


def pytest_runtest_call(item):
    item.parent.kernel.kc.iopub_channel.socket.rcvhwm = 0  # no limit
