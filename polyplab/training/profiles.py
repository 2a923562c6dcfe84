"""The named recipes, under each profile."""

from typing import Any

from polyplab.data.augment import Augment
from polyplab.losses import Loss
from polyplab.models.registry import (
    default_options,
    model_class,
    starts_at_random,
    takes_pretrained,
)
from polyplab.training.baseline_recipes import RECIPES, SHORT_CHANGES
from polyplab.training.optimiser import Optimiser
from polyplab.training.own_recipes import BEST, OWN_RECIPES
from polyplab.training.recipe import Recipe, flatten

PAPER = {
    **RECIPES,
    **OWN_RECIPES,
    "efanet": Recipe(  # section 4.1.3
        model="efanet",
        pretrained=True,
        loss=Loss(terms=("weighted_bce", "weighted_iou"), sides="enlarge", edge_weight=5),
        optimiser=Optimiser(name="adam", rate=1e-4),
        augment=Augment(flip=True, crop=0.25, rotate=90),
        epochs=200,
        batch=16,
        size=352,
        scales=(256, 352, 448),
    ),
    "eunet": Recipe(  # section III-B
        model="eunet",
        pretrained=True,
        loss=Loss(terms=("weighted_iou", "focal", "dice"), sides="shrink"),
        optimiser=Optimiser(name="sgd", rate=1e-3, weight_decay=5e-4, schedule="power"),
        augment=Augment(
            flip=True, rotate=90, zoom=0.1, canvas={"Kvasir": (288, 384), "*": (320, 320)}
        ),
        epochs=150,
        batch=4,
        size=256,
        test_size=320,
    ),
}

# The short profiles keep each network's loss, and share a schedule that converges quickly.
SHORT: dict[str, dict[str, Any]] = {
    "demo": {
        "optimiser": Optimiser(name="adamw", rate=2e-3, schedule="cosine", warmup=0.1),
        "augment": Augment(flip=True, rotate=30, zoom=0.1, colour=0.15),
        "epochs": 6,
        "batch": 8,
        "size": 96,
        "validation": 0.1,
    },
    "quick": {
        "optimiser": Optimiser(
            name="adamw", rate=3e-4, weight_decay=0.05, schedule="cosine", warmup=0.05
        ),
        "augment": Augment(flip=True, rotate=180, zoom=0.35, shift=0.1, colour=0.3, exchange=0.3),
        "epochs": 10,
        "batch": 8,
        "size": 224,
        "validation": 0.05,
    },
    "long": {
        "optimiser": Optimiser(
            name="adamw",
            rate=2e-4,
            boost=10,
            weight_decay=0.05,
            decay_norms=False,
            clip_norm=2,
            schedule="trapezoid",
            warmup=0.02,
        ),
        "augment": Augment(
            flip=True,
            quarter_turns=True,
            rotate=45,
            zoom=0.5,
            stretch=0.2,
            shift=0.1,
            keep_polyp=0.4,
            colour=0.3,
            gamma=0.3,
            defocus=0.25,
            exchange=0.35,
            chance=0.8,
            final_chance=0.45,
        ),
        "epochs": 84,
        "batch": 8,
        "size": 320,
        "progressive": ((160, 0.5), (224, 0.35)),
    },
}
CHANGES: dict[tuple[str, str], dict[str, Any]] = SHORT_CHANGES | {
    ("demo", "efanet"): {"options.backbone": "resnet10t", "options.width": 32},
    ("demo", "eunet"): {"options.backbone": "resnet10t", "options.key_grid": 6},
    ("demo", "polyplab_best"): {
        "options.backbone": "convnext_atto",
        "options.transformer": "test_vit",
    },
    ("quick", "efanet"): {"options.backbone": "resnet34.tv_in1k"},
    ("quick", "eunet"): {  # it fits more slowly, so it gets more, smaller and easier views
        "options.key_grid": 10,
        "optimiser.boost": 3,
        "augment": {"zoom": 0.25, "colour": 0.2, "exchange": 0.15},
        "epochs": 18,
        "size": 160,
    },
    ("long", "efanet"): {"options.backbone": "resnet34.tv_in1k"},
    ("long", "eunet"): {"epochs": 62, "size": 256, "progressive": ((160, 0.5), (192, 0.28))},
    ("long", "polyplab_best"): {
        "options": {"transformer": None, "sharpen": 3},
        "optimiser.rate": 1.5e-4,
        "optimiser.boost": 7,
        "optimiser.frozen": ("backbone.stem_0", "backbone.stem_1", "backbone.stages_0"),
        "epochs": 64,
        "size": 352,
        "progressive": ((224, 0.55), (288, 0.25)),
    },
    ("quick", "polyplab_best"): {
        "optimiser": BEST.optimiser,
        "augment.close_up": 0.12,
        "augment.blank": 0.02,
        "epochs": 6,
    },
    ("quick", "polyplab_fast"): {
        "optimiser.rate": 6e-4,
        "optimiser.boost": 3,
        "augment.close_up": 0.2,
        "augment.blank": 0.03,
        "epochs": 24,
        "batch": 16,
        "size": 256,
    },
}


def get_recipe(name: str | type, profile: str) -> Recipe:
    """A network's recipe. One that has none of its own under `paper` gets EFA-Net's."""
    model = Recipe.model_validate({"model": name}).model
    network = {"model": model, "pretrained": takes_pretrained(model) and profile != "demo"}
    recipe = PAPER.get(model, PAPER["efanet"])
    if profile != "paper":  # `alarm` is left out: it needs a gate, which is chosen after training
        loss = recipe.loss.model_copy(update={"alarm": 0.0})
        recipe = Recipe(model=model, loss=loss, **SHORT[profile])
    return recipe.model_copy(update=network).override(CHANGES.get((profile, model)))


def label(recipe: Recipe, profile: str) -> str:
    """A run's name in tables: its network, profile and backbone, and all else that is unusual.

    That is each option that departs from the paper's network, and each field that departs from
    the profile's recipe.
    """
    defaults = default_options(recipe.model)
    options = defaults | recipe.options
    backbone = str(options.pop("backbone", ""))
    facts = [profile, backbone.removesuffix(".tv_in1k").removesuffix(".in1k")]
    facts += ["random start"] if starts_at_random(recipe.model) else []
    facts += [f"{k}={v}" for k, v in options.items() if k not in defaults or defaults[k] != v]
    ours, theirs = (
        flatten(r.model_dump(mode="json", exclude={"options", "compile"}))
        for r in (recipe, get_recipe(recipe.model, profile))
    )
    facts += [f"{name}={value}" for name, value in ours.items() if theirs.get(name) != value]
    network = model_class(recipe.model)
    return f"{getattr(network, 'title', network.__name__)} ({', '.join(filter(None, facts))})"
