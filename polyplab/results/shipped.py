"""The numbers that ship with the package: the papers' tables and the reference scores."""

import fnmatch
from pathlib import Path

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.results.evaluation import Evaluation
from polyplab.results.sweep import Sweep

PUBLISHED = Path(__file__).with_name("published")
REFERENCE = Path(__file__).with_name("reference")
SWEEPS = REFERENCE / "experiments"
LONGEST_FIRST = ("paper", "long", "quick")


def published(table: str) -> pd.DataFrame:
    """`efanet-1` to `efanet-6`, `eunet-2` to `eunet-5`, or `best`, with scores from 0 to 1."""
    frame = pd.read_csv(_file(table), skiprows=1)
    frame.insert(1, "kind", "published")
    return frame if "source" in frame else frame.assign(source=citation(table))


def citation(table: str) -> str:
    return _file(table).read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")


def reference(*names: str) -> Evaluation:
    """The evaluations that this project measured on real data: those named, or all of them."""
    saved = reference_names()
    if unknown := [name for name in names if name not in saved]:
        raise PolyplabError(f"no reference scores {unknown[0]!r}; choose from {', '.join(saved)}")
    return Evaluation.concat(
        Evaluation.load(REFERENCE / name).relabel(kind="reference").with_metadata(name=name)
        for name in names or saved
    )


def reference_names(*patterns: str) -> list[str]:
    """The names that `reference` takes: all, or those that match patterns such as "*-paper"."""
    saved = sorted(index.parent.name for index in REFERENCE.glob("*/evaluation.json"))
    return list(dict.fromkeys(n for each in patterns or ["*"] for n in fnmatch.filter(saved, each)))


def longest_runs(*networks: str, split: str = "pranet") -> list[str]:
    """The name of each network's reference run under its longest profile, if it has one."""
    suffix = "" if split == "pranet" else f"-{split}"
    shipped = (
        reference_names(*(f"{network}-{profile}{suffix}" for profile in LONGEST_FIRST))
        for network in networks
    )
    return [names[0] for names in shipped if names]


def reference_sweep_names() -> list[str]:
    return sorted(index.stem for index in SWEEPS.glob("*.json"))


def reference_sweep(name: str) -> Sweep:
    """The runs of an experiment, such as "efanet-modules", as this project measured them."""
    if name not in (saved := reference_sweep_names()):
        raise PolyplabError(f"no reference experiment {name!r}; choose from {', '.join(saved)}")
    return Sweep.load(SWEEPS, name)


def _file(table: str) -> Path:
    files = {path.stem: path for path in sorted(PUBLISHED.glob("*.csv"))}
    if table not in files:
        raise PolyplabError(f"no published table {table!r}; choose from {', '.join(files)}")
    return files[table]
