"""The device that PyTorch works on, for the annotator and the detectors, which may not import each other.

Only they import this module, so nothing else here needs torch.
"""

import os

import torch

from woodencube.geometry.errors import ModelError


def choose_device(name: str | None, *, mps: bool = True) -> torch.device:
    """The named device, or a GPU if there is one. Apple's counts only with ``mps``.

    Under torchrun each process gets its own GPU, and takes no memory on the others.
    """
    if not name:
        if torch.cuda.is_available():
            return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        name = "mps" if mps and torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"The device {name} cannot be used: {str(error).splitlines()[0]}") from error
