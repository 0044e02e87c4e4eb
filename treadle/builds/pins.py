"""The sizes and input values that a model is specialized to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from treadle.errors import UnsupportedError
from treadle.runtime.arguments import bind_symbols
from treadle.runtime.artifact import Array, Port
from treadle.runtime.files import digest


class SpecializationRequiredError(UnsupportedError):
    """The model cannot be compiled until the dimensions `sizes` and inputs `values` are known."""

    def __init__(self, message: str, sizes: Iterable[str] = (), values: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.sizes = frozenset(sizes)
        self.values = frozenset(values)


@dataclass(frozen=True, eq=False)
class Pins:
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Keyed by the dimension name that the model declares."""
    values: Mapping[str, Array] = field(default_factory=dict)
    """Keyed by input name."""

    @property
    def key(self) -> str:
        values = sorted((name, array.shape, array.tobytes()) for name, array in self.values.items())
        return digest([repr((sorted(self.sizes.items()), values))])

    def extended(
        self,
        ports: Sequence[Port],
        arrays: Sequence[Array],
        sizes: Iterable[str],
        values: Iterable[str] = (),
    ) -> Pins:
        """Add `sizes` and `values` from `arrays`. Specializing a value also fixes its shape."""
        actual = bind_symbols(ports, [array.shape for array in arrays])
        symbols, copies = set(sizes), {}
        for port, array in zip(ports, arrays, strict=True):
            if port.name in values:
                copies[port.name] = array.copy()
                symbols.update(dim for dim in port.shape if isinstance(dim, str))
        return Pins({**self.sizes, **{s: actual[s] for s in symbols}}, {**self.values, **copies})


NO_PINS = Pins()
