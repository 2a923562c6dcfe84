"""Choosing the device and the precision, and setting them up for training."""

import ctypes
import os
import platform
from types import MethodType

import torch
from torch import Tensor, nn

from polyplab.errors import PolyplabError


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA (under torchrun, this process's own GPU), MPS or the CPU."""
    if name is None:
        mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if mps else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise PolyplabError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from None


def fast_dtype(device: torch.device) -> torch.dtype:
    """A 16-bit type where the hardware computes in it; emulated, it is slower than fp32."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return torch.float32


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to a device, without waiting for the copy if that device is CUDA.

    MPS may read a temporary tensor after it was freed (PyTorch issues 139550 and 189690).
    """
    return tensor.to(device, non_blocking=device.type == "cuda")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, " + ("MPS" if device.type == "mps" else f"{torch.get_num_threads()} threads")


def tune(device: torch.device) -> None:
    """Prepare the process for many steps of the same few shapes."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        # With cuDNN's attention, Enhanced U-Net's weights became NaN in bf16 on an H200.
        torch.backends.cuda.enable_cudnn_sdp(False)
    elif device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        # By default every large tensor is handed back to the system and faulted in again.
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 2**30)


def place(model: nn.Module, device: torch.device, size: int) -> torch.memory_format:
    """Move a network to a device, and return its memory layout.

    Channels-last is the faster one, but a network that calls `view` may not run in it.
    """
    layout = torch.channels_last
    try:
        with torch.no_grad():
            model.to(device, memory_format=layout).eval()  # type: ignore[call-overload]
            model(torch.zeros(2, 3, size, size, device=device).contiguous(memory_format=layout))
    except RuntimeError as error:
        if "view size is not compatible" not in str(error):
            raise
        layout = torch.contiguous_format
        model.to(memory_format=layout)
    return layout


def is_leader() -> bool:
    """Whether this process writes: the only one, or the first of a torchrun group."""
    return os.environ.get("RANK", "0") == "0"


def guard_wide_kernels(model: nn.Module) -> None:
    """Keep convolutions wider than 3x3 in fp32 where a CPU's bf16 gradient fails them.

    That of a depthwise one is slow. And where a kernel's outer rows meet nothing but padding,
    oneDNN leaves their gradient as whatever the memory held.
    """

    def forward(conv: nn.Conv2d, x: Tensor) -> Tensor:
        sides = zip(x.shape[-2:], conv.kernel_size, strict=True)
        if conv.groups == 1 and all(side > kernel // 2 for side, kernel in sides):
            return type(conv).forward(conv, x)
        with torch.autocast("cpu", enabled=False):
            return type(conv).forward(conv, x.float()).to(x.dtype)

    for conv in model.modules():
        if isinstance(conv, nn.Conv2d) and max(conv.kernel_size) > 3:
            conv.forward = MethodType(forward, conv)  # type: ignore[method-assign]
