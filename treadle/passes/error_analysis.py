"""Runs graphs and stages on enclosures, to find which results a correct compiler may give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial, reduce

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects import graph, loop
from treadle.dialects.functions import REDUCERS, get_reducer_identity
from treadle.dialects.graph.indexing import IndexedOp
from treadle.dialects.interpreter import Interpreter, bind_sizes
from treadle.dialects.loop.evaluate import Scope
from treadle.dialects.program import evaluate_shape, get_entry_function, get_module_functions
from treadle.dialects.types import (
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    get_dtype,
    get_dtype_kind,
    spec_of,
)
from treadle.passes.enclosures import (
    UNSPECIFIED,
    Enclosure,
    Evaluate,
    enclose_cast,
    enclose_contraction,
    enclose_function,
    enclose_monotonic,
    enclose_product,
    enclose_sum,
)

type Enclosures = Mapping[SSAValue, Enclosure]

_COST_MULTIPLE = 2
_COST_ALLOWANCE = 256


class UnusableInputsError(Exception):
    """On these inputs the program fails, runs too long, or branches on a rounding error."""


@dataclass
class Cost:
    """The part of a run's cost that depends on the values of its inputs."""

    iteration_count: int = 0
    max_size: int = 0

    def exceeds(self, usual: Cost) -> bool:
        pairs = (self.iteration_count, usual.iteration_count), (self.max_size, usual.max_size)
        return any(actual > _COST_MULTIPLE * base + _COST_ALLOWANCE for actual, base in pairs)


class Mode(Enum):
    DEFAULT = auto()
    """Every op may round differently, as after `fp_contract` or a user's pattern."""
    BIT_EXACT = auto()
    """Elementwise `+ - * / sqrt` outside composites must give NumPy's bits."""
    SHALLOW = auto()
    """No finite radius passes through a contraction, so the radii do not grow with the depth."""


