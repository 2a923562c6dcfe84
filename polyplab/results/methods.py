"""Other people's folders of maps, as they join a study."""

from collections.abc import Collection, Iterable
from pathlib import Path

from polyplab.data.catalog import canonical
from polyplab.data.pairs import subfolders
from polyplab.errors import PolyplabError


def same_set(one: str, other: str) -> bool:
    return (canonical(one) or one) == (canonical(other) or other)


def set_folders(method: Path, datasets: Collection[str]) -> dict[str, Path]:
    """A method's folder for each of these data sets that it has one for."""
    return {d: path for d in datasets for path in subfolders(method) if same_set(path.name, d)}


def find_methods(locations: Iterable[str | Path], datasets: Collection[str]) -> dict[str, Path]:
    """The methods in `<method>/<data set>/` trees, or in single methods' folders, by name."""
    methods: dict[str, Path] = {}
    for location in locations:
        folder = Path(location).expanduser().resolve()
        inner = [] if set_folders(folder, datasets) else subfolders(folder)
        for path in inner or [folder]:
            if not set_folders(path, datasets):
                raise PolyplabError(f"{path}: no folder of maps for any of {', '.join(datasets)}")
            if methods.setdefault(path.name, path) != path:
                raise PolyplabError(f"{path} and {methods[path.name]} share a name; rename one")
    return methods
