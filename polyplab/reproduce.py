"""Running the notebooks in order, through papermill."""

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
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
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
    """The notebooks' folder: inside the package if installed, and beside it in a checkout."""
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
    source = own if (own / FIRST).is_file() else shipped_notebooks()
    target = out / "notebooks"
    if target.resolve() in (source.resolve(), own.resolve()):
        raise PolyplabError(
            f"--out {out} would overwrite the notebooks in {target}; choose another"
        )
    target.mkdir(parents=True, exist_ok=True)
    parameters |= {"profile": profile, "data": root and str(root), "out": str(out)}
    for notebook in chapters(source):
        declared = _parameter_names(notebook)
        started = time.monotonic()
        try:
            with waiting(notebook.stem) as relabel:
                papermill.execute_notebook(
                    _escaped(notebook),
                    _escaped(target / notebook.name),
                    {key: value for key, value in parameters.items() if key in declared and value},
                    engine_name=__name__,
                    kernel_name=NATIVE_KERNEL_NAME,
                    language="python",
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


def _parameter_names(notebook: Path) -> set[str]:
    """The names that its `parameters` cell sets. papermill's own reader skips `x = "a=1"`."""
    cells = nbformat.read(notebook, 4).cells
    source = "\n".join(c.source for c in cells if "parameters" in c.metadata.get("tags", ()))
    return set(re.findall(r"^(\w+)\s*(?::.*)?=", source, re.MULTILINE))


class _Client(PapermillNotebookClient):
    """Runs a notebook with this interpreter, and reports the current cell and its progress bar."""

    relabel: Callable[[str], None]

    def create_kernel_manager(self) -> KernelManager:
        manager = super().create_kernel_manager()
        # With no installed kernels to choose from, Jupyter starts one from `sys.executable`.
        manager.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
        return manager

    def execute_cell(self, cell: Any, index: int) -> Any:
        name = Path(self.nb_man.output_path).stem
        self.place = f"{name}, cell {index + 1} of {len(self.nb.cells)}"
        self.relabel(self.place)
        return super().execute_cell(cell, index)

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> Any:
        content = msg["content"]
        if content.get("metadata", {}).get("progress"):  # set by `progress_bar`
            self.relabel(f"{self.place}  {content['data'].get('text/plain', '')}")
        return super().process_message(msg, cell, cell_index)


class _Engine(Engine):
    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> None:
        client = _Client(nb_man, kernel_name=kernel_name, config=_encryption_config())
        client.relabel = options["relabel"]
        client.execute()


papermill_engines.register(__name__, _Engine)


def _escaped(path: Path) -> str:
    """Escape the braces in a path, since papermill treats it as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _encryption_config() -> Config:
    """Encrypt the kernel's traffic where Jupyter can; else each new kernel prints a warning."""
    supported = hasattr(KernelManager, "transport_encryption") and zmq.has("curve")
    return Config(KernelManager={"transport_encryption": "auto"} if supported else {})