class ErrorAnalysis:
    """One run of a module, which is abandoned if it costs much more than `usual_cost`."""

    def __init__(
        self, module: ModuleOp, usual_cost: Cost | None = None, mode: Mode = Mode.DEFAULT
    ) -> None:
        self.cost = Cost()
        self._module, self._usual_cost, self._mode = module, usual_cost, mode
        self._bit_exact = mode is Mode.BIT_EXACT
        self._interpreter = Interpreter(kernels=get_module_functions(module))

    def enclose_outputs(self, inputs: Sequence[Array]) -> list[Enclosure]:
        entry = get_entry_function(self._module)
        self._interpreter.sizes = bind_sizes(entry.args, inputs)
        with np.errstate(all="ignore"):
            return self._run_block(entry.body.block, [*map(Enclosure.create, inputs)], {})

    def _run_block(
        self, block: Block, arguments: Sequence[Enclosure], outer: Enclosures
    ) -> list[Enclosure]:
        tensors = dict(outer)
        tensors.update(zip(block.args, arguments, strict=True))
        *ops, terminator = block.ops
        for op in ops:
            tensors.update(zip(op.results, self._run_op(op, tensors), strict=True))
        return [tensors[value] for value in terminator.operands]

    def _run_op(self, op: Operation, tensors: Enclosures) -> list[Enclosure]:
        operands = [tensors[value] for value in op.operands]
        match op:
            case graph.CompositeOp():
                return [self._run_composite(op, operands)]
            case graph.GraphOp():
                return [self._run_primitive(op, operands)]
            case loop.StageOp():
                return [_run_stage(op, tensors, self._interpreter.sizes)]
            case loop.LaunchOp():
                body = self._interpreter.kernels[op.kernel.data].body.block
                return self._run_block(body, operands, {})
            case graph.IfOp():
                taken = op.then_body if _require_exact(operands[0]) else op.else_body
                return self._run_block(taken.block, operands[1:], tensors)
            case graph.ForOp():
                for step in range(self._interpreter.size(op.extent.data)):
                    self._interpreter.sizes[op.variable.data] = step
                    operands = self._run_iteration(op.block, operands, tensors)
                return operands
            case graph.WhileOp():
                while _require_exact(operands[0]):
                    operands = self._run_iteration(op.block, operands[1:], tensors)
                return operands[1:]
            case graph.BindOp() | loop.CheckOp():
                _require_exact(operands[0])
        try:
            results = self._interpreter.run(op, {x: tensors[x].value for x in op.operands})
        except Exception as error:  # An external function may reject a NaN with any exception.
            raise UnusableInputsError(f"{op.name} raised {error!r}") from error
        if isinstance(op, graph.BindSizeOp):
            size = self._interpreter.sizes[op.variable.data]
            self.cost.max_size = max(self.cost.max_size, size)
            self._check_cost()
        return [_enclose_opaque(result, operands) for result in results]

    def _run_iteration(
        self, block: Block, arguments: Sequence[Enclosure], outer: Enclosures
    ) -> list[Enclosure]:
        self.cost.iteration_count += 1
        self._check_cost()
        return self._run_block(block, arguments, outer)

    def _check_cost(self) -> None:
        if self._usual_cost and self.cost.exceeds(self._usual_cost):
            raise UnusableInputsError(f"{self.cost} is far above the usual {self._usual_cost}")

    def _run_composite(self, op: graph.CompositeOp, operands: Sequence[Enclosure]) -> Enclosure:
        block = Block(arg_types=op.operand_types)
        result = _build_formula(op, graph.GraphBuilder(block.add_op), block.args)
        block.add_op(graph.YieldOp.create(operands=[result]))
        bit_exact, self._bit_exact = self._bit_exact, False
        (formula,) = self._run_block(block, operands, {})
        self._bit_exact = bit_exact
        # The op's own definition groups the same factors differently, and is right too.
        value = op.evaluate(self._interpreter.sizes, *[x.value for x in operands])
        return formula.include(np.asarray(value).astype(op.spec.dtype)).allow_either_zero()

    def _run_primitive(self, op: graph.GraphOp, operands: Sequence[Enclosure]) -> Enclosure:
        dtype, indices = op.spec.dtype, []
        if isinstance(op, IndexedOp):
            indices = [*map(_require_exact, operands[op.FIRST_INDEX :])]
            operands = operands[: op.FIRST_INDEX]

        def evaluate(*arrays: Array) -> Array:
            return np.asarray(op.evaluate(self._interpreter.sizes, *arrays, *indices))

        exact_sums = self._bit_exact or _is_compared(op.result)
        match op:
            case graph.FunctionOp():
                return enclose_function(
                    op.FUNCTION.name, operands, dtype, bit_exact=self._bit_exact
                )
            case graph.CastOp():
                return enclose_cast(operands[0], dtype)
            case graph.ContractionOp() if get_dtype_kind(dtype) == "f":
                if self._mode is Mode.SHALLOW:
                    operands = [x.drop_finite_radii() for x in operands]
                depth = self._interpreter.size(op.depth)
                is_tiled = isinstance(op, graph.ConvOp) and dtype == FLOAT32
                is_tiled = is_tiled and operands[1].value.shape[2:] == (3, 3)
                left, right = operands
                return enclose_contraction(
                    evaluate, left, right, depth, is_tiled=is_tiled, bit_exact=exact_sums
                )
            case graph.ScanOp() if op.within or op.to:
                plain = graph.ScanOp.create(properties={"reducer": op.reducer, "axis": op.axis})
                x = enclose_cast(operands[0], op.working(operands[0].value.dtype))
                scan = partial(plain.evaluate, {})
                return enclose_cast(_reduce(op.reducer.data, scan, [x], x.value.dtype), dtype)
            case graph.ReduceOp() | graph.ReduceWindowOp() | graph.ScanOp():
                return _reduce(op.reducer.data, evaluate, operands, dtype, exact_sums)
            case graph.ScatterOp() if op.combine.data != "set":
                return _reduce(op.combine.data, evaluate, operands, dtype, exact_sums)
            case graph.SortOp():
                return enclose_monotonic(evaluate, operands, dtype).allow_either_zero()
            case graph.ContractionOp() | graph.ArgsortOp():
                value = evaluate(*[x.value for x in operands]).astype(dtype)
                return _enclose_opaque(value, operands)
        return enclose_monotonic(evaluate, operands, dtype)


def _build_formula(
    op: graph.CompositeOp, b: graph.GraphBuilder, operands: Sequence[SSAValue]
) -> SSAValue:
    if not isinstance(op, graph.LogSoftmaxOp):
        return op.formula(b, *operands)
    # Its expansion tests for the maximum with `eq`, which no radius could decide.
    shifted = op.subtract_max(b, operands[0])
    total = b.reduce("add", b.apply("exp", shifted), op.axes.data, keepdims=True)
    return b.apply("sub", shifted, b.apply("log", total))


def _is_compared(value: SSAValue) -> bool:
    return any(
        _is_compared(user.result)
        if isinstance(user := use.operation, graph.ViewOp)
        else isinstance(user, graph.FunctionOp) and user.FUNCTION.predicate
        for use in value.uses
    )


def _require_exact(x: Enclosure) -> Array:
    if not x.is_exact:
        raise UnusableInputsError("an index, a size or a branch depends on rounding")
    return x.value


