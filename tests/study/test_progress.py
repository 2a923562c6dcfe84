"""What a user at a terminal sees during a long wait."""

import io
import re
import time
from pathlib import Path

import nbformat
import pytest
from test_notebooks import write

from polyplab import progress
from polyplab.reproduce import FIRST, reproduce


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def quick_clock(monkeypatch):
    monkeypatch.setattr(progress, "TICK", 0.02)


@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_the_clock_runs_on_a_terminal_and_stays_out_of_a_log(monkeypatch, stream, shown):
    monkeypatch.setattr("sys.stderr", screen := stream())
    with pytest.raises(KeyError), progress.waiting("first") as relabel:
        time.sleep(0.4)
        relabel("second")
        time.sleep(0.4)
        raise KeyError
    assert ("] first" in screen.getvalue(), "] second" in screen.getvalue()) == (shown, shown)


def test_reproduce_shows_the_bars_inside_a_cell_and_saves_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    imports = "import time\nfrom polyplab.progress import progress_bar"
    loop = "for _ in progress_bar(range(3), 'a & b'): time.sleep(0.6)"
    write(tmp_path / "notebooks" / FIRST, f"{imports}\n{loop}")
    executed = nbformat.read(reproduce() / "notebooks" / FIRST, 4)
    last = len(executed.cells)
    assert re.search(rf"cell {last} of {last}  a & b: .* 2/3", screen.getvalue())
    assert [output.data for output in executed.cells[-1].outputs] == [{}]


def test_every_bar_is_made_by_progress_bar():
    """tqdm's own notebook bars are widgets, which a reopened notebook shows as errors."""
    own_bar = re.compile(r"import tqdm|from tqdm|progressbar=True")
    sources = Path(progress.__file__).parent.rglob("*.py")
    with_own = [path.name for path in sources if own_bar.search(path.read_text(encoding="utf-8"))]
    assert with_own == ["progress.py"]
