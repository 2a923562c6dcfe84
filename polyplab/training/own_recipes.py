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

_FIRST_STAGE = FAST.override(
    "validation=0 size=352 epochs=130 average=0.25 "
    "augment.exchange=0.3 augment.close_up=0.28 augment.artefacts=0.1"
)
OWN_RECIPES = {
    "polyplab_best": BEST.override(
        "validation=0 size=384 epochs=20 average=0.3 augment.exchange=0.4 "
        "optimiser.rate=1.2e-4 optimiser.boost=8 options.offset=1.5 options.sharpen=3"
    ),
    # Its second stage has easier views, and mosaics of them, which show small polyps.
    "polyplab_fast": _FIRST_STAGE.override({"start": _FIRST_STAGE}).override(
        "epochs=14 batch=16 average=0 optimiser.rate=2e-4 optimiser.boost=3 "
        "augment.mosaic=0.35 augment.zoom=0.25 augment.colour=0.2 augment.exchange=0.2 "
        "augment.artefacts=0 augment.close_up=0.22 options.offset=1 options.sharpen=3"
    ),
}
