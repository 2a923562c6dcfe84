"""A forward and backward pass recorded once as a CUDA graph, and replayed.

A step is over a thousand small kernels, which a GPU runs faster than Python launches them.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

LossFunction = Callable[[Tensor, Tensor], Tensor]


class Recording(NamedTuple):
    """A graph, and the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    images: Tensor
    masks: Tensor
    loss: Tensor
    gradients: list[Tensor | None]


class Replay:
    """For networks whose work depends only on the input's shape."""

    def __init__(self, model: nn.Module) -> None:
        self.parameters = list(model.parameters())
        self.stream, self.memory = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.rehearsed: set[torch.Size] = set()
        self.recordings: dict[torch.Size, Recording] = {}

    def backward(self, loss_of: LossFunction, images: Tensor, masks: Tensor) -> Tensor:
        """Return the loss and set the gradients, which must be None. Both last to the next call."""
        if images.shape not in self.rehearsed:  # libraries choose their kernels on a first pass
            self.rehearsed.add(images.shape)
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                (loss := loss_of(images, masks)).backward()
            torch.cuda.current_stream().wait_stream(self.stream)
            return loss.detach()
        if images.shape not in self.recordings:
            self.recordings[images.shape] = self._record(loss_of, images.clone(), masks.clone())
        recording = self.recordings[images.shape]
        recording.images.copy_(images)
        recording.masks.copy_(masks)
        recording.graph.replay()
        for parameter, gradient in zip(self.parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return recording.loss

    def _record(self, loss_of: LossFunction, images: Tensor, masks: Tensor) -> Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.memory, self.stream):
            (loss := loss_of(images, masks)).backward()
        return Recording(graph, images, masks, loss.detach(), [p.grad for p in self.parameters])
