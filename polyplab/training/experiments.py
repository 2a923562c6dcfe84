"""Experiments as data: which runs are compared with which, and at what budget.

The reference scores were made from these definitions under `quick`, and a test holds them to it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from polyplab.data.augment import Augment
from polyplab.errors import PolyplabError
from polyplab.losses import Loss
from polyplab.models.probe import cost
from polyplab.models.registry import default_options, starts_at_random, title
from polyplab.training.profiles import (
    COMMON,
    PAPER,
    Fields,
    common_recipe,
    experiment_profile,
    experiment_recipe,
)
from polyplab.training.recipe import Changes, Recipe
from polyplab.training.runs import Run

Seeds = int | Sequence[int] | None  # how many, which, or the experiment's own


class Row(NamedTuple):
    network: str | type
    changes: Fields
    budgets: Mapping[str, Fields] = {}  # by profile, where this row needs a budget of its own


class Job(NamedTuple):
    row: str
    seed: int
    recipe: Recipe


@dataclass(frozen=True)
class Experiment:
    """Rows that differ in one thing. Effects are measured against the row `control`."""

    name: str
    rows: dict[str, Row]
    control: str
    budgets: dict[str, Fields] = field(default_factory=dict)  # changes to each profile's recipe
    seeds: tuple[int, ...] = (0, 1, 2)
    seeded: tuple[str, ...] = ("seed",)  # the recipe fields that take the seed
    common: bool = False  # start from the common recipe, and not from each network's own

    def __post_init__(self) -> None:
        if self.control not in self.rows:
            raise PolyplabError(f"the control {self.control!r} is not one of the rows")

    def recipe(self, row: str, profile: str, overrides: Changes = None) -> Recipe:
        """The profile's recipe, changed by the budget, then by `overrides`, then by the row."""
        network, changes, own_budgets = self.rows[row]
        profile = experiment_profile(profile)
        start = (common_recipe if self.common else experiment_recipe)(network, profile)
        budget = self.budgets.get(profile, {}) | own_budgets.get(profile, {})
        return start.override(budget).override(overrides).override(changes)

    def jobs(self, profile: str, seeds: Seeds = None, overrides: Changes = None) -> list[Job]:
        """Every row under each seed."""
        seeds = self.seeds if seeds is None else range(seeds) if isinstance(seeds, int) else seeds
        if not isinstance(seeds, Sequence) or isinstance(seeds, str):
            raise PolyplabError(
                f"seeds says how many, as in 3, or which, as in [0, 7]: not {seeds!r}"
            )
        if not seeds:
            raise PolyplabError("an experiment needs at least one seed")
        recipes = {row: self.recipe(row, profile, overrides) for row in self.rows}
        return [
            Job(row, seed, recipe.override(dict.fromkeys(self.seeded, seed)))
            for seed in dict.fromkeys(seeds)
            for row, recipe in recipes.items()
        ]


_DEMO = COMMON["demo"]
_QUICK = {"validation": 0, "batch": 16, "optimiser.boost": 3}

# The networks that the papers compare, in the order of publication
COMPARED = (
    *("fcn8s", "unet", "segnet", "resunet", "unetpp", "sfa", "resunetpp", "pranet", "acsnet"),
    *("hardnet_mseg", "eunet", "msnet", "ccbanet", "polyp_pvt", "dcrnet", "ldnet", "efanet"),
)
# Those that start at random differ thirtyfold in cost. Each gets the epochs that half an hour of
# one core pays for.
_SCRATCH_EPOCHS = {
    "unet": 7,
    "resunet": 9,
    "unetpp": 3,
    "sfa": 2,
    "resunetpp": 30,
    "hardnet_mseg": 50,
}


def common_experiment(networks: Sequence[str | type]) -> Experiment:
    """These networks under the common recipe, with the last as the control."""
    if not networks:
        raise PolyplabError("name at least one network to train under the common recipe")
    names = [Recipe.model_validate({"model": network}).model for network in networks]
    rows = {title(name) if name in COMPARED else name: Row(name, {}) for name in names}
    return Experiment("common", rows, list(rows)[-1], seeds=(0,), common=True)


def robustness_experiment(network: str | type) -> Experiment:
    """One network, trained without and with the augmentations that imitate spoiled frames."""
    colour = {"augment.colour": 0.3, "augment.exchange": 0.3}
    artefacts = {"augment.artefacts": 0.4}
    neither = dict.fromkeys(colour | artefacts, 0)
    added = {"geometric": {}, "artefacts": artefacts, "colour": colour, "both": artefacts | colour}
    rows = {name: Row(network, neither | changes) for name, changes in added.items()}
    budgets = {
        "demo": _DEMO | {"batch": 16, "epochs": 3, "min_steps": 48},
        "quick": _QUICK | {"size": 192, "epochs": 10, "min_steps": 200},
    }
    return Experiment("robustness", rows, "geometric", budgets, seeds=(0,))


