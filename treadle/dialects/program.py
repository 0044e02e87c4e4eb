"""A module as a program: its entry function, input and output names, and symbolic sizes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from treadle.dialects.index import Index, evaluate, substitute, variables
from treadle.dialects.locations import get_op_location
from treadle.dialects.settings import Axes, Ints, get_op_indices, map_indices
from treadle.dialects.types import get_dtype, has_shape, make_tensor_type, spec_of
from treadle.errors import InvalidProgramError

INPUT_NAMES, OUTPUT_NAMES, SIZE_HINTS = "treadle.inputs", "treadle.outputs", "treadle.hints"
INPUT_RANGES, OVERWRITES = "treadle.ranges", "treadle.overwrites"
BY_ADDRESS = "treadle.by_address"
"""Marks a program whose caller supplies the sizes, so inputs' dimensions may be expressions."""
DEFAULT_SIZE_HINT = 128
_MAX_SIZE_ESTIMATE = 1 << 40
"""Caps estimates: a product of many hints would give tile sizes that overflow an index."""


def get_module_functions(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}


def is_public(function: FuncOp) -> bool:
    return function.sym_visibility is None or function.sym_visibility.data == "public"


def check_body(function: FuncOp) -> None:
    if len(function.body.blocks) != 1:
        problem = "has several blocks" if function.body.blocks else "has no body"
        raise InvalidProgramError(f"@{function.sym_name.data} {problem}", get_op_location(function))


def get_entry_function(module: ModuleOp) -> FuncOp:
    """Return `@main`, or the only public function."""
    public = {name: f for name, f in get_module_functions(module).items() if is_public(f)}
    if "main" in public or len(public) == 1:
        check_body(entry := public.get("main") or next(iter(public.values())))
        return entry
    names = ", ".join(f"@{name}" for name in public) or "none"
    raise InvalidProgramError(
        f"the entry is @main, the only public function, or --entry; public functions: {names}"
    )


def get_return_op(function: FuncOp) -> ReturnOp:
    terminator = function.body.block.last_op
    assert isinstance(terminator, ReturnOp)
    return terminator


def collect_nested_ops(outer: Operation) -> list[Operation]:
    """Return `outer` and its nested ops in pre-order; several times faster than `walk`."""
    ops = [outer]
    for region in outer.regions:
        op = region.block.first_op
        while op is not None:
            ops += collect_nested_ops(op) if op.regions else (op,)
            op = op.next_op
    return ops


def walk_tensor_ops(block: Block) -> Iterator[Operation]:
    """Yield the tensor-level ops of `block` in pre-order, entering only `graph` regions."""
    for op in block.ops:
        yield op
        if op.regions and op.dialect_name() == "graph":
            for body in op.regions:
                yield from walk_tensor_ops(body.block)


def collect_function_blocks(function: FuncOp) -> list[Block]:
    """Return the block of `function`, then its branch and loop bodies, outermost first."""
    region_ops = (op for op in walk_tensor_ops(function.body.block) if op.regions)
    inner = [body.block for op in region_ops if op.dialect_name() == "graph" for body in op.regions]
    return [function.body.block, *inner]


def get_op_variables(op: Operation) -> frozenset[str]:
    """Return the variables in the properties of `op` and in its result shapes."""
    dims = [dim for result in filter(has_shape, op.results) for dim in spec_of(result).shape]
    return variables(*dims, *get_op_indices(op))


def get_used_values(op: Operation) -> list[SSAValue]:
    """Return the operands of `op` and the values that its regions capture."""
    if not op.regions:
        return list(op.operands)
    return [x for inner in op.walk() for x in inner.operands if not op.is_ancestor(x.owner)]


def substitute_sizes(outer: Operation, sizes: Mapping[str, Index]) -> None:
    """Substitute `sizes` into the properties and tensor types of `outer` and its nested ops."""
    for op in collect_nested_ops(outer):
        map_indices(op, lambda index: substitute(index, sizes))
        arguments = [argument for body in op.regions for argument in body.block.args]
        for tensor in filter(has_shape, (*arguments, *op.results)):
            new_type = make_tensor_type(spec_of(tensor).with_substituted_sizes(sizes))
            Rewriter.replace_value_with_new_type(tensor, new_type)


