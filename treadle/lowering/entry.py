"""The functions through which the runtime calls kernels; `treadle.h` declares their types."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import FunctionType, SymbolRefAttr, i64

from treadle.dialects import upstream
from treadle.dialects.index import Index, maximum, var
from treadle.dialects.program import get_return_op
from treadle.dialects.types import get_dtype, spec_of
from treadle.lowering.emitter import POINTER
from treadle.lowering.functions import Kernel
from treadle.lowering.glue import Glue, Service, make_pointer_parameters
from treadle.lowering.linkage import EXPORTED, NEVER_INLINED
from treadle.lowering.overflow import guard_overflow
from treadle.passes.plan_memory import align_byte_count, compute_arena_bytes
from treadle.passes.storage import Capacities

_THUNK = FunctionType.from_lists([POINTER, POINTER, POINTER, i64, i64], [])
_PARALLEL_FOR = FunctionType.from_lists([POINTER, _THUNK, POINTER, POINTER, i64, i64], [])
_TOO_LARGE = -1


def _get_scratch_offsets(kernel: Kernel) -> list[Index]:
    """Return the byte offset of each `loop.alloc`, followed by the total size."""
    sizes = (align_byte_count(op.size.data * get_dtype(op.result).itemsize) for op in kernel.allocs)
    return list(accumulate(sizes, initial=0))


def build_thunk(kernel: Kernel, symbols: Sequence[str]) -> func.FuncOp:
    """Build a function that unpacks the runtime's uniform arguments and calls `kernel`."""
    tiles = [("first_tile", i64), ("last_tile", i64)]
    e = Glue(symbols, [*make_pointer_parameters("buffers", "sizes", "scratch"), *tiles])
    buffers, _, scratch, first, last = e.arguments
    arguments = [e.read(buffers, position) for position in range(len(kernel.function.args))]
    arguments += [e.advance(scratch, offset) for offset in _get_scratch_offsets(kernel)[:-1]]
    arguments += [e.indices.value(var(name)) for name in kernel.sizes]
    e.add(func.CallOp(kernel.name, [*arguments, e.to_index(first), e.to_index(last)], []))
    return e.finish(f"{kernel.name}.thunk", [], NEVER_INLINED)


def build_launcher(kernel: Kernel, symbols: Sequence[str]) -> func.FuncOp:
    """Build a function that passes `kernel` to `parallel_for`, so that each launch is one call."""
    count = len(kernel.function.args)
    e = Glue(symbols, make_pointer_parameters("runtime", "sizes", *["buffer"] * count))
    runtime, sizes, *addresses = e.arguments
    buffers = e.words(addresses)
    tiles = e.indices.integer(kernel.parallel.extent.data)
    cycles = kernel.parallel.cycles.data if kernel.parallel.cycles else 1
    thunk = e.op(
        upstream.FunctionConstantOp, to=_THUNK, value=SymbolRefAttr(f"{kernel.name}.thunk")
    )
    callee = e.callee(runtime, Service.PARALLEL_FOR, _PARALLEL_FOR)
    operands = [
        callee,
        runtime,
        thunk,
        buffers,
        sizes,
        tiles,
        e.indices.integer(maximum(cycles, 1)),
    ]
    # A kernel's prologue may assume that there is at least one tile.
    call = [upstream.CallIndirectOp.create(operands=operands), scf.YieldOp()]
    e.add(scf.IfOp(e.cmpi("sgt", tiles, 0), [], call))
    return e.finish(f"{kernel.name}.launch", [], EXPORTED)


def build_measure(
    entry: func.FuncOp, kernels: Mapping[str, Kernel], symbols: Sequence[str]
) -> func.FuncOp:
    e = Glue(symbols, make_pointer_parameters("sizes", "out"))
    scratch = maximum(0, *[_get_scratch_offsets(kernel)[-1] for kernel in kernels.values()])
    extents = [dim for output in get_return_op(entry).operands for dim in spec_of(output).shape]
    numbers = [compute_arena_bytes(entry), *map(Capacities(entry).of, [scratch, *extents])]
    arena, *others = map(e.indices.integer, numbers)
    e.write_all(e.arguments[1], [guard_overflow(e, numbers, arena, _TOO_LARGE), *others])
    return e.finish("treadle_measure", [], EXPORTED)
