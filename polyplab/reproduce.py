"""Running the notebooks in order, through papermill."""

import shutil
import sys
import time
from pathlib import Path
from typing import Any

import papermill
import zmq
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from polyplab.errors import PolyplabError
from polyplab.files import home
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
        declared = papermill.inspect_notebook(_literal(notebook))
        started = time.monotonic()
        try:
            papermill.execute_notebook(
                _literal(notebook),
                _literal(target / notebook.name),
                {name: value for name, value in parameters.items() if name in declared and value},
                progress_bar={"desc": notebook.stem, "leave": False, "disable": None},
                config=_encrypted(),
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


def _literal(path: Path) -> str:
    """papermill takes a path for a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _encrypted() -> Config:
    """Encrypt the kernel's traffic where Jupyter can; else each new kernel prints a warning."""
    able = hasattr(KernelManager, "transport_encryption") and zmq.has("curve")
    return Config(KernelManager={"transport_encryption": "auto"} if able else {})
