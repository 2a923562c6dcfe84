"""Running the notebooks in order, through papermill."""

import html
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nbformat
import papermill
import zmq
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines
from traitlets.config import Config

from polyplab.errors import PolyplabError
from polyplab.files import home
from polyplab.progress import waiting
from polyplab.workspace import locate

FIRST = "01_data_preparation.ipynb"


def shipped_notebooks() -> Path:
    """They lie inside an installed package, and beside it in a checkout."""
    package = Path(__file__).parent
    return next(p for p in (package / "notebooks", package.parent / "notebooks") if p.is_dir())


def chapters(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9][0-9]_*.ipynb"))


def copy_notebooks(target: Path) -> None:
    """Copy the notebooks out for editing, unless that would replace any."""
    sources = chapters(shipped_notebooks())
    for source in sources:
        if (target / source.name).exists():
            raise PolyplabError(f"{target / source.name} exists already; nothing was copied")
    target.mkdir(parents=True, exist_ok=True)
    for source in sources:
        shutil.copyfile(source, target / source.name)


def reproduce(
    profile: str = "demo", data: Path | None = None, out: Path | None = None, **parameters: Any
) -> Path:
    """Run `notebooks/` in the working folder, or else the shipped ones, into `out/notebooks`.

    Each notebook gets those of `parameters` that it declares. Stops at the first failure.
    """
    root, out = locate(profile, data, out)
    own = home() / "notebooks"
    source, target = own if (own / FIRST).is_file() else shipped_notebooks(), out / "notebooks"
    if target.resolve() in (source.resolve(), own.resolve()):
        raise PolyplabError(
            f"--out {out} would overwrite the notebooks in {target}; choose another"
        )
    target.mkdir(parents=True, exist_ok=True)
    parameters |= {"profile": profile, "data": root and str(root), "out": str(out)}
    for notebook in chapters(source):
        declared = _declared(notebook)
        started = time.monotonic()
        try:
            with waiting(notebook.stem) as relabel:
                papermill.execute_notebook(
                    _literal(notebook),
                    _literal(target / notebook.name),
                    {key: value for key, value in parameters.items() if key in declared and value},
                    engine_name=__name__,
                    progress_bar=False,
                    relabel=relabel,
                )
        except papermill.PapermillExecutionError as error:
            code = error.source.strip().splitlines()[0]
            raise PolyplabError(
                f"{notebook.name} failed in cell In [{error.exec_count}] ({code}): "
                f"{error.ename}: {error.evalue}. The traceback is in {target / notebook.name}"
            ) from None
        except DeadKernelError:
            raise PolyplabError(
                f"the kernel of {notebook.name} died, most likely for lack of memory; see "
                f"{target / notebook.name}. Try --set accumulate=2"
            ) from None
        print(f"{notebook.name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    return out


def _declared(notebook: Path) -> set[str]:
    """The names that its `parameters` cell sets. papermill's own reader skips `x = "a=1"`."""
    cells = nbformat.read(notebook, 4).cells
    source = "\n".join(c.source for c in cells if "parameters" in c.metadata.get("tags", ()))
    return set(re.findall(r"^(\w+)\s*(?::.*)?=", source, re.MULTILINE))


class _Client(PapermillNotebookClient):
    """Says which cell runs, and how far the bars in it are. They are widgets, which none sees."""

    relabel: Callable[[str], None]
    task = ""

    def execute_cell(self, cell: Any, index: int) -> Any:
        name = Path(self.nb_man.output_path).stem
        self.place = f"{name}, cell {index + 1} of {len(self.nb.cells)}"
        self.relabel(self.place)
        return super().execute_cell(cell, index)

    def handle_comm_msg(self, outs: Any, msg: dict[str, Any], cell_index: int) -> None:
        super().handle_comm_msg(outs, msg, cell_index)
        value = msg["content"]["data"].get("state", {}).get("value")
        text = " ".join(html.unescape(value).split()) if isinstance(value, str) else ""
        if left := re.fullmatch(r"(.*): \d+%", text):
            self.task = left[1]
        elif right := re.match(r"(\d+/\d+) \[[\d:]+<([\d:?]+)", text):
            self.relabel(f"{self.place}: {self.task} {right[1]}, {right[2]} left")


class _Engine(Engine):
    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> None:
        client = _Client(nb_man, kernel_name=kernel_name, config=_encrypted())
        client.relabel = options["relabel"]
        client.execute()


papermill_engines.register(__name__, _Engine)


def _literal(path: Path) -> str:
    """papermill takes a path for a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _encrypted() -> Config:
    """Encrypt the kernel's traffic where Jupyter can; else each new kernel prints a warning."""
    able = hasattr(KernelManager, "transport_encryption") and zmq.has("curve")
    return Config(KernelManager={"transport_encryption": "auto"} if able else {})
