"""Confidence intervals and paired comparisons that treat a video, not a frame, as one sample."""

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import bootstrap_interval, holm, sign_flip_p, significant_sign
from polyplab.results.evaluation import KEYS, unmarked
from polyplab.results.summary import checked, in_usual_order

Method = str | tuple[str, str]  # a name, or (name, kind) where the name alone is ambiguous


def intervals(scores: pd.DataFrame, metric: str = "mdice") -> pd.DataFrame:
    """The `mean` of a metric, from `low` to `high`, for each method, kind and data set."""
    scores = in_usual_order(checked(scores, [metric]), ["dataset", "kind"])
    return pd.DataFrame(
        dict(zip(KEYS, key, strict=True)) | _estimate(rows, metric)
        for key, rows in scores.groupby(KEYS, sort=False)
    )


def paired(scores: pd.DataFrame, a: Method, b: Method, metric: str) -> pd.DataFrame:
    """A row per image that both have, with `a`'s and `b`'s score, and a - b as the metric."""
    scores = in_usual_order(checked(scores, [metric]), ["dataset"])
    ours = _rows_of(scores, a).rename(columns={metric: "a"})
    theirs = _rows_of(scores, b)[["dataset", "image", metric]].rename(columns={metric: "b"})
    pairs = ours.merge(theirs, on=["dataset", "image"])
    if pairs.empty:
        raise PolyplabError(f"{a} and {b} were scored on no common image")
    # Scores are saved with six decimals, so smaller differences are rounding. + 0.0 makes -0.0 0.
    return pairs.assign(**{metric: (pairs["a"] - pairs["b"]).round(6) + 0.0})


def compare(scores: pd.DataFrame, a: Method, b: Method, metric: str = "mdice") -> pd.DataFrame:
    """The `difference` a - b on the images that both have, with a row per data set.

    `significant` says that the interval excludes 0 and that `p` is below 0.05.
    """
    rows = []
    for dataset, pairs in paired(scores, a, b, metric).groupby("dataset", sort=False):
        row = _estimate(pairs, metric)
        p = sign_flip_p(pairs[metric].to_numpy(), pairs["video"].to_numpy())
        test = {"p": p, "significant": bool(significant_sign(row["low"], row["high"], p))}
        means = {"mean_a": pairs["a"].mean(), "mean_b": pairs["b"].mean()}
        rows.append({"a": a, "b": b, "dataset": dataset, **means, **row, **test})
    return pd.DataFrame(rows).rename(columns={"mean": "difference"})


def compare_with(scores: pd.DataFrame, a: Method, metric: str = "mdice") -> pd.DataFrame:
    """`compare` one method with every other that shares images with it, which may be none.

    `p_holm` is corrected for the number of rows, and decides what is `significant`.
    """
    ours = _rows_of(checked(scores, [metric]), a)
    name, kind = ours[["method", "kind"]].iloc[0]
    others = scores.merge(ours[["dataset", "image"]])[["method", "kind"]].drop_duplicates()
    parts = [
        compare(scores, (name, kind), other, metric).assign(a=name, b=other[0], kind=other[1])
        for other in others.itertuples(index=False, name=None)
        if other != (name, kind)
    ]
    columns = ["a", "b", "kind", "dataset", "metric", "n", "videos", "difference", "low", "high"]
    frame = pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(columns=[*columns, "p"])
    adjusted = holm(frame["p"].to_numpy())
    signs = map(significant_sign, frame["low"], frame["high"], adjusted)
    return frame.assign(p_holm=adjusted, significant=[sign != 0 for sign in signs])


def _estimate(rows: pd.DataFrame, metric: str) -> dict:
    """The mean and its interval. Sorting makes the result independent of the order of the rows."""
    rows = rows.sort_values("image")
    low, high = bootstrap_interval(rows[metric].to_numpy(), rows["video"].to_numpy())
    return {
        "metric": metric,
        "n": len(rows),
        "expected": rows["expected"].max(),  # the size of the whole test set
        "videos": rows["video"].nunique(),
        "mean": rows[metric].mean(),
        "low": low,
        "high": high,
    }


def _rows_of(scores: pd.DataFrame, method: Method) -> pd.DataFrame:
    """The scores of one method, which may be named without its marks."""
    name, kind = (method, None) if isinstance(method, str) else method
    rows = scores if kind is None else scores[scores["kind"] == kind]
    known = list(rows["method"].unique())
    fitting = [name] if name in known else [each for each in known if unmarked(each) == name]
    if len(fitting) != 1:
        raise PolyplabError(f"no scores of {method!r}; the methods are {', '.join(known)}")
    rows = rows[rows["method"] == fitting[0]]
    if len(kinds := rows["kind"].unique()) > 1:
        raise PolyplabError(f"{name} has scores of several kinds; name one: {(name, kinds[0])}")
    return rows
