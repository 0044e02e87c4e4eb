"""Runs PyTorch programs: the `torch.compile` backend, and exported programs."""

import torch

from treadle.errors import UnsupportedError

TORCH_VERSION = "2.16"
"""The modules of this package import private API, which changes between minor versions."""

if not torch.__version__.startswith(f"{TORCH_VERSION}."):
    raise UnsupportedError(
        f"Treadle requires PyTorch {TORCH_VERSION}, but {torch.__version__} is installed; "
        f"run pip install 'torch=={TORCH_VERSION}.*'"
    )
