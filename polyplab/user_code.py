"""A user's own network or loss, named as `module:name`: importing it, and noticing edits to it.

A run's name includes the source behind such a name, so edited code never gets an old run's scores.
"""

import ast
import dis
import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from torch import nn

from polyplab.errors import PolyplabError
from polyplab.files import home

NAME = re.compile(r"(\w+\.)*\w+(?<!\.py):\w+")
_STARTED = time.time()
_RELOADED: dict[str, float] = {}  # for each reloaded module, the newest edit that it has seen


def name_of(definition: Any) -> str:
    """The `module:name` of a class or function, which is what a run folder can record of it."""
    name = f"{definition.__module__}:{definition.__qualname__}"
    if not NAME.fullmatch(name):
        raise PolyplabError(f"{name}: define it with a name, at the top level of a file or cell")
    return name


def imported(name: str) -> Any:
    """`module:name` as it was last loaded. A run in progress is not touched by later edits."""
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def load(name: str) -> Any:
    """Import `module:name` as its files are now, even in a kernel that has imported it before."""
    sys.path += [p for p in dict.fromkeys(map(str, (Path.cwd(), home()))) if p not in sys.path]
    try:
        _reload_if_edited(name.partition(":")[0])
        return imported(name)
    except (ImportError, AttributeError) as error:
        raise PolyplabError(
            f"cannot import {name!r} ({error}); "
            "its module must be installed or in the working folder"
        ) from error


def sources(name: str) -> list[str]:
    """The text of the module that defines `name`, and of the user's modules that it imports."""
    definition = load(name)
    if definition.__module__ == "__main__":
        return _notebook_sources(definition)
    return _module_sources(definition.__module__) or [
        inspect.getsource(sys.modules[definition.__module__])  # it is an installed library
    ]


def digests(texts: list[str]) -> list[str]:
    """A digest for each definition in these sources. Comments and layout do not count."""
    found = []
    for text in texts:
        # A method keeps its indentation, which only a block around it makes legal.
        nodes = ast.parse(f"if 1:\n{text}" if re.match(r"[ \t]+[@\w]", text) else text).body
        latest = {getattr(node, "name", id(node)): ast.unparse(node) for node in nodes}
        found += [hashlib.sha256(code.encode()).hexdigest()[:12] for code in latest.values()]
    return found


def _module_sources(module: str) -> list[str]:
    files = reversed(_own_files(module, set()).values())
    return [importlib.util.decode_source(file.read_bytes()) for file in files]


def _notebook_sources(definition: Any) -> list[str]:
    """A script or notebook holds much else, so only what `definition` can reach counts."""
    namespace = vars(sys.modules["__main__"])
    roots = [definition]
    if isinstance(definition, type):  # any of the notebook's networks may be a part of this one
        classes = (item for _, item in sorted(namespace.items()) if isinstance(item, type))
        roots = [c for c in classes if issubclass(c, nn.Module) and c.__module__ == "__main__"]
    functions = [function for root in roots for function in _functions(root)]
    texts = []
    for function in functions:  # the list grows as helpers are found
        for key in _global_names(function.__code__):
            item = namespace.get(key)
            origin = item.__name__ if inspect.ismodule(item) else getattr(item, "__module__", None)
            if isinstance(item, int | float | str | tuple | list | dict):
                texts.append(f"{key} = {repr(item)!r}")
            elif origin == "__main__":
                functions += [helper for helper in _functions(item) if helper not in functions]
            elif origin and _own_file(origin):
                _check_import_is_current(key, item, origin)
                texts += _module_sources(origin)
    try:
        return [*map(inspect.getsource, functions), *dict.fromkeys(texts)]
    except OSError:
        raise PolyplabError(
            f"define {definition.__name__} in a file or a notebook, not at a prompt"
        ) from None


def _functions(item: Any) -> list[FunctionType]:
    """A function itself, or the methods of a class."""
    members = vars(item).values() if isinstance(item, type) else [item]
    return [member for member in members if inspect.isfunction(member)]


def _global_names(code: CodeType) -> list[str]:
    used = [op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"]
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return used + [name for inner in nested for name in _global_names(inner)]


def _check_import_is_current(key: str, item: Any, module: str) -> None:
    """After `from module import item`, reloading the module does not reach the notebook's copy."""
    _reload_if_edited(module)
    is_definition = inspect.isclass(item) or inspect.isfunction(item)
    if is_definition and getattr(sys.modules[module], item.__name__, item) is not item:
        raise PolyplabError(f"{module} was edited; run the cell that imports {key} again")


def _reload_if_edited(module: str) -> None:
    files = _own_files(module, set())
    edited = max((file.stat().st_mtime for file in files.values()), default=0)
    if edited > _RELOADED.get(module, _STARTED):
        _RELOADED[module] = edited
        for name, file in files.items():
            if name in sys.modules:
                # Python trusts its compiled copy if the file kept its size and its second.
                Path(importlib.util.cache_from_source(str(file))).unlink(missing_ok=True)
                importlib.reload(sys.modules[name])


def _own_files(module: str, seen: set[str]) -> dict[str, Path]:
    """The files of a user's module and of those that it imports, each after what it imports."""
    if module in seen or not (file := _own_file(module)):
        return {}
    seen.add(module)
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    files: dict[str, Path] = {}
    for imported in _imports(file.read_bytes(), package):
        files |= _own_files(imported, seen)
    return files | {module: file}


def _own_file(module: str) -> Path | None:
    """A module's source file, unless the module is Python's, polyplab's or an installed one."""
    top = module.partition(".")[0]
    if top in {"__main__", "polyplab", *sys.stdlib_module_names}:
        return None
    with suppress(ImportError, ValueError):  # `from a import b` need not name a module `a.b`
        for name in (top, module):  # finding a submodule would import a whole library
            spec = importlib.util.find_spec(name)
            file = Path(spec.origin) if spec and spec.origin else None
            if file and {"site-packages", "dist-packages"} & set(file.parts):
                return None
        return file if file and file.suffix == ".py" else None
    return None


@lru_cache(maxsize=1024)
def _imports(source: bytes, package: str) -> list[str]:
    """Every name in a file's import statements that could be a module."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names
