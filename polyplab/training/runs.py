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

from polyplab import __version__
from polyplab.errors import PolyplabError
from polyplab.models.registry import create_model, source_digests, user_source
from polyplab.training.recipe import Recipe

FORMAT = 1
RECORD, WEIGHTS, HISTORY = "run.json", "weights.safetensors", "history.csv"
SPLIT, CHECKPOINT = "split.csv", "checkpoint.pt"


def run_name(recipe: Recipe, data: str) -> str:
    """The folder for a recipe on data of this fingerprint. Any change to either gives another."""
    identity = json.dumps([recipe.identity(), user_source(recipe.model), data], sort_keys=True)
    network = re.sub(r"\W", "_", recipe.model.rpartition(":")[2])
    return f"{network}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def software() -> dict[str, str | None]:
    """Library versions, and polyplab's commit if it runs from a checkout."""
    checkout, commit = Path(__file__).parents[2], None
    if (checkout / ".git").exists():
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


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    recipe: Recipe
    record: dict[str, Any]  # all of run.json

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        if not (folder / RECORD).is_file():
            raise PolyplabError(f"{folder}: not a run folder (it has no {RECORD})")
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if record["format"] != FORMAT:
                raise PolyplabError(
                    f"{folder}: run format {record['format']} is newer than this polyplab; upgrade"
                )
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
        if trained and not trained <= set(source_digests(self.recipe.model)):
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
