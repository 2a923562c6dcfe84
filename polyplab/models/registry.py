"""Networks by name: the built-in ones, or a user's own class as `module:Class`."""

import inspect
from typing import Any

from pydantic import TypeAdapter, ValidationError
from torch import nn

from polyplab import user_code
from polyplab.errors import PolyplabError
from polyplab.models.baselines import BASELINES
from polyplab.models.best import BestNet
from polyplab.models.efanet import EFANet
from polyplab.models.eunet import EUNet
from polyplab.models.fast import FastNet

MODELS: dict[str, type[nn.Module]] = {
    "efanet": EFANet,
    "eunet": EUNet,
    **BASELINES,
    "polyplab_best": BestNet,
    "polyplab_fast": FastNet,
}


def list_models() -> list[str]:
    return list(MODELS)


def model_class(name: str) -> type[nn.Module]:
    if name in MODELS:
        return MODELS[name]
    if not user_code.NAME.fullmatch(name):
        raise PolyplabError(
            f"unknown network {name!r}; choose from {', '.join(MODELS)}, "
            "or name your own as module:Class, such as my_net:MyNet for a class in my_net.py"
        )
    found = user_code.load(name)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise PolyplabError(f"{name!r} is not a subclass of torch.nn.Module")
    return found


def default_options(name: str) -> dict[str, Any]:
    """The constructor arguments of a network that have defaults."""
    parameters = inspect.signature(model_class(name)).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def checked_options(name: str, options: dict[str, Any], complete: bool = False) -> dict[str, Any]:
    """Constructor arguments in their annotated types, so that the text "false" is not true."""
    signature = inspect.signature(model_class(name))
    try:
        (signature.bind if complete else signature.bind_partial)(**options)
    except TypeError as error:
        valid = ", ".join(signature.parameters) or "none"
        raise PolyplabError(f"{name}: {error}; its options are: {valid}") from None
    checked = dict(options)
    for key in options if name in MODELS else ():
        try:
            checked[key] = TypeAdapter(signature.parameters[key].annotation).validate_python(
                options[key]
            )
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise PolyplabError(f"{name}: option {key}={options[key]!r}: {reason}") from None
    return checked


def create_model(name: str, pretrained: bool = False, **options: Any) -> nn.Module:
    """Build a network. `pretrained` starts its backbone from ImageNet weights.

    `options` are the network's constructor arguments, such as `backbone` or `egm=False`.
    """
    if pretrained or takes_pretrained(name):
        options["pretrained"] = pretrained
    return model_class(name)(**checked_options(name, options, complete=True))


def takes_pretrained(name: str) -> bool:
    return "pretrained" in inspect.signature(model_class(name)).parameters


def starts_at_random(name: str) -> bool:
    """Whether it is one of our networks, and has no pretrained part. A user's may load its own."""
    return name in MODELS and not takes_pretrained(name)


def title(name: str) -> str:
    """What tables call a network, such as "EFA-Net". For a user's own it is the class's name."""
    network = model_class(name)
    return getattr(network, "title", network.__name__)
