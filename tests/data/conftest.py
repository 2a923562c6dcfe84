import pytest

from polyplab.data.phantoms import write_phantoms


@pytest.fixture(scope="session")
def phantom_root(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("phantoms") / "set")


@pytest.fixture
def touch(tmp_path):
    """Create empty files under `tmp_path`; pairing and splitting look only at names."""

    def create(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return create
