"""Converts ONNX element types and stored tensors to NumPy dtypes and arrays."""

import math
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from treadle import limits
from treadle.dialects.types import ELEMENT_TYPES, Array, DType
from treadle.errors import InputFileError, InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.files import find_data_file, read_external_fields


def format_element_type(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else "undefined"


def dtype_from_onnx(code: int) -> DType:
    if code not in helper.get_all_tensor_dtypes():
        raise InvalidProgramError(f"{code} is not an element type of ONNX")
    if (dtype := helper.tensor_dtype_to_np_dtype(code)) not in ELEMENT_TYPES:
        raise UnsupportedError(f"the element type {format_element_type(code)} is not supported")
    return dtype


class TensorReader:
    """Reads the tensors of one model, mapping each of its data files into memory once."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._mapped: dict[str, Array] = {}

    def read(self, tensor: TensorProto) -> Array:
        dtype = dtype_from_onnx(tensor.data_type)
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError(f"its shape is {list(tensor.dims)}")
            limits.check_tensor(tensor.dims, dtype.itemsize)
            if tensor.data_location == TensorProto.EXTERNAL:
                content = self._map_external_bytes(tensor, math.prod(tensor.dims) * dtype.itemsize)
                return content.view(dtype).reshape(tensor.dims)
            return numpy_helper.to_array(tensor)
        except (ValueError, OSError) as error:
            raise InputFileError(f"cannot read the tensor {tensor.name!r}: {error}") from None

    def _map_external_bytes(self, tensor: TensorProto, size: int) -> Array:
        if self._model_path is None:
            raise ValueError("its data is external, so give the model's path instead of the model")
        fields = read_external_fields(tensor)
        location, start = fields.get("location", ""), int(fields.get("offset", 0))
        if (length := int(fields.get("length", size))) != size:
            raise ValueError(f"its shape needs {size} bytes, but its length is {length}")
        if not size:
            return np.empty(0, np.uint8)
        if location not in self._mapped:
            file = find_data_file(self._model_path, location)
            self._mapped[location] = np.asarray(np.memmap(file, np.uint8, "r"))
        content = self._mapped[location]
        if not 0 <= start <= content.size - size:
            raise ValueError(
                f"it lies at bytes {start} to {start + size} of {location!r}, "
                f"which has only {content.size}"
            )
        return content[start : start + size]
