"""What `treadle.compile` returns for a program that several backends run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from treadle.backend_interface import to_dense_layout
from treadle.backends.assign import check_overrides, name_nodes
from treadle.backends.builtin import EntryExecutor
from treadle.backends.measured import Times
from treadle.backends.members import create_backends
from treadle.backends.outline import OutlinePartitionsPass
from treadle.backends.plan import partition_module
from treadle.backends.reading import NodeProgram, read_nodes
from treadle.builds.choice import MAX_CACHED_SPECIALIZATIONS
from treadle.dialects.backend import get_assigned_backend
from treadle.dialects.index import evaluate
from treadle.dialects.printing import format_ir
from treadle.errors import OptionError, ShapeError, UnsupportedError
from treadle.options import Options
from treadle.passes.seeding import Inputs, generate_random_inputs
from treadle.runtime.arguments import (
    bind_symbols,
    name_arguments,
    order_arguments,
    prepare_arguments,
)
from treadle.runtime.target import check_host_supports_target
from treadle.runtime.threads import resolve_thread_count
from treadle.sources import Onnx, Source

if TYPE_CHECKING:
    from treadle.explain import Report


class MixedProgram:
    """Callable like a `Program`. An ONNX sequence is a list, and strings have dtype object."""

    def __init__(
        self, source: Source, options: Options, alone: bool = False, times: Times | None = None
    ) -> None:
        """With `alone`, each node is a separate partition. `times` overrides `options.times`."""
        if options.passes:
            raise OptionError("pattern passes need a wholly native program", "option passes")
        check_host_supports_target(options.target)
        self._source, self.options = source, options
        self.threads, self.members = resolve_thread_count(options.threads), create_backends(options)
        if options.times and not times:
            times = Times.read(options.times)
        self._times = times
        self.optional_inputs = source.optional_inputs() if isinstance(source, Onnx) else frozenset()
        self.module, self.signature, self.conditions = self.read()
        self.inputs = self.signature.inputs
        nodes = name_nodes(self.module)
        check_overrides(nodes, options)
        partition_module(
            self.module, self.members, options, OutlinePartitionsPass(alone=alone), times
        )
        self.entry = EntryExecutor(self.module, self.members, options.for_one_backend())
        self._get_specialization = lru_cache(MAX_CACHED_SPECIALIZATIONS)(
            lambda names: MixedProgram(source.with_overridden_inputs(names), options, times=times)
        )

    def read(self) -> NodeProgram:
        """Read the source again, and return the program before partitioning."""
        return read_nodes(self._source, self.options)

    @property
    def partitions(self) -> list[tuple[str, list[str]]]:
        """The backend and the node names of each partition, in execution order."""
        return [
            (get_assigned_backend(op), [node.name for node in subgraph.nodes])
            for op, subgraph in self.entry.subgraphs.items()
        ]

    def __call__(self, /, *args: object, **named: object) -> Any:
        if supplied := self.optional_inputs.intersection(named):
            return self._get_specialization(supplied)(
                **name_arguments(self.inputs, supplied, args, named)
            )
        inputs = self.prepare(*args, **named)
        outputs = _copy_aliased_outputs(self.entry(inputs), inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def prepare(self, /, *args: object, **named: object) -> list[Any]:
        """Validate the arguments. Non-numeric ones are left for their consumers to validate."""
        values = order_arguments([parameter.name for parameter in self.inputs], args, named)
        typed = [n for n, parameter in enumerate(self.inputs) if parameter.dtype != object]
        parameters = [self.inputs[n] for n in typed]
        arrays = prepare_arguments(parameters, [values[n] for n in typed], {})
        sizes = (
            bind_symbols(parameters, [array.shape for array in arrays]) if self.conditions else {}
        )
        for constraint in self.conditions:
            if evaluate(constraint, sizes) < 0:
                raise ShapeError(f"the program requires {constraint} >= 0")
        checked = dict(zip(typed, arrays, strict=True))
        return [checked[n] if n in checked else to_dense_layout(x) for n, x in enumerate(values)]

    def seeded(self, given: Inputs, seed: int = 0) -> list[Any]:
        """Generate random arguments. Integers of unknown range are 0 or 1: they may be indices."""
        typed = [replace(x, limits=x.limits or (0, 1)) for x in self.inputs if x.dtype != object]
        names = [parameter.name for parameter in typed]
        numeric_inputs = {name: given[name] for name in names if name in given}
        generated = generate_random_inputs(typed, numeric_inputs, None, seed, self.conditions)
        return self.prepare(**{**given, **dict(zip(names, generated, strict=True))})

    def explain(self, /, *args: object, **named: object) -> Report:
        """Time each partition on these arguments, and return the compilation report."""
        if supplied := self.optional_inputs.intersection(named):
            return self._get_specialization(supplied).explain(
                **name_arguments(self.inputs, supplied, args, named)
            )
        from treadle.backends.explain import explain_mixed

        return explain_mixed("program", self, self.prepare(*args, **named))

    def save(self, path: str | os.PathLike[str]) -> NoReturn:
        raise UnsupportedError("cannot save a program that needs other backends; pickle it instead")

    def __reduce__(self) -> tuple[type[MixedProgram], tuple[object, ...]]:
        options = replace(self.options, times=None)
        return MixedProgram, (self._source, options, False, self._times)

    def __str__(self) -> str:
        return format_ir(self.module, elide=True)

    def __repr__(self) -> str:
        inputs = ", ".join(map(str, self.inputs))
        return f"<treadle.MixedProgram ({inputs}) in {len(self.entry.subgraphs)} partitions>"


def _copy_aliased_outputs(outputs: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """Copy each output that is read-only (a constant), or may alias an input or earlier output."""
    results: list[Any] = []
    for output in outputs:
        others = [x for x in (*inputs, *results) if isinstance(x, np.ndarray)]
        is_shared = isinstance(output, np.ndarray) and (
            not output.flags.writeable or any(np.may_share_memory(output, x) for x in others)
        )
        results.append(output.copy() if is_shared else output)
    return results
