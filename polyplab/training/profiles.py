"""Every network's recipe under every profile: `demo`, `quick`, `long` and `paper`.

Under `paper` a network gets its published recipe, from PAPER. Under another profile it keeps that
recipe's loss, takes the profile's entry in SCHEDULES, and then its own entry in CHANGES. A change
names one field, so "augment.zoom" and {"augment": {"zoom": ...}} both leave the others as they are.
`Recipe`, `Optimiser` and `Augment` say what each field means.
"""

from typing import Any

from polyplab.data.augment import Augment
from polyplab.losses import Loss
from polyplab.models.registry import MODELS, default_options, takes_pretrained
from polyplab.training.optimiser import Optimiser
from polyplab.training.recipe import Recipe

Fields = dict[str, Any]
RESNET = "resnet34.tv_in1k"  # it stands in for other backbones, so that decoders can be compared

# The published recipes, as near to each release as the one loop allows; docs/baselines.md lists
# the departures. A network that has no recipe for polyps, such as U-Net, gets EFA-Net's.
_PRANET = Recipe(
    model="pranet",
    pretrained=True,
    optimiser=Optimiser(name="adam", rate=1e-4, clip=0.5),
    epochs=20,
    batch=16,
    size=352,
    scales=(256, 352, 448),
)
_ACSNET = Recipe(
    model="acsnet",
    pretrained=True,
    loss=Loss(terms=("bce", "dice"), sides="shrink"),
    optimiser=Optimiser(name="sgd", rate=1e-3, weight_decay=1e-5, schedule="power"),
    augment=Augment(flip=True, rotate=90, zoom=0.1, canvas={"Kvasir": (320, 320), "*": (288, 384)}),
    epochs=150,
    batch=4,
    size=256,
    test_size=320,
)
_RESUNETPP = Recipe(
    model="resunetpp",
    loss=Loss(terms=("pooled_dice",)),
    optimiser=Optimiser(name="nadam", rate=1e-4, schedule="thirds"),
    augment=Augment(flip=True, rotate=90, crop=0.25),
    epochs=200,
    batch=8,
    size=256,
)


def _like(recipe: Recipe, model: str, **fields: Any) -> Recipe:
    return Recipe(**{**dict(recipe), "model": model, **fields})


