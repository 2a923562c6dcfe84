"""Which way a prediction fails, and what makes a frame hard."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from polyplab.csv_files import read_csv
from polyplab.data.io import read_image, read_mask
from polyplab.data.pairs import Sample
from polyplab.errors import PolyplabError
from polyplab.metrics.contrast import boundary_contrast
from polyplab.metrics.statistics import ENDS, resampled_sums, significant_sign
from polyplab.results.scale import FRAME, METHOD, estimate_text, size_class, with_polyps
from polyplab.results.summary import checked
from polyplab.results.table import Table
from polyplab.results.tables import HEADINGS

FAILURES = ("missed", "partly found", "over-segmented", "false alarm", "poor boundary")
GOOD = "good"
MIN_RECALL, MIN_DICE, MIN_BOUNDARY_F = 0.1, 0.8, 0.5
WHOLE = 0.95  # at this recall, a polyp that was not found was merged with its neighbour
TRAITS = ("small", "large", "faint boundary")
CONTRAST_FILE = Path(__file__).with_name("boundary_contrast.csv")
_NEEDED = ["area", "dice", "recall", "fp", "fn", "polyps", "found", "false_alarms", "boundary_f"]


def failure(row: Mapping[Any, Any]) -> str:
    """The first of these that applies to one frame's scores, all at threshold 0.5."""
    if not row["area"]:
        return "false alarm" if row["false_alarms"] else GOOD
    if row["recall"] < MIN_RECALL:
        return "missed"
    one_left_out = 0 < row["found"] < row["polyps"] and row["recall"] < WHOLE
    if one_left_out or (row["dice"] < MIN_DICE and row["fn"] >= row["fp"]):
        return "partly found"
    if row["found"] and row["false_alarms"]:
        return "false alarm"
    if row["dice"] < MIN_DICE:
        return "over-segmented"
    return "poor boundary" if row["boundary_f"] < MIN_BOUNDARY_F else GOOD


def ranked(scores: pd.DataFrame) -> pd.DataFrame:
    """The scores with the columns `failure` and `size`, from the lowest Dice to the highest."""
    rows = checked(scores, _NEEDED)[_NEEDED].to_dict("records")
    named = scores.assign(failure=list(map(failure, rows)), size=size_class(scores["area"]))
    return named.sort_values(["dice", "area"], ascending=[True, False], kind="stable")


def failure_table(pooled: pd.DataFrame) -> Table:
    """For each method, how many frames fail in each way, and their share of all the Dice lost."""
    rows = ranked(pooled).assign(lost=lambda rows: 1 - rows["dice"])
    methods = pd.MultiIndex.from_frame(pooled[METHOD].drop_duplicates())
    counts, lost = (
        rows.pivot_table("lost", METHOD, "failure", how, fill_value=0)
        .reindex(index=methods, columns=[*FAILURES, GOOD], fill_value=0)
        .rename_axis(columns=None)
        for how in ("count", "sum")
    )
    shares = lost.div(lost.sum(axis=1), axis=0).fillna(0)
    cells = counts.astype(str) + shares.map(" ({:.0%})".format)
    frame = counts.join(shares.add_prefix("loss: ")).reset_index()
    caption = "Frames by kind of failure. In brackets, their share of all the Dice that was lost."
    return Table(frame, cells, caption)


def measure_contrast(samples: Iterable[Sample]) -> pd.DataFrame:
    """The boundary `contrast` of each frame that has an outline, by `dataset` and `image`."""
    rows = [
        (s.dataset, s.name, boundary_contrast(read_image(s.image), read_mask(s.mask)))
        for s in tqdm(list(samples), "boundary contrast", leave=False, delay=2)
    ]
    return pd.DataFrame(rows, columns=[*FRAME, "contrast"]).dropna()


def reference_contrast() -> pd.DataFrame:
    """`measure_contrast` of the real test sets, as shipped."""
    return read_csv(CONTRAST_FILE, FRAME, ["contrast"])


def with_traits(pooled: pd.DataFrame, contrast: pd.DataFrame) -> pd.DataFrame:
    """The frames that have a contrast, with it and a boolean column for each of TRAITS.

    The third of these frames with the least contrast have a faint boundary.
    """
    rows = with_polyps(pooled, []).merge(contrast, on=FRAME, validate="many_to_one")
    if rows.empty:
        raise PolyplabError("the contrast was measured on none of the scored frames")
    size = size_class(rows["area"])
    faint = rows["contrast"] < rows.drop_duplicates(FRAME)["contrast"].quantile(1 / 3)
    return rows.assign(small=size == "small", large=size == "large", **{TRAITS[2]: faint})


def difficulty(traits: pd.DataFrame, metric: str = "mdice") -> pd.DataFrame:
    """The `effect` of each trait on a metric, from `low` to `high`, for each method.

    One least-squares fit holds the other traits and the test set equal, so a size is compared
    with medium. An effect that the frames cannot tell from the others is NaN.
    """
    rows = []
    for (kind, method), frames in checked(traits, [metric, *TRAITS]).groupby(METHOD, sort=False):
        x = np.hstack([frames[list(TRAITS)], pd.get_dummies(frames["dataset"])]).astype(float)
        terms = x[:, :, None] * np.hstack([x, frames[[metric]]])[:, None]
        effects = _solve(terms.sum(axis=0))
        draws = _solve(resampled_sums(terms, frames["video"].to_numpy()))
        for i, trait in enumerate(TRAITS):
            having, known = frames[frames[trait]], draws[np.isfinite(draws[:, i]), i]
            videos = having["video"].nunique()
            low, high = np.quantile(known, ENDS) if videos > 1 and len(known) else (np.nan,) * 2
            about = {"kind": kind, "method": method, "metric": metric, "trait": trait}
            # A fit has no swapping test, so it gets the least p that so many videos could give.
            significant = bool(significant_sign(low, high, p=2.0 ** (1 - videos)))
            estimate = {"effect": effects[i], "low": low, "high": high, "significant": significant}
            rows.append(about | {"n": len(having)} | estimate)
    return pd.DataFrame(rows)


def difficulty_table(effects: pd.DataFrame) -> Table:
    """The result of `difficulty`, with a column per trait."""
    text = [estimate_text(a, b, c, "+") for a, b, c in effects[["effect", "low", "high"]].values]
    verdict = np.where(effects["low"] > 0, "higher", "lower")
    marks = np.where(effects["significant"], verdict, "cannot tell")
    rows = effects.assign(text=[f"{a}: {b}" for a, b in zip(text, marks, strict=True)])
    cells = pd.DataFrame(
        {t: p.set_index(METHOD)["text"] for t, p in rows.groupby("trait", sort=False)}
    )
    metric = effects["metric"].iloc[0]
    caption = f"What each trait adds to {HEADINGS.get(metric, metric)}, with its 95% interval."
    return Table(effects, cells, caption)


def _solve(equations: np.ndarray) -> np.ndarray:
    """Solve normal equations (..., k, k + 1). What they leave open is NaN."""
    left, right = equations[..., :-1], equations[..., -1:]
    inverse = np.linalg.pinv(left, 1e-10, hermitian=True)
    fixed = np.isclose(np.diagonal(inverse @ left, axis1=-2, axis2=-1), 1)
    return np.where(fixed, (inverse @ right)[..., 0], np.nan)
