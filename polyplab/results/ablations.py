"""The analysis of an experiment: effects with their intervals, tables, and verdicts on the papers.

Both the test videos and the seed are a matter of luck, so an interval here allows for both.
No cell is bold, because the best of a few noisy rows is what these tables are meant to doubt.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import ENDS, sign_flip_p, significant_sign
from polyplab.results.shipped import citation, published
from polyplab.results.summary import checked
from polyplab.results.sweep import Sweep
from polyplab.results.table import ScoreTable, Table
from polyplab.results.tables import HEADINGS, interval_text
from polyplab.results.uncertainty import compare, paired

HOLDS, FAILS, UNKNOWN = "holds", "does not hold", "cannot be told"


class Ablation(NamedTuple):
    """A published table, read in the terms of one of our experiments."""

    table: str
    rows: tuple[str, ...]  # our names for its rows, in its order
    claims: dict[str, tuple[str, str]]  # the first row is said to beat the second
    metric: str
    datasets: dict[str, str]  # each test set of ours, and the one that the paper reports


_TABLE_V = (
    "eunet-5",
    ("baseline", "+ loss", "+ loss + SFEM", "+ loss + AGCM", "EU-Net"),
    {
        "EU-Net's loss helps": ("+ loss", "baseline"),
        "SFEM helps": ("+ loss + SFEM", "+ loss"),
        "AGCM helps": ("+ loss + AGCM", "+ loss"),
        "SFEM with AGCM helps": ("EU-Net", "+ loss"),
    },
)
ABLATIONS = {
    "efanet-modules": Ablation(
        "efanet-5",
        ("without SCM", "without CFM", "without EGM", "EFA-Net"),
        {f"{name} helps": ("EFA-Net", f"without {name}") for name in ("SCM", "CFM", "EGM")},
        "mdice",
        {"Kvasir": "Kvasir", "CVC-ClinicDB": "CVC-ClinicDB"},
    ),
    "efanet-augmentation": Ablation(
        "efanet-6",
        ("none", "crop", "flip", "rotation", "all"),
        {f"{name} helps": (name, "none") for name in ("crop", "flip", "rotation")}
        | {"all three help": ("all", "none"), "all three beat flip": ("all", "flip")},
        "mdice",
        {"Kvasir": "Kvasir"},
    ),
    "eunet-within-endoscene": Ablation(*_TABLE_V, "dice", {"EndoScene": "EndoScene"}),
    # CVC-300 is three of ColonDB's fifteen videos, too few to judge by, so the whole set stands in.
    "eunet-cross-set": Ablation(
        *_TABLE_V, "mdice", {"CVC-300": "CVC-300", "CVC-ColonDB": "CVC-300"}
    ),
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
    sweep: Sweep,
    metric: str = "mdice",
    pairs: Sequence[tuple[str, str]] | None = None,
    spread: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The `effect` row - control on the images that both have, for each pair and data set.

    The pairs default to every row against the experiment's control. All intervals are of 95%:

    - `video_low` to `video_high` resamples the test videos, with the trained networks fixed.
      `p` is that of `compare`, and leaves out the seeds too.
    - `seed_margin` is how far from 0 the seeds alone could take the effect, on these videos.
    - `low` to `high` adds the two in quadrature. With one seed it is NaN, unless `spread`
      is the `seed_spread` of other experiments.
    """
    from scipy import special  # slow to import, and `evaluate` never needs it

    if pairs is None:
        pairs = [(row, sweep.control) for row in sweep.rows if row != sweep.control]
    if not pairs:
        raise PolyplabError(f"{sweep.name} has no second row to compare with {sweep.control}")
    scores = sweep.over_seeds(metric)
    seeds = sweep.scores.groupby("row")["seed"].nunique()
    frame = pd.concat([compare(scores, *pair, metric) for pair in pairs], ignore_index=True)
    spread = seed_spread(sweep, metric=metric) if spread is None else spread
    sd, freedom = (frame["dataset"].map(spread[name]) for name in ("sd", "freedom"))
    error = sd * (1 / frame["a"].map(seeds) + 1 / frame["b"].map(seeds)) ** 0.5
    effect, margin = frame["difference"], special.stdtrit(freedom, ENDS[1]) * error
    return pd.DataFrame(
        {
            "row": frame["a"],
            "control": frame["b"],
            **{name: frame[name] for name in ("dataset", "metric", "n", "videos", "p")},
            "effect": effect,
            "video_low": frame["low"],
            "video_high": frame["high"],
            "seed_sd": sd,
            "seed_margin": margin,
            "low": effect - np.hypot(effect - frame["low"], margin),
            "high": effect + np.hypot(frame["high"] - effect, margin),
        }
    )


