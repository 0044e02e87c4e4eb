"""Reads an ONNX file to generate its inputs, compute its outputs, and count flops and bytes."""

import math
from pathlib import Path

import numpy as np
import onnx
from case import Arrays, BenchmarkError, FileCase, Shape
from store import HUB

# The index of each contraction's second operand.
MATMULS = {"MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3, "Gemm": 1}
CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3, "ConvTranspose": 1}


def fetch(source: str) -> Path:
    if not source.startswith(HUB):
        return Path(source)
    from huggingface_hub import hf_hub_download

    parts = source.removeprefix(HUB).split("/", 2)
    if len(parts) != 3:
        raise BenchmarkError(f"a hub file is written {HUB}owner/repository/path, not {source}")
    return Path(hf_hub_download("/".join(parts[:2]), parts[2]))


def _get_graph_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in constants]


def _get_dimensions(value: onnx.ValueInfoProto) -> list[int | str]:
    """An unnamed unknown dimension is the empty string."""
    dimensions = value.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") else d.dim_param for d in dimensions]


def resolve_symbol_sizes(model: onnx.ModelProto, shapes: dict[str, Shape]) -> dict[str, int]:
    declared = {port.name: _get_dimensions(port) for port in _get_graph_inputs(model)}
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        if name not in declared:
            raise BenchmarkError(f"no input named {name}; the inputs are {', '.join(declared)}")
        pairs = list(zip(declared[name], shape, strict=False))
        sizes = {d: size for d, size in pairs if d and isinstance(d, str)} | sizes
        expected = [sizes.get(d, d) for d in declared[name]]
        if len(expected) != len(shape) or any(sizes.get(d, d) not in (n, "") for d, n in pairs):
            raise BenchmarkError(f"input {name} has shape {expected}, not {list(shape)}")
    return sizes


def draw_inputs(model: onnx.ModelProto, case: FileCase) -> Arrays:
    """Floats are normal. Unless the case gives a range, masks are ones and integers 0 or 1."""
    sizes = resolve_symbol_sizes(model, case.shapes)
    rng = np.random.default_rng(0)
    inputs = []
    for port in _get_graph_inputs(model):
        shape = case.shapes.get(port.name) or [sizes.get(d, d) for d in _get_dimensions(port)]
        if any(isinstance(size, str) for size in shape):
            raise BenchmarkError(
                f"input {port.name} has shape {shape}: give --shape {port.name}=..."
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        if dtype.kind == "f":
            values = rng.standard_normal(shape)
        else:
            default_range = (1, 2) if "mask" in port.name else (0, 2)
            values = rng.integers(*case.integers.get(port.name, default_range), shape)
        inputs.append(np.asarray(values, dtype))
    return inputs


def run(path: Path, inputs: Arrays, names: list[str] | None = None) -> Arrays:
    """Return ONNX Runtime's values for the outputs, or for the intermediate values in `names`."""
    import onnxruntime

    model = onnx.load(path)
    if names:
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(
        None, {p.name: x for p, x in zip(_get_graph_inputs(model), inputs, strict=True)}
    )


def count_work(path: Path, inputs: Arrays) -> tuple[int, int]:
    """Return the flops of the contractions, and the bytes of weights that a call must read."""
    graph = onnx.load(path, load_external_data=False).graph
    contractions = [node for node in graph.node if node.op_type in MATMULS | CONVOLUTIONS]
    weights = {tensor.name: tensor for tensor in graph.initializer}
    lookups = [node for node in graph.node if node.op_type == "Gather" and node.input[0] in weights]
    needed = {name for node in contractions for name in _get_contraction_values(node)}
    shapes = _infer_shapes(path, graph, inputs, needed | {node.output[0] for node in lookups})

    flops = 2 * sum(_count_multiply_adds(node, shapes) for node in contractions)
    if any(x.dtype == np.float64 for x in inputs):
        flops *= 2

    # Of an embedding table, only the rows that are looked up have to be read.
    read = dict.fromkeys(weights, 0)
    for node in graph.node:
        for name in weights.keys() & set(node.input):
            is_table = node.op_type == "Gather" and name == node.input[0]
            elements = math.prod(shapes[node.output[0] if is_table else name])
            read[name] = min(read[name] + elements, math.prod(shapes[name]))
    itemsize = {
        name: onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for name, tensor in weights.items()
    }
    return flops, sum(elements * itemsize[name] for name, elements in read.items())


def _get_contraction_values(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.input[0], node.input[(MATMULS | CONVOLUTIONS)[node.op_type]], node.output[0]


def _count_multiply_adds(node: onnx.NodeProto, shapes: dict[str, Shape]) -> int:
    left, right, result = (shapes[name] for name in _get_contraction_values(node))
    if node.op_type == "Gemm":
        return math.prod(left) * result[1]
    if node.op_type in MATMULS:
        return math.prod(result) * left[-1]
    return math.prod(left if node.op_type == "ConvTranspose" else result) * math.prod(right[1:])


def _infer_shapes(
    path: Path, graph: onnx.GraphProto, inputs: Arrays, needed: set[str]
) -> dict[str, Shape]:
    """Return the declared shapes, and run the model to get the other `needed` ones."""
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        dimensions = _get_dimensions(value)
        if dimensions and all(isinstance(size, int) for size in dimensions):
            shapes[value.name] = tuple(map(int, dimensions))
    if unknown := sorted(needed - shapes.keys()):
        values = run(path, inputs, unknown)
        shapes |= {name: x.shape for name, x in zip(unknown, values, strict=True)}
    return shapes
