"""The chart of an experiment's effects, beside what luck alone would give."""

import textwrap

from matplotlib.figure import Figure

from polyplab.results.ablations import effects, published_rows, run_means
from polyplab.results.sweep import Sweep
from polyplab.results.tables import HEADINGS
from polyplab.viz.style import KIND_STYLE, new_figure, plain


def effect_intervals(sweep: Sweep, metric: str = "mdice") -> Figure:
    """Each row minus the control, with the intervals of `effects`, in a panel per test set."""
    frame, runs = effects(sweep, metric), run_means(sweep, metric)
    paper = published_rows(sweep.name).reindex(columns=[metric])[metric].dropna()
    datasets, (colour, marker) = frame.groupby("dataset", sort=False), KIND_STYLE[sweep.kind]
    panel = (2.1 + 3.4 / datasets.ngroups, 1.7 + 0.34 * len(sweep.rows))
    figure, (axes,) = new_figure(1, datasets.ngroups, panel, sweep.kind == "synthetic", sharey=True)
    legend = {}
    for ax, (dataset, rows) in zip(axes, datasets, strict=True):
        y = rows["row"].map(sweep.rows.index)
        if rows["seed_margin"].notna().any():
            margin = rows["seed_margin"]
            legend["within reach of seeds alone"] = ax.barh(
                y, 2 * margin, 1, -margin, color="#E4E4E4"
            )
            legend["95%, over videos and seeds"] = ax.hlines(
                y, rows["low"], rows["high"], colour, lw=1
            )
        ax.axvline(0, color="black", linewidth=0.8)
        legend["95%, over videos"] = ax.hlines(
            y, rows["video_low"], rows["video_high"], colour, lw=3.5
        )
        (legend[sweep.kind],) = ax.plot(rows["effect"], y, marker, c=colour, mec="white", ms=8)
        single = runs[dataset] - runs[dataset, sweep.control].mean()
        if len(single) > len(sweep.rows):  # some row has several seeds, so show each run
            below = single.index.get_level_values("row").map(sweep.rows.index) + 0.28
            (legend["one run"],) = ax.plot(single, below, "|", color="black", ms=6)
        if dataset in paper:
            claimed = paper[dataset][rows["row"]] - paper[dataset, sweep.control]
            grey, diamond = KIND_STYLE["published"]
            (legend["published"],) = ax.plot(claimed, y - 0.27, diamond, color=grey, ms=5)
        n, videos = rows[["n", "videos"]].max()
        ax.set_title(plain(f"{dataset}, {videos} {'frames' if n == videos else 'videos'}"), size=10)
        ax.use_sticky_edges = False
        ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5])
        ax.tick_params(labelsize=9)
    axes[0].set_yticks(range(len(sweep.rows)), [plain(textwrap.fill(r, 30)) for r in sweep.rows])
    axes[0].set_ylim(len(sweep.rows) - 0.4, -0.6)
    for ax in axes:
        ax.set_xlabel(plain(f"{HEADINGS.get(metric, metric)} minus “{sweep.control}”"), size=9)
    columns = len(legend) if datasets.ngroups > 3 else 3
    figure.legend(
        legend.values(),
        legend,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=8.5,
    )
    return figure
