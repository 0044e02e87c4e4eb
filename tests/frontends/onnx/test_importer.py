from pathlib import Path

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, defs, helper
from onnx.helper import make_node
from onnx_models import (
    assert_same,
    interpret_onnx_model,
    make_array_value_info,
    make_model,
    make_single_node_model,
    normal,
)

import treadle
from treadle.dialects.graph import GraphOp
from treadle.dialects.locations import get_op_location
from treadle.errors import TreadleError, UnsupportedError
from treadle.frontends.onnx import import_model, read_declared_inputs
from treadle.frontends.onnx.ops import EXPANDED, IMPORTERS
from treadle.frontends.onnx.schemas import NEWEST_OPSET, OLDEST_OPSET, find_schema
from treadle.frontends.onnx.table import format_operator_table

X = normal(2, 3, 4)


def import_graph_ops(model, shapes=None):
    return [op for op in import_model(model, shapes or {}).walk() if isinstance(op, GraphOp)]


def test_declared_inputs_name_unknown_dimensions_and_omit_initializers():
    model = make_model([], {"y": (X, ["batch", None, 4]), "z": (X, [-1, "?", 4])}, {"w": X})
    model.graph.input.append(make_array_value_info("w", X))
    inputs = list(map(str, read_declared_inputs(model)))
    assert inputs == ["y: float32[batch, y_1, 4]", "z: float32[z_0, z_1, 4]"]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"a": (2, 5)}, r"input 'a': expected shape \[n, 4\], got \[2, 5\]"),
        ({"a": (2, 4), "b": (3, 4)}, "input 'b': 'n' is 3 on axis 0, but 2 on axis 0 of input 'a'"),
        ({"c": (2,)}, "there is no input 'c'"),
    ],
)
def test_import_rejects_incompatible_input_shapes(shapes, message):
    model = make_model([make_node("Add", ["a", "b"], ["y"])], dict.fromkeys("ab", (X, ["n", 4])))
    with pytest.raises(TreadleError, match=message):
        import_model(model, shapes)


def test_shape_arithmetic_is_constant_folded():
    ones = helper.make_tensor("", TensorProto.INT64, [1], [1])
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Gather", ["shape", "zero"], ["batch"]),
        make_node("Range", ["zero", "batch", "one"], ["counted"]),
        make_node("Slice", ["counted", "last", "far"], ["largest"]),
        make_node("Expand", ["last", "two"], ["unknown"]),
        make_node("ConstantOfShape", ["two"], ["ones"], value=ones),
        make_node("Equal", ["counted", "zero"], ["first"]),
        make_node("Where", ["first", "ones", "unknown"], ["tail"]),
        make_node("Concat", ["largest", "tail"], ["wanted"], axis=0),
        make_node("Reshape", ["x", "wanted"], ["y"]),
    ]
    constants = {"zero": 0, "one": 1, "last": [-1], "far": [2**63 - 1], "two": [2]}
    model = make_model(nodes, {"x": (X, ["n", 3, 4])}, constants)
    (op,) = import_graph_ops(model, {"x": X.shape})
    assert (op.name, op.spec.shape) == ("graph.reshape", (1, 1, 24))


def test_composites_are_preserved_with_node_locations():
    nodes = [
        make_node("Softmax", ["x"], ["a"], name="/layer.0/Softmax"),
        make_node("Sigmoid", ["a"], ["b"]),
        make_node("Gelu", ["b"], ["c"], name="act"),
        make_node("Softsign", ["c"], ["y"], name="expanded"),
    ]
    locations = {
        op.name: get_op_location(op) for op in import_graph_ops(make_model(nodes, {"x": X}))
    }
    assert locations["graph.softmax"] == "node '/layer.0/Softmax' (Softmax)"
    assert locations["graph.sigmoid"] == "node 1 (Sigmoid)"
    assert locations["graph.gelu"] == "node 'act' (Gelu)"
    assert locations["graph.div"] == "node 'expanded' (Softsign)"


def test_outputs_may_be_inputs_and_constants():
    model = make_model([make_node("Shape", ["x"], ["y"])], {"x": X}, {"w": -X}, ("x", "y", "w"))
    assert_same(interpret_onnx_model(model, X), [X, np.array(X.shape), -X])


def test_one_error_lists_every_unsupported_node():
    nodes = [
        make_node("Bernoulli", ["x"], ["a"], name="first"),
        make_node("Cast", ["a"], ["b"], name="second", to=TensorProto.FLOAT8E5M2),
        make_node("Fused", ["x"], ["c"], name="third", domain="com.example"),
        make_node("Relu", ["c"], ["d"], name="fine"),
        make_node("Multinomial", ["d"], ["e"], name="fourth"),
        make_node("Reshape", ["x", "s"], ["f"], name="fine once pinned"),
        make_node("Gelu", ["x"], ["y"], name="fifth", approximate="cubic"),
    ]
    with pytest.raises(UnsupportedError) as caught:
        import_model(make_model(nodes, {"x": normal(2, 2), "s": np.array([4])}), {})
    *lines, advice = str(caught.value).splitlines()
    assert "--backends native,onnxruntime" in advice
    assert lines == [
        "cannot compile 5 of the nodes:",
        "  node 'first' (Bernoulli): the operator is not supported",
        "  node 'second' (Cast): the element type float8e5m2 is not supported",
        "  node 'third' (Fused): this operator of the domain 'com.example' is not supported",
        "  node 'fourth' (Multinomial): the operator is not supported",
        "  node 'fifth' (Gelu): `approximate` is 'cubic', not one of none, tanh",
    ]


