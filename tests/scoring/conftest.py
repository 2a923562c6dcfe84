import sys

import pytest
from scoring_files import write_squares

from polyplab.cli import main


@pytest.fixture
def pair(tmp_path):
    names = ["1", "2", "10"]
    return write_squares(tmp_path / "net", names, 2), write_squares(tmp_path / "truth", names)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command; give its output, or its one-line error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["polyplab", "evaluate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr().out
        assert not (stop.value.code and printed)
        return stop.value.code or printed

    return run
