"""Where a profile reads and writes. Imports no torch, so that a wrong path is refused at once."""

from pathlib import Path

from polyplab.data.benchmarks import data_root
from polyplab.errors import PolyplabError
from polyplab.files import check_apart, home, user_path

PROFILES = ("demo", "quick", "long", "paper")


def locate(
    profile: str, data: str | Path | None, out: str | Path | None
) -> tuple[Path | None, Path]:
    """The data folder (None for phantoms, which only `demo` may use) and the output folder."""
    if profile not in PROFILES:
        raise PolyplabError(f"unknown profile {profile!r}; choose from {', '.join(PROFILES)}")
    root = data_root(data and user_path(data)) if data or profile != "demo" else None
    folder = user_path(out) if out else home() / "outputs" / profile
    check_apart(folder, [root] if root else [])
    return root, folder
