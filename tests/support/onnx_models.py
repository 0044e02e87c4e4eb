"""Small ONNX models for tests, and ways to run them."""

import warnings
from functools import cache

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, compose, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import treadle
from treadle.builds.pins import NO_PINS, SpecializationRequiredError
from treadle.dialects.interpreter import interpret
from treadle.frontends.onnx import import_model, read_declared_inputs


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def draw_bytes(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 100, shape).astype(dtype)


def make_array_value_info(name, array, shape=None):
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape if shape is None else shape)


def make_model(nodes, inputs, constants=None, outputs=("y",), opset=21, **fields):
    """`inputs` maps each name to an array, or to an array and the shape to declare for it."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            make_array_value_info(name, *(x if isinstance(x, tuple) else [x]))
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid(*x) for x in (("", opset), ("local", 1), ("com.microsoft", 1))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **fields)


def make_single_node_model(op_type, x, *constants, opset=21, outputs=1, attributes=None, **fields):
    """Build a one-node model with input `x`. `constants` are initializers, or None if omitted.

    `outputs` is a count or the names. `attributes` holds those whose names clash with a parameter.
    """
    named = {f"c{i}": value for i, value in enumerate(constants) if value is not None}
    operands = [f"c{i}" if f"c{i}" in named else "" for i in range(len(constants))]
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    node = helper.make_node(op_type, ["x", *operands], results, "it", **fields, **attributes or {})
    return make_model([node], {"x": x}, named, filter(None, results), opset)


def merge_model_cases(cases):
    """Merge (model, input) pairs into one model and its inputs, to compile only once."""
    merged = make_model([], {}, outputs=())
    for index, (model, _) in enumerate(cases):
        merged.graph.MergeFrom(compose.add_prefix_graph(model.graph, f"m{index}_"))
    return merged, [x for _, x in cases]


def run_compiled_model(model, *arrays):
    results = treadle.compile(model)(*arrays)
    return results if isinstance(results, tuple) else (results,)


def interpret_onnx_model(model, *arrays):
    """Interpret `model`, specialized to the shapes of `arrays` and to shape-determining values."""
    ports, pins = read_declared_inputs(model), NO_PINS
    shapes = {port.name: x.shape for port, x in zip(ports, arrays, strict=True)}
    while True:
        try:
            module = import_model(model, shapes, pins)
        except SpecializationRequiredError as needed:
            if needed.values <= pins.values.keys():
                raise
            pins = pins.extended(ports, arrays, (), needed.values)
        else:
            module.verify()
            return interpret(module, arrays)


def run_in_onnx_runtime(model, *arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model.SerializeToString() if isinstance(model, ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def assert_same(actual, expected, rtol=1e-5, atol=1e-5):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert (actual_array.dtype, actual_array.shape) == (
            expected_array.dtype,
            expected_array.shape,
        )
        if actual_array.dtype.kind in "biu":
            np.testing.assert_array_equal(actual_array, expected_array)
        else:
            np.testing.assert_allclose(
                actual_array.astype(float), expected_array.astype(float), rtol, atol
            )


@cache
def collect_node_cases():
    """Return the operator test cases that the onnx package generates."""
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def as_arrays(values):
    return [
        numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in values
    ]
