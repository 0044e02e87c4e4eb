"""The `loop` dialect: kernels as scheduled stages, and then as explicit loop nests."""

from xdsl.ir import Dialect

from treadle.dialects.loop.builder import LoopBuilder
from treadle.dialects.loop.nests import (
    AllocOp,
    AnyOp,
    BitcastOp,
    CountedOp,
    ExtractOp,
    ForOp,
    GatherOp,
    ParallelOp,
    PrefetchOp,
    ShuffleOp,
    StoreOp,
    VectorOp,
)
from treadle.dialects.loop.stages import CheckOp, DomainOp, KeepOp, LaunchOp, ReduceOp, StageOp
from treadle.dialects.loop.values import (
    FUNCTION_OPS,
    LANE,
    AccessOp,
    CastOp,
    ConstantOp,
    FunctionOp,
    HoldsOp,
    IfOp,
    IndexOp,
    LoadOp,
    LoopOp,
    ValueOp,
    YieldOp,
    get_yielded_values,
)

__all__ = [
    "FUNCTION_OPS", "LANE", "AccessOp", "AllocOp", "AnyOp", "BitcastOp", "CastOp", "CheckOp",
    "ConstantOp", "CountedOp", "DomainOp", "ExtractOp", "ForOp", "FunctionOp", "GatherOp",
    "HoldsOp", "IfOp", "IndexOp", "KeepOp", "LaunchOp", "LoadOp", "Loop", "LoopBuilder", "LoopOp",
    "ParallelOp", "PrefetchOp", "ReduceOp", "ShuffleOp", "StageOp", "StoreOp", "ValueOp",
    "VectorOp", "YieldOp", "get_yielded_values",
]  # fmt: skip

Loop = Dialect(
    "loop",
    [
        *(StageOp, ReduceOp, LaunchOp, CheckOp, KeepOp),
        *(ConstantOp, IndexOp, HoldsOp, CastOp, LoadOp, IfOp, YieldOp),
        *(ParallelOp, ForOp, AllocOp, StoreOp, PrefetchOp, GatherOp),
        *(BitcastOp, VectorOp, ShuffleOp, ExtractOp, AnyOp),
        *FUNCTION_OPS.values(),
    ],
)
