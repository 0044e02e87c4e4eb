"""Weights that are stored as integers of 4 or 2 bits."""

import math
from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, TensorProto
from xdsl.ir import SSAValue

from treadle.dialects.graph import GraphBuilder
from treadle.dialects.types import Array
from treadle.errors import InputFileError
from treadle.frontends.onnx.tensors import TensorReader

_BITS: dict[int, int] = {
    TensorProto.INT4: 4,
    TensorProto.UINT4: 4,
    TensorProto.INT2: 2,
    TensorProto.UINT2: 2,
}
_WIDTH_INDEPENDENT_OPS = ("Cast", "DequantizeLinear", "GatherBlockQuantized")


def unpack_subbyte_weights(
    b: GraphBuilder, node: NodeProto, values: Mapping[str, object], tensors: TensorReader
) -> dict[str, SSAValue]:
    """Return `node`'s sub-byte inputs as int8, if its result does not depend on their width."""
    return {
        name: b.constant(_unpack_tensor(stored, _BITS[stored.data_type], tensors))
        for name in (node.input if node.op_type in _WIDTH_INDEPENDENT_OPS else ())
        if isinstance(stored := values.get(name), TensorProto) and stored.data_type in _BITS
    }


def _unpack_tensor(stored: TensorProto, bits: int, tensors: TensorReader) -> Array:
    if min(stored.dims, default=0) < 0:
        raise InputFileError(f"the tensor {stored.name!r} has the shape {list(stored.dims)}")
    count, packed = math.prod(stored.dims), TensorProto()
    packed.CopyFrom(stored)
    packed.data_type, packed.dims[:] = TensorProto.UINT8, [-(-count * bits // 8)]
    # Shift each code to the top of a byte and back, which sign-extends it if it is signed.
    left_aligned = tensors.read(packed)[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    signed = stored.data_type in (TensorProto.INT4, TensorProto.INT2)
    codes = (left_aligned.view(np.int8) if signed else left_aligned) >> (8 - bits)
    return codes.view(np.int8).ravel()[:count].reshape(stored.dims)