def test_import_rejects_unread_attribute(monkeypatch):
    mismatched_operator = find_schema("LeakyRelu", 21), IMPORTERS["Relu"]
    monkeypatch.setattr(
        "treadle.frontends.onnx.importer.find_operator", lambda *_: mismatched_operator
    )
    with pytest.raises(UnsupportedError, match="the attribute `alpha` is not supported"):
        import_model(make_single_node_model("LeakyRelu", X, alpha=0.5), {})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            make_single_node_model("Add", X, normal(5)),
            r"shapes \[2, 3, 4\] and \[5\] do not broadcast",
        ),
        (make_single_node_model("Add", X), "has 1 inputs; opset 21 wants at least 2"),
        (make_single_node_model("Add", X, None), "needs input 1"),
        (make_single_node_model("Relu", X, slope=1), "has no attribute `slope`"),
        (make_single_node_model("Softmax", X, axis="last"), "`axis` must have the type INT"),
        (make_single_node_model("Softmax", X, axis=3), "out of range for rank 3"),
        (
            make_single_node_model("LeakyRelu", X.astype(np.int32)),
            "`X` cannot be int32 in opset 21",
        ),
        (make_single_node_model("Concat", X), "needs `axis`"),
        (
            make_single_node_model("Reshape", X, [5, -1]),
            r"cannot reshape float32\[2, 3, 4\] to \[5, -1\]",
        ),
        (make_single_node_model("Slice", X, [0], [1], [0], [0]), "`steps` has a zero"),
        (make_single_node_model("Split", X, [1, 2], outputs=2), "do not add up to the size 2"),
        (
            make_single_node_model("Conv", X, normal(2, 3, 2), strides=[0]),
            "`strides` must be 1 or more",
        ),
        (
            make_single_node_model("Conv", X, normal(2, 3, 2), kernel_shape=[3]),
            r"is \[3\], not \[2\]",
        ),
        (make_single_node_model("LRN", X, size=0), "must be positive"),
        (make_single_node_model("Gelu", X, opset=13), "opset 13 has no such operator"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_node_error_names_node(model, message):
    with pytest.raises(TreadleError, match=rf"node 'it' \(\w+\): .*{message}"):
        import_model(model, {})


def test_import_rejects_undefined_input():
    with pytest.raises(TreadleError, match=r"node 0 \(Relu\): 'z' is not an input"):
        import_model(make_model([make_node("Relu", ["z"], ["y"])], {"x": X}), {})


@pytest.mark.parametrize("opset", [OLDEST_OPSET - 1, NEWEST_OPSET + 1])
def test_import_rejects_unsupported_opset(opset):
    with pytest.raises(UnsupportedError, match=f"opset {opset} is not supported"):
        import_model(make_single_node_model("Add", X, X, opset=opset), {})


def test_default_onnx_opset_is_supported():
    model = helper.make_model(make_single_node_model("Neg", X).graph)
    assert_same([treadle.compile(model)(X)], [-X])


@pytest.mark.parametrize(("reduction", "count"), [("none", 1), ("add", 2)])
def test_an_empty_index_scatters_to_the_whole_tensor(reduction, count):
    indices, updates = np.zeros((count, 0), np.int32), normal(count, *X.shape)
    model = make_single_node_model("ScatterND", X, indices, updates, reduction=reduction, opset=29)
    expected = updates[0] if reduction == "none" else X + updates.sum(0)
    assert_same([treadle.compile(model)(X)], [expected])


def test_mod_rejects_invalid_fmod():
    with pytest.raises(TreadleError, match="`fmod` must be 0 or 1, not 2"):
        import_model(make_single_node_model("Mod", X, X, fmod=2, opset=29), {})


def make_local_function(body, **fields):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", "F", ["a", "limit"], ["b"], body, opsets, **fields)


def test_local_functions_take_attributes_and_optional_inputs():
    leaky = make_node("LeakyRelu", ["a"], ["t"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    body = [leaky, make_node("Clip", ["t", "limit"], ["b"])]
    function = make_local_function(body, attribute_protos=[helper.make_attribute("slope", 0.5)])
    nodes = [
        make_node("F", ["x"], ["y"], domain="local"),
        make_node("F", ["x", "low"], ["z"], domain="local", slope=2.0),
    ]
    model = make_model(nodes, {"x": X}, {"low": np.float32(-1)}, "yz", functions=[function])
    assert_same(
        interpret_onnx_model(model, X), [np.maximum(X, X / 2), np.minimum(X, X * 2).clip(-1)]
    )


def test_import_rejects_recursive_function():
    function = make_local_function([make_node("F", ["a"], ["b"], domain="local")])
    call = make_node("F", ["x"], ["y"], domain="local")
    with pytest.raises(TreadleError, match="function 'F': calls itself"):
        treadle.compile(make_model([call], {"x": X}, functions=[function]))


def test_group_normalization_has_a_scale_for_each_group_in_opset_18():
    x, (gain, bias) = normal(2, 4, 3), normal(2, 2)
    old = make_single_node_model("GroupNormalization", x, gain, bias, num_groups=2, opset=18)
    new = make_single_node_model(
        "GroupNormalization", x, gain.repeat(2), bias.repeat(2), num_groups=2
    )
    assert_same(interpret_onnx_model(old, x), interpret_onnx_model(new, x))


def test_every_version_of_an_expanded_operator_has_a_body():
    for op_type in EXPANDED:
        for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1):
            if defs.has(op_type, opset):
                schema = defs.get_schema(op_type, opset)
                assert schema.has_function or schema.has_context_dependent_function, op_type


def test_documented_operator_table_is_current():
    assert format_operator_table() in (Path(__file__).parents[3] / "docs/onnx.md").read_text()
