"""Networks by name: the built-in ones, or a user's own class as `module:Class`."""

import ast
import hashlib
import importlib
import inspect
import re
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import TypeAdapter, ValidationError
from torch import nn

from polyplab.errors import PolyplabError
from polyplab.files import home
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
_STARTED = time.time()
_LOADED: dict[str, float] = {}  # when each module that we reloaded had last been edited


def list_models() -> list[str]:
    return list(MODELS)


def _current(name: str) -> ModuleType:
    """Import a module, and again if it was edited: else a kernel would train the old network."""
    module = importlib.import_module(name)
    if name != "__main__" and module.__file__:
        edited = Path(module.__file__).stat().st_mtime
        if edited > _LOADED.get(name, _STARTED):
            module = importlib.reload(module)
            _LOADED[name] = edited
    return module


def model_class(name: str) -> type[nn.Module]:
    if name in MODELS:
        return MODELS[name]
    module, colon, attribute = name.partition(":")
    if not (colon and all(map(str.isidentifier, module.split(".")))) or module.endswith(".py"):
        raise PolyplabError(
            f"unknown network {name!r}; choose from {', '.join(MODELS)}, "
            "or name your own as module:Class, such as my_net:MyNet for a class in my_net.py"
        )
    sys.path += [p for p in dict.fromkeys(map(str, (Path.cwd(), home()))) if p not in sys.path]
    try:
        found = getattr(_current(module), attribute)
    except (ImportError, AttributeError) as error:
        raise PolyplabError(
            f"cannot import the network {name!r} ({error}); "
            "its module must be installed or in the working folder"
        ) from error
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


def user_source(name: str) -> str:
    """The code behind a user's own network, so that editing it starts a new run."""
    return "".join(_sources(name))


def source_digests(name: str) -> list[str]:
    """One for each definition behind a user's network. Comments and layout do not count."""
    digests = []
    for source in _sources(name):
        # A method keeps its indentation, which only a block around it makes legal.
        nodes = ast.parse(f"if 1:\n{source}" if re.match(r"[ \t]+[@\w]", source) else source).body
        latest = {getattr(node, "name", id(node)): ast.unparse(node) for node in nodes}
        digests += [hashlib.sha256(text.encode()).hexdigest()[:12] for text in latest.values()]
    return digests


def _sources(name: str) -> list[str]:
    if name in MODELS:
        return []
    module = sys.modules[model_class(name).__module__]
    if module.__name__ != "__main__":
        return [inspect.getsource(module)]
    # A script or notebook holds much else, so only its networks' methods count.
    networks = [
        item
        for _, item in sorted(vars(module).items())
        if isinstance(item, type) and issubclass(item, nn.Module) and item.__module__ == "__main__"
    ]
    methods = [f for network in networks for f in vars(network).values() if inspect.isfunction(f)]
    try:
        return list(map(inspect.getsource, methods))
    except OSError:
        raise PolyplabError(f"define {name!r} in a file or a notebook, not at a prompt") from None
