"""Taking a recipe to a finished run folder, whatever happens on the way."""

import atexit
import errno
import io
import json
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
import safetensors.torch
import torch
import torch.distributed as dist

# This module's default arguments hold the process group that exists when it is first imported.
# Imported later, it would keep the group's threads running while Python shuts down.
import torch.distributed.nn

from polyplab import hardware, user_code
from polyplab.data.splits import Split, fingerprint, save_split
from polyplab.errors import PolyplabError
from polyplab.files import write_bytes, write_text
from polyplab.progress import progress_bar, waiting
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

    A checkpoint is saved every `save_every` seconds, and on an interrupt. The run's weights are
    the last step's.
    """
    folder = out / runs.run_name(recipe, split)
    # Under torchrun, which sets RANK, no process may return before it has joined its group.
    if (folder / runs.WEIGHTS).exists() and "RANK" not in os.environ:
        _say(folder, "reused the finished run")
        return Run.open(folder)

    chosen = hardware.pick_device(device)
    prerequisites = {
        role: Run.open(run) if isinstance(run, Path) else fit(run, split, out, device)
        for role, run in recipe.prerequisites().items()
    }
    gpus = [chosen] if chosen.type == "cuda" else []
    with _with_advice(recipe, folder), _holding(folder, chosen), torch.random.fork_rng(gpus):
        if (folder / runs.WEIGHTS).exists():  # another process finished it while this one waited
            _say(folder, "reused the finished run")
            return Run.open(folder)
        with waiting("building the network"):
            networks = {role: run.model() for role, run in prerequisites.items()}
            trainer = Trainer(recipe, split, chosen, folder, **networks)
            _resume(trainer, folder)
        if hardware.is_leader():
            for note in trainer.masks.notes:
                _say(folder, note)
            _describe(trainer, split, folder)
            _train_and_save(trainer, folder, watch, save_every)
        else:
            for _ in trainer.steps():
                pass
    return Run.open(folder)


def _say(folder: Path, news: str) -> None:
    if hardware.is_leader():
        print(f"{folder.name}: {news}", file=sys.stderr)


@contextmanager
def _holding(folder: Path, device: torch.device) -> Iterator[None]:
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
def _with_advice(recipe: Recipe, folder: Path) -> Iterator[None]:
    """Turn a full disk or a lack of memory into an error that says what to do."""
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


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first interrupt only sets the yielded flag, so that the step can finish and be saved.

    A second interrupt stops at once.
    """
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield interrupted
        return

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)


def _resume(trainer: Trainer, folder: Path) -> None:
    checkpoint = folder / runs.CHECKPOINT
    if checkpoint.exists():
        try:
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise PolyplabError(f"{checkpoint}: damaged; delete it to start afresh") from None
        trainer.load_state_dict(state)
        _say(folder, f"resumed at step {trainer.step} of {trainer.total}")


def _describe(trainer: Trainer, split: Split, folder: Path) -> None:
    record = {
        "format": runs.FORMAT,
        "recipe": trainer.recipe.model_dump(mode="json"),
        "source": user_code.digests(trainer.recipe.network_sources()),
        "data": {
            "fingerprint": fingerprint(split.train, split.val),
            "train": len(split.train),
            "val": len(split.val),
            "synthetic": split.synthetic,
            "notes": [*split.notes, *trainer.masks.notes],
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


def _train_and_save(
    trainer: Trainer, folder: Path, watch: Watcher | None, save_every: float
) -> None:
    saved = time.monotonic()
    bar = progress_bar(None, folder.name, trainer.total, initial=trainer.step, disable=False)
    with bar, _deferred_interrupt() as interrupted:
        for _ in trainer.steps():
            bar.update()
            if trainer.step % trainer.per_epoch == 0:
                history = pd.DataFrame(trainer.history)
                write_text(folder / runs.HISTORY, history.to_csv(index=False))
                shown = ("epoch", "loss", "val_dice")
                bar.set_postfix({k: v for k, v in trainer.history[-1].items() if k in shown})
                if watch:
                    watch(history)
            stopping = interrupted.is_set()
            if stopping or time.monotonic() - saved >= save_every:
                buffer = io.BytesIO()  # torch's own file writer hides a full disk's errno
                torch.save(trainer.state_dict(), buffer)
                write_bytes(folder / runs.CHECKPOINT, buffer.getbuffer())
                saved = time.monotonic()
            if stopping:
                bar.close()
                _say(folder, f"interrupted; saved at step {trainer.step} of {trainer.total}")
                raise KeyboardInterrupt
    state = trainer.model.state_dict()
    weights = {k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in state.items()}
    write_bytes(folder / runs.WEIGHTS, safetensors.torch.save(weights))
    (folder / runs.CHECKPOINT).unlink(missing_ok=True)
    _say(folder, f"finished after {trainer.total} steps")
