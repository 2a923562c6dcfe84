import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.pop("POLYPLAB_DATA", None)  # only tests that ask for it see it
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("set POLYPLAB_DATA to run the tests on real data")
    return Path(REAL_DATA).resolve()
