"""The output folder of `predict`: which input gets which name, and the table of polyps."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from polyplab.csv_files import append_rows, as_csv
from polyplab.data.names import fold
from polyplab.errors import PolyplabError
from polyplab.files import atomic, check_apart, write_text
from polyplab.inference import findings

FORMAT = 1
INDEX = "inputs.json"
KINDS = ("masks", "maps", "overlays", "tables")
COLUMNS = ["name", "frame", "seconds", *findings.COLUMNS]


class Outputs:
    """`inputs.json` remembers each input's name, so only its own earlier results are replaced."""

    def __init__(self, folder: Path, root: Path, sources: Sequence[Path]) -> None:
        self.folder, index = folder, folder / INDEX
        self.names = predicted_names(folder)
        check_apart(folder, [root])
        for kind in (folder / kind for kind in KINDS):
            if root.resolve().is_relative_to(kind.resolve()):
                raise PolyplabError(f"the input lies in {kind}, which takes output; change --out")
        for path in [folder / "polyps.csv", *(folder / kind for kind in KINDS)]:
            if not index.exists() and (path.is_file() or any(path.glob("*"))):
                raise PolyplabError(f"{path} was not written by predict; choose another --out")
        taken = set(map(fold, self.names.values()))
        for source in sources:
            if str(source) not in self.names:
                relative = source.relative_to(root if root.is_dir() else root.parent)
                self.names[str(source)] = name = self._free_name(relative, taken)
                taken.add(fold(name))
        write_text(index, json.dumps({"format": FORMAT, "names": self.names}, indent=2) + "\n")

    def _free_name(self, relative: Path, taken: set[str]) -> str:
        """The stem; failing that the whole file name; failing that, with a number."""
        name, tries = relative.with_suffix("").as_posix(), 1
        while fold(name) in taken or any(path.exists() for path in self.paths(name)):
            name, tries = relative.as_posix() + (f"-{tries}" if tries > 1 else ""), tries + 1
        return name

    def paths(self, name: str) -> list[Path]:
        """Everything that an image or a video of this name may write."""
        files = [f"{kind}/{name}.png" for kind in ("masks", "maps", "overlays")]
        folders = [f"{kind}/{name}.frames" for kind in ("masks", "maps")]
        paths = [self.folder / path for path in (*files, *folders, f"overlays/{name}.mp4")]
        return [*paths, self.table(name)]

    def table(self, name: str) -> Path:
        return self.folder / "tables" / f"{name}.csv"

    def clear(self, name: str) -> None:
        for path in self.paths(name):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def append(self, name: str, rows: list[dict[str, Any]]) -> None:
        """Add rows to this input's own table."""
        append_rows(self.table(name), COLUMNS, (row | {"name": name} for row in rows))

    def join_tables(self) -> None:
        with atomic(self.folder / "polyps.csv") as draft, draft.open("wb") as joined:
            joined.write(as_csv(pd.DataFrame(columns=COLUMNS)).encode())
            for name in self.names.values():
                if (path := self.table(name)).exists():
                    with path.open("rb") as table:
                        table.readline()
                        shutil.copyfileobj(table, joined)


def predicted_names(folder: Path) -> dict[str, str]:
    """The name that `predict` gave each input file, or nothing if it did not write this folder."""
    if not (folder / INDEX).exists():
        return {}
    try:
        content = json.loads((folder / INDEX).read_bytes())
        names = content["names"]
        escapes = any(Path(n).anchor or ".." in Path(n).parts for n in names.values())
        if content["format"] == FORMAT and not escapes:
            return names
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise PolyplabError(f"{folder / INDEX} was not written by this polyplab; choose another folder")