_ALL = PAPER["efanet"].augment  # flip, crop and rotation
_EFANET = {"demo": _DEMO, "quick": _QUICK | {"size": 192, "epochs": 10}}
_EUNET = {"demo": _DEMO, "quick": _QUICK | {"size": 160, "epochs": 12, "options.key_grid": 10}}


def _efanet(augment: Augment = _ALL, without: str = "") -> Row:
    modules = {f"options.{name}": name != without for name in ("scm", "cfm", "egm")}
    return Row("efanet", {"augment": augment} | modules)


def _table_v(name: str, split: str) -> Experiment:
    """The paper does not give its baseline's loss, but credits deep supervision to its own."""

    def row(sfem: bool, agcm: bool, **changes: Any) -> Row:
        return Row("eunet", {"split": split, "options.sfem": sfem, "options.agcm": agcm} | changes)

    rows = {
        "baseline": row(False, False, loss=Loss(terms=("bce",), sides="ignore")),
        "+ loss": row(False, False),
        "+ loss + SFEM": row(True, False),
        "+ loss + AGCM": row(False, True),
        "EU-Net": row(True, True),
    }
    return Experiment(name, rows, "+ loss", _EUNET)


_EXPERIMENTS = (
    Experiment(  # Table 5
        "efanet-modules",
        {
            "without SCM": _efanet(without="scm"),
            "without CFM": _efanet(without="cfm"),
            "without EGM": _efanet(without="egm"),
            "EFA-Net": _efanet(),
        },
        "EFA-Net",
        _EFANET,
    ),
    Experiment(  # Table 6, whose last row is Table 5's
        "efanet-augmentation",
        {
            "none": _efanet(Augment()),
            "crop": _efanet(Augment(crop=_ALL.crop)),
            "flip": _efanet(Augment(flip=True)),
            "rotation": _efanet(Augment(rotate=_ALL.rotate)),
            "all": _efanet(),
        },
        "none",
        _EFANET,
    ),
    _table_v("eunet-cross-set", "pranet"),
    _table_v("eunet-within-endoscene", "within-endoscene"),
    _table_v("eunet-within-kvasir", "within-kvasir"),
    Experiment(  # each seed also draws other test videos, which matters more than the weights
        "leak",
        {
            "by frame": Row("efanet", {"split": "clinicdb-frames"}),
            "by video": Row("efanet", {"split": "clinicdb-videos"}),
        },
        "by video",
        {"demo": _DEMO | {"epochs": 6}, "quick": _QUICK | {"size": 192, "epochs": 20}},
        seeded=("seed", "split_seed"),
    ),
    replace(
        common_experiment([name for name in COMPARED if not starts_at_random(name)]),
        budgets={"quick": {"size": 160, "epochs": 10}},
    ),
    Experiment(
        "common-scratch",
        {
            title(name): Row(name, {}, {"quick": {"epochs": epochs}})
            for name, epochs in _SCRATCH_EPOCHS.items()
        },
        "U-Net",
        {"quick": {"size": 96, "batch": 8, "optimiser.rate": 9e-4}},  # the other decoders' rate
        seeds=(0,),
        common=True,
    ),
)
EXPERIMENTS = {experiment.name: experiment for experiment in _EXPERIMENTS}


def get_experiment(experiment: str | Experiment) -> Experiment:
    if isinstance(experiment, Experiment):
        return experiment
    if experiment not in EXPERIMENTS:
        raise PolyplabError(
            f"unknown experiment {experiment!r}; choose from {', '.join(EXPERIMENTS)}"
        )
    return EXPERIMENTS[experiment]


def record(job: Job, run: Run) -> dict[str, Any]:
    """What is kept of a run beside its scores. Its cost is for one frame of its input size."""
    recipe, last = run.recipe, run.history.iloc[-1]
    try:
        costs = {
            k: round(v, 3)
            for k, v in cost(recipe.model, recipe.input_size, **recipe.options).items()
        }
    except RuntimeError:  # a network that branches on its values cannot be counted from shapes
        costs = {}
    return {
        "row": job.row,
        "seed": job.seed,
        "backbone": (default_options(recipe.model) | recipe.options).get("backbone") or "",
        "epochs": len(run.history),
        "size": recipe.size,
        "recipe": recipe.identity(),
        "training_frames": run.record["data"]["train"],
        **run.record["software"],
        "hardware": run.record["hardware"],
        "seconds": float(last["seconds"]),
        "loss": round(float(last["loss"]), 4),
        **costs,
    }
