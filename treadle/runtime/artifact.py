"""The compiler's output for the runtime: a shared object, its weights and its signature."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treadle.runtime.files import file_fingerprint

type Array = NDArray[Any]


@dataclass(frozen=True)
class Port:
    """An input or output. A `str` dimension is a symbol in an input, and only text in an output."""

    name: str
    dtype: np.dtype[np.generic]
    shape: tuple[int | str, ...]
    limits: tuple[int, int] | None = field(default=None, compare=False)
    """The minimum and maximum for random integer inputs. Calls do not check them."""

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    symbols: tuple[str, ...] = ()
    """The order of the `sizes` that generated code takes. Each is a dimension of some input."""
    faults: tuple[str, ...] = ()
    """The location of each index check: status `k` means that check `k - 1` failed."""
    ranges: tuple[tuple[int, int, int], ...] = ()
    """For each declared range: the input index, the minimum and the maximum."""
    conditions: tuple[str, ...] = ()
    """Shape constraints, as `builds.conditions` encodes them. `Program` checks them."""
    calls: tuple[str, ...] = ()
    """Each external call, as `ExternalCall.encode` writes it."""
    overwrites: tuple[tuple[int, int], ...] = ()
    """For each output that aliases an input: the output index and the input index."""
    data_sized: bool = False
    """Whether some output's shape depends on data, so that `treadle_measure` only bounds it."""
    custom_errors: tuple[tuple[int, str, str], ...] = ()
    """For each check with an `error` attribute: its index in `faults`, the error, the message."""
    shape_rules: tuple[str, ...] = ()
    """What every valid call satisfies, as `builds.shape_rules.ShapeRule.encode` writes it."""

    def strip_directories(self) -> Self:
        """Return a copy to distribute, whose `file:line:column` locations have no directory."""
        faults = tuple(re.sub(r"(?s)^.*/(?=[^/]*:\d+:\d+$)", "", fault) for fault in self.faults)
        return replace(self, faults=faults)

    def get_custom_error(self, check_index: int) -> tuple[str, str]:
        """Empty strings if the check raises the default IndexError."""
        return next(
            (entry[1:] for entry in self.custom_errors if entry[0] == check_index), ("", "")
        )


@dataclass(frozen=True)
class Dependency:
    """One version of a file that a parser has mapped."""

    path: str
    fingerprint: str

    @classmethod
    def on(cls, path: str | os.PathLike[str]) -> Self:
        """Call this before reading `path`, so that a concurrent modification is detected."""
        return cls(str(Path(path).absolute()), file_fingerprint(path))


@dataclass(frozen=True, eq=False)
class Artifact:
    signature: Signature
    library: bytes
    """A shared object that exports `treadle_measure` and `treadle_run`."""
    weights: tuple[tuple[int, Array], ...] = ()
    """The byte offset in the weights block, and the value, of each constant."""
