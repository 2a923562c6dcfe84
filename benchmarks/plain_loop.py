"""Training as this field's releases write it: the baseline of `training.py`.

The network, batch and optimiser are the recipe's. But it runs in fp32, decodes and augments each
sample with Pillow, recomputes the loss weight for each output, and stores attention matrices.
"""

import random
from collections.abc import Callable

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import normalize, to_tensor

from polyplab import losses
from polyplab.data.pairs import Sample
from polyplab.models import blocks, create_model, eunet
from polyplab.models.output import MEAN, STD, Output, as_output
from polyplab.training.recipe import Recipe


class Files(Dataset):
    def __init__(self, samples: list[Sample], recipe: Recipe) -> None:
        self.samples, self.size, self.augment = samples, recipe.size, recipe.augment

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        sample, size, augment = self.samples[index], self.size, self.augment
        canvas = augment.canvas.get(sample.dataset) or augment.canvas.get("*", (size, size))
        side = size * random.uniform(1 - augment.crop, 1)
        side *= random.uniform(1 - augment.zoom, 1 + augment.zoom)
        top, left = (random.uniform(0, length - side) for length in canvas)
        angle = random.uniform(-augment.rotate, augment.rotate)
        flips = [Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM]
        flips = [flip for flip in flips if augment.flip and random.random() < 0.5]
        views = []
        for path, mode in ((sample.image, "RGB"), (sample.mask, "L")):
            view = Image.open(path).convert(mode).resize(canvas[::-1], Image.Resampling.BILINEAR)
            for flip in flips:
                view = view.transpose(flip)
            view = view.rotate(angle, Image.Resampling.BILINEAR)
            view = view.crop((left, top, left + side, top + side))
            views.append(to_tensor(view.resize((size, size), Image.Resampling.BILINEAR)))
        return normalize(views[0], MEAN, STD), (views[1] > 0.5).float()


def stored_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    weights = torch.softmax(query.flatten(2).mT @ key.flatten(2), dim=-1)
    return (weights @ value.flatten(2).mT).mT.reshape(query.shape)


def enlarging_agcm(self: eunet.AGCM, x: Tensor, context: Tensor) -> Tensor:
    return blocks.NonLocal.forward(self, x, F.interpolate(context, x.shape[-2:]))


def plain_loss(recipe: Recipe, output: Output, masks: Tensor) -> Tensor:
    total = torch.zeros((), device=masks.device)
    for logits in (output.logits, *output.sides):
        if recipe.loss.sides == "shrink":
            target = F.adaptive_avg_pool2d(masks, logits.shape[-2:])
        else:
            logits, target = blocks.resize(logits, masks), masks
        weight = 1 + 5 * (F.avg_pool2d(target, 31, stride=1, padding=15) - target).abs()
        for term in recipe.loss.terms:
            arguments = (logits, target, weight)[: 3 if term in losses.WEIGHTED else 2]
            total = total + getattr(losses, term)(*arguments)
    if output.edge is not None:
        edge = losses.bce(blocks.resize(output.edge, masks), losses.edge_target(masks))
        total = total + recipe.loss.edge_weight * edge
    return total


def train(
    recipe: Recipe,
    samples: list[Sample],
    device: torch.device,
    after_epoch: Callable = lambda: None,
) -> nn.Module:
    """Patches the networks' attention, so run it in a process of its own."""
    blocks.attend, eunet.AGCM.forward = stored_attention, enlarging_agcm
    random.seed(recipe.seed)
    torch.manual_seed(recipe.seed)
    model = create_model(recipe.model, recipe.pretrained, **recipe.options).to(device)
    o = recipe.optimiser
    if o.name == "sgd":
        optimiser = torch.optim.SGD(model.parameters(), o.rate, o.momentum, 0, o.weight_decay)
    else:
        optimiser = torch.optim.Adam(model.parameters(), o.rate)
    gpu = device.type == "cuda"
    loader = DataLoader(
        Files(samples, recipe),
        recipe.batch,
        shuffle=True,
        num_workers=4 * gpu,
        pin_memory=gpu,
        persistent_workers=gpu,
    )
    for epoch in range(recipe.epochs):
        for step, batch in enumerate(loader, epoch * len(loader)):
            optimiser.param_groups[0]["lr"] = o.rate_at(step, recipe.epochs * len(loader))
            for size in recipe.scales or (recipe.size,):
                images, masks = (F.interpolate(x.to(device), size, mode="bilinear") for x in batch)
                optimiser.zero_grad()
                loss = plain_loss(recipe, as_output(model(images), images), masks)
                loss.backward()
                optimiser.step()
                loss.item()  # for the log line
        after_epoch()
    return model
