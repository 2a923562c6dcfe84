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
