"""The recipes of our own two networks. docs/results.md says how they were chosen."""

from polyplab.data.augment import Augment
from polyplab.training.optimiser import Optimiser
from polyplab.training.recipe import Recipe

# The short runs that the trials of benchmarks/design.py vary
BEST = Recipe(
    model="polyplab_best",
    pretrained=True,
    optimiser=Optimiser(
        name="adamw",
        rate=2e-4,
        weight_decay=0.05,
        schedule="cosine",
        warmup=0.05,
        boost=5,
        transformer=0.25,
        layer_decay=0.85,
    ),
    augment=Augment(
        flip=True, rotate=180, zoom=0.4, shift=0.1, colour=0.3, close_up=0.12, blank=0.02
    ),
    epochs=10,
    size=288,
    validation=0.1,
)
FAST = BEST.override(
    "model=polyplab_fast epochs=20 batch=32 optimiser.rate=1e-3 optimiser.boost=2 "
    "optimiser.transformer=1 optimiser.layer_decay=1"
)

_PREDICTION = "options.offset=1 options.gate=4 options.sharpen=3"

_BEST_1 = BEST.override(
    "validation=0 options.transformer=none size=256 epochs=12 loss.alarm=0.2 "
    "augment.exchange=0.3 optimiser.transformer=1 optimiser.layer_decay=1"
)
# Larger views, and more weight on those without a polyp
_BEST_2 = _BEST_1.override({"start": _BEST_1}).override(
    "size=352 epochs=3 seed=1 average=0.5 optimiser.rate=6e-5 loss.alarm=0.4 augment.close_up=0.2"
)

_FAST_1 = FAST.override(
    "validation=0 size=352 epochs=130 average=0.25 "
    "augment.exchange=0.3 augment.close_up=0.28 augment.artefacts=0.1"
)
# Easier views, and mosaics of them, which show small polyps
_FAST_2 = _FAST_1.override({"start": _FAST_1}).override(
    "epochs=14 batch=16 average=0 optimiser.rate=2e-4 optimiser.boost=3 "
    "augment.mosaic=0.35 augment.zoom=0.25 augment.colour=0.2 augment.exchange=0.2 "
    "augment.artefacts=0 augment.close_up=0.22 options.offset=1 options.sharpen=3"
)
# Views without a polyp leave the IoU loss.
_FAST_3 = _FAST_1.override({"start": _FAST_2}).override(
    "epochs=40 batch=16 optimiser.rate=5e-4 loss.alarm=0.15 "
    "augment.close_up=0.18 augment.mosaic=0.15 augment.artefacts=0"
)

OWN_RECIPES = {
    "polyplab_best": _BEST_2.override(_PREDICTION),
    "polyplab_fast": _FAST_3.override(_PREDICTION),
}
