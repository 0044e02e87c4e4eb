"""The second step of matching: whether a pattern, traced at the matched types, equals a subgraph.

Frontends reshape freely, for example to turn a batch into a matrix. So tensors are compared as
flattened sequences of elements, and each op by how it accesses those sequences.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, repeat

import numpy as np

from treadle.dialects.graph import BroadcastOp, CastOp, FunctionOp, MatmulOp, ReduceOp, TransposeOp
from treadle.dialects.index import Index, product
from treadle.dialects.types import FLOAT32, FLOAT64, Array, Shape, get_dtype_kind
from treadle.patterns.outline import build_miss, enumerate_pairings
from treadle.patterns.reports import Miss, MissReason, nearest
from treadle.patterns.terms import Term

_PROMOTION_ADVICE = " (a NumPy scalar such as np.sqrt(2) promotes to it; math.sqrt(2) does not)"


class Equality:
    def __init__(self, arguments: Mapping[Term, Term]) -> None:
        """`arguments` maps each parameter of the pattern to a term of the graph."""
        self._arguments = arguments
        self._cache: dict[tuple[Term, Term], Miss | None] = {}

    def difference(self, pattern: Term, candidate: Term, depth: int = 0) -> Miss | None:
        key = pattern.flat, candidate.flat
        if key not in self._cache:
            self._cache[key] = self._compare(*key, depth)
        return self._cache[key]

    def _compare(self, pattern: Term, candidate: Term, depth: int) -> Miss | None:
        def make_miss(
            expected: object, actual: object, reason: MissReason = MissReason.ATTRIBUTE
        ) -> Miss:
            return build_miss(reason, depth, pattern, candidate, str(expected), str(actual))

        if pattern in self._arguments:
            argument = self._arguments[pattern]
            return (
                None
                if argument.number == candidate.number
                else make_miss(argument, candidate, MissReason.OP)
            )
        if (dtype := pattern.spec.dtype) != candidate.spec.dtype:
            promoted = dtype == FLOAT64 and all(x.spec.dtype != dtype for x in self._arguments)
            return make_miss(f"{dtype}{_PROMOTION_ADVICE * promoted}", candidate.spec.dtype)
        if pattern.constant is not None and candidate.constant is not None:
            same = _has_same_values(pattern.constant.ravel(), candidate.constant.ravel())
            return (
                None
                if same
                else make_miss(
                    _format_constant(pattern.constant), _format_constant(candidate.constant)
                )
            )
        if self._undoes_transpose(pattern, candidate):
            return None
        misses = [make_miss(pattern.name, candidate.name, MissReason.OP)]
        for first, second, operands in enumerate_pairings(pattern, candidate):
            if (mismatch := self._compare_ops(first, second, operands, depth)) is None:
                return None
            misses.append(mismatch)
        return nearest(misses)

    def _undoes_transpose(self, pattern: Term, candidate: Term) -> bool:
        argument = self._arguments.get(pattern.inputs[0]) if pattern.inputs else None
        if not (argument and isinstance(pattern.op, TransposeOp)):
            return False
        return (
            isinstance(argument.op, TransposeOp)
            and argument.inputs[0].number == candidate.number
            and pattern.op.axes.data == tuple(np.argsort(argument.op.axes.data))
        )

    def _compare_ops(
        self, pattern: Term, candidate: Term, operands: Sequence[Term], depth: int
    ) -> Miss | None:
        if isinstance(pattern.op, FunctionOp):
            for pattern_operand, graph_operand in zip(pattern.inputs, operands, strict=True):
                if mismatch := self._compare_broadcast(
                    pattern, pattern_operand, candidate, graph_operand, depth + 1
                ):
                    return mismatch
            return None
        if _get_access_signature(pattern) != _get_access_signature(candidate):
            return build_miss(
                MissReason.ATTRIBUTE,
                depth,
                pattern,
                candidate,
                _format_call(pattern),
                _format_call(candidate),
            )
        differences = map(self.difference, pattern.inputs, operands, repeat(depth + 1))
        return next(filter(None, differences), None)

    def _compare_broadcast(
        self, pattern: Term, pattern_operand: Term, candidate: Term, graph_operand: Term, depth: int
    ) -> Miss | None:
        """Compare one operand of two elementwise ops. A broadcast may be explicit or implicit."""
        if pattern.spec.size == candidate.spec.size and not (
            pattern_operand.scalar is None or graph_operand.scalar is None
        ):
            if pattern_operand.scalar.dtype == graph_operand.scalar.dtype and _has_same_values(
                pattern_operand.scalar, graph_operand.scalar
            ):
                return None
            return build_miss(
                MissReason.ATTRIBUTE,
                depth,
                pattern,
                candidate,
                _format_constant(pattern_operand.scalar),
                _format_constant(graph_operand.scalar),
            )
        mismatch = None
        for first in _unbroadcast(pattern_operand):
            for second in _unbroadcast(graph_operand):
                if _get_broadcast_signature(
                    first.spec.shape, pattern.spec.shape
                ) == _get_broadcast_signature(second.spec.shape, candidate.spec.shape) and not (
                    mismatch := self.difference(first, second, depth)
                ):
                    return None
        return mismatch or build_miss(
            MissReason.ATTRIBUTE,
            depth,
            pattern,
            candidate,
            _format_call(pattern),
            _format_call(candidate),
        )


def _unbroadcast(term: Term) -> Iterator[Term]:
    yield term
    if isinstance(term.op, BroadcastOp):
        yield from _unbroadcast(term.inputs[0])


def _merge_marked_axes(shape: Shape, marks: Iterable[bool]) -> list[tuple[bool, Index]]:
    """Return the sizes in `shape`, merging adjacent axes that have equal `marks`."""
    axes = [(mark, dim) for mark, dim in zip(marks, shape, strict=True) if dim != 1]
    return [(mark, product(dim for _, dim in run)) for mark, run in groupby(axes, lambda a: a[0])]


def _get_broadcast_signature(source: Shape, shape: Shape) -> list[tuple[bool, Index]]:
    """Return how the elements of `source` are repeated when it is broadcast to `shape`."""
    return _merge_marked_axes(
        shape, [dim == 1 for dim in (1,) * (len(shape) - len(source)) + source]
    )


def _get_access_signature(term: Term) -> Sequence[object]:
    """Return all that determines how the op of `term` maps operand elements to its result."""
    op, shape, shapes = term.op, term.spec.shape, [x.spec.shape for x in term.inputs]
    assert op is not None
    attributes: dict[str, Hashable] = dict(op.properties)
    match op:
        case CastOp():
            return [attributes]
        case BroadcastOp():
            return _get_broadcast_signature(shapes[0], shape)
        case ReduceOp():
            reduced = [axis in op.axes.data for axis in range(len(shapes[0]))]
            return [op.reducer, _merge_marked_axes(shapes[0], reduced)]
        case MatmulOp() if product(shapes[1][:-2]) == 1:
            return [attributes, product(shape[:-1]), shapes[1][-2:]]
        case MatmulOp():
            return [
                attributes,
                *[(_get_broadcast_signature(x[:-2], shape[:-2]), x[-2:]) for x in shapes],
            ]
    return [attributes, shapes]


def _has_same_values(expected: Array, actual: Array) -> bool:
    """Compare constants. Floats may differ by one ULP of float32, or of their dtype if finer."""
    if expected.shape != actual.shape or get_dtype_kind(expected.dtype) != "f":
        return np.array_equal(expected, actual)
    epsilon = min(float(np.spacing(dtype.type(1))) for dtype in (expected.dtype, FLOAT32))
    first, second = expected.astype(FLOAT64), actual.astype(FLOAT64)
    is_integer = (first == np.floor(first)) | (second == np.floor(second))
    close = np.isclose(first, second, np.where(is_integer, 0, epsilon), 0, equal_nan=True)
    return bool(np.all(close & ((np.signbit(first) == np.signbit(second)) | np.isnan(first))))


def _format_constant(array: Array) -> str:
    numbers = np.array2string(array, threshold=8, floatmode="unique").replace("\n", "")
    return f"the {array.dtype} constant {numbers}"


def _format_call(term: Term) -> str:
    return f"{term} of {', '.join(str(x.spec) for x in term.inputs) or 'nothing'}"
