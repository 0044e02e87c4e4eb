"""Branches and loops.

Each becomes a control-flow op of the graph where its tensors keep their shapes. Otherwise the
branch that is taken is inlined, or the loop is unrolled.
"""

from collections.abc import Sequence
from itertools import count

from xdsl.ir import SSAValue

from treadle.builds.pins import SpecializationRequiredError
from treadle.dialects.graph import get_constant_array
from treadle.dialects.graph.base import check_dims_equal
from treadle.dialects.graph.builder import Tensors
from treadle.dialects.index import Index, Ranges, maximum
from treadle.dialects.types import INT64, Spec, spec_of
from treadle.errors import InvalidProgramError, ShapeError, TreadleError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, create_placeholder_tensor
from treadle.frontends.onnx.node import Importer, Node, Subgraph, TensorList, Value
from treadle.frontends.onnx.ops.parts import move_axis
from treadle.frontends.onnx.scopes import SubgraphError
from treadle.frontends.shaping import flip, get_shape_checking_rank

MAX_UNROLLED_ITERATIONS = 256
_MAX_SCAN_ROWS = 1 << 24
"""A larger trip count means unbounded, so scan outputs of that length are not allocated."""


def _get_specs(tensors: Tensors) -> list[Spec]:
    return list(map(spec_of, tensors))


def _require_tensor(result: Value) -> SSAValue:
    if isinstance(result, TensorList):
        raise UnsupportedError("a result of the body is a sequence, where it must be a tensor")
    return result


def _is_true(b: FoldingBuilder, condition: SSAValue, what: str) -> bool:
    return bool(b.numbers(b.reshape(condition, ()), what))


def if_(b: FoldingBuilder, node: Node) -> Sequence[Value]:
    """Branches of different shapes need a condition that follows from sizes or small inputs."""
    then, otherwise = node.graph("then_branch"), node.graph("else_branch")
    try:
        taken = "then_branch" if _is_true(b, node.input(), "`cond`") else "else_branch"
    except UnsupportedError as undecided:
        try:
            first, second = (_get_specs(b.dry_run(branch)) for branch in (then, otherwise))
        except (ShapeError, UnsupportedError) as error:
            rejected = isinstance(error, SubgraphError) and error.obstacles.refusals
            if isinstance(undecided, SpecializationRequiredError) and not rejected:
                raise undecided from None  # The failing branch may never be taken.
            raise
        if first == second and b.are_valid_outside_bodies(first):
            if b.in_dry_run:  # Building the branches too would double the work at each depth.
                return list(map(create_placeholder_tensor, first))
            return b.branch(b.reshape(node.input(), ()), then, otherwise)
        undecided.message = f"the branches' shapes differ, and {undecided.message}"
        raise undecided from None
    return node.read_subgraph_with_sequences(taken)()


def _allocate_scan_outputs(
    b: FoldingBuilder, trip_count: Index, row_specs: Sequence[Spec]
) -> list[SSAValue]:
    return [b.broadcast(b.constant(0, dtype), (trip_count, *shape)) for dtype, shape in row_specs]


def _store_rows(b: FoldingBuilder, buffers: Tensors, step: Index, rows: Tensors) -> list[SSAValue]:
    pairs = zip(buffers, rows, strict=True)
    return [b.update_slice(buffer, {0: (step, 1, 1)}, row) for buffer, row in pairs]


def _infer_row_specs(b: FoldingBuilder, results: Tensors, carried: Tensors) -> list[Spec]:
    """Return the types of the scan outputs, which follow the `carried` values in `results`."""
    specs = _get_specs(results)
    if specs[: len(carried)] != _get_specs(carried) or not b.are_valid_outside_bodies(
        specs[len(carried) :]
    ):
        raise ShapeError("the shapes in the body change from step to step")
    return specs[len(carried) :]


