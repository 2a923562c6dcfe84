"""Confidence intervals and paired comparisons that treat a video, not a frame, as one sample."""

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import bootstrap_interval, side, sign_flip_p
from polyplab.results.evaluation import KEYS
from polyplab.results.summary import checked, in_usual_order

Method = str | tuple[str, str]  # a name, or (name, kind) where the name alone is ambiguous


def intervals(scores: pd.DataFrame, metric: str = "mdice") -> pd.DataFrame:
    """The `mean` of a metric, from `low` to `high`, for each method, kind and data set."""
    scores = in_usual_order(checked(scores, [metric]), ["dataset", "kind"])
    return pd.DataFrame(
        dict(zip(KEYS, key, strict=True)) | _estimate(rows.sort_values("image"), metric)
        for key, rows in scores.groupby(KEYS, sort=False)
    )


def paired(scores: pd.DataFrame, a: Method, b: Method, metric: str) -> pd.DataFrame:
    """A row per image that both have, with `a`'s and `b`'s score, and a - b as the metric."""
    scores = in_usual_order(checked(scores, [metric]), ["dataset"])
    ours = _of(scores, a).rename(columns={metric: "a"})
    theirs = _of(scores, b)[["dataset", "image", metric]].rename(columns={metric: "b"})
    pairs = ours.merge(theirs, on=["dataset", "image"])
    if pairs.empty:
        raise PolyplabError(f"{a} and {b} were scored on no common image")
    return pairs.assign(**{metric: pairs["a"] - pairs["b"]})


def compare(scores: pd.DataFrame, a: Method, b: Method, metric: str = "mdice") -> pd.DataFrame:
    """The `difference` a - b on the images that both have, with a row per data set.

    `real` says that the interval excludes 0 and that `p` is below 0.05.
    """
    rows = []
    for dataset, pairs in paired(scores, a, b, metric).groupby("dataset", sort=False):
        row = _estimate(pairs.sort_values("image"), metric)
        p = sign_flip_p(pairs[metric].to_numpy(), pairs["video"].to_numpy())
        real = bool(side(row["low"], row["high"], p))
        means = {"mean_a": pairs["a"].mean(), "mean_b": pairs["b"].mean()}
        rows.append({"a": a, "b": b, "dataset": dataset, **means, **row, "p": p, "real": real})
    return pd.DataFrame(rows).rename(columns={"mean": "difference"})


def compare_with(scores: pd.DataFrame, a: str, metric: str = "mdice") -> pd.DataFrame:
    """`compare` one method with each other one, which may leave no rows."""
    others = scores[["method", "kind"]].drop_duplicates().query("method != @a")
    parts = [
        compare(scores, a, (b, kind), metric).assign(b=b, kind=kind)
        for b, kind in others.to_numpy()
    ]
    columns = ["a", "b", "kind", "dataset", "metric", "n", "videos", "difference", "low", "high"]
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(
        columns=[*columns, "p", "real"]
    )


def _estimate(rows: pd.DataFrame, metric: str) -> dict:
    low, high = bootstrap_interval(rows[metric].to_numpy(), rows["video"].to_numpy())
    return {
        "metric": metric,
        "n": len(rows),
        "expected": rows["expected"].max(),
        "videos": rows["video"].nunique(),
        "mean": rows[metric].mean(),
        "low": low,
        "high": high,
    }


def _of(scores: pd.DataFrame, method: Method) -> pd.DataFrame:
    name, kind = (method, None) if isinstance(method, str) else method
    rows = scores[(scores["method"] == name) & (kind is None or scores["kind"] == kind)]
    if rows.empty:
        known = ", ".join(scores["method"].unique())
        raise PolyplabError(f"no scores of {method!r}; the methods are {known}")
    if len(kinds := rows["kind"].unique()) > 1:
        raise PolyplabError(f"{name} has scores of several kinds; name one: {(name, kinds[0])}")
    return rows
