"""The one training loop."""

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from polyplab import hardware
from polyplab.data.cache import Cache
from polyplab.data.io import Masks
from polyplab.data.splits import Split
from polyplab.errors import PolyplabError
from polyplab.models.output import normalise
from polyplab.models.registry import MODELS, create_model
from polyplab.training.objective import Objective
from polyplab.training.recipe import Recipe
from polyplab.training.replay import Replay


class Trainer:
    """Trains one recipe, alone or as one process of a torchrun group.

    Every random draw is seeded from the recipe's seed and the step's number. The state
    therefore holds no generator, and on a CPU a resumed run repeats an unbroken one exactly.
    """

    def __init__(
        self,
        recipe: Recipe,
        split: Split,
        device: torch.device,
        scratch: Path | None = None,
        teacher: nn.Module | None = None,
        start: nn.Module | None = None,
    ) -> None:
        self.recipe, self.device = recipe, device
        self.dtype = hardware.fast_dtype(device) if recipe.precision == "auto" else torch.float32
        grouped = dist.is_initialized()
        self.rank, self.world = (dist.get_rank(), dist.get_world_size()) if grouped else (0, 1)

        self._seed("weights")
        self.model = create_model(recipe.model, recipe.pretrained, **recipe.options)
        if start is not None:
            try:
                self.model.load_state_dict(start.state_dict())
            except RuntimeError:
                raise PolyplabError(
                    "the recipe's start has other layers than its network; give both the same "
                    "model and options, or set start=none"
                ) from None
        self.layout = hardware.place(self.model, device, recipe.size)
        if device.type == "cpu" and self.dtype == torch.bfloat16:
            hardware.guard_wide_kernels(self.model)
        self.optimiser = recipe.optimiser.build(self.model)  # it freezes layers, so before DDP
        self.network: nn.Module = self.model
        if grouped:
            unused = recipe.loss.sides == "ignore" or recipe.model not in MODELS
            self.network = DistributedDataParallel(self.model, find_unused_parameters=unused)
        if teacher is not None:
            hardware.place(teacher, device, recipe.size)
        self.objective = Objective(recipe, self.network, teacher, self.dtype)
        self.full_batch_loss = self.objective.loss  # an epoch's last batch is not worth compiling
        if recipe.compile:
            torch.compiler.reset()  # it would give up on a sweep's ninth network
            self.full_batch_loss = torch.compile(self.objective.loss, dynamic=False)
        self.scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)
        # A user's network or loss may branch on its data, which a recording would not repeat.
        built_in = recipe.model in MODELS and not recipe.loss.own_terms
        plain = built_in and recipe.accumulate == 1 and not grouped
        replays = plain and device.type == "cuda" and not self.scaler.is_enabled()
        self.replay = Replay(self.model) if replays else None
        self.weights = [x for x in self.model.state_dict().values() if x.is_floating_point()]
        self.averages = [x.clone() for x in self.weights] if recipe.average else []

        self.datasets = [sample.dataset for sample in split.train]
        self.masks = Masks.of(split.train + split.val)
        source_size, input_size = recipe.augment.source_size(recipe.size), (recipe.input_size,) * 2
        self.frames = Cache(split.train, source_size, device, scratch, self.masks)
        self.held_out = Cache(split.val, input_size, device, scratch, self.masks)
        self.per_epoch = math.ceil(len(self.frames) / recipe.batch)
        self.total = recipe.for_frames(len(self.frames)).epochs * self.per_epoch

        self.step = 0  # batches done
        self.seconds = 0.0
        self.cpu_seconds = 0.0  # summed over threads; other work on the machine does not count
        self.loss_sum = torch.zeros((), device=device)  # this epoch's; read only when needed
        self.history: list[dict[str, float]] = []

    def steps(self) -> Iterator[None]:
        """Train to the end, pausing after each batch, where the state can be saved."""
        while self.step < self.total:
            epoch, done = divmod(self.step, self.per_epoch)
            self._seed("order", epoch)
            for indices in torch.randperm(len(self.frames)).split(self.recipe.batch)[done:]:
                with self._timed():
                    self._train_batch(indices)
                    self.step += 1
                    self._average()
                if self.step % self.per_epoch == 0:
                    self._end_epoch(epoch)
                yield

    @contextmanager
    def _timed(self) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self.seconds += time.perf_counter() - wall
        self.cpu_seconds += time.process_time() - cpu

    def _train_batch(self, indices: Tensor) -> None:
        recipe = self.recipe
        for group in self.optimiser.param_groups:
            group["lr"] = group["factor"] * recipe.optimiser.rate_at(self.step, self.total)
        if not self.model.training:
            self.network.train()
        loss_of = self.full_batch_loss if len(indices) == recipe.batch else self.objective.loss
        pieces = indices.tensor_split(self.world * recipe.accumulate)
        mine = range(self.rank * recipe.accumulate, (self.rank + 1) * recipe.accumulate)
        total = torch.zeros((), device=self.device)
        for size in recipe.scales or (recipe.size_at(self.step / self.total),):
            for number in mine:
                share = len(pieces[number]) / len(indices) * self.world  # processes are averaged
                # Every process must join the last backward pass, even with no image to add.
                if not share and not (self.world > 1 and number == mine[-1]):
                    continue
                self._seed("batch", self.step, number)  # the same views at every scale
                piece = pieces[number] if share else indices[:1]
                if len(piece) == 1 and len(indices) < recipe.batch:
                    piece = piece.repeat(2)  # batch norm may need two views of a leftover image
                images, masks = self._views(piece, size)
                if self.replay:
                    total += self.replay.backward(loss_of, images, masks)
                    continue
                waits = isinstance(self.network, DistributedDataParallel) and number != mine[-1]
                with self.network.no_sync() if waits else nullcontext():  # type: ignore[operator]
                    loss = share * loss_of(images, masks)
                    self.scaler.scale(loss).backward()
                total += loss.detach()
            self._clip_gradients()
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self.optimiser.zero_grad()
        if self.world > 1:
            dist.all_reduce(total)
        self.loss_sum += total / self.world

    def _clip_gradients(self) -> None:
        limits = self.recipe.optimiser
        if limits.clip or limits.clip_norm:
            self.scaler.unscale_(self.optimiser)
        if limits.clip:
            nn.utils.clip_grad_value_(self.model.parameters(), limits.clip)
        if limits.clip_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), limits.clip_norm)

    def _views(self, indices: Tensor, size: int) -> tuple[Tensor, Tensor]:
        datasets = [self.datasets[index] for index in indices.tolist()]
        progress = self.step / self.total
        augment, view_size = self.recipe.augment.at(progress), self.recipe.size_at(progress)
        images, masks = augment(self.frames[indices], view_size, datasets)
        if size != view_size:
            images, masks = (F.interpolate(x, size, mode="bilinear") for x in (images, masks))
        return self._as_input(images), masks

    def _as_input(self, images: Tensor) -> Tensor:
        return normalise(images).contiguous(memory_format=self.layout)

    def _average(self) -> None:
        """Keep the mean weights of the run's last steps, and end the run on them."""
        counted = self.step - int(self.total * (1 - self.recipe.average))
        if self.averages and counted > 0:
            torch._foreach_lerp_(self.averages, self.weights, 1 / counted)
            if self.step == self.total:
                torch._foreach_copy_(self.weights, self.averages)

    def _end_epoch(self, epoch: int) -> None:
        with self._timed():
            self.check_finite()
            updates = self.per_epoch * max(1, len(self.recipe.scales))
            row = {"epoch": epoch + 1, "loss": self.loss_sum.item() / updates}
            if len(self.held_out):
                row["val_dice"] = self._validate()
        row["rate"] = self.optimiser.param_groups[0]["lr"]
        row["seconds"], row["cpu_seconds"] = round(self.seconds, 1), round(self.cpu_seconds, 1)
        self.history.append(row)
        self.loss_sum.zero_()

    @torch.no_grad()
    def _validate(self) -> float:
        """Mean Dice at 0.5 and at the input size: a curve to watch, not a score to report."""
        self.model.eval()
        scores = []
        at_once = math.ceil(self.recipe.batch / self.world / self.recipe.accumulate)
        for indices in torch.arange(len(self.held_out)).split(at_once):
            batch = self.held_out[indices]
            output = self.objective.predict(self.model, self._as_input(batch[:, :3]))
            found, truth = output.logits > 0, batch[:, 3:] > 0.5
            both, total = (found & truth).sum((1, 2, 3)), (found.int() + truth).sum((1, 2, 3))
            scores.append(torch.where(total > 0, 2 * both / total, 1))
        return torch.cat(scores).mean().item()

    def _seed(self, *purpose: object) -> None:
        digest = hashlib.sha256(repr((self.recipe.seed, *purpose)).encode()).digest()
        torch.manual_seed(int.from_bytes(digest[:7]))

    def check_finite(self) -> None:
        """Waits for the device, so it is called before saving and not at every step."""
        values = [self.loss_sum, *self.model.state_dict().values()]
        if not torch.stack([value.isfinite().all() for value in values]).all():
            raise PolyplabError(
                f"the loss or the weights stopped being finite by step {self.step} of "
                f"{self.total}. Lower optimiser.rate, or set precision=fp32; any earlier "
                "checkpoint is kept"
            )

    def state_dict(self) -> dict[str, Any]:
        self.check_finite()
        parts = {"model": self.model, "optimiser": self.optimiser, "scaler": self.scaler}
        kept = ("step", "seconds", "cpu_seconds", "loss_sum", "history", "averages")
        progress = {key: getattr(self, key) for key in kept}
        return {key: part.state_dict() for key, part in parts.items()} | progress  # type: ignore

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:  # empty if the run began on hardware that needs no scaling
            self.scaler.load_state_dict(state["scaler"])
        self.step, self.seconds, self.history = state["step"], state["seconds"], state["history"]
        self.cpu_seconds = state.get("cpu_seconds", math.nan)  # older checkpoints did not count
        self.loss_sum.copy_(state["loss_sum"])
        for index, average in enumerate(self.averages):
            average.copy_(state["averages"][index])
