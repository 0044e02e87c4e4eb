"""Summarizes a kernel: its loops, its schedule, and lower bounds on its FLOPs and bytes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from treadle.dialects.index import Index, minimum, product
from treadle.dialects.loop import FunctionOp, LaunchOp, ReduceOp, StageOp
from treadle.dialects.loop.analysis import collect_reductions
from treadle.dialects.loop.stages import DomainOp
from treadle.dialects.printing import format_ir
from treadle.dialects.program import SizeHints, get_return_op
from treadle.dialects.types import get_dtype, spec_of
from treadle.passes.stages.work import OpCost, StageModel
from treadle.passes.storage import get_tied_operands
from treadle.runtime.target import find_target

_COMPUTE_AT_LABELS = {"tile": "at each tile, in scratch", "use": "inside its first consumer"}


@dataclass(frozen=True)
class Loop:
    """A stage, or one of the reductions within it."""

    title: str
    is_reduction: bool
    axes: str
    schedule: list[str]


@dataclass(frozen=True)
class Summary:
    loops: Sequence[Loop]
    flops: Index
    """In float32 operations, scaled by element width. `exp` counts as its instructions."""
    bytes: Index
    ir: str


def summarize(kernel: FuncOp) -> Summary:
    stages = [op for op in kernel.body.ops if isinstance(op, StageOp)]
    computed: Index = 0
    read: dict[SSAValue, Index] = defaultdict(int)
    for stage in stages:
        model = StageModel(stage, SizeHints(kernel), find_target())
        for work in model.work:
            count = product([model.exact_extents.get(axis, 1) for axis in sorted(work.axes)])
            computed += count * _count_computed_bytes(work)
            if work.read and work.read.source in kernel.args:
                read[work.read.source] += count * get_dtype(work.read.source).itemsize
    # A gather or a slice accesses only part of its operand.
    byte_counts = [
        minimum(accessed_bytes, spec_of(tensor).nbytes) for tensor, accessed_bytes in read.items()
    ]
    byte_counts += [spec_of(tensor).nbytes for tensor in get_return_op(kernel).operands]
    loops = [
        _describe_loop(domain, stage.result.name_hint or f"stage {number}")
        for number, stage in enumerate(stages, 1)
        for domain in (stage, *collect_reductions(stage))
    ]
    return Summary(loops, computed // 4, sum(byte_counts), format_ir(kernel, elide=True))


def summarize_opaque(launch: LaunchOp) -> Summary:
    """Summarize a scan, sort or scatter. In-place operands, maybe partly accessed, are omitted."""
    in_place = get_tied_operands(launch)
    tensors = [x for n, x in enumerate(launch.operands) if n not in in_place.values()]
    tensors += [x for n, x in enumerate(launch.results) if n not in in_place]
    return Summary((), 0, sum(spec_of(tensor).nbytes for tensor in tensors), "")


def _count_computed_bytes(work: OpCost) -> int:
    """Return the operation count of `work` times its element size in bytes."""
    op = work.op
    if isinstance(op, FunctionOp):
        count, value = 2 if op.FUNCTION.name == "fma" else op.FUNCTION.cost, op.operands[-1]
    elif not op.results and isinstance(op.parent_op(), ReduceOp):
        count, value = 1, op.operands[0]
    else:
        return 0
    return count * get_dtype(value).itemsize


def _describe_loop(domain: DomainOp, name: str) -> Loop:
    def format_factors(factors: dict[str, int]) -> str:
        return ", ".join(f"{axis} \N{MULTIPLICATION SIGN} {n}" for axis, n in factors.items())

    stage = domain if isinstance(domain, StageOp) else None
    directives = [
        stage and stage.tile_sizes and f"tiles of {format_factors(stage.tile_sizes)}",
        stage and stage.place and _COMPUTE_AT_LABELS[stage.place.data],
        domain.lanes and f"{domain.lanes.data} lanes along {', '.join(domain.vector_axes)}",
        domain.unroll_factors and f"unrolled {format_factors(domain.unroll_factors)}",
        domain.collapse and f"one loop for {', '.join(domain.collapse.data)}",
        stage and stage.order and f"order {', '.join(stage.loop_order)}",
        stage and stage.prefetch and f"prefetches the next {stage.prefetch.data}",
        stage and stage.stream and "written past the caches",
        isinstance(domain, ReduceOp) and domain.until and f"stops at {domain.until.data}",
    ]
    return Loop(
        f"reduce {domain.reducer.data}" if isinstance(domain, ReduceOp) else name,
        stage is None,
        ", ".join(f"{axis}: {extent}" for axis, extent in domain.axes.data),
        [directive for directive in directives if isinstance(directive, str)],
    )
