"""Passes over loop nests, and the four granularities in which they are written."""

from treadle.passes.nests.dead_values import RemoveDeadValuesPass
from treadle.passes.nests.fold_ifs import FoldIfsPass
from treadle.passes.nests.fuse_ifs import FuseIfsPass
from treadle.passes.nests.granularity import BlockPass, ExpressionPass, FunctionPass, StatementPass
from treadle.passes.nests.hoist import HoistInvariantsPass
from treadle.passes.nests.scope import Scope
from treadle.passes.nests.simplify_indices import SimplifyIndicesPass
from treadle.passes.nests.unit_loops import RemoveUnitLoopsPass
from treadle.passes.nests.unroll import UnrollLoopsPass

__all__ = [
    "BlockPass", "ExpressionPass", "FoldIfsPass", "FunctionPass", "FuseIfsPass",
    "HoistInvariantsPass", "RemoveDeadValuesPass", "RemoveUnitLoopsPass", "Scope",
    "SimplifyIndicesPass", "StatementPass", "UnrollLoopsPass",
]  # fmt: skip