class _LoopBuilder:
    def __init__(self, b: FoldingBuilder, node: Node) -> None:
        self.b = b
        self.node = node
        limit, start = node.optional(0), node.optional(1)
        if limit is None and start is None:
            raise InvalidProgramError("has neither a trip count nor a condition, so it never ends")
        self.limit = None if limit is None else b.reshape(limit, ())
        self.conditional = start is not None
        self.start = b.constant(True) if start is None else b.reshape(start, ())

    @property
    def initial(self) -> Tensors:
        return self.node.inputs(2)

    def build_step(
        self, counter: SSAValue, carried: Sequence[Value]
    ) -> tuple[SSAValue, Sequence[Value], Tensors]:
        """Build an iteration. Return its condition, loop-carried values and scan outputs."""
        b, body, split = self.b, self.node.read_subgraph_with_sequences("body"), len(carried) + 1
        if len(results := body(counter, b.constant(True), *carried)) < split:
            raise InvalidProgramError(f"the body must give at least {split} results")
        condition, *rows = map(_require_tensor, (results[0], *results[split:]))
        return b.reshape(condition, ()) if self.conditional else self.start, results[1:split], rows

    def build_tensor_step(self, counter: SSAValue, carried: Tensors) -> tuple[SSAValue, Tensors]:
        """Build an iteration on tensors only. Return its condition and its other results."""
        condition, values, rows = self.build_step(counter, carried)
        return condition, [*map(_require_tensor, values), *rows]

    def get_trip_count(self, limit: SSAValue) -> Index:
        return Ranges().simplify(maximum(self.b.to_sizes(limit, "the trip count")[0], 0))

    def build_for_loop(self) -> Tensors | None:
        """Build a `for_loop`, or return None unless the loop provably never exits early."""
        b, carried = self.b, len(self.initial)
        if self.limit is None or not get_constant_array(self.start):
            return None
        try:
            trip_count = self.get_trip_count(self.limit)
        except UnsupportedError:
            return None

        def probe_body(i: Index, values: Tensors) -> Tensors:
            condition, results = self.build_tensor_step(b.size(i, INT64), values)
            return [condition, *results]

        condition, *results = b.dry_run_loop(trip_count, self.initial, probe_body)
        if not get_constant_array(condition):
            return None

        def body(i: Index, values: Tensors) -> Tensors:
            _, results = self.build_tensor_step(b.size(i, INT64), values[:carried])
            return [*results[:carried], *_store_rows(b, values[carried:], i, results[carried:])]

        buffers = _allocate_scan_outputs(b, trip_count, _infer_row_specs(b, results, self.initial))
        return b.for_loop(trip_count, [*self.initial, *buffers], body)

    def build_while_loop(self) -> Tensors:
        b, carried, zero = self.b, len(self.initial), self.b.constant(0, INT64)
        probe_results = b.dry_run_loop(
            1, [zero, *self.initial], lambda _, x: self.build_tensor_step(x[0], x[1:])[1]
        )
        rows = _infer_row_specs(b, probe_results, self.initial)
        max_trips = self.get_trip_count(self.limit) if rows and self.limit is not None else 0
        if rows and (
            self.limit is None or (isinstance(max_trips, int) and max_trips > _MAX_SCAN_ROWS)
        ):
            raise UnsupportedError("outputs at each step need a trip count that bounds them")

        def should_continue(condition: SSAValue, counter: SSAValue) -> SSAValue:
            if self.limit is None:
                return condition
            return b.apply("and", condition, b.apply("lt", counter, self.limit))

        def body(values: Tensors) -> Tensors:
            counter, *rest = values
            condition, results = self.build_tensor_step(counter, rest[:carried])
            row = b.bind_index(counter, max_trips) if rows else 0
            stored = _store_rows(b, rest[carried:], row, results[carried:])
            next_counter = b.apply("add", counter, 1)
            return [
                should_continue(condition, next_counter),
                next_counter,
                *results[:carried],
                *stored,
            ]

        initial = [zero, *self.initial, *_allocate_scan_outputs(b, max_trips, rows)]
        if rows and max_trips == 0:
            return initial[1:]
        iteration_count, *results = b.while_loop(should_continue(self.start, zero), initial, body)
        filled = {0: (0, b.bind_size(iteration_count, max_trips) if rows else 0, 1)}
        return [*results[:carried], *(b.slice(x, filled) for x in results[carried:])]

    def unroll(self) -> Sequence[Value]:
        b, condition = self.b, self.start
        values: Sequence[Value] = self.node.values(2)
        limit = None if self.limit is None else int(b.numbers(self.limit, "the trip count"))
        steps: list[Tensors] = []
        for i in count() if limit is None else range(limit):
            if not _is_true(b, condition, "the condition"):
                break
            if i == MAX_UNROLLED_ITERATIONS:
                raise UnsupportedError(f"it has over {MAX_UNROLLED_ITERATIONS} steps")
            condition, values, rows = self.build_step(b.constant(i, INT64), values)
            steps.append([b.reshape(row, (1, *spec_of(row).shape)) for row in rows])
        if not steps:
            *_, rows = b.dry_run(lambda: self.build_step(b.constant(0, INT64), values))
            return [*values, *_allocate_scan_outputs(b, 0, _get_specs(rows))]
        return [*values, *(b.concat(column, 0) for column in zip(*steps, strict=True))]