def _enclose_opaque(value: Array, operands: Sequence[Enclosure]) -> Enclosure:
    return Enclosure.create(value, 0 if all(x.is_exact for x in operands) else UNSPECIFIED)


def _reduce(
    reducer: str,
    evaluate: Evaluate,
    operands: Sequence[Enclosure],
    dtype: DType,
    bit_exact: bool = False,
) -> Enclosure:
    if reducer in ("max", "min"):
        return enclose_monotonic(evaluate, operands, dtype).allow_either_zero()
    if get_dtype_kind(dtype) != "f":
        return _enclose_opaque(evaluate(*[x.value for x in operands]).astype(dtype), operands)
    if reducer == "add":
        return enclose_sum(evaluate, operands, dtype, bit_exact=bit_exact)
    return enclose_product(evaluate, operands, dtype)


def _run_stage(stage: loop.StageOp, tensors: Enclosures, sizes: Mapping[str, int]) -> Enclosure:
    dtype, shape = get_dtype(stage.result), evaluate_shape(spec_of(stage.result).shape, sizes)
    if 0 in shape:
        return Enclosure.create(np.empty(shape, dtype))
    values = {tensor: x.value for tensor, x in tensors.items()}
    scope = Scope.create(stage, values, sizes, get_dtype)
    result = _run_body(stage.block, scope, dict(tensors))
    return Enclosure.create(np.broadcast_to(result.value, shape), result.radius)


def _run_body(block: Block, scope: Scope, known: dict[SSAValue, Enclosure]) -> Enclosure:
    *ops, terminator = block.ops
    _run_scalar_ops(ops, scope, known)
    return known[terminator.operands[0]]


def _run_scalar_ops(
    ops: Sequence[Operation], scope: Scope, known: dict[SSAValue, Enclosure]
) -> None:
    for op in ops:
        known[op.results[0]] = result = _run_scalar_op(op, scope, known)
        scope.values[op.results[0]] = result.value


def _run_scalar_op(op: Operation, scope: Scope, known: dict[SSAValue, Enclosure]) -> Enclosure:
    dtype = get_dtype(op.results[0])
    match op:
        case loop.FunctionOp():
            return enclose_function(op.FUNCTION.name, [known[x] for x in op.operands], dtype)
        case loop.CastOp():
            return enclose_cast(known[op.operands[0]], dtype)
        case loop.LoadOp():
            for index in op.loaded_indices.values():
                _require_exact(known[index])
            source, radius = known[op.source], np.zeros((), FLOAT64)
            if not source.is_exact:
                radius = replace(scope, tensors={op.source: source.radius}).evaluate(op)
            return Enclosure.create(scope.evaluate(op), radius)
        case loop.IfOp():
            condition = known[op.condition]
            then = _run_body(op.then_body.block, scope.restrict(condition.value), known)
            otherwise = _run_body(op.else_body.block, scope.restrict(~condition.value), known)
            return enclose_function("select", [condition, then, otherwise], dtype)
        case loop.ReduceOp():
            return _run_reduction(op, scope, known)
    return Enclosure.create(scope.evaluate(op).astype(dtype))


def _run_reduction(op: loop.ReduceOp, scope: Scope, known: dict[SSAValue, Enclosure]) -> Enclosure:
    name, dtype = op.reducer.data, get_dtype(op.result)
    neutral = Enclosure.create(np.array(get_reducer_identity(name, dtype), dtype))

    def reduce_chunk(chunk: Scope, is_inside: Array) -> Enclosure:
        def mask(x: Enclosure) -> Enclosure:
            return enclose_function("select", [Enclosure.create(is_inside), x, neutral], dtype)

        if (
            (product := op.product)
            and product.results[0].has_one_use()
            and dtype in (FLOAT32, FLOAT64)
        ):
            # Its factors are far smaller than the array of all products.
            _run_scalar_ops([x for x in [*op.block.ops][:-1] if x is not product], chunk, known)
            left, right = (mask(known[x]) for x in product.operands)
            contract, depth = partial(np.einsum, "r...,r...->..."), len(is_inside)
            return enclose_contraction(
                contract, left, right, depth, is_tiled=False, bit_exact=False
            )
        terms = mask(_run_body(op.block, chunk, known))
        return _reduce(name, partial(REDUCERS[name].reduce, axis=0), [terms], dtype)

    parts = [reduce_chunk(*chunk) for chunk in scope.split_reduction(op)] or [neutral]
    return reduce(lambda *pair: enclose_function(name, pair, dtype), parts)
