"""Networks' costs side by side."""

import pandas as pd
from matplotlib.figure import Figure

from polyplab.viz.style import PALETTE, new_figure, plain


def cost_chart(costs: pd.DataFrame) -> Figure:
    """A row for each network of `reference_costs()`, the fastest first."""
    costs = costs.sort_values("milliseconds", ascending=False)
    panels = {
        "milliseconds a frame": costs["milliseconds"],
        "GMACs, with attention": costs["gmacs"] + costs["attention_gmacs"],
        "million parameters": costs["million_parameters"],
        "MB a frame in training": costs["training_mb"],
    }
    figure, axes = new_figure(1, len(panels), (2.5, 1 + 0.22 * len(costs)), sharey=True)
    for ax, (name, values) in zip(axes.flat, panels.items(), strict=True):
        bars = ax.barh([plain(str(network)) for network in costs.index], values, color=PALETTE[0])
        ax.bar_label(bars, [f"{v:.{int(v < 10)}f}" for v in values], padding=2, fontsize=8)
        ax.set(xlabel=name, xlim=(0, 1.2 * values.max()), ylim=(-0.7, len(costs) - 0.3))
    first = costs.iloc[0]
    figure.suptitle(
        plain(f"reference: {first['size']}x{first['size']}, fp32, {first['hardware']}"), size=10
    )
    return figure
