"""Models as ONNX Runtime's optimizer saves them: fused, and with explicit default attributes."""

import tempfile
from functools import cache
from pathlib import Path

import onnx
import onnxruntime
from onnx import AttributeProto, ModelProto, helper
from onnx_models import assert_same, interpret_onnx_model, run_in_onnx_runtime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

BASIC = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
EXTENDED = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED


def copy_model(model):
    return ModelProto.FromString(model.SerializeToString())


def optimize_model(model, level=EXTENDED):
    """Return the model that ONNX Runtime saves after it optimizes `model` at `level`."""
    # ONNX Runtime writes default attributes only if it changed the graph, so add a removable node.
    model = copy_model(model)
    name = model.graph.input[0].name
    for node in model.graph.node:
        node.input[:] = [f"{name}_copy" if operand == name else operand for operand in node.input]
    model.graph.node.insert(0, helper.make_node("Identity", [name], [f"{name}_copy"]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = level
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "optimized.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return onnx.load(options.optimized_model_filepath)


def assert_matches_onnx_runtime(model, *arrays, rtol=1e-5, atol=1e-5):
    """Compare the interpreter with ONNX Runtime on `model`, and on its optimized form."""
    for form in model, optimize_model(model):
        assert_same(
            interpret_onnx_model(form, *arrays), run_in_onnx_runtime(form, *arrays), rtol, atol
        )


@cache
def _get_schemas():
    return sorted(get_all_operator_schema(), key=lambda schema: -schema.since_version)


def get_default_attributes(model, node):
    """Return the defaults in ONNX Runtime's schema for `node` of `model`, by attribute name."""
    opset = next(entry.version for entry in model.opset_import if entry.domain == node.domain)
    for schema in _get_schemas():
        is_operator = (schema.name, schema.domain) == (node.op_type, node.domain)
        if is_operator and schema.since_version <= opset:
            values = (attribute._default_value for attribute in schema.attributes.values())
            return {item.name: item for item in map(AttributeProto.FromString, values) if item.type}
    return {}


def add_default_attributes(model):
    """Return a copy of `model` whose nodes state every default of ONNX Runtime's schemas."""
    model = copy_model(model)
    for node in model.graph.node:
        present = {item.name for item in node.attribute}
        defaults = get_default_attributes(model, node)
        node.attribute.extend(item for name, item in defaults.items() if name not in present)
    return model
