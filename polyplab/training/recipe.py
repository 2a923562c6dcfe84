"""A recipe: everything that decides what a training run learns, as typed data.

A run is identified by the fields that differ from the defaults here. A new field therefore
needs a default that changes nothing, and a default is never edited.
"""

import json
import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, Field, JsonValue, PositiveInt, ValidationError, field_validator
from pydantic_core import to_jsonable_python

from polyplab import user_code
from polyplab.data.augment import Augment
from polyplab.errors import PolyplabError
from polyplab.files import checksum, find_run
from polyplab.losses import Loss
from polyplab.models.registry import MODELS, checked_options, default_options
from polyplab.training.optimiser import Optimiser

Changes = Mapping[str, Any] | Sequence[str] | str | None
Scalar = str | int | float
Size = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
Share = Annotated[float, Field(gt=0, lt=1)]

# Options whose default has changed since run format 1, each with the default that it had there.
# A run's identity stays relative to these, so that old runs are found again and never mistaken.
FORMAT_1_OPTIONS = {"polyplab_best": {"transformer": "vit_small_patch14_dinov2.lvd142m"}}


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    model: str  # a name from list_models(), or your own network as a class or "module:Class"
    options: dict[str, JsonValue] = {}  # its constructor arguments
    pretrained: bool = False
    loss: Loss = Loss()
    optimiser: Optimiser = Optimiser()
    augment: Augment = Augment()
    epochs: PositiveInt = 1
    min_steps: int = Field(default=0, ge=0)  # on few frames, `epochs` is raised to reach this
    batch: PositiveInt = 16  # images per optimiser step, over all processes
    accumulate: PositiveInt = 1  # forward passes that each process splits its share into
    size: Size = 352
    # Progressive resizing: the run starts at these smaller sizes, each for a share of its steps.
    progressive: tuple[tuple[Size, Share], ...] = ()
    scales: tuple[Size, ...] = ()  # multi-scale: one optimiser step at each size, per batch
    test_size: Size | None = None  # default: size
    average: float = Field(default=0, ge=0, le=1)  # end on the mean weights of this last share
    # Each of these is a recipe, which is trained first on the same frames, or the name of shipped
    # weights, or the path of a run folder.
    start: "Recipe | str | None" = None  # fine-tuning: the weights that this run begins with
    teacher: "Recipe | str | None" = None  # distillation: a network that also sees every view
    teacher_maps: float = Field(default=0.5, ge=0, le=1)  # its map's share of the target
    teacher_features: float = Field(default=0, ge=0)  # the weight on matching its features
    split: str = "pranet"
    split_seed: int = 0
    folds: int = Field(default=0, ge=0)  # cross-validation: the number of folds,
    fold: int = Field(default=0, ge=0)  # and the one that this run is tested on, from 0
    validation: float = Field(default=0, ge=0, lt=1)  # share of the training videos set aside
    seed: int = 0
    precision: Literal["auto", "fp32"] = "auto"
    compile: bool = False  # torch.compile; like the device, it does not make a different run

    @field_validator("model", mode="before")
    @classmethod
    def _name_class(cls, model: Any) -> Any:
        return user_code.name_of(model) if isinstance(model, type) else model

    @field_validator("progressive")
    @classmethod
    def _leave_steps_for_size(cls, stages: Any) -> Any:
        if sum(share for _, share in stages) >= 1:
            raise ValueError("the shares must add up to less than 1, so the run ends at `size`")
        return stages

    def size_at(self, progress: float) -> int:
        """The side of the training views when this share of the run is done."""
        for size, share in self.progressive:
            if progress < share:
                return min(size, self.size)
            progress -= share
        return self.size

    @property
    def input_size(self) -> int:
        """The side to which frames are resized for prediction."""
        return self.test_size or self.size

    def for_frames(self, count: int) -> Self:
        """The recipe as it is run on this many training frames: `min_steps` becomes epochs."""
        needed = math.ceil(self.min_steps / math.ceil(count / self.batch))
        return self.model_copy(update={"epochs": max(self.epochs, needed), "min_steps": 0})

    def each_fold(self) -> list[Self]:
        """The recipe of every fold of a cross-validation, or else this recipe alone."""
        return [self.model_copy(update={"fold": fold}) for fold in range(self.folds)] or [self]

    def override(self, changes: Changes) -> Self:
        """A copy with fields changed, named as `epochs`, `optimiser.rate` or `options.egm`."""
        fields = self.model_dump()
        changes = parse_changes(changes)
        if "epochs" in changes:  # they are then kept, however few steps they make
            fields["min_steps"] = 0
        for path, value in changes.items():
            *groups, last = keys = path.split(".")
            node: Any = fields
            for depth, key in enumerate(keys):
                if not isinstance(node, dict):
                    raise PolyplabError(f"recipe field {'.'.join(keys[:depth])!r} has no parts")
                free = keys[:depth] in (["options"], ["augment", "canvas"])
                if key not in node and not free:
                    valid = ", ".join(".".join([*keys[:depth], name]) for name in node)
                    raise PolyplabError(f"unknown recipe field {path!r}; valid names: {valid}")
                if depth < len(groups):
                    node = node.get(key)
            if isinstance(node.get(last), tuple) and (callable(value) or isinstance(value, Scalar)):
                value = [value]
            node[last] = to_jsonable_python(value, fallback=_plain)
        try:
            recipe = self.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            raise PolyplabError(f"recipe field {name}={first['input']!r}: {first['msg']}") from None
        if "pretrained" in recipe.options:
            raise PolyplabError("pretrained is a recipe field of its own, not one of the options")
        return recipe.model_copy(update={"options": checked_options(recipe.model, recipe.options)})

    def identity(self) -> dict[str, Any]:
        """The fields and options that are not at their defaults."""
        defaults = default_options(self.model)
        unremarkable = defaults | FORMAT_1_OPTIONS.get(self.model, {})
        options = {
            name: value
            for name, value in (defaults | self.options).items()
            if name not in unremarkable or unremarkable[name] != value
        }
        fields = self.model_dump(mode="json", exclude={"compile"}, exclude_defaults=True)
        earlier = {
            name: run.identity() if isinstance(run, Recipe) else weights_digest(run)
            for name, run in self.prerequisites().items()
        }
        return fields | {"options": options} | earlier

    def prerequisites(self) -> dict[str, "Recipe | Path"]:
        """`start` and `teacher`: each a finished run's folder, or a recipe to train first.

        Such a recipe gets this one's split, so that it sees no frame that is set aside here.
        """
        split = self.model_dump(include={"split", "split_seed", "folds", "fold", "validation"})
        return {
            name: run.override(split) if isinstance(run, Recipe) else find_run(run)
            for name, run in (("start", self.start), ("teacher", self.teacher))
            if run
        }

    def network_sources(self) -> list[str]:
        """The code of the network, if it is a user's own."""
        return [] if self.model in MODELS else user_code.sources(self.model)

    def sources(self) -> list[str]:
        """All of the user's own code that a run of this recipe depends on."""
        terms = [text for term in self.loss.own_terms for text in user_code.sources(term)]
        recipes = [run for run in self.prerequisites().values() if isinstance(run, Recipe)]
        others = [text for run in recipes if run.model != self.model for text in run.sources()]
        return self.network_sources() + terms + others


