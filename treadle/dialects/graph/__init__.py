"""The `graph` dialect: whole immutable tensors, as every frontend produces them."""

from xdsl.ir import Dialect

from treadle.dialects.graph.base import GraphOp, Kind, PrimitiveOp
from treadle.dialects.graph.builder import GraphBuilder, ProgramBuilder
from treadle.dialects.graph.composites import (
    ArgReduceOp,
    BatchNormOp,
    CompositeOp,
    DenseOp,
    GeluOp,
    LayerNormOp,
    LogSoftmaxOp,
    SigmoidOp,
    SoftmaxOp,
)
from treadle.dialects.graph.constants import (
    ConstantOp,
    ElementsAttr,
    IotaOp,
    SizeOp,
    get_constant_array,
)
from treadle.dialects.graph.control import (
    BindIndexOp,
    BindOp,
    BindSizeOp,
    CallOp,
    ControlOp,
    ForOp,
    IfOp,
    RepeatOp,
    WhileOp,
    YieldOp,
    get_yield_op,
)
from treadle.dialects.graph.elementwise import FUNCTION_OPS, CastOp, FunctionOp
from treadle.dialects.graph.indexing import ArgsortOp, GatherOp, ScanOp, ScatterOp, SortOp
from treadle.dialects.graph.reductions import (
    ContractionOp,
    ConvOp,
    MatmulOp,
    ReduceOp,
    ReduceWindowOp,
)
from treadle.dialects.graph.updates import CopyOp, UpdateSliceOp
from treadle.dialects.graph.views import (
    BroadcastOp,
    ConcatOp,
    PadOp,
    ReindexOp,
    ReshapeOp,
    SliceOp,
    TransposeOp,
    ViewOp,
)

__all__ = [
    "FUNCTION_OPS", "ArgReduceOp", "ArgsortOp", "BatchNormOp", "BindIndexOp", "BindOp",
    "BindSizeOp", "BroadcastOp", "CallOp", "CastOp", "CompositeOp", "ConcatOp", "ConstantOp",
    "ContractionOp", "ControlOp", "ConvOp", "CopyOp", "DenseOp", "ForOp", "FunctionOp", "GatherOp",
    "GeluOp", "Graph", "GraphBuilder", "GraphOp", "IfOp", "IotaOp", "Kind", "LayerNormOp",
    "LogSoftmaxOp", "MatmulOp", "PadOp", "PrimitiveOp", "ProgramBuilder", "ReduceOp",
    "ReduceWindowOp", "ReindexOp", "RepeatOp", "ReshapeOp", "ScanOp", "ScatterOp", "SigmoidOp",
    "SizeOp", "SliceOp", "SoftmaxOp", "SortOp", "TransposeOp", "UpdateSliceOp", "ViewOp", "WhileOp",
    "YieldOp", "get_constant_array", "get_yield_op",
]  # fmt: skip

Graph = Dialect(
    "graph",
    [
        *(ConstantOp, IotaOp, SizeOp, CastOp),
        *(BroadcastOp, ReshapeOp, TransposeOp, SliceOp, ReindexOp, PadOp, ConcatOp),
        *(ReduceOp, ReduceWindowOp, MatmulOp, ConvOp),
        *(GatherOp, ScatterOp, ScanOp, SortOp, ArgsortOp, UpdateSliceOp, CopyOp),
        *(IfOp, ForOp, WhileOp, YieldOp, BindSizeOp, BindIndexOp, CallOp),
        *(SoftmaxOp, LogSoftmaxOp, LayerNormOp, BatchNormOp, SigmoidOp, GeluOp, ArgReduceOp),
        DenseOp,
        *FUNCTION_OPS.values(),
    ],
    [ElementsAttr],
)
