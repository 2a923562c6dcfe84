"""Run folders: what a training run leaves on disk. docs/training.md gives the format."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pandas as pd
import safetensors.torch
from filelock import FileLock, Timeout
from torch import nn

from polyplab import __version__, user_code
from polyplab.data.splits import Split, fingerprint
from polyplab.errors import PolyplabError
from polyplab.files import user_path
from polyplab.models.registry import create_model
from polyplab.training.recipe import FORMAT_1_OPTIONS, Recipe

FORMAT = 2
RECORD, WEIGHTS, HISTORY = "run.json", "weights.safetensors", "history.csv"
SPLIT, CHECKPOINT = "split.csv", "checkpoint.pt"


def run_name(recipe: Recipe, split: Split) -> str:
    """The folder's name. Any change to the recipe, the user's code or the frames gives another."""
    recipe, data = recipe.for_frames(len(split.train)), fingerprint(split.train, split.val)
    identity = json.dumps([recipe.identity(), "".join(recipe.sources()), data], sort_keys=True)
    network = re.sub(r"\W", "_", recipe.model.rpartition(":")[2])
    return f"{network}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def software() -> dict[str, str | None]:
    """Library versions, and polyplab's commit if it runs from a checkout."""
    checkout, commit = Path(__file__).parents[2], None
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--exclude=*"]
        commit = subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    libraries = {name: version(name) for name in ("torch", "timm", "numpy")}
    return {
        "polyplab": __version__,
        "commit": commit,
        "python": sys.version.split()[0],
        **libraries,
    }


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer in a run folder. The system frees the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        print(f"waiting for another process that works on {folder.name}", file=sys.stderr)
        held = lock.acquire()
    with held:
        for leftover in folder.glob(".partial-*"):  # of a process killed while saving
            shutil.rmtree(leftover)
        yield


def _spell_out_old_defaults(recipe: dict[str, Any]) -> None:
    """Bring a recipe of format 1 to format 2, in which one network has another default."""
    recipe["options"] = FORMAT_1_OPTIONS.get(recipe["model"], {}) | recipe.get("options", {})
    for earlier in filter(None, (recipe.get("start"), recipe.get("teacher"))):
        _spell_out_old_defaults(earlier)


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    recipe: Recipe
    record: dict[str, Any]  # all of run.json

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = user_path(folder)
        if not (folder / RECORD).is_file():
            raise PolyplabError(f"{folder}: not a run folder (it has no {RECORD})")
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if record["format"] > FORMAT:
                raise PolyplabError(
                    f"{folder}: run format {record['format']} is newer than this polyplab; upgrade"
                )
            if record["format"] == 1:
                _spell_out_old_defaults(record["recipe"])
            recipe = Recipe.model_validate(record["recipe"])
        except (ValueError, KeyError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise PolyplabError(f"{folder / RECORD}: cannot be read ({cause})") from None
        if not (folder / WEIGHTS).is_file():
            raise PolyplabError(f"{folder}: the run has not finished; train it again to resume")
        return cls(folder, recipe, record)

    def __repr__(self) -> str:
        return f"Run({self.folder.name})"

    @property
    def history(self) -> pd.DataFrame:
        """A row per epoch."""
        return pd.read_csv(self.folder / HISTORY)

    def model(self) -> nn.Module:
        """The trained network, on the CPU, in evaluation mode. Nothing is downloaded."""
        trained = set(self.record.get("source", ()))  # of a user's own network; additions are fine
        if trained and not trained <= set(user_code.digests(self.recipe.network_sources())):
            raise PolyplabError(
                f"the code of {self.recipe.model} has changed since {self.folder} was trained, so "
                "its weights may no longer suit it. Restore the code or train again; if the "
                f'network itself is unchanged, delete "source" from {RECORD}'
            )
        model = create_model(self.recipe.model, False, **self.recipe.options)
        try:
            model.load_state_dict(safetensors.torch.load_file(self.folder / WEIGHTS))
        except (safetensors.SafetensorError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise PolyplabError(f"{self.folder / WEIGHTS}: cannot be loaded ({cause})") from None
        return model.eval()
