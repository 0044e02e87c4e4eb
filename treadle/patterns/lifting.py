"""Derives a trace at symbolic sizes from traces at several concrete sizes.

The traces must have the same ops, and each integer that differs must be a function of the sizes.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from treadle.dialects.graph import ConstantOp, GraphOp, ProgramBuilder
from treadle.dialects.graph.control import CallOp
from treadle.dialects.index import Index, evaluate, product
from treadle.dialects.locations import get_op_location
from treadle.dialects.program import get_entry_function, get_return_op
from treadle.dialects.settings import Indices, Size
from treadle.dialects.types import Spec, spec_of
from treadle.errors import TreadleError, UnsupportedError
from treadle.passes.graph.rules import rebuild

Sizes = Mapping[str, int]

# Small and large, odd and even, in both orders, to detect a function that branches on a size.
_FIRST_AND_STEP = ((3, 2), (256, 192), (2111, -58), (46, -1))
_MAX_FACTORS = 3


class SizeNeededError(UnsupportedError):
    """A function uses a symbolic size where a concrete integer is required."""


def sample_sizes(symbols: Sequence[str]) -> list[Sizes]:
    return [
        {name: first + step * n for n, name in enumerate(symbols)}
        for first, step in _FIRST_AND_STEP
    ]


def lift(traces: Sequence[FuncOp], samples: Sequence[Sizes], specs: Sequence[Spec]) -> FuncOp:
    """Return the function on `specs` that equals each of `traces` at the sizes in `samples`."""
    if len({_get_structure(trace) for trace in traces}) > 1:
        raise SizeNeededError("its ops depend on a symbolic size")
    lifter, b = _Lifter(samples), ProgramBuilder()
    values: dict[SSAValue, SSAValue] = {}
    for argument, spec in zip(traces[0].args, specs, strict=True):
        values[argument] = lifter.record_dims(b.input(f"arg{argument.index}", spec))
    for op, *others in zip(*[trace.body.ops for trace in traces], strict=True):
        if isinstance(op, GraphOp):
            b.location = op.location
            try:
                lifted = lifter.lift_op(b, op, others, [values[x] for x in op.operands])
            except TreadleError as error:
                raise SizeNeededError(error.message, get_op_location(op)) from None
            values[op.result] = lifter.record_dims(lifted)
        elif isinstance(op, CallOp):
            results = [
                lifter.lift_spec([instance.results[n] for instance in (op, *others)])
                for n in range(len(op.results))
            ]
            b.location = op.location
            outputs = b.call(op.callee.data, [values[x] for x in op.operands], results)
            values.update(zip(op.results, map(lifter.record_dims, outputs), strict=True))
        elif op is not get_return_op(traces[0]):
            raise SizeNeededError(f"{op.name} needs fixed sizes", get_op_location(op))
    named_outputs = [
        (f"output{n}", values[x]) for n, x in enumerate(get_return_op(traces[0]).operands)
    ]
    return get_entry_function(b.finish(named_outputs))


def _get_structure(trace: FuncOp) -> tuple[object, ...]:
    values = [*trace.args, *(result for op in trace.body.ops for result in op.results)]
    numbers = {value: n for n, value in enumerate(values)}
    return tuple((op.name, *[numbers[x] for x in op.operands]) for op in trace.body.ops)


class _Lifter:
    def __init__(self, samples: Sequence[Sizes]) -> None:
        self._samples = samples
        self._dims: dict[Index, None] = {}

    def record_dims(self, value: SSAValue) -> SSAValue:
        self._dims.update((dim, None) for dim in spec_of(value).shape if not isinstance(dim, int))
        return value

    def lift_spec(self, instances: Sequence[SSAValue]) -> Spec:
        dims = zip(*[spec_of(value).shape for value in instances], strict=True)
        return Spec(spec_of(instances[0]).dtype, tuple(map(self._fit_size, dims)))

    def lift_op(
        self, b: ProgramBuilder, op: GraphOp, others: Sequence[Operation], inputs: list[SSAValue]
    ) -> SSAValue:
        changes: dict[str, object] = {}
        for name, attribute in op.properties.items():
            if all(other.properties[name] == attribute for other in others):
                continue
            instances = [getattr(instance, name).data for instance in (op, *others)]
            if isinstance(op, ConstantOp):
                return self._lift_constant(b, [elements.array for elements in instances])
            if isinstance(attribute, Size):
                changes[name] = self._fit_size(instances)
            elif isinstance(attribute, Indices) and len(set(map(len, instances))) == 1:
                changes[name] = tuple(map(self._fit_size, zip(*instances, strict=True)))
            else:
                raise SizeNeededError(f"`{name}` of {op.name} depends on a symbolic size")
        return rebuild(op, b, *inputs, **changes)

    def _lift_constant(self, b: ProgramBuilder, arrays: Sequence[np.ndarray]) -> SSAValue:
        """Lift a constant that is a size, as in a mean, or an `arange` up to a size."""
        dtype = arrays[0].dtype
        if all(x.ndim == 1 and np.array_equal(x, np.arange(len(x))) for x in arrays):
            return b.cast(b.iota(self._fit_size([len(x) for x in arrays])), dtype)
        for size in self._enumerate_products() if all(x.ndim == 0 for x in arrays) else ():
            expected = np.array([evaluate(size, sizes) for sizes in self._samples])
            if np.array_equal(expected.astype(dtype), arrays):
                return b.size(size, dtype)
        if all(x.ndim == 0 and np.isfinite(x) and x == np.floor(x) for x in arrays):
            return b.size(self._fit_size([int(x) for x in arrays]), dtype)
        raise SizeNeededError("a constant is computed from a symbolic size")

    def _enumerate_products(self) -> Iterator[Index]:
        for count in range(1, _MAX_FACTORS + 1):
            yield from map(product, combinations_with_replacement(self._dims, count))

    def _fit_size(self, numbers: Sequence[Index]) -> Index:
        """Return a product of dimensions, scaled and shifted, that evaluates to `numbers`."""
        if len(set(numbers)) == 1:
            return numbers[0]
        for size in self._enumerate_products():
            values = [int(evaluate(size, sizes)) for sizes in self._samples]
            if values[1] != values[0]:
                scale = (numbers[1] - numbers[0]) // (values[1] - values[0])
                shifts = {n - scale * value for n, value in zip(numbers, values, strict=True)}
                if len(shifts) == 1:
                    return scale * size + shifts.pop()
        raise SizeNeededError("a size is neither a product of symbolic sizes nor near one")
