"""The analysis of an experiment: effects with their intervals, tables, and verdicts on the papers.

Both the test videos and the seed are a matter of luck, so an interval here allows for both.
No cell is bold, because which of a few noisy rows comes first is mostly luck too.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import ENDS, sign_flip_p, significant_sign
from polyplab.results.shipped import citation, published
from polyplab.results.summary import checked, in_usual_order
from polyplab.results.sweep import Sweep
from polyplab.results.table import ScoreTable, Table
from polyplab.results.tables import HEADINGS, interval_text, score_cells
from polyplab.results.uncertainty import compare, paired

HOLDS, FAILS, UNKNOWN = "holds", "does not hold", "cannot be told"


class Ablation(NamedTuple):
    """What a paper claims about one of our experiments."""

    table: str  # a `published` table, whose column `row` has our names for its rows
    metric: str
    datasets: dict[str, str]  # each test set of ours, and the one that the paper reports
    claims: dict[tuple[str, str], str]  # the first row is said to beat the second


_MODULES = {("EFA-Net", f"without {name}"): f"{name} helps" for name in ("SCM", "CFM", "EGM")}
_AUGMENTATION = {
    **{(name, "none"): f"{name} helps" for name in ("crop", "flip", "rotation")},
    ("all", "none"): "all three help",
    ("all", "flip"): "all three beat flip",
}
_EUNET = {
    ("+ loss", "baseline"): "EU-Net's loss helps",
    ("+ loss + SFEM", "+ loss"): "SFEM helps",
    ("+ loss + AGCM", "+ loss"): "AGCM helps",
    ("EU-Net", "+ loss"): "SFEM with AGCM helps",
}
_SEEN = {"Kvasir": "Kvasir", "CVC-ClinicDB": "CVC-ClinicDB"}
# CVC-300 is three of ColonDB's fifteen videos, too few to judge by, so the whole set stands in.
_UNSEEN = {"CVC-300": "CVC-300", "CVC-ColonDB": "CVC-300"}
ABLATIONS = {
    "efanet-modules": Ablation("efanet-5", "mdice", _SEEN, _MODULES),
    "efanet-augmentation": Ablation("efanet-6", "mdice", {"Kvasir": "Kvasir"}, _AUGMENTATION),
    "eunet-within-endoscene": Ablation("eunet-5", "dice", {"EndoScene": "EndoScene"}, _EUNET),
    "eunet-cross-set": Ablation("eunet-5", "mdice", _UNSEEN, _EUNET),
}


def run_means(sweep: Sweep, metric: str = "mdice") -> pd.Series:
    """Each run's mean, by `dataset`, `row` and `seed`."""
    scores = checked(sweep.scores, [metric])
    return scores.groupby(["dataset", "row", "seed"], sort=False)[metric].mean()


def seed_spread(*sweeps: Sweep, metric: str = "mdice") -> pd.DataFrame:
    """By data set, the standard deviation `sd` between runs that differ only in their seed.

    It is pooled over all rows, and has `freedom` degrees of freedom, which is 0 with one seed.
    """
    means = pd.concat([run_means(sweep, metric) for sweep in sweeps], keys=range(len(sweeps)))
    rows = means.groupby(level=[0, 1, 2], sort=False)
    squares = ((means - rows.transform("mean")) ** 2).groupby("dataset", sort=False).sum()
    freedom = (rows.size() - 1).groupby("dataset", sort=False).sum()
    return pd.DataFrame({"sd": (squares / freedom.where(freedom > 0)) ** 0.5, "freedom": freedom})


def effects(
    sweep: Sweep, metric: str = "mdice", pairs: Sequence[tuple[str, str]] | None = None
) -> pd.DataFrame:
    """The `effect` row - control on the images that both have, for each pair and data set.

    The pairs default to every row against the experiment's control. All intervals are of 95%:

    - `video_low` to `video_high` resamples the test videos, with the trained networks fixed.
      `p` is that of `compare`, and leaves out the seeds too.
    - `seed_margin` is how far from 0 the seeds alone could take the effect, on these videos.
    - `low` to `high` allows for both: its margin is the root of the sum of their squares. It
      is NaN if no row has a second seed.
    """
    from scipy import special  # slow to import, and `evaluate` never needs it

    if pairs is None:
        pairs = [(row, sweep.control) for row in sweep.rows if row != sweep.control]
    if not pairs:
        raise PolyplabError(f"{sweep.name} has no second row to compare with {sweep.control}")
    scores = sweep.over_seeds(metric)
    seeds = sweep.scores.groupby("row")["seed"].nunique()
    frame = pd.concat([compare(scores, *pair, metric) for pair in pairs], ignore_index=True)
    frame = frame.rename(columns={"a": "row", "b": "control", "difference": "effect"})
    spread = seed_spread(sweep, metric=metric)
    sd, freedom = (frame["dataset"].map(spread[name]) for name in ("sd", "freedom"))
    error = sd * (1 / frame["row"].map(seeds) + 1 / frame["control"].map(seeds)) ** 0.5
    effect, margin = frame["effect"], special.stdtrit(freedom, ENDS[1]) * error  # Student's t
    return frame[["row", "control", "dataset", "metric", "n", "videos", "p", "effect"]].assign(
        video_low=frame["low"],
        video_high=frame["high"],
        seed_sd=sd,
        seed_margin=margin,
        low=effect - np.hypot(effect - frame["low"], margin),
        high=effect + np.hypot(frame["high"] - effect, margin),
    )


