"""What tables call a run."""

from polyplab.models.registry import default_options, starts_at_random, title
from polyplab.training.profiles import common_recipe, get_recipe
from polyplab.training.recipe import Recipe, flatten

LONGEST = 3  # changes that a label spells out; the rest are counted


def run_label(recipe: Recipe, profile: str, frames: int = 1_000_000) -> str:
    """A run's network, profile and backbone, and whatever else is unusual about it.

    That is each option that departs from the paper's network, and each field that departs from
    the profile's recipe for this many training `frames`.
    """
    defaults = default_options(recipe.model)
    options = defaults | recipe.options
    backbone = str(options.pop("backbone", "")).partition(".")[0]
    facts = [profile, backbone, "random start" if starts_at_random(recipe.model) else ""]
    changes = [f"{k}={v}" for k, v in options.items() if k not in defaults or defaults[k] != v]

    fields = _fields(recipe.for_frames(frames))
    if isinstance(recipe.start, str):
        facts = [backbone, "fine-tuned"]
        changes = []
    elif fields == _fields(common_recipe(recipe.model, profile).for_frames(frames)):
        changes.append("common recipe")
    else:
        usual = _fields(get_recipe(recipe.model, profile).for_frames(frames))
        changes += [f"{name}={value}" for name, value in fields.items() if usual.get(name) != value]
    if recipe.folds:
        facts.append(f"{recipe.folds} folds")
    if len(changes) > LONGEST:
        changes[LONGEST - 1 :] = [f"{len(changes) - LONGEST + 1} more changes"]
    if recipe.seed:
        changes.append(f"seed={recipe.seed}")
    return f"{title(recipe.model)} ({', '.join(filter(None, facts + changes))})"


def _fields(recipe: Recipe) -> dict[str, object]:
    shown_apart = {"options", "compile", "seed", "folds", "fold"}
    return flatten(recipe.model_dump(mode="json", exclude=shown_apart))
