"""Moves stages into a kernel of their own, unless an equal kernel exists."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from treadle.dialects.locations import make_fused_location
from treadle.dialects.loop import FunctionOp, LaunchOp, LoopBuilder, ReduceOp, StageOp
from treadle.dialects.loop.analysis import compute_structural_key, is_accumulated_product
from treadle.dialects.program import get_module_functions

_WORDS_IN_NAME = 3


class Outliner:
    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.kernels: dict[Hashable, str] = {}
        self.names = set(get_module_functions(module))

    def outline(self, stages: Sequence[StageOp], results: Sequence[StageOp]) -> None:
        own = {stage.result for stage in stages}
        inputs = list(dict.fromkeys(x for s in stages for x in s.sources() if x not in own))
        key = compute_structural_key(stages), tuple(map(stages.index, results))
        is_new = key not in self.kernels
        if is_new:
            self.kernels[key] = self._choose_kernel_name(stages)
        types = [stage.result.type for stage in results]
        b = LoopBuilder.before_op(stages[-1])
        b.location = make_fused_location([stage.location for stage in reversed(stages)])
        launch = b.emit(LaunchOp, inputs, types, kernel=self.kernels[key])
        inside = {op for stage in stages for op in stage.walk()}
        for stage, value in zip(results, launch.results, strict=True):
            value.name_hint = stage.result.name_hint
            stage.result.replace_uses_with_if(value, lambda use: use.operation not in inside)
        if is_new:
            self.module.body.block.add_op(_build_kernel(self.kernels[key], inputs, stages, results))
        else:
            for stage in reversed(stages):
                Rewriter.erase_op(stage)

    def _choose_kernel_name(self, stages: Sequence[StageOp]) -> str:
        """Name the kernel after its most expensive ops, so that it is recognizable in a profile."""
        weights: Counter[str] = Counter()
        for op in (op for stage in stages for op in stage.walk()):
            if isinstance(op, ReduceOp):
                is_dot = any(map(is_accumulated_product, op.block.ops))
                weights["dot" if is_dot else f"reduce_{op.reducer.data}"] = 100
            elif isinstance(op, FunctionOp):
                weights[op.FUNCTION.name] = op.FUNCTION.cost
        stem = "_".join(word for word, _ in weights.most_common(_WORDS_IN_NAME)) or "copy"
        name = next(n for number in count() if (n := f"{stem}_{number}") not in self.names)
        self.names.add(name)
        return name


def _build_kernel(
    name: str, inputs: list[SSAValue], stages: Sequence[StageOp], results: Sequence[StageOp]
) -> FuncOp:
    block = Block(arg_types=[value.type for value in inputs])
    arguments = dict(zip(inputs, block.args, strict=True))
    for value, argument in arguments.items():
        argument.name_hint = value.name_hint
    for stage in stages:
        assert stage.parent is not None
        stage.parent.detach_op(stage)
        block.add_op(stage)
        for load in stage.loads():
            load.operands[0] = arguments.get(load.source, load.source)
    block.add_op(ReturnOp(*[stage.result for stage in results]))
    signature = block.arg_types, [stage.result.type for stage in results]
    kernel = FuncOp(name, signature, Region(block), "private")
    kernel.location = stages[-1].location
    return kernel
