"""What the papers' ablation tables claim, and the verdict on each claim."""

from typing import NamedTuple

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import side, sign_flip_p
from polyplab.results.shipped import published
from polyplab.results.sweep import Sweep
from polyplab.results.sweep_effects import effects, over_seeds
from polyplab.results.uncertainty import paired

HOLDS, FAILS, UNKNOWN = "holds", "does not hold", "cannot be told"


class Ablation(NamedTuple):
    """A published table, read in the terms of one of our experiments."""

    table: str
    rows: tuple[str, ...]  # our names for its rows, in its order
    claims: dict[str, tuple[str, str]]  # the first row is said to beat the second
    metric: str
    datasets: dict[str, str]  # where a claim is tested, and where its effect was published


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
    """A claim holds if the gain is really above 0, and else fails if really below `published`.

    `p` tests the gain against 0, and `p_published` against the published gain.
    """
    if side(low, high, p) > 0:
        return HOLDS
    return FAILS if side(low - published, high - published, p_published) < 0 else UNKNOWN


def verdicts(*sweeps: Sweep) -> pd.DataFrame:
    """The `effects` of each claim that these runs can test, with `published` and `verdict`."""
    rows = []
    for sweep in (sweep for sweep in sweeps if sweep.name in ABLATIONS):
        ablation = ABLATIONS[sweep.name]
        claims = {pair: text for text, pair in ablation.claims.items() if {*pair} <= {*sweep.rows}}
        if not claims:
            continue
        paper = published_rows(sweep.name)[ablation.metric]
        measured = effects(sweep, ablation.metric, list(claims))
        scores = over_seeds(sweep, ablation.metric)
        for dataset, source in ablation.datasets.items():
            tested = scores[scores["dataset"] == dataset]
            for row in measured[measured["dataset"] == dataset].to_dict("records"):
                ours, control = row["row"], row["control"]
                claimed = paper[source, ours] - paper[source, control]
                gains = paired(tested, ours, control, ablation.metric)
                p = sign_flip_p(
                    gains[ablation.metric].to_numpy() - claimed, gains["video"].to_numpy()
                )
                rows.append(
                    {"experiment": sweep.name, "kind": sweep.kind, "claim": claims[ours, control]}
                    | {**row, "published": claimed, "published_on": source, "p_published": p}
                    | {"verdict": verdict(row["low"], row["high"], row["p"], claimed, p)}
                )
    if not rows:
        raise PolyplabError("these runs test no published claim on its own test set")
    return pd.DataFrame(rows)
