"""Methods by their mean over the four test sets at hand, and the trials behind our own two."""

import pandas as pd

from polyplab.data.catalog import TEST_SETS
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import Evaluation
from polyplab.results.shipped import published
from polyplab.results.summary import summarise
from polyplab.results.sweep import Sweep
from polyplab.results.table import Table

FOUR = list(TEST_SETS[:4])  # ETIS is not measured
COSTS = {"million_parameters": "M parameters", "gmacs": "GMACs", "attention_gmacs": "+ attention"}
_GMACS = "GMACs count convolutions and linear layers for one frame, at each network's input size."


def leaderboard(evaluation: Evaluation) -> Table:
    """The best published methods, and those of an evaluation that have all four sets whole."""
    summary = summarise(evaluation.scores).query("n == expected")
    rows = pd.concat([published("best"), summary]).query("dataset in @FOUR")
    mdice, dice = _by_set(rows, ["kind", "method"])
    frame = mdice[FOUR].dropna()
    if set(frame.index.unique("kind")) == {"published"}:
        raise PolyplabError(f"no method was scored on the whole of {', '.join(FOUR)}")
    frame = frame.assign(mean=frame.mean(axis=1), dice=dice.mean(axis=1))
    frame = frame.join(_costs(evaluation)).sort_values(["kind", "mean"])
    cells = frame.drop(columns=list(COSTS)).map("{:.3f}".format).join(_cost_cells(frame))
    cells = cells.replace("nan", "-").rename(columns={"dice": "mean Dice"})
    caption = "mDice on PraNet's split. Dice is taken at 0.5."
    return Table(frame.reset_index(), cells, caption, (_GMACS, "Published costs are as reported."))


def _cost_cells(costs: pd.DataFrame) -> pd.DataFrame:
    return costs[list(COSTS)].map("{:.3g}".format).rename(columns=COSTS)


def _by_set(rows: pd.DataFrame, keys: list[str]) -> list[pd.DataFrame]:
    """The means of mDice and of Dice, each with a column per data set."""
    return [rows.pivot_table(name, keys, "dataset", sort=False) for name in ("mdice", "dice")]


def _costs(evaluation: Evaluation) -> pd.DataFrame:
    from polyplab.models.probe import cost  # imports torch, which no other table here needs

    rows: list[dict] = published("best").drop_duplicates("method").to_dict("records")
    for record in evaluation.metadata:
        if recipe := record.get("run", {}).get("recipe"):
            size = recipe["test_size"] or recipe["size"]
            rows.append({**record, **cost(recipe["model"], size, **recipe["options"])})
    return pd.DataFrame(rows).set_index(["kind", "method"]).reindex(columns=list(COSTS))


def trial_table(sweep: Sweep) -> Table:
    """A row per run of `benchmarks/design.py`, with its gain over the mean of the control's."""
    keys = ["row", "seed"]
    mdice, dice = _by_set(sweep.scores, keys)
    mean = mdice.mean(axis=1)
    gain = mean - mean[sweep.control].mean()
    frame = mdice.assign(mean=mean, gain=gain, **{"mean Dice": dice.mean(axis=1)})
    runs = pd.DataFrame(sweep.runs).set_index(keys)
    cells = frame.map("{:.3f}".format).assign(
        gain=gain.map("{:+.3f}".format),
        invented=runs["marked"].astype(str) + " of " + runs["crops"].astype(str),
    )
    cells = cells.join(_cost_cells(runs).drop(columns="M parameters"))
    cells = cells.rename(index=str).rename_axis(columns=None)
    caption = f"mDice on validation frames ({sweep.kind})."
    note = "Invented: polyp-free crops of held-out Kvasir frames in which something was marked."
    return Table(frame.reset_index(), cells, caption, (note, _GMACS))
