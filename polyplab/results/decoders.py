"""Networks trained under one recipe: what each scores and costs, and how much its decoder adds."""

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.results.sweep import Sweep
from polyplab.results.sweep_effects import run_means, seed_spread


def networks(sweep: Sweep, dataset: str, metric: str = "mdice") -> pd.DataFrame:
    """For each row its `name`, `kind`, `score` on `dataset`, `cost` in GMACs and its start."""
    means = run_means(sweep, metric).groupby(["dataset", "row"]).mean()
    if dataset not in (known := means.index.unique("dataset")):
        raise PolyplabError(f"{sweep.name} has no scores on {dataset!r}, but on {', '.join(known)}")
    return pd.DataFrame(
        {
            "name": row,
            "kind": sweep.kind,
            "score": means[dataset, row],
            "cost": run.get("gmacs", float("nan")) + run.get("attention_gmacs", 0),
            "million_parameters": run.get("million_parameters", float("nan")),
            "backbone": run["backbone"],
            "random_start": not run["recipe"].get("pretrained"),
        }
        for row, run in {run["row"]: run for run in sweep.runs}.items()
    )


def same_backbone(sweep: Sweep) -> Sweep:
    """The rows that have the control's backbone and start, so that only their decoders differ."""
    start = {run["row"]: (run["backbone"], run["recipe"].get("pretrained")) for run in sweep.runs}
    if sweep.control not in start:
        raise PolyplabError(f"{sweep.name} has no run of its control, {sweep.control}")
    return sweep.only([row for row in start if start[row] == start[sweep.control]])


def decoder_spread(sweep: Sweep, *repeated: Sweep, metric: str = "mdice") -> pd.DataFrame:
    """By data set, how far the decoders on one backbone lie apart, beside two yardsticks.

    One is the spread between seeds, here and in the `repeated` experiments: equal decoders would
    show that much. The other is the median lead of these networks over the random starts.
    """
    alike = same_backbone(sweep)
    random = {run["row"] for run in sweep.runs if not run["recipe"].get("pretrained")}
    means = run_means(sweep, metric).groupby(["dataset", "row"], sort=False).mean()
    row = means.index.get_level_values("row")
    ours, others = (
        means[row.isin(rows)].groupby("dataset", sort=False)
        for rows in (alike.rows, random - set(alike.rows))
    )
    spread = {
        "decoders": ours.size(),
        "lowest": ours.min(),
        "highest": ours.max(),
        "sd between decoders": ours.std(),
        "sd between seeds": seed_spread(alike, *repeated, metric=metric)["sd"],
        "lead over random starts": ours.median() - others.median(),
    }
    return pd.DataFrame(spread, index=ours.size().index).dropna(axis=1, how="all")
