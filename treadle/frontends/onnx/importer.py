"""Walks a model's nodes, calling each one's importer or expanding its function body."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto
from onnx import TensorProto as StoredTensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from treadle import limits
from treadle.builds.pins import NO_PINS, Pins, SpecializationRequiredError
from treadle.builds.shape_rules import ShapeRule, name_input_axis
from treadle.dialects.graph import get_constant_array
from treadle.dialects.graph.base import DimensionMismatchError
from treadle.dialects.index import Index, substitute, var, variables
from treadle.dialects.locations import make_named_location
from treadle.dialects.types import Spec, spec_of
from treadle.errors import (
    BoundsError,
    InvalidProgramError,
    ShapeError,
    TreadleError,
    UnsupportedError,
)
from treadle.frontends.onnx.assumptions import Assumptions
from treadle.frontends.onnx.files import Model, as_model
from treadle.frontends.onnx.folding import FoldingBuilder, create_placeholder_tensor
from treadle.frontends.onnx.inputs import (
    estimate_size_hints,
    map_dimension_names,
    read_declared_inputs,
)
from treadle.frontends.onnx.node import ImporterResult, Node, TensorList, Value, as_tensor
from treadle.frontends.onnx.ops import find_operator, reject_operator
from treadle.frontends.onnx.ops.narrow import unpack_subbyte_weights
from treadle.frontends.onnx.schemas import OLDEST_OPSET, Schema, check_opset
from treadle.frontends.onnx.scopes import ImportFailures, Scope, ScopeValue, SubgraphError
from treadle.frontends.onnx.tensors import TensorReader
from treadle.runtime.arguments import pin_shapes

_ONNX_DOMAINS = ("", "ai.onnx")
_BROADCASTING_OPERATORS = (
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Equal", "Expand",
    "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Or",
    "Pow", "Sub", "Sum", "Where", "Xor",
)  # fmt: skip
_FALLBACK_HINT = (
    'ONNX Runtime may run these, and Treadle the rest: give backends=["native", "onnxruntime"], '
    "or --backends native,onnxruntime"
)


def import_model(
    model: Model | ModelProto, shapes: Mapping[str, tuple[int, ...]], pins: Pins = NO_PINS
) -> ModuleOp:
    """Import `model` as graph IR. Sizes that neither `shapes` nor `pins` fixes stay symbolic."""
    return import_with_rules(as_model(model), shapes, pins)[0]


def import_with_rules(
    model: Model, shapes: Mapping[str, tuple[int, ...]], pins: Pins
) -> tuple[ModuleOp, list[ShapeRule]]:
    """As `import_model`, with the rules that reject invalid calls."""
    try:
        importer = _ModelImporter(model, shapes, pins)
        return importer.run(), importer.export_shape_rules()
    except TreadleError as error:
        if error.place is None and model.path:
            error.place = str(model.path)
        raise


def find_import_failures(model: Model) -> ImportFailures:
    """Return the reasons why `model` cannot be imported, keyed by node location."""
    importer = _ModelImporter(model, {}, NO_PINS)
    try:
        importer.run()
    except TreadleError as error:
        return importer.obstacles or ImportFailures({error.place or "": error.message})
    return ImportFailures()


def _find_onnx_opset(imports: Iterable[OperatorSetIdProto]) -> int | None:
    return next((entry.version for entry in imports if entry.domain in _ONNX_DOMAINS), None)


def _bind_results(node: Node, built: ImporterResult) -> dict[str, Value]:
    node.check_all_read()
    results: Sequence[Value | None] = [built] if isinstance(built, SSAValue | TensorList) else built
    bound = {name: x for name, x in zip(node.output_names, results, strict=False) if x is not None}
    if missing := [name for name in node.output_names if name and name not in bound]:
        raise UnsupportedError(f"the optional output '{missing[0]}' is not supported")
    return bound


def _is_dynamic_branch(node: NodeProto, inputs: Sequence[SSAValue | None]) -> bool:
    """Whether `node` is an If whose condition is not a constant."""
    return node.op_type == "If" and any(
        x is not None and get_constant_array(x) is None for x in inputs
    )


class _ModelImporter:
    def __init__(self, model: Model, shapes: Mapping[str, tuple[int, ...]], pins: Pins) -> None:
        self.graph, self.opset = model.proto.graph, _find_onnx_opset(model.proto.opset_import)
        self.pins = pins
        self.ports = pin_shapes(read_declared_inputs(model), shapes)
        self.names = {
            a: b for a, b in map_dimension_names(self.ports).items() if a not in pins.sizes
        }
        self.assumptions = Assumptions(list(self.names.values()))
        self.builder = FoldingBuilder(self.assumptions)
        self.tensors = TensorReader(model.path)
        self.obstacles = ImportFailures()
        self.node_numbers = count(1)
        self.functions = {(f.domain, f.name, f.overload): f for f in model.proto.functions}

    def run(self) -> ModuleOp:
        if self.opset is not None and self.opset > OLDEST_OPSET:
            check_opset(self.opset)
        if not self.graph.output:
            raise InvalidProgramError("the model has no outputs")
        try:
            outputs = self.import_graph()
            if any(isinstance(margin, int) for margin in self.assumptions.conditions()):
                raise ShapeError("no sizes suit all of the nodes")
        except (ShapeError, BoundsError) as error:
            if not (assumed := self.assumptions.assumed_symbols):
                raise
            # The cause may be a wrong assumption rather than an invalid model.
            reason = {error.place or "the graph": error.message}
            raise self.build_error(ImportFailures({}, reason, {*assumed})) from None
        used_symbols = variables(*[self.resolve_size(name) for name in self.names])
        hints = {
            self.names.get(name, ""): hint for name, hint in estimate_size_hints(self.ports).items()
        }
        pairs = zip(self.graph.output, outputs, strict=True)
        named = [(port.name, as_tensor(port.name, x)) for port, x in pairs]
        return self.builder.finish(
            named, {n: hint for n, hint in hints.items() if n in used_symbols}
        )

    def import_graph(self) -> list[Value]:
        """Import the graph, restarting whenever a dimension is solved, so that no op uses it."""
        while True:
            self.assumptions.clear_inequalities()
            solved, self.builder = self.assumptions.solved_symbols, FoldingBuilder(self.assumptions)
            scope = Scope(self.opset, {}, ImportFailures())
            try:
                outputs = self.inline(scope, "", self.graph, *self.create_arguments())
            except SubgraphError as error:
                if error.obstacles.refusals or solved == self.assumptions.solved_symbols:
                    raise self.build_error(error.obstacles) from None
            if solved == self.assumptions.solved_symbols:
                return outputs

    def resolve_size(self, declared: int | str) -> Index:
        if isinstance(declared, int):
            return declared
        if declared in self.pins.sizes:
            return self.pins.sizes[declared]
        return substitute(var(self.names[declared]), self.assumptions.find_symbol_aliases())

    def create_arguments(self) -> list[SSAValue]:
        """Create the graph's inputs. One with a specialized value is passed, but never read."""
        b, values = self.builder, self.pins.values
        sizes = {
            dim: self.resolve_size(dim) for dim in {d for port in self.ports for d in port.shape}
        }
        tensors = {
            port.name: b.input(port.name, Spec(port.dtype, tuple(sizes[d] for d in port.shape)))
            for port in self.ports
        }
        return [b.constant(values[name]) if name in values else x for name, x in tensors.items()]

    def build_error(self, obstacles: ImportFailures) -> UnsupportedError:
        self.obstacles = obstacles
        if obstacles.refusals:
            return UnsupportedError(f"{obstacles}\n{_FALLBACK_HINT}")
        sizes = [declared for declared, name in self.names.items() if name in obstacles.sizes]
        return SpecializationRequiredError(str(obstacles), sizes, obstacles.values)

    def inline(
        self, outer: Scope, caller: str, graph: GraphProto, *arguments: Value
    ) -> list[Value]:
        """Import `graph` and return its outputs. Its nodes may also read the values of `outer`."""
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        local_values: dict[str, ScopeValue] = {x.name: x for x in graph.initializer}
        names = [value.name for value in graph.input if value.name not in local_values]
        if len(names) != len(arguments):
            raise InvalidProgramError(f"the graph takes {len(names)} inputs, not {len(arguments)}")
        local_values.update(zip(names, arguments, strict=True))
        values = ChainMap(local_values, outer.values) if outer.values else local_values
        scope = replace(
            outer,
            values=values,
            obstacles=ImportFailures(),
            caller=caller,
            failed_outputs=outer.failed_outputs - set(local_values),
        )
        location = self.builder.location
        self.import_nodes(graph.node, scope)
        self.builder.location = location
        if scope.obstacles or not scope.failed_outputs.isdisjoint(
            output.name for output in graph.output
        ):
            raise SubgraphError(scope.obstacles)
        return [self.read(output.name, scope) for output in graph.output]

    def find_unsupported_nested(self, node: NodeProto, scope: Scope, location: str) -> None:
        """Record unsupported operators in subgraphs that this import may skip but a call run."""
        for graph in (item.g for item in node.attribute if item.HasField("g")):
            stored = [x.name for x in graph.input] + [x.name for x in graph.initializer]
            unknown = {*scope.values, *scope.failed_outputs, *stored}
            inner = replace(
                scope,
                values={},
                obstacles=ImportFailures(),
                caller=location,
                failed_outputs=unknown,
            )
            with suppress(TreadleError):  # Other errors matter only if the body runs.
                self.builder.dry_run(partial(self.import_nodes, graph.node, inner))
            scope.obstacles.refusals |= inner.obstacles.refusals

    def read(self, name: str, scope: Scope) -> Value:
        value = scope.values.get(name)
        if value is None:
            raise InvalidProgramError(f"'{name}' is not an input, initializer or earlier output")
        if isinstance(value, TensorList):
            return value
        if isinstance(value, StoredTensor):
            value = self.builder.constant(self.tensors.read(value))
        value = scope.values[name] = self.builder.simplify_sizes(value)
        return value

    def operands(self, node: NodeProto, scope: Scope) -> list[Value | None]:
        return [
            self.read(name, scope) if name and scope.values.get(name, name) is not None else None
            for name in node.input
        ]

    def import_nodes(self, nodes: Iterable[NodeProto], scope: Scope) -> None:
        for index, node in enumerate(nodes):
            limits.IMPORTED_NODES.check(next(self.node_numbers))
            location = scope.place(index, node)
            self.builder.location = make_named_location(location)
            try:
                self.import_assuming_equal_dims(scope.resolve(node), scope, location)
            except TreadleError as error:
                error.place = error.place or location
                self.record_error(error, node, scope, location)
            if scope.obstacles or scope.failed_outputs:
                scope.failed_outputs.update(
                    name for name in node.output if name and name not in scope.values
                )

    def import_assuming_equal_dims(self, node: NodeProto, scope: Scope, location: str) -> None:
        """Import `node`, assuming that symbolic sizes are equal wherever it requires that."""
        while True:
            try:
                return self.import_node(node, scope, location)
            except DimensionMismatchError as mismatch:
                self.record_shape_rule(node, scope, location)
                if not self.assumptions.assume_equal(*mismatch.dims):
                    raise

    def record_shape_rule(self, node: NodeProto, scope: Scope, location: str) -> None:
        """Record a rule only for nodes outside branches and loops, since every call runs those."""
        b = self.builder
        is_function = (node.domain, node.op_type, node.overload) in self.functions
        if node.domain not in _ONNX_DOMAINS or is_function or b.insert != b.block.add_op:
            return
        if node.op_type == "MatMul" or node.op_type in _BROADCASTING_OPERATORS:
            operands = [as_tensor(name, self.read(name, scope)) for name in node.input]
            shapes = [spec_of(operand).shape for operand in operands]
            if node.op_type == "Expand":
                shapes[1] = b.to_sizes(operands[1])
            is_matmul = node.op_type == "MatMul"
            self.assumptions.add_shape_rule(
                "matmul" if is_matmul else "broadcast", location, shapes
            )

    def export_shape_rules(self) -> list[ShapeRule]:
        """Return the recorded rules over the axes of the inputs."""
        axes: dict[str, Index] = {
            self.names[dim]: var(name_input_axis(input_index, axis))
            for input_index, port in enumerate(self.ports)
            for axis, dim in enumerate(port.shape)
            if isinstance(dim, str) and dim in self.names
        }
        return [
            rule._replace(
                shapes=[[substitute(dim, axes) for dim in shape] for shape in rule.shapes],
                preconditions=[substitute(condition, axes) for condition in rule.preconditions],
            )
            for rule in self.assumptions.shape_rules
        ]

    def record_error(
        self, error: TreadleError, node: NodeProto, scope: Scope, location: str
    ) -> None:
        """Record why `node` was not imported, or raise `error` if the model is invalid."""
        obstacles, symbols = scope.obstacles, frozenset(self.assumptions.symbols)
        if isinstance(error, ShapeError):
            # The shape requirement may hold, although it is not provable for all sizes.
            tensors = [x for x in map(scope.values.get, node.input) if isinstance(x, SSAValue)]
            sizes = frozenset().union(*map(self.builder.symbols_in, tensors))
            if isinstance(error, DimensionMismatchError) and not variables(*error.dims):
                raise error
            if not sizes & symbols:
                raise error
            error = SpecializationRequiredError(error.message, sizes & symbols)
        if isinstance(error, SubgraphError):
            obstacles.add(error.obstacles)
        elif isinstance(error, SpecializationRequiredError) and (
            error.values or error.sizes & symbols
        ):
            obstacles.add(
                ImportFailures({}, {location: error.message}, {*error.sizes}, {*error.values})
            )
        elif isinstance(error, UnsupportedError):
            obstacles.refusals.setdefault(location, error.message)
        else:
            raise error

    def import_node(self, node: NodeProto, scope: Scope, location: str) -> None:
        readable = scope.failed_outputs.isdisjoint(node.input)
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            self.call(function, node, scope, location)
            return
        schema, importer = find_operator(node.domain, node.op_type, scope.opset)
        # Sub-byte weights are widened for this node only.
        local_values: dict[str, ScopeValue] = {
            **unpack_subbyte_weights(self.builder, node, scope.values, self.tensors)
        }
        node_scope = (
            replace(scope, values=ChainMap(local_values, scope.values)) if local_values else scope
        )
        operands = self.operands(node, node_scope) if readable else []
        inputs = [x if isinstance(x, SSAValue) else None for x in operands]
        try:
            if importer is reject_operator:
                raise UnsupportedError("the operator is not supported")
            schema.check(node)
            if not scope.in_standard_body and (not readable or _is_dynamic_branch(node, inputs)):
                self.find_unsupported_nested(node, scope, location)
            if not readable:
                return
            if (
                not scope.in_standard_body
            ):  # ONNX's own bodies use types that their opsets do not allow.
                schema.check_types(inputs)
            if importer is None:
                self.call(schema.build_function_body(node, inputs), node, scope, location, schema)
            else:
                inline = partial(self.inline, scope, location)
                view = Node(node, schema, operands, self.builder, self.tensors, inline)
                scope.values.update(_bind_results(view, importer(self.builder, view)))
        except UnsupportedError as error:
            # Placeholder outputs let later nodes be checked, so that one error lists them all.
            if readable and not isinstance(error, SpecializationRequiredError | SubgraphError):
                for name, spec in schema.infer_outputs(node, inputs).items():
                    scope.values[name] = create_placeholder_tensor(spec)
            raise

    def call(
        self,
        function: FunctionProto,
        node: NodeProto,
        scope: Scope,
        location: str,
        schema: Schema | None = None,
    ) -> None:
        """Inline a model-local `function` or, if `schema` is given, an ONNX function body."""
        defaults = schema.defaults if schema else {a.name: a for a in function.attribute_proto}
        inner = Scope(
            _find_onnx_opset(function.opset_import) or scope.opset,
            dict.fromkeys(function.input),
            scope.obstacles,
            {**defaults, **{item.name: item for item in node.attribute}},
            caller=location,
            in_function=True,
            in_standard_body=schema is not None,
        )
        if scope.failed_outputs.isdisjoint(node.input):
            inner.values.update(zip(function.input, self.operands(node, scope), strict=False))
        else:
            inner.failed_outputs.update(function.input)
        self.import_nodes(function.node, inner)
        for name, formal in zip(node.output, function.output, strict=False):
            if name and formal not in inner.failed_outputs:
                scope.values[name] = self.read(formal, inner)