def _get_declared_names(function: FuncOp, key: str, defaults: Sequence[str]) -> list[str]:
    names = function.attributes.get(key)
    if not isinstance(names, ArrayAttr):
        return list(defaults)
    declared = [name.data for name in names if isinstance(name, StringAttr)]
    if len(declared) != len(defaults):
        raise InvalidProgramError(f"{key} holds {len(declared)} names for {len(defaults)} values")
    return declared


def get_input_names(function: FuncOp) -> list[str]:
    hints = [arg.name_hint for arg in function.args]
    names = [h if h and hints.count(h) == 1 else f"arg{i}" for i, h in enumerate(hints)]
    return _get_declared_names(function, INPUT_NAMES, names)


def get_output_names(function: FuncOp) -> list[str]:
    count = len(function.function_type.outputs)
    return _get_declared_names(function, OUTPUT_NAMES, [f"output{i}" for i in range(count)])


def get_input_ranges(function: FuncOp) -> dict[str, tuple[int, int]]:
    """Return the declared (min, max) of integer inputs, by name.

    The syntax is `treadle.ranges = {ids = [0, 30521]}`; both bounds are inclusive.
    """

    def make_error(rule: str) -> InvalidProgramError:
        return InvalidProgramError(f"{INPUT_RANGES}: {rule}", get_op_location(function))

    declared = function.attributes.get(INPUT_RANGES, DictionaryAttr({}))
    if not isinstance(declared, DictionaryAttr):
        raise make_error(f"expected {{input = [least, greatest], ...}}, not {declared}")
    dtypes = dict(zip(get_input_names(function), map(get_dtype, function.args), strict=True))
    ranges = {}
    for name, bounds in declared.data.items():
        if name not in dtypes or dtypes[name].kind not in "iu":
            raise make_error(f"there is no integer input named {name!r}")
        limits = np.iinfo(dtypes[name])
        match bounds:
            case ArrayAttr(data=(IntegerAttr() as low, IntegerAttr() as high)) if (
                limits.min <= low.value.data <= high.value.data <= limits.max
            ):
                ranges[name] = low.value.data, high.value.data
            case _:
                raise make_error(
                    f"{name!r} needs [least, greatest] within {dtypes[name]}, not {bounds}"
                )
    return ranges


def get_overwritten_inputs(function: FuncOp) -> dict[int, int]:
    """Map the index of each in-place output to the index of the input that it overwrites.

    `treadle.overwrites = #treadle.ints<[-1, 0]>` has an entry for each output, with -1 for none.
    """
    if (declared := function.attributes.get(OVERWRITES)) is None:
        return {}
    inputs, outputs = function.args, get_return_op(function).operands
    if isinstance(declared, Ints) and len(declared.data) == len(outputs):
        pairs = {
            output: input_index
            for output, input_index in enumerate(declared.data)
            if input_index != -1
        }
        if len(set(pairs.values())) == len(pairs) and all(
            0 <= input_index < len(inputs) and inputs[input_index].type == outputs[output].type
            for output, input_index in pairs.items()
        ):
            return pairs
    message = f"{OVERWRITES} needs, for each output, -1 or an input of its own with the same type"
    raise InvalidProgramError(message, get_op_location(function))


def collect_size_symbols(values: Sequence[SSAValue]) -> list[str]:
    """Return the symbolic sizes in the shapes of `values`, in generated code's parameter order."""
    return sorted(variables(*[dim for value in values for dim in spec_of(value).shape]))


class SizeHints(dict[str, int]):
    """The value that the cost model assumes for each symbolic size."""

    def __init__(self, function: Operation) -> None:
        hints = function.attributes.get(SIZE_HINTS)
        pairs = hints.data if isinstance(hints, Axes) else ()
        super().__init__((name, hint) for name, hint in pairs if isinstance(hint, int))

    def __missing__(self, name: str) -> int:
        return DEFAULT_SIZE_HINT

    def estimate(self, index: Index) -> int:
        return (
            index if isinstance(index, int) else min(int(evaluate(index, self)), _MAX_SIZE_ESTIMATE)
        )


def evaluate_shape(shape: Sequence[Index], sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(int(evaluate(dim, sizes)) for dim in shape)
