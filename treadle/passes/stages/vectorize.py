"""Gives every stage a register tile."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from treadle.dialects.graph import get_constant_array
from treadle.dialects.loop import StageOp
from treadle.dialects.loop.analysis import collect_reductions, compute_structural_key
from treadle.dialects.program import SizeHints, get_entry_function
from treadle.dialects.types import spec_of
from treadle.passes.stages.cloning import collect_stages
from treadle.passes.stages.register_tiles import RegisterTiling, choose_register_tile
from treadle.passes.stages.work import StageModel
from treadle.runtime.target import Target, find_target


@dataclass(frozen=True)
class VectorizeStagesPass(ModulePass):
    """Chooses the vector axes, the lanes and the unrolling of each stage that has none yet.

    ```
    loop.stage [i0: 96, i1: 64] { loop.reduce add [r0: 32] { %a[i0, r0] * %b[r0, i1] } }
    ```
    becomes, with 16 registers of 8 lanes,
    ```
    loop.stage [i0: 96, i1: 64] vectorize = [i1] lanes = 16 unroll = [i0: 6] order = [i1, i0] {...}
    ```
    """

    name = "vectorize-stages"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        vectorizer = Vectorizer(SizeHints(function), find_target(self.target))
        for stage in collect_stages(function):
            vectorizer.schedule(stage)


class Vectorizer:
    """Caches its choices, because a model's layers repeat."""

    def __init__(self, hints: SizeHints, target: Target) -> None:
        self.hints, self.target = hints, target
        self._chosen: dict[Hashable, RegisterTiling] = {}

    def schedule(self, stage: StageOp) -> None:
        is_scheduled = any(d.lanes or d.unroll for d in (stage, *collect_reductions(stage)))
        if is_scheduled or 0 in spec_of(stage.result).shape:
            return
        if (key := compute_scheduling_key(stage)) not in self._chosen:
            self._chosen[key] = choose_register_tile(StageModel(stage, self.hints, self.target))
        tiling = self._chosen[key]
        for domain in (stage, *collect_reductions(stage)):
            unroll = [(name, n) for name in domain.names if (n := tiling.unroll.get(name))]
            domain.update_settings(unroll=unroll or None)
            for axes, lanes in tiling.vectors.items():
                if axes[0] in domain.names:
                    domain.update_settings(vectorize=axes, lanes=lanes)
        stage.update_settings(collapse=tiling.collapse)
        if tiling.order != stage.names:
            stage.update_settings(order=tiling.order)


def compute_scheduling_key(stage: StageOp) -> Hashable:
    """Return a key that is equal for stages that the cost model cannot distinguish."""
    return compute_structural_key([stage]), *[
        get_constant_array(x) is None for x in stage.sources()
    ]
