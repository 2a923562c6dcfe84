"""Scores by the size of the polyp, as in EFA-Net's section 4.2.4."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyplab.data.catalog import copies
from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import ENDS, bootstrap_interval, resampled_sums
from polyplab.results.summary import checked, in_usual_order
from polyplab.results.table import Table
from polyplab.results.tables import HEADINGS

Limits = tuple[float, float]
LIMITS = (0.025, 0.2)  # of the polyps' share of the frame: small below, large above
SIZES = ("small", "medium", "large")
NO_POLYP = "no polyp"
FIGURE_7 = ("mdice", "miou", "s_measure")  # the metrics of EFA-Net's Figure 7
METHOD, FRAME = ["kind", "method"], ["dataset", "image"]


def size_class(area: np.ndarray | pd.Series | float, limits: Limits = LIMITS) -> np.ndarray:
    """One of SIZES, or NO_POLYP, for each share of the frame. The limits themselves are medium."""
    if not 0 < limits[0] <= limits[1] < 1:
        raise PolyplabError(f"limits are two rising shares of the frame, as {LIMITS}, not {limits}")
    area = np.asarray(area)
    cases = [area == 0, area < limits[0], area <= limits[1]]
    return np.select(cases, [NO_POLYP, *SIZES[:2]], SIZES[2])


def pool(scores: pd.DataFrame, *, paper: bool = False, common: bool = True) -> pd.DataFrame:
    """Take the test sets together, with each frame once and the same frames for every method.

    CVC-300's frames are also CVC-ColonDB's; `paper` counts them twice, as EFA-Net does.
    `common` keeps the frames that every method has, so that no method skips the hard ones.
    """
    scores = checked(scores, [])
    if (scores["kind"] == "synthetic").nunique() > 1:
        raise PolyplabError("phantoms and real frames cannot be pooled; pass one or the other")
    if common:
        methods_with_frame = scores.groupby(FRAME)["method"].transform("size")
        scores = scores[methods_with_frame == scores.groupby(METHOD).ngroups]
    if not paper:
        frames = list(map(tuple, scores[[*FRAME, *METHOD]].to_numpy()))
        twice = copies(frames)
        scores = scores.loc[[frame not in twice for frame in frames]]
    if scores.empty:
        raise PolyplabError(
            "these methods share no frame; pass those of one split, or common=False"
        )
    return in_usual_order(scores, ["kind"])


def by_size(
    pooled: pd.DataFrame, metrics: Sequence[str] = FIGURE_7, limits: Limits = LIMITS
) -> pd.DataFrame:
    """The `mean`, from `low` to `high`, of each metric, method and size class of a `pool`.

    `share` is the class's share of the frames that have a polyp; the others are left out.
    """
    rows = []
    for (kind, method), frames in with_polyps(pooled, metrics).groupby(METHOD, sort=False):
        classes = size_class(frames["area"], limits)
        for size in (size for size in SIZES if size in classes):
            part = frames[classes == size].sort_values(FRAME)
            about = {"kind": kind, "method": method, "size": size, "n": len(part)}
            about |= {"share": len(part) / len(frames), "videos": part["video"].nunique()}
            for metric in metrics:
                low, high = bootstrap_interval(part[metric].to_numpy(), part["video"].to_numpy())
                estimate = {"mean": part[metric].mean(), "low": low, "high": high}
                rows.append(about | {"metric": metric} | estimate)
    return pd.DataFrame(rows)


def size_table(sizes: pd.DataFrame) -> Table:
    """The result of `by_size`, with a row per class and method."""
    frame = sizes.sort_values("size", key=lambda size: size.map(SIZES.index), kind="stable")
    rows = frame.set_index(["size", *METHOD])
    cells = rows.loc[~rows.index.duplicated(), ["n", "videos", "share"]]
    cells = cells.astype(str).assign(share=cells["share"].map("{:.1%}".format))
    for metric, part in rows.groupby("metric", sort=False):
        ends = part["low"].map(" ({:.2f} to ".format) + part["high"].map("{:.2f})".format)
        text = part["mean"].map("{:.3f}".format) + ends.where(part["low"].notna(), "")
        cells[HEADINGS.get(str(metric), metric)] = text
    caption = "Mean scores by size class, with 95% intervals from resampling whole videos."
    return Table(frame, cells, caption)


def running_mean(frames: pd.DataFrame, metric: str, against: str, width: float) -> pd.DataFrame:
    """One method's `mean` of a metric, from `low` to `high`, along the positive column `against`.

    Frames are weighted by a Gaussian of this `width` in the natural logarithm of that column.
    The curve stops at the 2nd and 98th percentiles, beyond which a few frames would decide it.
    """
    x = np.log(frames[against].clip(lower=1e-6).to_numpy())
    grid = np.linspace(np.quantile(x, 0.02), np.quantile(x, 0.98), 60)
    weights = np.exp(-0.5 * ((x[:, None] - grid) / width) ** 2) + 1e-300
    terms = np.stack([weights * frames[[metric]].to_numpy(), weights], axis=1)
    draws = resampled_sums(terms, frames["video"].to_numpy())
    band = np.quantile(draws[:, 0] / draws[:, 1], ENDS, axis=0)
    low, high = band if frames["video"].nunique() > 1 else band * np.nan
    mean = np.divide(*terms.sum(axis=0))
    return pd.DataFrame({against: np.exp(grid), "mean": mean, "low": low, "high": high})


def with_polyps(scores: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The frames that show a polyp. The others have no size, and an mDice of 0 in any case."""
    frames = checked(scores, ["area", *columns]).query("area > 0")
    if frames.empty:
        raise PolyplabError("none of these frames has a polyp")
    return frames
