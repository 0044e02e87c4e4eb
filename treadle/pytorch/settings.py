"""The options of a PyTorch compilation: `freeze`, `strict` and the general `Options`."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import torch
from torch._ops import OpOverload

from treadle.errors import OptionError
from treadle.options import Options


@dataclass(frozen=True)
class Settings:
    options: Options
    freeze: bool = False
    """Pack a snapshot of the parameters, instead of reading them on every call."""
    strict: bool = False
    """An op that would run in PyTorch is an error."""

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, object]) -> Self:
        rest, flags = dict(keywords), {}
        for name in ("freeze", "strict"):
            if not isinstance(value := rest.pop(name, False), bool):
                raise OptionError(f"expected True or False, got {value!r}", f"option {name}")
            flags[name] = value
        for name in ("shapes", "entry", "times"):
            if name in rest:
                raise OptionError("has no meaning for a PyTorch program", f"option {name}")
        options = Options.from_keywords(rest)
        if not {*options.preferred} <= {"native", "torch"}:
            raise OptionError("a PyTorch program can use native and torch", "option backends")
        for op_type in options.op_backends or ():
            if not _is_operator(op_type):
                message = f"expected an operator such as aten.relu.default, got {op_type!r}"
                raise OptionError(message, "option op_backends")
        return cls(options, **flags)


def _is_operator(name: str) -> bool:
    try:
        return isinstance(attrgetter(name)(torch.ops), OpOverload)
    except AttributeError:
        return False
