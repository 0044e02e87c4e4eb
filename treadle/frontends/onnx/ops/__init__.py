"""The supported operators. To add one, write its importer and name it in its module's table."""

from functools import cache
from typing import NoReturn

from onnx import defs

from treadle.errors import UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops import (
    constants,
    control,
    convolution,
    elementwise,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    selection,
    sequences,
    signal,
    updates,
    views,
)
from treadle.frontends.onnx.ops.microsoft import IN_ONNX_DOMAIN, OPERATORS
from treadle.frontends.onnx.schemas import (
    NEWEST_OPSET,
    Schema,
    check_opset,
    convert_schema,
    find_schema,
    resolve_opset,
)

IMPORTERS: dict[str, Importer] = {
    **constants.IMPORTERS,
    **control.IMPORTERS,
    **convolution.IMPORTERS,
    **elementwise.IMPORTERS,
    **indexing.IMPORTERS,
    **linear.IMPORTERS,
    **normalization.IMPORTERS,
    **pooling.IMPORTERS,
    **quantization.IMPORTERS,
    **recurrent.IMPORTERS,
    **reductions.IMPORTERS,
    **resize.IMPORTERS,
    **sampling.IMPORTERS,
    **selection.IMPORTERS,
    **sequences.IMPORTERS,
    **signal.IMPORTERS,
    **updates.IMPORTERS,
    **views.IMPORTERS,
}

EXPANDED = frozenset({
    "Attention", "BlackmanWindow", "CausalConvWithState", "Celu", "CenterCropPad", "Elu",
    "FlexAttention", "GeGLU", "GroupedMatMul", "HammingWindow", "HannWindow", "HardSigmoid",
    "HardSwish", "LinearAttention", "LogCumSumExp", "Mish", "NegativeLogLikelihoodLoss", "Pack",
    "RMSNormalization", "RotaryEmbedding", "Selu", "Shrink", "SoftmaxCrossEntropyLoss", "Softsign",
    "SwiGLU", "Swish", "ThresholdedRelu", "Unpack",
})  # fmt: skip
"""Operators that are built from the function body that ONNX defines them by."""


def reject_operator(b: FoldingBuilder, node: Node) -> NoReturn:
    raise UnsupportedError("the operator is not supported")


@cache
def find_operator(domain: str, op_type: str, opset: int | None) -> tuple[Schema, Importer | None]:
    """Look up an operator at the ONNX `opset`. A None importer means: expand its function body."""
    if domain in ("", "ai.onnx"):
        opset = resolve_opset(op_type, opset)
        if defs.has(op_type, opset) or op_type not in IN_ONNX_DOMAIN:
            importer = None if op_type in EXPANDED else IMPORTERS.get(op_type, reject_operator)
            return find_schema(op_type, opset), importer
        operator = IN_ONNX_DOMAIN[op_type]
    elif domain == "com.microsoft" and op_type in OPERATORS:
        operator = OPERATORS[op_type]
    elif op_type in EXPANDED and defs.has(op_type, domain):
        return convert_schema(defs.get_schema(op_type, domain), check_opset(opset)), None
    else:
        raise UnsupportedError(f"this operator of the domain '{domain}' is not supported")
    return operator.schema(op_type, opset or NEWEST_OPSET), operator.importer
