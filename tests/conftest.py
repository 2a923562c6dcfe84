import os
from pathlib import Path

import pytest
from hypothesis import settings

from polyplab.data.io import write_png
from polyplab.data.phantoms import phantom

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.pop("POLYPLAB_DATA", None)  # only tests that ask for it see it
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = str(Path(__file__).with_name("no-weights"))  # nor earlier downloads
os.environ["PYTHONPATH"] = str(Path(__file__).parent)  # subprocesses import tiny_networks
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("set POLYPLAB_DATA to run the tests on real data")
    return Path(REAL_DATA).resolve()


@pytest.fixture(scope="session")
def own_data(tmp_path_factory):
    """A user's folder: 17 training pairs, which leaves a last batch of one, and 4 for testing."""
    root = tmp_path_factory.mktemp("own") / "clinic"
    for part, seeds in (("train", range(17)), ("test", range(17, 21))):
        for seed in seeds:
            image, mask = phantom(seed, (80, 64), polyps=1, share=0.15)
            write_png(root / part / "images" / f"{seed}.png", image)
            write_png(root / part / "masks" / f"{seed}.png", mask)
    return root
