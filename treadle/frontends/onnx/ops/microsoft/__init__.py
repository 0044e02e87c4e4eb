"""The `com.microsoft` operators, which ONNX Runtime's optimizers and quantizers write."""

from treadle.frontends.onnx.ops.microsoft import attention, fused, normalization, quantization
from treadle.frontends.onnx.ops.microsoft.normalization import IN_ONNX_DOMAIN
from treadle.frontends.onnx.ops.microsoft.signature import Operator

__all__ = ["IN_ONNX_DOMAIN", "OPERATORS"]

OPERATORS: dict[str, Operator] = {
    **attention.OPERATORS,
    **fused.OPERATORS,
    **normalization.OPERATORS,
    **quantization.OPERATORS,
}