def weights_digest(run: Path) -> str:
    """A finished run counts by its weights, wherever its folder has moved."""
    return checksum(run / "weights.safetensors")


def parse_changes(changes: Changes) -> dict[str, Any]:
    """Read a mapping, `name=value` items, or one string of such items. Values are YAML."""
    parsed = {}
    try:
        if isinstance(changes, str) and changes.lstrip().startswith("{"):  # from papermill -p
            changes = _value(changes)
        if changes is None or isinstance(changes, Mapping):
            return flatten(changes or {})
        for item in shlex.split(changes) if isinstance(changes, str) else changes:
            name, equals, text = item.partition("=")
            if not equals:
                raise PolyplabError(f"expected a change such as epochs=5, not {item!r}")
            parsed[name.strip()] = _value(text)
    except (ValueError, yaml.YAMLError) as error:
        raise PolyplabError(f"cannot read {changes!r}: {str(error).splitlines()[0]}") from None
    return flatten(parsed)


def _plain(value: Any) -> Any:
    """What a run folder can record of a class, a function or NumPy's numbers."""
    if hasattr(value, "__qualname__"):
        return user_code.name_of(value)
    if not hasattr(value, "tolist"):
        raise PolyplabError(f"a recipe holds numbers, text, lists and dictionaries, not {value!r}")
    return value.tolist()


def _value(text: str) -> Any:
    """YAML, but for Python's None, and for numbers such as 1e-3, which YAML takes as text."""
    try:
        return json.loads(text)
    except ValueError:
        return None if text.lower() == "none" else yaml.safe_load(text)


def flatten(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"optimiser": {"rate": 1}} to {"optimiser.rate": 1}."""
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        if isinstance(value, Mapping) and value and not f"{prefix}{key}".startswith("options."):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
