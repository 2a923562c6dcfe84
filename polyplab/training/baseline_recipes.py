"""Each baseline's own recipe, as near to its release as the one loop allows.

docs/baselines.md lists the departures. U-Net, U-Net++, FCN-8s and SegNet have no published recipe
for polyps, so like any network without one they get EFA-Net's.
"""

from typing import Any

from polyplab.data.augment import Augment
from polyplab.losses import Loss
from polyplab.training.optimiser import Optimiser
from polyplab.training.recipe import Recipe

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


_RECIPES = (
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
RECIPES = {recipe.model: recipe for recipe in _RECIPES}

# Under the short profiles: `quick` holds the backbone equal, and `demo` makes each network small.
_SWAPPABLE = ("pranet", "acsnet", "dcrnet", "msnet", "ccbanet", "ldnet", "polyp_pvt")
SHORT_CHANGES: dict[tuple[str, str], dict[str, Any]] = {
    **{("quick", name): {"options.backbone": "resnet34.tv_in1k"} for name in _SWAPPABLE},
    **{("demo", name): {"options.backbone": "resnet10t"} for name in _SWAPPABLE},
    **{("demo", name): {"options.width": 8} for name in ("unet", "unetpp", "sfa", "resunet")},
    ("demo", "msnet"): {"options.backbone": "resnet10t", "loss.perceptual": 0},  # no download
    ("demo", "fcn8s"): {"options.backbone": "vgg11_bn", "options.width": 64},
    ("demo", "segnet"): {"options.backbone": "vgg11"},
}