def decoder_spread(sweep: Sweep, *repeated: Sweep, metric: str = "mdice") -> pd.DataFrame:
    """By data set, the deviation between decoders beside the deviation between seeds.

    Only rows with the control's backbone and initial weights count. The `repeated` experiments
    add to the estimate for seeds, which is needed if each row here has only one.
    """
    start = {run["row"]: (run["backbone"], run["recipe"].get("pretrained")) for run in sweep.runs}
    if sweep.control not in start:
        raise PolyplabError(f"{sweep.name} has no run of its control, {sweep.control}")
    alike = sweep.only([row for row in start if start[row] == start[sweep.control]])
    means = run_means(alike, metric).groupby(["dataset", "row"], sort=False).mean()
    spread = means.groupby("dataset", sort=False).agg(["size", "min", "max", "std"])
    spread.columns = pd.Index(["decoders", "lowest", "highest", "sd between decoders"])
    spread["sd between seeds"] = seed_spread(alike, *repeated, metric=metric)["sd"]
    return spread


def published_rows(experiment: str) -> pd.DataFrame:
    """An experiment's published table by `dataset` and `row`; empty if no paper ran it."""
    if experiment not in ABLATIONS:
        return pd.DataFrame(columns=["dataset", "row"]).set_index(["dataset", "row"])
    frame = published(ABLATIONS[experiment].table)
    reported = frame["dataset"].isin(ABLATIONS[experiment].datasets.values())
    return frame[reported].dropna(axis=1, how="all").set_index(["dataset", "row"])


def verdict(low: float, high: float, p: float, published: float, p_published: float) -> str:
    """Judge a measured gain, with the interval `low` to `high`, against a published one.

    The claim holds if the gain is significantly above 0, which `p` tests. Otherwise it fails if
    the gain is significantly below the published one, which `p_published` tests.
    """
    if significant_sign(low, high, p) > 0:
        return HOLDS
    if significant_sign(low - published, high - published, p_published) < 0:
        return FAILS
    return UNKNOWN


def _judged_claims(sweep: Sweep) -> Iterator[dict]:
    """The `effects` of each claim that these runs can test, with `published` and `verdict`."""
    _, metric, datasets, claims = ABLATIONS[sweep.name]
    if not (pairs := [pair for pair in claims if {*pair} <= {*sweep.rows}]):
        return
    paper, scores = published_rows(sweep.name)[metric], sweep.over_seeds(metric)
    measured = effects(sweep, metric, pairs)
    for dataset, source in datasets.items():
        for effect in measured[measured["dataset"] == dataset].to_dict("records"):
            row, control = effect["row"], effect["control"]
            claimed = paper[source, row] - paper[source, control]
            gains = paired(scores[scores["dataset"] == dataset], row, control, metric)
            p = sign_flip_p(gains[metric].to_numpy() - claimed, gains["video"].to_numpy())
            yield {
                "experiment": sweep.name,
                "kind": sweep.kind,
                "claim": claims[row, control],
                **effect,
                "published": claimed,
                "published_on": source,
                "p_published": p,
                "verdict": verdict(effect["low"], effect["high"], effect["p"], claimed, p),
            }


def verdict_table(*sweeps: Sweep) -> Table:
    """Each published claim that these runs can test: both gains, and the verdict."""
    frame = pd.DataFrame(row for s in sweeps if s.name in ABLATIONS for row in _judged_claims(s))
    if frame.empty:
        raise PolyplabError("these runs test no published claim on its own test set")
    if frame["kind"].nunique() > 1:
        raise PolyplabError("verdicts on runs of different kinds go in separate tables")
    signed, other_set = "{:+.3f}".format, frame["dataset"] != frame["published_on"]
    smaller = (frame["verdict"] == HOLDS) & (frame["high"] < frame["published"])
    cells = pd.DataFrame(
        {
            "score": frame["metric"].map(HEADINGS),
            "published": frame["published"].map(signed) + other_set.map({True: "†", False: ""}),
            frame["kind"].iloc[0]: frame["effect"].map(signed),
            "95% interval": interval_text(frame["low"], frame["high"]),
            "videos": frame["videos"].astype(str),
            "verdict": frame["verdict"].mask(smaller, f"{HOLDS}, but smaller"),
        }
    ).set_index([frame["experiment"], frame["dataset"], frame["claim"]])
    notes = [
        "A claim holds if its gain is significantly above 0. Otherwise it does not hold if its "
        "gain is significantly below the published one. Any other cannot be told, which is always "
        "so without a second seed or with fewer than 6 videos. A still counts as a video.",
        *(f"† Published on {name}." for name in frame.loc[other_set, "published_on"].unique()),
    ]
    return Table(frame, cells, "The gain that each claim is about, at this budget.", tuple(notes))


