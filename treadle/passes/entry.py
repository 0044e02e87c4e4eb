"""Selects the entry function and checks the constraints that op verifiers do not cover."""

import re
from collections import Counter

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block

from treadle.dialects.graph import BindSizeOp, CompositeOp, ControlOp, PrimitiveOp, ReindexOp
from treadle.dialects.index import Expr, variables
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.locations import attach_error_location, get_op_location
from treadle.dialects.loop import LaunchOp, LoopOp, StageOp
from treadle.dialects.program import (
    get_entry_function,
    get_input_names,
    get_module_functions,
    get_op_variables,
    get_output_names,
    get_overwritten_inputs,
    is_public,
    walk_tensor_ops,
)
from treadle.dialects.types import has_shape, spec_of
from treadle.errors import InvalidProgramError, TreadleError
from treadle.passes.bounds import check_bounds
from treadle.passes.forms import check_function_structure, get_callee_names

_BUFFER_TYPE_NAMES = ("memref", "llvm.ptr")
_VALID_SYMBOL = re.compile(r"(?!treadle_)[A-Za-z_]\w*", re.ASCII)


def select_entry(module: ModuleOp, name: str | None = None) -> FuncOp:
    """Make the entry the only public function, erase unreachable functions, and validate it."""
    functions = get_module_functions(module)
    try:
        if name is not None and name.removeprefix("@") not in functions:
            found = ", ".join(f"@{known}" for known in functions) or "none"
            raise InvalidProgramError(f"there is no function @{name}; functions: {found}")
        entry = get_entry_function(module) if name is None else functions[name.removeprefix("@")]
    except TreadleError as error:
        error.place = error.place or get_op_location(module)
        raise
    reachable = _find_reachable_functions(entry, functions)
    for function in functions.values():
        if function not in reachable:
            module.body.block.erase_op(function)
        elif is_public(function) != (function is entry):
            function.sym_visibility = None if function is entry else StringAttr("private")
    check_function_structure(entry, get_module_functions(module))
    _check_sizes(entry, functions)
    check_bounds(module)
    _sanitize_function_names(module, entry)
    return entry


def is_outlined(entry: FuncOp) -> bool:
    """Whether the entry only launches kernels, as it does from the end of the `loop` level."""
    compute_op_types = (PrimitiveOp, CompositeOp, StageOp)
    ops = [op for block in entry.body.blocks for op in walk_tensor_ops(block)]
    return any(isinstance(op, LaunchOp) for op in ops) and not any(
        isinstance(op, compute_op_types) for op in ops
    )


def is_converted(module: ModuleOp) -> bool:
    """Whether any function works on buffers, as kernels do from the `nests` level on."""
    functions = get_module_functions(module).values()
    return any(t.name in _BUFFER_TYPE_NAMES for f in functions for t in f.function_type.inputs)


def _find_reachable_functions(entry: FuncOp, functions: dict[str, FuncOp]) -> list[FuncOp]:
    reachable = [entry]
    for function in reachable:
        for name in get_callee_names(function):
            if name in functions and functions[name] not in reachable:
                reachable.append(functions[name])
    return reachable


def _sanitize_function_names(module: ModuleOp, entry: FuncOp) -> None:
    """Rename functions to symbols that cannot collide with Treadle's or LLVM's reserved ones."""
    functions, renamed = get_module_functions(module), dict[str, str]()
    for name, function in functions.items():
        if function is not entry and not _VALID_SYMBOL.fullmatch(name):
            sanitized = "_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            while sanitized in functions or sanitized in renamed.values():
                sanitized += "_"
            renamed[name], function.sym_name = sanitized, StringAttr(sanitized)
    for op in module.walk() if renamed else ():
        if isinstance(op, LaunchOp):
            op.update_settings(kernel=renamed.get(op.kernel.data))
        elif isinstance(op, CallOp) and (callee := renamed.get(op.callee.root_reference.data)):
            op.callee = SymbolRefAttr(callee)


def _check_sizes(entry: FuncOp, functions: dict[str, FuncOp]) -> None:
    """Raise InvalidProgramError unless every symbolic size can be read from an input's shape."""
    with attach_error_location(entry):
        get_output_names(entry)  # Raises if the name count is wrong.
        if repeated := [
            name for name, count in Counter(get_input_names(entry)).items() if count > 1
        ]:
            raise InvalidProgramError(f"two inputs are called {repeated[0]!r}")
        dims = [dim for arg in entry.args if has_shape(arg) for dim in spec_of(arg).shape]
        given = {dim.factor for dim in dims if isinstance(dim, Expr) and dim.factor}
        for name in sorted(variables(*dims)):
            _check_size(name, name in given)
    if not all(map(has_shape, entry.args)):
        return  # Shape inference has yet to name the inputs' sizes.
    get_overwritten_inputs(entry)  # Raises if the overwrites are invalid.
    _check_scopes(entry.body.block, given, functions, _find_monotonic_sizes(entry) - given)


def _find_monotonic_sizes(entry: FuncOp) -> set[str]:
    """The sizes that only a `monotonic` op binds."""
    names: dict[bool, set[str]] = {False: set(), True: set()}
    for op in walk_tensor_ops(entry.body.block):
        if isinstance(op, ControlOp):
            names[isinstance(op, BindSizeOp) and bool(op.monotonic)].update(op.get_bound_sizes())
    return names[True] - names[False]


def _check_scopes(
    block: Block, outer: set[str], functions: dict[str, FuncOp], rebindable: set[str]
) -> None:
    """Check size scopes: a loop's body for its counter, the rest of the block for a bound size."""
    given = set(outer)
    for op in block.ops:
        with attach_error_location(op):
            used = get_op_variables(op)
        if isinstance(op, LoopOp | ReindexOp):  # Their own verifiers check the names of axes.
            used = frozenset(filter(is_size_name, used))
        for name in sorted(used - given):
            with attach_error_location(op):
                _check_size(name, given=False)
        bound = op.get_bound_sizes().keys() if isinstance(op, ControlOp) else ()
        for name in bound:
            with attach_error_location(op):
                _check_size(name, given=True)
                if name in given and name not in rebindable:
                    raise InvalidProgramError(f"the size {name} is already defined")
        for inner in (inner for region in op.regions for inner in region.blocks):
            _check_scopes(inner, given.union(bound), functions, rebindable)
        if isinstance(op, LaunchOp):
            _check_scopes(functions[op.kernel.data].body.block, given, functions, rebindable)
        if not op.regions:
            given.update(bound)


def _check_size(name: str, given: bool) -> None:
    if not is_size_name(name):
        raise InvalidProgramError(
            f"a size cannot be called {name}: names like i0, r0, t0, v0 and lane belong to loops"
        )
    if not given:
        raise InvalidProgramError(f"the size {name} must be, on its own, a dimension of an input")
