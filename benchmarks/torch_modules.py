"""The PyTorch side of the cases. Only the processes that need PyTorch import this."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from case import CodeCase


class Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any], namespace: ModuleType) -> None:
        super().__init__()
        self.function = partial(function, namespace)

    def forward(self, *args: torch.Tensor) -> Any:
        return self.function(*args)


class Pretrained(torch.nn.Module):
    def __init__(self, repository: str, head: str, options: dict[str, object]) -> None:
        super().__init__()
        import transformers

        self.model = getattr(transformers, head).from_pretrained(repository, dtype=torch.float32)
        self.options = options

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x, **self.options)[0]


def build_case_module(case: CodeCase) -> torch.nn.Module:
    torch.manual_seed(0)
    return case.module().eval().requires_grad_(False)
