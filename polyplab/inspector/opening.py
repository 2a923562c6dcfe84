"""From what a user names to a session: which frames, which masks and which methods."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from polyplab.data.names import abridged
from polyplab.data.splits import is_phantom
from polyplab.errors import PolyplabError
from polyplab.files import home
from polyplab.inference.outputs import predicted_names
from polyplab.inference.predictor import SHIPPED
from polyplab.inspector.frames import Frames, split_tree
from polyplab.inspector.listing import Files, Tree, flat, walk
from polyplab.inspector.methods import Maps, Method, Network
from polyplab.inspector.session import Session
from polyplab.results.methods import methods_in, name_of, spelled_out

if TYPE_CHECKING:
    from polyplab.study import Study
    from polyplab.training.runs import Run

Location = str | Path
Source: TypeAlias = "Location | Study"
Given: TypeAlias = "Location | Run"
Methods: TypeAlias = "Given | Iterable[Given] | Mapping[str, Given]"

DEFAULT = "polyplab_fast"


def open_session(
    source: Source,
    masks: Location | None = None,
    methods: Methods = (),
    out: Location | None = None,
    device: str | None = None,
) -> Session:
    """What `inspect` shows, without a widget."""
    if isinstance(source, str | Path):
        session = _of_folder(_existing(source), _existing(masks) if masks else None)
    elif not hasattr(source, "networks"):
        raise PolyplabError(
            f"inspect opens a folder, a file or a Study, not {type(source).__name__}"
        )
    elif masks:
        raise PolyplabError("a Study brings its own masks; pass other maps as methods=")
    else:
        session = _of_study(source)
    for name, given in _named(methods) or ([] if session.methods else [(None, DEFAULT)]):
        for usual, method in _methods(given, session, device).items():
            if session.methods.setdefault(name or usual, method) is not method:
                raise PolyplabError(
                    f"two methods are called {name or usual}; name them: methods={{'name': ...}}"
                )
    session.out = Path(out).expanduser().absolute() if out else session.out
    return session


def _existing(location: Location) -> Path:
    path = Path(location).expanduser()
    if not path.exists():
        raise PolyplabError(f"{location}: no such file or folder")
    return path.resolve()


def _of_study(study: "Study") -> Session:
    sets = {
        dataset: Frames({s.name: str(s.image) for s in part}, {s.name: str(s.mask) for s in part})
        for dataset, part in study.split().test.items()
    }
    runs = [study.train(network) for network in study.networks]
    session = Session(sets, study.out / "figures", study.synthetic)
    for run in runs:
        name = study.label(run)
        session.methods[name] = Method(
            Maps(study.maps(run), sets), Network(run.folder, study.device)
        )
    session.remember(study.evaluate(*runs).scores)
    return session


def _of_folder(source: Path, masks: Path | None) -> Session:
    names = predicted_names(source)
    tree: Tree = {}
    if names:
        places: dict[str, Files] = {}
        for path, name in names.items():
            place, _, stem = name.rpartition("/")
            places.setdefault(place, {})[stem] = path
        tree = {tuple(place.split("/")) if place else (): files for place, files in places.items()}
    else:
        tree = walk(str(source)) if source.is_dir() else {(): {source.stem: str(source)}}
    if not (parts := split_tree(tree)):
        raise PolyplabError(f"{source}: no frames or videos in this folder")
    if masks and len(parts) > 1:
        raise PolyplabError(f"{source} holds {len(parts)} data sets; open one of them with masks=")

    def table(path: str) -> Path | None:
        return source / "tables" / f"{names[path]}.csv" if names else None

    sets = {
        "/".join(root) or source.name: Frames(files, _masks(masks, files) if masks else own, table)
        for root, (files, own) in sorted(parts.items(), key=lambda part: not part[1][1])
    }
    first = next(iter(sets.values()))
    if masks and not first.masks:
        raise PolyplabError(
            f"{masks}: no mask is named like any frame ({abridged(first.names, 3)})"
        )
    synthetic = is_phantom(Path(first.files[first.names[0]]))
    session = Session(sets, home() / "outputs" / "inspector", synthetic)
    if names:
        session.methods[source.name] = Method(Maps(source, sets, names))
    return session


def _masks(place: Path, frames: Files) -> Files:
    """The masks of a mask folder or of a data set's folder, or the one mask of one frame."""
    if place.is_file():
        return {next(iter(frames)) if len(frames) == 1 else place.stem: str(place)}
    tree = walk(str(place))
    return split_tree(tree).get((), ({}, {}))[1] or flat(tree)


def _named(methods: Methods) -> list[tuple[str | None, Given]]:
    if isinstance(methods, Mapping):
        return [(str(name), given) for name, given in methods.items()]
    several = isinstance(methods, Iterable) and not isinstance(methods, str)
    return [(None, given) for given in cast(list, methods if several else [methods])]


def _methods(given: Given, session: Session, device: str | None) -> dict[str, Method]:
    """The method that something names, or the methods of a `<method>/<data set>/` tree."""
    location = getattr(given, "folder", given)
    if not isinstance(location, str | Path):
        raise PolyplabError(f"a method is a folder, a file or a Run, not {type(given).__name__}")
    shipped = [path.name for path in SHIPPED.glob("*/")]
    if str(location) in shipped:
        return {str(location): Method(network=Network(location, device))}
    if not (path := Path(location).expanduser().absolute()).exists():
        raise PolyplabError(
            f"{location}: not a folder of maps, a run folder, an .onnx file or shipped weights "
            f"({', '.join(shipped)})"
        )
    if path.suffix.lower() == ".onnx" or (path / "run.json").is_file():
        return {spelled_out(path).name: Method(network=Network(path, device))}
    maps = Maps(path, session.sets, predicted_names(path))
    if maps.cover():
        return {name_of(path): Method(maps)}
    datasets = [name.rpartition("/")[2] for name in session.sets]
    inner = methods_in(path, datasets) if path.is_dir() else {}
    found = {name: Maps(folder, session.sets) for name, folder in inner.items()}
    if not any(maps.cover() for maps in found.values()):
        names = next(iter(session.sets.values())).names
        raise PolyplabError(f"{path}: no map is named like any frame ({abridged(names, 3)})")
    return {name: Method(maps) for name, maps in found.items()}
