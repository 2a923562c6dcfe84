"""The numbers that come with the package: the papers' tables and the reference scores."""

from pathlib import Path

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.results.evaluation import Evaluation

PUBLISHED = Path(__file__).with_name("published")
REFERENCE = Path(__file__).with_name("reference")


def published(table: str) -> pd.DataFrame:
    """`efanet-1` to `efanet-6`, `eunet-2` to `eunet-5`, or `best`, with scores from 0 to 1."""
    frame = pd.read_csv(_file(table), skiprows=1)
    frame.insert(1, "kind", "published")
    return frame if "source" in frame else frame.assign(source=citation(table))


def citation(table: str) -> str:
    return _file(table).read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")


def reference(*names: str) -> Evaluation:
    """The evaluations that this project measured on real data: those named, or all of them."""
    saved = {index.parent.name: index.parent for index in REFERENCE.glob("*/evaluation.json")}
    for name in set(names) - set(saved):
        raise PolyplabError(f"no reference scores {name!r}; choose from {', '.join(sorted(saved))}")
    return Evaluation.concat(
        Evaluation.load(saved[name]).relabel(kind="reference").with_metadata(name=name)
        for name in names or sorted(saved)
    )


def reference_histories() -> dict[str, pd.DataFrame]:
    """A row per epoch, for each reference run on the standard split."""
    trained = [record for record in reference().metadata if "history" in record]
    return {
        record["method"]: pd.DataFrame(record["history"])
        for record in trained
        if record["run"]["recipe"]["split"] == "pranet"
    }


def _file(table: str) -> Path:
    files = {path.stem: path for path in sorted(PUBLISHED.glob("*.csv"))}
    if table not in files:
        raise PolyplabError(f"no published table {table!r}; choose from {', '.join(files)}")
    return files[table]
