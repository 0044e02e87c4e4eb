"""RNN, GRU and LSTM. The inputs of all steps are projected at once, before the loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.graph.base import check_dims_equal
from treadle.dialects.index import Index
from treadle.dialects.types import INT64, get_dtype
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.activations import ACTIVATIONS, apply_activation, apply_clip
from treadle.frontends.onnx.ops.parts import move_axis, split_tensor, stack_tensors, unstack_tensor
from treadle.frontends.shaping import get_shape_checking_rank, shape_of, widen_for_reduction


@dataclass(frozen=True)
class _Layer:
    """The weights and activations of one direction."""

    b: FoldingBuilder
    node: Node
    weights: SSAValue
    bias: SSAValue | None
    peepholes: SSAValue | None
    activations: Sequence[tuple[str, Sequence[float]]]

    def project(self, hidden: SSAValue, first: int, gates: int) -> SSAValue:
        """Project `hidden` for `gates` consecutive gates, starting at gate `first`."""
        b, size = self.b, shape_of(hidden)[1]
        rows = {0: (first * size, gates * size, 1)}
        result = b.matmul(hidden, move_axis(b, b.slice(self.weights, rows), 0, 1))
        return result if self.bias is None else b.apply("add", result, b.slice(self.bias, rows))

    def activate(self, activation: int, x: SSAValue) -> SSAValue:
        if self.node.has("clip"):
            x = apply_clip(self.b, x, -self.node.number("clip"), self.node.number("clip"))
        return apply_activation(self.b, x, *self.activations[activation])


def _build_rnn_step(layer: _Layer, x: SSAValue, hidden: SSAValue) -> list[SSAValue]:
    return [layer.activate(0, layer.b.apply("add", x, layer.project(hidden, 0, 1)))]


def _build_gru_step(layer: _Layer, x: SSAValue, hidden: SSAValue) -> list[SSAValue]:
    b, size = layer.b, shape_of(hidden)[1]
    gates, candidate = split_tensor(b, x, 1, [2 * size, size])
    update, reset = split_tensor(
        b, layer.activate(0, b.apply("add", gates, layer.project(hidden, 0, 2))), 1, 2
    )
    if layer.node.flag("linear_before_reset"):
        recurrent_term = b.apply("mul", reset, layer.project(hidden, 2, 1))
    else:
        recurrent_term = layer.project(b.apply("mul", reset, hidden), 2, 1)
    candidate = b.apply(
        "mul",
        b.apply("sub", 1, update),
        layer.activate(1, b.apply("add", candidate, recurrent_term)),
    )
    return [b.apply("add", candidate, b.apply("mul", update, hidden))]


def _build_lstm_step(
    layer: _Layer, x: SSAValue, hidden: SSAValue, cell: SSAValue
) -> list[SSAValue]:
    b = layer.b
    sums = split_tensor(b, b.apply("add", x, layer.project(hidden, 0, 4)), 1, 4)

    def build_gate(index: int, cell_state: SSAValue) -> SSAValue:
        if layer.peepholes is None:
            return layer.activate(0, sums[index])
        peephole_term = b.apply("mul", split_tensor(b, layer.peepholes, 0, 3)[index], cell_state)
        return layer.activate(0, b.apply("add", sums[index], peephole_term))

    input_gate = build_gate(0, cell)
    forget_gate = (
        b.apply("sub", 1, input_gate) if layer.node.flag("input_forget") else build_gate(2, cell)
    )
    cell = b.apply(
        "add",
        b.apply("mul", forget_gate, cell),
        b.apply("mul", input_gate, layer.activate(1, sums[3])),
    )
    return [
        b.apply("mul", build_gate(1, cell), apply_activation(b, cell, *layer.activations[2])),
        cell,
    ]


class _Cell(NamedTuple):
    step: Callable[..., list[SSAValue]]
    """Maps the layer, the projected input and the states to the next states."""
    gates: int
    states: int
    activations: tuple[str, ...]


def _read_activations(node: Node, defaults: Sequence[str]) -> Iterator[tuple[str, Sequence[float]]]:
    """Yield each activation with its parameters, consuming alphas and betas as it needs them."""
    names = node.texts("activations") if node.has("activations") else defaults
    if len(names) < len(defaults):
        raise InvalidProgramError(f"`activations` needs {len(defaults)} entries, not {len(names)}")
    parameters = [
        iter(node.array(name).tolist() if node.has(name) else [])
        for name in ("activation_alpha", "activation_beta")
    ]
    canonical_names = {name.lower(): name for name in ACTIVATIONS}
    for raw_name in names:
        if (name := canonical_names.get(raw_name.lower())) is None:
            raise UnsupportedError(f"the activation {raw_name!r} is not supported")
        yield (
            name,
            [next(xs, x) for xs, x in zip(parameters, ACTIVATIONS[name].defaults, strict=False)],
        )


def _run_direction(
    cell: _Cell, layer: _Layer, inputs: SSAValue, initial: Sequence[SSAValue], backwards: bool
) -> Sequence[SSAValue]:
    """Run one direction. Return the hidden states of all steps, then the final states."""
    b, (steps, batch, width), lengths = layer.b, shape_of(inputs), layer.node.optional(4)

    def body(count: Index, carried: Sequence[SSAValue]) -> list[SSAValue]:
        (history, *states), time = carried, steps - 1 - count if backwards else count
        time_slice = {0: (time, 1, 1)}
        next_states = cell.step(
            layer, b.reshape(b.slice(inputs, time_slice), (batch, width)), *states
        )
        output = next_states[0]
        if lengths is not None:
            is_active = b.apply(
                "lt", b.size(time, INT64), b.reshape(b.cast(lengths, INT64), (batch, 1))
            )
            next_states = [
                b.apply("select", is_active, *pair)
                for pair in zip(next_states, states, strict=True)
            ]
            output = b.apply("select", is_active, output, 0)
        return [b.update_slice(history, time_slice, output), *next_states]

    zeros = b.broadcast(b.constant(0, get_dtype(inputs)), (steps, *shape_of(initial[0])))
    return b.for_loop(steps, [zeros, *initial], body)


def make_recurrent_importer(cell: _Cell) -> Importer:
    def importer(b: FoldingBuilder, node: Node) -> list[SSAValue]:
        direction = node.choice("direction", "forward", "reverse", "bidirectional")
        count, batch_axis = 1 + (direction == "bidirectional"), int(not node.flag("layout"))
        batch, size = (
            get_shape_checking_rank(node.input(), 3, 3)[batch_axis],
            shape_of(node.input(2))[-1],
        )
        check_dims_equal(node.integer("hidden_size", 0) or size, size, "`hidden_size` must fit `R`")

        def split_directions(index: int, *shape: Index, axis: int = 0) -> list[SSAValue]:
            if (value := node.optional(index)) is None:
                return []
            value = move_axis(b, widen_for_reduction(b, value), axis, 0)
            return unstack_tensor(b, b.reshape(value, (count, *shape)), 0, count)

        x, width = (
            move_axis(b, widen_for_reduction(b, node.input()), batch_axis, 1),
            cell.gates * size,
        )
        input_weights, recurrent_weights = (
            split_directions(1, width, shape_of(x)[2]),
            split_directions(2, width, size),
        )
        biases, peepholes = split_directions(3, 2 * width), split_directions(7, 3 * size)
        zeros = [b.broadcast(b.constant(0, get_dtype(x)), (batch, size))] * count
        initial = [
            split_directions(5 + n, batch, size, axis=1 - batch_axis) or zeros
            for n in range(cell.states)
        ]
        activations, outputs = _read_activations(node, cell.activations * count), []
        for n in range(count):
            inputs, bias = b.matmul(x, move_axis(b, input_weights[n], 0, 1)), None
            if biases:
                offset, bias = split_tensor(b, biases[n], 0, 2)
                inputs = b.apply("add", inputs, offset)
            functions = list(islice(activations, len(cell.activations)))
            layer = _Layer(
                b, node, recurrent_weights[n], bias, peepholes[n] if peepholes else None, functions
            )
            backwards = n == 1 or direction == "reverse"
            outputs.append(
                _run_direction(cell, layer, inputs, [state[n] for state in initial], backwards)
            )
        results = [stack_tensors(b, parts, -3) for parts in zip(*outputs, strict=True)]
        if batch_axis == 0:
            results = [move_axis(b, result, -2, 0) for result in results]
        return [b.cast(result, get_dtype(node.input())) for result in results]

    return importer


IMPORTERS: dict[str, Importer] = {
    "GRU": make_recurrent_importer(_Cell(_build_gru_step, 3, 1, ("Sigmoid", "Tanh"))),
    "LSTM": make_recurrent_importer(_Cell(_build_lstm_step, 4, 2, ("Sigmoid", "Tanh", "Tanh"))),
    "RNN": make_recurrent_importer(_Cell(_build_rnn_step, 1, 1, ("Tanh",))),
}