def decoder_spread(sweep: Sweep, *repeated: Sweep, metric: str = "mdice") -> pd.DataFrame:
    """By data set, how far apart the rows lie that have the control's backbone and start.

    Equal decoders would differ as much as seeds do, here and in the `repeated` experiments.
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
    ablation = ABLATIONS[experiment]
    frame = published(ablation.table)
    ours = dict(zip(frame["method"].unique(), ablation.rows, strict=True))
    frame = frame.assign(row=frame["method"].map(ours))
    return frame[frame["dataset"].isin(ablation.datasets.values())].set_index(["dataset", "row"])


def verdict(low: float, high: float, p: float, published: float, p_published: float) -> str:
    """Judge a measured gain, with the interval `low` to `high`, against a published one.

    The claim holds if the gain is significantly above 0, which `p` tests. Otherwise it fails if
    the gain is significantly below the published one, which `p_published` tests.
    """
    if significant_sign(low, high, p) > 0:
        return HOLDS
    return (
        FAILS if significant_sign(low - published, high - published, p_published) < 0 else UNKNOWN
    )


def verdicts(*sweeps: Sweep) -> pd.DataFrame:
    """The `effects` of each claim that these runs can test, with `published` and `verdict`."""
    rows = [row for sweep in sweeps if sweep.name in ABLATIONS for row in _test_claims(sweep)]
    if not rows:
        raise PolyplabError("these runs test no published claim on its own test set")
    return pd.DataFrame(rows)


def _test_claims(sweep: Sweep) -> Iterator[dict]:
    _, _, all_claims, metric, datasets = ABLATIONS[sweep.name]
    claims = {pair: text for text, pair in all_claims.items() if {*pair} <= {*sweep.rows}}
    if not claims:
        return
    paper, scores = published_rows(sweep.name)[metric], sweep.over_seeds(metric)
    measured = effects(sweep, metric, list(claims))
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
    """Each published claim that these runs can test: both effects, and the verdict."""
    frame = verdicts(*sweeps)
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
        "gain is significantly below the published one. The rest cannot be told, nor can any "
        "claim with no repeated run or fewer than 6 videos. A still counts as a video.",
        *(f"† Published on {name}." for name in frame.loc[other_set, "published_on"].unique()),
    ]
    return Table(frame, cells, "The gain that each claim is about, at this budget.", tuple(notes))


def sweep_table(sweep: Sweep) -> ScoreTable:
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
    notes = [_budget_note(sweep)]
    if shared:
        paper = (
            paper.loc[shared].set_index("kind", append=True).swaplevel().reindex(columns=metrics)
        )
        frame = pd.concat([paper, frame]).loc[datasets]
        cells = pd.concat([paper.map("{:.3f}".format).replace("nan", "-"), cells]).loc[datasets]
        notes.append(f"Published rows: {citation(ABLATIONS[sweep.name].table)}.")
    caption = f"{sweep.name}: mean ± standard deviation between seeds."
    return ScoreTable(frame.reset_index(), cells.rename(columns=HEADINGS), caption, tuple(notes))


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
    datasets = list(sweep.scores["dataset"].unique())
    means, text = (
        part["mdice"].droplevel("kind").unstack("dataset")[datasets]
        for part in _means(sweep, ["mdice"])
    )
    formats = {"epochs": "{}", "M parameters": "{:.1f}", "GMACs": "{:.2f}"}
    cells = about.assign(**{name: about[name].map(form.format) for name, form in formats.items()})
    cells = cells.join(text.fillna("-")).set_index(["kind", "start", "network"])
    notes = (_budget_note(sweep), "GMACs are for one frame of that size, and include attention.")
    caption = "mDice of each network under one recipe."
    return Table(about.join(means).reset_index(drop=True), cells, caption, notes)


def _means(sweep: Sweep, metrics: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The numbers and their text, by data set, kind and row."""
    runs = pd.concat([run_means(sweep, metric) for metric in metrics], axis=1)
    rows = runs.assign(kind=sweep.kind).groupby(["dataset", "kind", "row"], sort=False)
    mean, sd = rows.mean(), rows.std()
    cells = mean.map("{:.3f}".format) + sd.map(" ± {:.3f}".format).mask(sd.isna(), "")
    return mean.join(sd.add_suffix("_sd")).assign(seeds=rows.size()), cells


def _budget_note(sweep: Sweep) -> str:
    def span(values: Iterable[int]) -> str:
        ordered = sorted(set(values))
        return f"{ordered[0]} to {ordered[-1]}" if ordered[1:] else str(ordered[0])

    seeds = span(sweep.scores.groupby("row")["seed"].nunique())
    epochs, size = (span(run[name] for run in sweep.runs) for name in ("epochs", "size"))
    note = f"{sweep.kind.capitalize()}: {seeds} seed(s) a row, {epochs} epoch(s) at {size} px."
    if len(sweep.runs) < sweep.planned:
        note += f" These are {len(sweep.runs)} of {sweep.planned} planned runs."
    return note
