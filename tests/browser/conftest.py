import pytest


@pytest.fixture(scope="session")
def chromium():
    pytest.importorskip("playwright")
    from lab import find_chromium

    return find_chromium() or pytest.skip("install Chromium, or name it in POLYPLAB_CHROMIUM")


# Not for the whole session: Playwright holds the event loop, which notebook runners need.
@pytest.fixture(scope="module")
def lab(chromium, tmp_path_factory):
    """One JupyterLab and one kernel for every widget: `lab.run(code)` gives a cell's output."""
    from lab import open_lab

    with open_lab(tmp_path_factory.mktemp("lab"), chromium) as running:
        yield running