def loop(b: FoldingBuilder, node: Node) -> Sequence[Value]:
    """Sequences, and shapes that change at each step, need a known trip count of at most 256."""
    loop_builder = _LoopBuilder(b, node)
    try:
        results = loop_builder.build_for_loop()
        return loop_builder.build_while_loop() if results is None else results
    except (UnsupportedError, ShapeError) as error:
        if _only_needs_specialization(error):
            raise
        try:
            return loop_builder.unroll()
        except SpecializationRequiredError, SubgraphError:
            raise
        except UnsupportedError as second:
            message = f"{error.message}, and it cannot be unrolled: {second.message}"
            raise error if isinstance(error, SubgraphError) else UnsupportedError(message) from None


def _only_needs_specialization(error: TreadleError) -> bool:
    in_body = isinstance(error, SubgraphError) and not error.obstacles.refusals
    return in_body or isinstance(error, SpecializationRequiredError)


def _move_scan_axis(b: FoldingBuilder, x: SSAValue, source: int, destination: int) -> SSAValue:
    rank = spec_of(x).rank
    if not -rank <= min(source, destination) <= max(source, destination) < rank:
        raise ShapeError(f"{spec_of(x)} has no axis {source or destination} to scan along")
    return move_axis(b, x, source, destination)


def _reverse_if(b: FoldingBuilder, backward: int, x: SSAValue) -> SSAValue:
    return flip(b, x, 0) if backward else x


def _slice_row(b: FoldingBuilder, x: SSAValue, i: Index) -> SSAValue:
    return b.reshape(b.slice(x, {0: (i, 1, 1)}), spec_of(x).shape[1:])


def _build_scan(b: FoldingBuilder, body: Subgraph, states: Tensors, sequences: Tensors) -> Tensors:
    """Return the final states, then the outputs. Inputs and outputs are scanned along axis 0."""
    length, carried = get_shape_checking_rank(sequences[0], 1)[0], len(states)
    for sequence in sequences:
        check_dims_equal(
            length, get_shape_checking_rank(sequence, 1)[0], "the sequences' lengths differ"
        )
    zero_rows = [b.broadcast(b.constant(0, x.dtype), x.shape[1:]) for x in _get_specs(sequences)]
    probe_results = b.dry_run_loop(1, [*states, *zero_rows], lambda _, values: body(*values))
    initial = [
        *states,
        *_allocate_scan_outputs(b, length, _infer_row_specs(b, probe_results, states)),
    ]

    def build_step(i: Index, values: Tensors) -> Tensors:
        results = body(*values[:carried], *(_slice_row(b, x, i) for x in sequences))
        return [*results[:carried], *_store_rows(b, values[carried:], i, results[carried:])]

    return initial if length == 0 else b.for_loop(length, initial, build_step)


def scan(b: FoldingBuilder, node: Node) -> Tensors:
    """Not `sequence_lens` of opset 8."""
    body, scan_count, batched = node.graph("body"), node.integer("num_scan_inputs"), node.opset < 9
    if batched and node.optional(0) is not None:
        raise UnsupportedError("`sequence_lens` is not supported")
    inputs = node.inputs(int(batched))
    if not 0 < scan_count <= len(inputs):
        raise InvalidProgramError(f"`num_scan_inputs` is {scan_count}, of {len(inputs)} inputs")
    carried, zeros = len(inputs) - scan_count, [0] * scan_count
    backward = node.integers("directions" if batched else "scan_input_directions", zeros)

    def build_scan(*values: SSAValue) -> Tensors:
        axes = node.integers("scan_input_axes", zeros)
        scan_inputs = zip(values[carried:], axes, backward, strict=True)
        sequences = [
            _reverse_if(b, back, _move_scan_axis(b, x, axis, 0)) for x, axis, back in scan_inputs
        ]
        return _build_scan(b, body, values[:carried], sequences)

    if batched:
        return _build_scan(b, build_scan, [], inputs)
    results = build_scan(*inputs)
    outputs, zeros = results[carried:], [0] * (len(results) - carried)
    settings = (node.integers(f"scan_output_{name}", zeros) for name in ("axes", "directions"))
    scan_outputs = [
        _move_scan_axis(b, _reverse_if(b, back, x), 0, axis)
        for x, axis, back in zip(outputs, *settings, strict=True)
    ]
    return [*results[:carried], *scan_outputs]


IMPORTERS: dict[str, Importer] = {"If": if_, "Loop": loop, "Scan": scan}
