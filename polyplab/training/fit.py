"""Taking a recipe to a finished run folder, whatever happens on the way."""

import atexit
import errno
import io
import json
import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
import safetensors.torch
import torch
import torch.distributed as dist
from tqdm.auto import tqdm

from polyplab import hardware
from polyplab.data.cache import fingerprint
from polyplab.data.splits import Split, save_split
from polyplab.errors import PolyplabError
from polyplab.files import write_bytes, write_text
from polyplab.models.registry import source_digests
from polyplab.progress import waiting
from polyplab.training import runs
from polyplab.training.recipe import Recipe
from polyplab.training.runs import Run
from polyplab.training.trainer import Trainer

Watcher = Callable[[pd.DataFrame], None]  # is given the history after each epoch


def fit(
    recipe: Recipe,
    split: Split,
    out: Path,
    device: str | None = None,
    watch: Watcher | None = None,
    save_every: float = 60,
) -> Run:
    """Train into a folder under `out`, resume there, or return the run that has finished there.

    A checkpoint is saved every `save_every` seconds. The run's weights are the last step's.
    """
    data = fingerprint(split.train, split.val)
    folder = out / runs.run_name(recipe, data)
    if not (folder / runs.WEIGHTS).exists() or "RANK" in os.environ:
        chosen = hardware.pick_device(device)
        gpus = [chosen] if chosen.type == "cuda" else []
        earlier = {
            name: fit(first, split, out, device, None, save_every).model()
            for name, first in recipe.earlier().items()
        }
        with _explained(recipe, folder), _claim(folder, chosen), torch.random.fork_rng(gpus):
            if not (folder / runs.WEIGHTS).exists():  # we may have waited for another process
                with waiting("building the network"):
                    trainer = Trainer(recipe, split, chosen, folder, **earlier)
                    _resume(trainer, folder / runs.CHECKPOINT)
                if hardware.is_leader():
                    _describe(trainer, split, data, folder)
                    _lead(trainer, folder, watch, save_every)
                else:
                    for _ in trainer.steps():
                        pass
    return Run.open(folder)


@contextmanager
def _claim(folder: Path, device: torch.device) -> Iterator[None]:
    """Hold the folder, alone or as a torchrun group whose first process does all the writing."""
    hardware.tune(device)
    if "RANK" in os.environ and not dist.is_initialized():
        gpu = device if device.type == "cuda" else None
        dist.init_process_group("nccl" if gpu else "gloo", device_id=gpu)
        atexit.register(dist.destroy_process_group)
    barrier = dist.barrier if dist.is_initialized() else lambda: None
    with runs.locked(folder) if hardware.is_leader() else nullcontext():
        barrier()
        yield
        barrier()


@contextmanager
def _explained(recipe: Recipe, folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise PolyplabError(
            f"the disk under {folder} is full. Free some space and run the same command again: "
            "it resumes from the last checkpoint"
        ) from None
    except (MemoryError, RuntimeError) as error:
        words = ("out of memory", "can't allocate memory", "not enough memory")
        if not (isinstance(error, MemoryError) or any(w in str(error) for w in words)):
            raise
        raise PolyplabError(
            f"out of memory. Set accumulate={2 * recipe.accumulate} to pass each batch of "
            f"{recipe.batch} in more pieces, or free memory and run the same command again: "
            "it resumes from the last checkpoint"
        ) from None


def _resume(trainer: Trainer, checkpoint: Path) -> None:
    if checkpoint.exists():
        try:
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise PolyplabError(f"{checkpoint}: damaged; delete it to start afresh") from None
        trainer.load_state_dict(state)


def _describe(trainer: Trainer, split: Split, data: str, folder: Path) -> None:
    record = {
        "format": runs.FORMAT,
        "recipe": trainer.recipe.model_dump(mode="json"),
        "source": source_digests(trainer.recipe.model),
        "data": {
            "fingerprint": data,
            "train": len(split.train),
            "val": len(split.val),
            "synthetic": split.synthetic,
        },
        "software": runs.software(),
        "hardware": {
            "device": hardware.describe(trainer.device),
            "processes": trainer.world,
            "precision": str(trainer.dtype).removeprefix("torch."),
        },
    }
    write_text(folder / runs.RECORD, json.dumps(record, indent=2) + "\n")
    save_split(split, folder / runs.SPLIT)


def _lead(trainer: Trainer, folder: Path, watch: Watcher | None, save_every: float) -> None:
    saved = time.monotonic()
    with tqdm(desc=folder.name, total=trainer.total, initial=trainer.step, leave=False) as bar:
        for _ in trainer.steps():
            bar.update()
            if trainer.step % trainer.per_epoch == 0:
                history = pd.DataFrame(trainer.history)
                write_text(folder / runs.HISTORY, history.to_csv(index=False))
                shown = ("epoch", "loss", "val_dice")
                bar.set_postfix({k: v for k, v in trainer.history[-1].items() if k in shown})
                if watch:
                    watch(history)
            if time.monotonic() - saved >= save_every:
                buffer = io.BytesIO()  # torch's own file writer hides a full disk's errno
                torch.save(trainer.state_dict(), buffer)
                write_bytes(folder / runs.CHECKPOINT, buffer.getbuffer())
                saved = time.monotonic()
    state = trainer.model.state_dict()
    weights = {k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in state.items()}
    write_bytes(folder / runs.WEIGHTS, safetensors.torch.save(weights))
    (folder / runs.CHECKPOINT).unlink(missing_ok=True)
