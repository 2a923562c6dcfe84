"""Each baseline's own recipe, as its paper or release gives it."""

from polyplab.training.recipe import Recipe

RECIPES: dict[str, Recipe] = {}
