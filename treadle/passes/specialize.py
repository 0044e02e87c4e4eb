"""Reads a module's constraints on symbolic sizes, and substitutes the sizes that `shapes` fixes."""

from xdsl.dialects.builtin import FunctionType, ModuleOp

from treadle.builds.conditions import REQUIRES
from treadle.dialects.context import create_context
from treadle.dialects.index import Index, substitute, variables
from treadle.dialects.locations import get_op_location
from treadle.dialects.program import (
    collect_size_symbols,
    get_module_functions,
    get_return_op,
    substitute_sizes,
    walk_tensor_ops,
)
from treadle.dialects.settings import Indices
from treadle.dialects.types import has_shape
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.options import Options
from treadle.passes.entry import select_entry
from treadle.passes.graph.infer_shapes import InferShapesPass
from treadle.passes.input_ports import get_input_ports
from treadle.passes.manager import PassManager
from treadle.runtime.arguments import bind_named_shapes


def get_size_constraints(module: ModuleOp, options: Options) -> tuple[Index, ...]:
    """Return the constraints: expressions that must be non-negative in every call."""
    if not any(
        REQUIRES in function.attributes for function in get_module_functions(module).values()
    ):
        return ()
    entry = select_entry(module, options.entry)
    constraints = entry.attributes.get(REQUIRES, Indices(()))
    symbols = collect_size_symbols([arg for arg in entry.args if has_shape(arg)])
    if not isinstance(constraints, Indices) or not variables(*constraints.data).issubset(symbols):
        message = f"{REQUIRES} must be #treadle.indices over the inputs' sizes, not {constraints}"
        raise InvalidProgramError(message, get_op_location(entry))
    return constraints.data


def specialize(module: ModuleOp, options: Options) -> ModuleOp:
    """Substitute the sizes from `options.shapes` into `module` in place, and return it."""
    if not options.shapes:
        return module
    manager = PassManager(create_context(), module)
    entry = select_entry(module, options.entry)
    manager.accept_changes()
    manager.run([InferShapesPass()])
    if not all(map(has_shape, entry.args)):
        raise UnsupportedError(
            "shapes can be fixed only in a function of tensors", get_op_location(entry)
        )
    if not (sizes := bind_named_shapes(get_input_ports(entry), options.shapes)):
        return module
    for op in walk_tensor_ops(entry.body.block):
        if op.dialect_name() != "graph" and op is not get_return_op(entry):
            raise UnsupportedError(f"shapes cannot be fixed around {op.name}", get_op_location(op))
    substitute_sizes(entry, sizes)
    if isinstance(constraints := entry.attributes.get(REQUIRES), Indices):
        entry.attributes[REQUIRES] = Indices(tuple(substitute(x, sizes) for x in constraints.data))
    entry.function_type = FunctionType.from_lists(
        entry.body.block.arg_types, get_return_op(entry).operand_types
    )
    return module