_PUBLISHED = (
    Recipe(  # section 4.1.3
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
    Recipe(  # section III-B
        model="eunet",
        pretrained=True,
        loss=Loss(terms=("weighted_iou", "focal", "dice"), sides="shrink"),
        optimiser=Optimiser(name="sgd", rate=1e-3, weight_decay=5e-4, schedule="power"),
        augment=Augment(  # the paper's two canvases are the reverse of ACSNet's
            flip=True, rotate=90, zoom=0.1, canvas={"Kvasir": (288, 384), "*": (320, 320)}
        ),
        epochs=150,
        batch=4,
        size=256,
        test_size=320,
    ),
    Recipe(  # the release's three stages as one, with the last one's loss and the first one's rate
        model="sfa",
        loss=Loss(terms=("bce", "pooled_dice"), edge_weight=1, agreement=0.5),
        optimiser=Optimiser(name="sgd", rate=0.01, weight_decay=5e-4, schedule="thirds"),
        epochs=150,
        batch=4,
        size=320,
    ),
    _PRANET,
    _like(_PRANET, "hardnet_mseg", pretrained=False, epochs=100),
    _like(
        _PRANET,
        "polyp_pvt",
        loss=Loss(sides="only"),
        optimiser=Optimiser(name="adamw", rate=1e-4, weight_decay=1e-4, clip=0.5),
        epochs=100,
    ),
    _ACSNET,
    _like(
        _ACSNET,
        "ccbanet",
        optimiser=Optimiser(name="adam", rate=1e-4, weight_decay=1e-5, schedule="power"),
        augment=Augment(flip=True, rotate=90, zoom=0.5, shift=0.2, canvas=_ACSNET.augment.canvas),
        epochs=200,
        batch=8,
    ),
    Recipe(
        model="ldnet",
        pretrained=True,
        loss=_ACSNET.loss,
        optimiser=Optimiser(name="sgd", rate=1e-3, weight_decay=1e-5, schedule="poly"),
        augment=Augment(flip=True, rotate=90, zoom=0.1, canvas={"*": (256, 256)}),
        epochs=80,
        batch=16,
        size=224,
    ),
    Recipe(
        model="dcrnet",
        pretrained=True,
        loss=Loss(terms=("weighted_bce", "dice")),
        optimiser=Optimiser(name="adam", rate=1e-4),
        augment=Augment(flip=True, rotate=90, zoom=0.1),
        epochs=150,
        batch=4,
        size=224,
    ),
    Recipe(
        model="msnet",
        pretrained=True,
        loss=Loss(perceptual=0.1),
        optimiser=Optimiser(
            name="nesterov", rate=0.005, boost=10, weight_decay=5e-4, schedule="triangle"
        ),
        augment=Augment(flip=True, rotate=90),
        epochs=50,
        batch=16,
        size=352,
    ),
    _RESUNETPP,
    _like(_RESUNETPP, "resunet"),
)

# The shipped model was trained in three stages, each starting from the weights of the one before.
_FAST_1 = Recipe(
    model="polyplab_fast",
    pretrained=True,
    optimiser=Optimiser(
        name="adamw", rate=1e-3, weight_decay=0.05, schedule="cosine", warmup=0.05, boost=2
    ),
    augment=Augment(flip=True, rotate=180, zoom=0.4, shift=0.1, colour=0.3, exchange=0.3),
    epochs=130,
    batch=32,
    average=0.25,
).override("augment.close_up=0.28 augment.blank=0.02 augment.artefacts=0.1")
_FAST_2 = _FAST_1.override({"start": _FAST_1}).override(  # mosaics show it small polyps
    "epochs=14 batch=16 average=0 optimiser.rate=2e-4 optimiser.boost=3 "
    "augment.mosaic=0.35 augment.zoom=0.25 augment.colour=0.2 augment.exchange=0.2 "
    "augment.artefacts=0 augment.close_up=0.22 options.offset=1 options.sharpen=3"
)
_FAST_3 = _FAST_1.override({"start": _FAST_2}).override(  # polyp-free views get their own loss
    "epochs=40 batch=16 optimiser.rate=5e-4 loss.alarm=0.15 "
    "augment.close_up=0.18 augment.mosaic=0.15 augment.artefacts=0 "
    "options.offset=1 options.gate=4 options.sharpen=3"
)
PAPER = {recipe.model: recipe for recipe in (*_PUBLISHED, _FAST_3)}

# The other profiles keep each network's loss, and share a schedule that converges sooner.
SCHEDULES: dict[str, Fields] = {
    "demo": {
        "optimiser": Optimiser(name="adamw", rate=2e-3, schedule="cosine", warmup=0.1),
        "augment": Augment(flip=True, rotate=30, zoom=0.1, colour=0.15),
        "epochs": 6,
        "min_steps": 150,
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

# What a network changes in its profile's schedule. `demo` also makes each network small.
_SWAPPABLE = ("efanet", "pranet", "acsnet", "dcrnet", "msnet", "ccbanet", "ldnet", "polyp_pvt")
_ON_RESNET: dict[str, Fields] = {name: {"options.backbone": RESNET} for name in _SWAPPABLE}
CHANGES: dict[str, dict[str, Fields]] = {
    "demo": {
        **{name: {"options.backbone": "resnet10t"} for name in _SWAPPABLE},
        **{name: {"options.width": 8} for name in ("unet", "unetpp", "sfa", "resunet")},
        "efanet": {"options.backbone": "resnet10t", "options.width": 16, "optimiser.boost": 5},
        "eunet": {"options.backbone": "resnet10t", "options.key_grid": 6},
        "msnet": {"options.backbone": "resnet10t", "loss.perceptual": 0},  # so nothing downloads
        "fcn8s": {"options.backbone": "vgg11_bn", "options.width": 64},
        "segnet": {"options.backbone": "vgg11"},
        "polyplab_best": {"options.backbone": "convnext_atto", "batch": 4, "epochs": 3},
        "polyplab_fast": {"batch": 4, "epochs": 3},
    },
    "quick": {
        **_ON_RESNET,
        "eunet": {  # it fits more slowly, so it gets more, smaller and easier views
            "options.key_grid": 10,
            "optimiser.boost": 3,
            "augment": {"zoom": 0.25, "colour": 0.2, "exchange": 0.15},
            "epochs": 18,
            "size": 160,
        },
        "polyplab_best": {"optimiser.rate": 2e-4, "optimiser.boost": 5, "options.sharpen": 3},
        "polyplab_fast": {
            "optimiser.rate": 6e-4,
            "optimiser.boost": 3,
            "augment.close_up": 0.2,
            "augment.blank": 0.03,
            "epochs": 24,
            "batch": 16,
            "size": 256,
        },
    },
    "long": {
        **_ON_RESNET,
        "eunet": {"epochs": 62, "size": 256, "progressive": ((160, 0.5), (192, 0.28))},
        "polyplab_best": {
            "options.sharpen": 3,
            "optimiser.rate": 1.5e-4,
            "optimiser.boost": 7,
            "optimiser.frozen": ("backbone.stem_0", "backbone.stem_1", "backbone.stages_0"),
            "epochs": 64,
            "size": 352,
            "progressive": ((224, 0.55), (288, 0.25)),
        },
        "polyplab_fast": {  # it is meant for video, where most frames show no polyp
            "options": {"presence": True, "sharpen": 3},
            "optimiser.rate": 8e-4,
            "optimiser.boost": 2,
            "augment": {"close_up": 0.15, "blank": 0.02, "paste": 0.3, "mosaic": 0.12},
            "augment.artefacts": 0.12,
            "epochs": 60,
            "batch": 16,
            "validation": 0.05,
            "size": 352,
            "progressive": ((224, 0.55), (288, 0.25)),
        },
    },
}

# For these networks `quick` is a tenth of `long`, which does better on validation frames.
# Their ablations use SCHEDULES["quick"] all the same, since it has a single input size.
TENTH_OF_LONG: dict[str, Fields] = {
    name: {"epochs": epochs, "min_steps": 300, "optimiser.warmup": 0.07, "validation": 0.05}
    for name, epochs in (("efanet", 8), ("eunet", 6))
}

# The common recipe, under which networks are compared: `quick`'s schedule with these changes.
COMMON: dict[str, Fields] = {
    "demo": {"validation": 0, "size": 64, "epochs": 2, "min_steps": 60},
    "quick": {"validation": 0, "batch": 16, "optimiser.boost": 3, "size": 224, "epochs": 12},
    "paper": {"validation": 0, "batch": 16, "optimiser.boost": 3, "size": 352, "epochs": 100},
}

# Fine-tuning a finished run on a few frames, under any profile
FINE_TUNING: Fields = {
    "optimiser": Optimiser(name="adamw", rate=1e-4, clip_norm=2, schedule="cosine", warmup=0.1),
    "augment": SCHEDULES["long"]["augment"],
    "epochs": 5,
    "min_steps": 200,
    "batch": 8,
}


def get_recipe(name: str | type, profile: str) -> Recipe:
    """A network's own recipe under a profile."""
    model = Recipe.model_validate({"model": name}).model
    if profile == "quick" and model in TENTH_OF_LONG:
        return _from_tables(model, "long").override(TENTH_OF_LONG[model])
    return _from_tables(model, profile)


def experiment_recipe(name: str | type, profile: str) -> Recipe:
    """The recipe that an experiment's rows for this network start from."""
    return _from_tables(Recipe.model_validate({"model": name}).model, experiment_profile(profile))


def _from_tables(model: str, profile: str) -> Recipe:
    if (model, profile) == ("polyplab_best", "paper"):  # no paper describes it, so `long` is final
        profile = "long"
    recipe = PAPER.get(model, PAPER["efanet"])
    if profile != "paper":  # `alarm` is left out: it needs a gate, which is chosen after training
        loss = recipe.loss.model_copy(update={"alarm": 0.0})
        recipe = Recipe(model=model, loss=loss, **SCHEDULES[profile])
    network = {"model": model, "pretrained": takes_pretrained(model) and profile != "demo"}
    return recipe.model_copy(update=network).override(CHANGES.get(profile, {}).get(model))


def common_recipe(name: str | type, profile: str) -> Recipe:
    """One loss, optimiser, augmentation, size and length for all, and one backbone if it fits."""
    profile = experiment_profile(profile)
    own = experiment_recipe(name, profile)
    options = dict(own.options) if profile == "demo" else {}
    if profile != "demo" and own.model in MODELS and not own.model.startswith("polyplab_"):
        backbone = default_options(own.model).get("backbone")
        if backbone:  # the decoders of FCN-8s and SegNet are built around VGG's own layers
            options["backbone"] = backbone if backbone.startswith("vgg") else RESNET
    schedule = SCHEDULES["demo" if profile == "demo" else "quick"]
    recipe = Recipe(model=own.model, options=options, pretrained=own.pretrained, **schedule)
    return recipe.override(COMMON[profile])


def experiment_profile(profile: str) -> str:
    """The profile whose recipes an experiment uses. Under `long` its many runs would take weeks."""
    return "quick" if profile == "long" else profile


def fine_tuning_recipe(trained: Recipe) -> Recipe:
    """A short, gentle recipe for the network, loss and input size of a finished run."""
    kept = {"model": trained.model, "options": trained.options, "loss": trained.loss}
    recipe = Recipe.model_validate(kept | FINE_TUNING | {"size": trained.input_size})
    # A network that was shown polyp-free views would forget them if it saw only polyps now.
    polyp_free = trained.augment.model_dump(include={"close_up", "blank", "paste"})
    return recipe.override({"augment": polyp_free})
