"""What a change is worth, given that both the test videos and the seed were a matter of luck."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import ENDS
from polyplab.results.summary import checked
from polyplab.results.sweep import Sweep
from polyplab.results.uncertainty import compare


def run_means(sweep: Sweep, metric: str = "mdice") -> pd.Series:
    """Each run's mean, by `dataset`, `row` and `seed`."""
    scores = checked(sweep.scores, [metric])
    return scores.groupby(["dataset", "row", "seed"], sort=False)[metric].mean()


def over_seeds(sweep: Sweep, metric: str = "mdice") -> pd.DataFrame:
    """The tidy frame with each row as one method: every image's mean over the seeds."""
    scores = checked(sweep.scores, [metric]).assign(method=sweep.scores["row"])
    images = scores.groupby(["method", "kind", "dataset", "image", "video"], sort=False)
    return images.agg({"expected": "max", metric: "mean"}).reset_index()


def seed_spread(*sweeps: Sweep, metric: str = "mdice") -> pd.DataFrame:
    """By data set, the standard deviation `sd` between runs that differ only in their seed.

    It is pooled over all rows, and has `freedom` degrees of freedom: none with a single seed.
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
      lends a `seed_spread` from other experiments.
    """
    if pairs is None:
        pairs = [(row, sweep.control) for row in sweep.rows if row != sweep.control]
    if not pairs:
        raise PolyplabError(f"{sweep.name} has no second row to compare with {sweep.control}")
    scores = over_seeds(sweep, metric)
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
