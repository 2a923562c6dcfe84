"""Confidence intervals and paired comparisons that treat a video, not a frame, as one sample."""

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import bootstrap_interval, sign_flip_p
from polyplab.results.evaluation import KEYS
from polyplab.results.summary import checked, in_usual_order

Method = str | tuple[str, str]  # a name, or (name, kind) where the name alone is ambiguous


def intervals(
    scores: pd.DataFrame, metric: str = "mdice", *, level: float = 0.95, seed: int = 0
) -> pd.DataFrame:
    """The `mean` of a metric, from `low` to `high`, for each method, kind and data set."""
    scores = in_usual_order(checked(scores, [metric]), ["dataset", "kind"])
    return pd.DataFrame(
        dict(zip(KEYS, key, strict=True))
        | _estimate(rows.sort_values("image"), metric, level, seed)
        for key, rows in scores.groupby(KEYS, sort=False)
    )


def compare(
    scores: pd.DataFrame,
    a: Method,
    b: Method,
    metric: str = "mdice",
    *,
    level: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """The `difference` a - b on the images that both have, with a row per data set.

    `real` says that the interval excludes 0 and that `p` is below 1 - `level`.
    """
    scores = in_usual_order(checked(scores, [metric]), ["dataset"])
    paired = _of(scores, a).merge(_of(scores, b), on=["dataset", "image"], suffixes=("", "_b"))
    if paired.empty:
        raise PolyplabError(f"{a} and {b} were scored on no common image")
    rows = []
    for dataset, pairs in paired.groupby("dataset", sort=False):
        ours, theirs = pairs[metric], pairs[f"{metric}_b"]
        pairs = pairs.assign(**{metric: ours - theirs}).sort_values("image")
        row = _estimate(pairs, metric, level, seed)
        p = sign_flip_p(pairs[metric].to_numpy(), pairs["video"].to_numpy(), seed)
        real = p < 1 - level and (row["low"] > 0 or row["high"] < 0)
        means = {"mean_a": ours.mean(), "mean_b": theirs.mean()}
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


def _estimate(rows: pd.DataFrame, metric: str, level: float, seed: int) -> dict:
    if not 0 < level < 1:
        raise PolyplabError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    low, high = bootstrap_interval(rows[metric].to_numpy(), rows["video"].to_numpy(), level, seed)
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
