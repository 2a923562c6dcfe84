"""The tables of an experiment: its rows, its verdicts, and its networks' costs.

Nothing is bold: the best of a few noisy rows is what these tables are meant to doubt.
"""

from collections.abc import Sequence

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.results.claims import ABLATIONS, HOLDS, published_rows, verdicts
from polyplab.results.decoders import networks
from polyplab.results.shipped import citation
from polyplab.results.sweep import Sweep
from polyplab.results.sweep_effects import run_means
from polyplab.results.table import Table
from polyplab.results.tables import HEADINGS


def sweep_table(sweep: Sweep) -> Table:
    """Each row's mean over its seeds, below the published rows.

    Where a paper ran the experiment, its test sets and scores are shown; else mDice and Dice.
    """
    paper = published_rows(sweep.name).dropna(axis=1, how="all")
    datasets = list(sweep.scores["dataset"].unique())
    if shared := [name for name in datasets if name in paper.index.unique("dataset")]:
        datasets = [name for name in datasets if name in ABLATIONS[sweep.name].datasets]
    metrics = [m for m in paper if shared and m in HEADINGS] or ["mdice", "dice"]
    frame, cells = _means(sweep, metrics)
    frame, cells = frame.loc[datasets], cells.loc[datasets]
    notes = [_budget(sweep)]
    if shared:
        paper = (
            paper.loc[shared].set_index("kind", append=True).swaplevel().reindex(columns=metrics)
        )
        frame = pd.concat([paper, frame]).loc[datasets]
        cells = pd.concat([paper.map("{:.3f}".format).replace("nan", "-"), cells]).loc[datasets]
        notes.append(f"Published rows: {citation(ABLATIONS[sweep.name].table)}.")
    caption = f"{sweep.name}: mean ± standard deviation between seeds."
    return Table(frame.reset_index(), cells.rename(columns=HEADINGS), caption, tuple(notes))


def network_table(sweep: Sweep) -> Table:
    """A row per network of the common recipe: its start, its cost, and its mDice on each set."""
    datasets = list(sweep.scores["dataset"].unique())
    about = networks(sweep, datasets[0]).set_index("name")
    frame, cells = (
        part["mdice"].droplevel("kind").unstack("dataset").loc[about.index, datasets]
        for part in _means(sweep, ["mdice"])
    )
    about["start"] = about["backbone"].str.partition(".")[0].mask(about["random_start"], "random")
    about = about.sort_values(["random_start", "start"], kind="stable")
    headings = {"million_parameters": "M parameters", "cost": "GMACs with attention"}
    costs = about[list(headings)].rename(columns=headings)
    frame, cells = (
        pd.concat([about[["kind", "start"]], left, right], axis=1)
        .rename_axis("network")
        .set_index(["kind", "start"], append=True)
        .reorder_levels(["kind", "start", "network"])
        for left, right in ((costs, frame), (costs.map("{:.2f}".format), cells))
    )
    notes = [
        _budget(sweep),
        "GMACs are for one frame of that size.",
        "A random start is far from fully trained at a short budget.",
    ]
    caption = "mDice of each network under one recipe."
    return Table(frame.reset_index(), cells, caption, tuple(notes))


def verdict_table(*sweeps: Sweep) -> Table:
    """Each published claim that these runs can test: both effects, and the verdict."""
    frame = verdicts(*sweeps)
    if frame["kind"].nunique() > 1:
        raise PolyplabError("verdicts on runs of different kinds go in separate tables")
    signed, stand_in = "{:+.3f}".format, frame["dataset"] != frame["published_on"]
    interval = frame["low"].map(signed) + " to " + frame["high"].map(signed)
    smaller = (frame["verdict"] == HOLDS) & (frame["high"] < frame["published"])
    cells = pd.DataFrame(
        {
            "score": frame["metric"].map(HEADINGS),
            "published": frame["published"].map(signed) + stand_in.map({True: "†", False: ""}),
            frame["kind"].iloc[0]: frame["effect"].map(signed),
            "95% interval": interval.mask(frame["low"].isna(), "-"),
            "videos": frame["videos"].astype(str),
            "verdict": frame["verdict"].mask(smaller, f"{HOLDS}, but smaller"),
        }
    ).set_index([frame["experiment"], frame["dataset"], frame["claim"]])
    notes = [
        "A claim holds if its gain is really above 0: by its interval, and at p < 0.05 over "
        "videos. Otherwise it does not hold if its gain is really below the published one. The "
        "rest cannot be told, nor can any claim with no repeated run or fewer than 6 videos. "
        "A still counts as a video.",
        *(f"† Published on {name}." for name in frame.loc[stand_in, "published_on"].unique()),
    ]
    return Table(frame, cells, "The gain that each claim is about, at this budget.", tuple(notes))


def _means(sweep: Sweep, metrics: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The numbers and their text, by data set, kind and row."""
    runs = pd.concat([run_means(sweep, metric) for metric in metrics], axis=1)
    rows = runs.assign(kind=sweep.kind).groupby(["dataset", "kind", "row"], sort=False)
    mean, sd = rows.mean(), rows.std()
    cells = mean.map("{:.3f}".format) + sd.map(" ± {:.3f}".format).mask(sd.isna(), "")
    return mean.join(sd.add_suffix("_sd")).assign(seeds=rows.size()), cells


def _budget(sweep: Sweep) -> str:
    def each(values: Sequence[object]) -> str:
        return " or ".join(map(str, dict.fromkeys(values)))

    seeds = each(sorted(sweep.scores.groupby("row")["seed"].nunique()))
    epochs, size = (each([run[name] for run in sweep.runs]) for name in ("epochs", "size"))
    note = f"{sweep.kind.capitalize()}: {seeds} seed(s) a row, {epochs} epoch(s) at {size} px."
    if len(sweep.runs) < sweep.planned:
        note += f" These are {len(sweep.runs)} of {sweep.planned} planned runs."
    return note
