"""Finding scores that were saved earlier, by `evaluate --out` or inside run folders."""

import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from polyplab.data.finder import subfolders
from polyplab.data.names import abridged
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import INDEX, Evaluation
from polyplab.results.shipped import reference, reference_names
from polyplab.results.summary import shown_names


def runs_in(folder: Path) -> list[Path]:
    """The run in this folder, or all the runs below it, finished or not."""
    if _is_run(folder):
        return [folder]
    below = subfolders(folder) if folder.is_dir() else []
    return below if any(map(_is_run, below)) else []


def holds_scores(folder: Path) -> bool:
    return (folder / INDEX).is_file() or bool(runs_in(folder))


def saved_scores(place: str | Path, method: str | None = None) -> Evaluation:
    """The scores of a saved evaluation, a run or a folder of runs, or a reference by its name."""
    folder = Path(place).expanduser()
    if (folder / INDEX).is_file():
        evaluation = Evaluation.load(folder)
    elif runs := runs_in(folder):
        evaluation = _scores_of_runs(runs)
    elif place in reference_names():
        evaluation = reference(str(place))
    else:
        names = ", ".join(reference_names())
        raise PolyplabError(f"{place}: neither a folder with saved scores nor one of {names}")
    if method and evaluation.scores["method"].nunique() > 1:
        raise PolyplabError(f"{place} holds several methods; name them with --rename")
    return evaluation.relabel(method=method) if method else evaluation


def check_joinable(evaluation: Evaluation, names: Mapping[str, str]) -> None:
    """Refuse to show runs of different recipes as the seeds of one row.

    Run folders are named by a checksum, so "efanet-*" also fits every ablation of EFA-Net.
    """
    recipes = {r["method"]: r["run"]["recipe"] for r in evaluation.metadata if "run" in r}
    fields = pd.json_normalize(list(recipes.values())).map(str).set_axis(list(recipes))
    fields = fields.drop(columns=["seed", "split_seed", "fold", "compile"], errors="ignore")
    shown = shown_names(evaluation.scores["method"].unique(), names)
    for name, runs in fields.groupby(fields.index.map(shown)):
        # A field that only some runs record was added by a later version, unless it is an option.
        runs = runs.loc[:, (runs != "nan").all() | runs.columns.str.startswith("options.")]
        if not (differing := runs.loc[:, runs.nunique() > 1]).empty:
            raise PolyplabError(
                f"the runs that would form {name} differ in more than their seed; rename only "
                f"those that belong together:\n{differing.replace('nan', 'default').to_string()}"
            )


def _is_run(folder: Path) -> bool:
    return (folder / "run.json").is_file() and (folder / "split.csv").is_file()


def _scores_of_runs(runs: list[Path]) -> Evaluation:
    parts, unscored = [], []
    for run in runs:
        # A run has a folder of scores for each version of its test sets. The newest one counts.
        if indexes := list(run.glob(f"test-*/{INDEX}")):
            parts.append(Evaluation.load(max(indexes, key=lambda i: i.stat().st_mtime).parent))
        elif not _is_later_fold(run):
            unscored.append(run.name)
    if not parts and not unscored:
        raise PolyplabError(f"{runs[0]}: the scores of all folds are kept in the first fold's run")
    note = f"No scores yet for {abridged(unscored)}; run `polyplab train` or `study.evaluate`"
    if not parts:
        raise PolyplabError(note)
    joined = Evaluation.concat(parts)
    return joined.with_notes(f"{note}.") if unscored else joined


def _is_later_fold(run: Path) -> bool:
    try:
        return json.loads((run / "run.json").read_bytes())["recipe"]["fold"] > 0
    except (OSError, ValueError, KeyError, TypeError):  # unfinished, or of version 0.1.0
        return False