def sweep_table(sweep: Sweep) -> ScoreTable:
    """Each row's mean over its seeds, below the published rows.

    Where a paper ran the experiment, its test sets and scores are shown; else mDice and Dice.
    """
    paper, notes = published_rows(sweep.name).reset_index(), [_budget_note(sweep)]
    paper = paper[paper["dataset"].isin(sweep.scores["dataset"])]
    if paper.empty:
        metrics = ["mdice", "dice"]
        frame = _means(sweep, metrics)
    else:
        metrics, ablation = [c for c in paper.columns if c in HEADINGS], ABLATIONS[sweep.name]
        ours = _means(sweep, metrics).loc[lambda rows: rows["dataset"].isin(ablation.datasets)]
        frame = pd.concat([paper.assign(method=paper["row"]), ours])[ours.columns]
        notes.append(f"Published rows: {citation(ablation.table)}.")
    frame = in_usual_order(frame, ["dataset"])
    caption = f"{sweep.name}: mean ± standard deviation between seeds."
    return ScoreTable(frame, score_cells(frame, metrics), caption, tuple(notes))


def network_table(sweep: Sweep) -> Table:
    """A row per network of the common recipe: its start, epochs, cost, and mDice on each set."""
    runs = pd.DataFrame(sweep.runs).drop_duplicates("row").set_index("row")
    pretrained = runs["recipe"].map(lambda recipe: bool(recipe.get("pretrained")))
    costs = runs.reindex(columns=["million_parameters", "gmacs", "attention_gmacs"])
    about = pd.DataFrame(
        {
            "kind": sweep.kind,
            "start": runs["backbone"].str.partition(".")[0].where(pretrained, "random"),
            "network": runs.index,
            "epochs": runs["epochs"],
            "M parameters": costs["million_parameters"],
            "GMACs": costs["gmacs"] + costs["attention_gmacs"].fillna(0),
        }
    ).sort_values("start", kind="stable")
    means = _means(sweep, ["mdice"])
    means["text"] = score_cells(means, ["mdice"])["mDice"].to_numpy()
    by_set = means.pivot_table(["mdice", "text"], "row", "dataset", "first", sort=False)
    formats = {"epochs": "{}", "M parameters": "{:.1f}", "GMACs": "{:.2f}"}
    cells = about.assign(**{name: about[name].map(form.format) for name, form in formats.items()})
    cells = cells.join(by_set["text"].fillna("-")).set_index(["kind", "start", "network"])
    notes = (_budget_note(sweep), "GMACs are for one frame of that size, and include attention.")
    caption = "mDice of each network under one recipe."
    return Table(about.join(by_set["mdice"]).reset_index(drop=True), cells, caption, notes)


def _means(sweep: Sweep, metrics: Sequence[str]) -> pd.DataFrame:
    """By data set and row, the mean of each metric over the `seeds`, and its `<metric>_sd`."""
    runs = pd.concat([run_means(sweep, metric) for metric in metrics], axis=1)
    rows = runs.assign(kind=sweep.kind).groupby(["dataset", "kind", "row"], sort=False)
    frame = rows.mean().join(rows.std().add_suffix("_sd")).assign(seeds=rows.size()).reset_index()
    return frame.assign(method=frame["row"])


def _budget_note(sweep: Sweep) -> str:
    def span(values: Iterable[int]) -> str:
        ordered = sorted(set(values))
        return f"{ordered[0]} to {ordered[-1]}" if len(ordered) > 1 else str(ordered[0])

    seeds = span(sweep.scores.groupby("row")["seed"].nunique())
    epochs, size = (span(run[name] for run in sweep.runs) for name in ("epochs", "size"))
    note = f"{sweep.kind.capitalize()}: {seeds} seed(s) per row, {epochs} epoch(s) at {size} px."
    if len(sweep.runs) < sweep.planned:
        note += f" These are {len(sweep.runs)} of {sweep.planned} planned runs."
    return note
