"""The --device option."""

import torch

from attrveil.core.errors import InputError


def resolve_device(name: str | torch.device) -> torch.device:
    """'auto' is the GPU when there is one, and otherwise the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"Unknown device '{name}'. Use cpu, cuda, cuda:N or auto.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"PyTorch sees no GPU '{name}' on this machine. Use --device cpu.")
    return device
