"""ONNX models that need several backends, against ONNX Runtime alone."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx_models import assert_same, normal, run_in_onnx_runtime
from onnx_text import parse_onnx_graph, spy_on_compiles

import treadle
from treadle.errors import BackendError, OptionError, ShapeError, UnsupportedError

BACKENDS = ["native", "onnxruntime"]
# Treadle has no strings, so it cannot cast a number to a string and back.
STRING_ROUND_TRIP = """g (float[n, 4] x) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}> {
    [scale] a = Mul(x, w)
    [shape] s = Shape(x)
    [write] t = Cast<to = 8>(a)
    [read] b = Cast<to = 1>(t)
    [shift] c = Add(b, a)
    [reshape] y = Reshape(c, s)
}"""


def run_program(program, *arrays):
    outputs = program(*arrays)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def compile_and_compare(model, *calls, **options):
    program = treadle.compile(model, **{"backends": BACKENDS, **options})
    for arrays in calls:
        assert_same(run_program(program, *arrays), run_in_onnx_runtime(model, *arrays))
    return program


def parse_with_custom_domain(graph):
    model = parse_onnx_graph(graph)
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    return model


def test_unsupported_op_falls_back_to_onnx_runtime_at_any_size():
    model = parse_onnx_graph(STRING_ROUND_TRIP)
    with pytest.raises(UnsupportedError, match=r'(?s)write.*backends=\["native", "onnxruntime"\]'):
        treadle.compile(model)
    with spy_on_compiles() as compiles:
        program = compile_and_compare(model, *[[normal(n, 4)] for n in (3, 5, 8, 9, 0)])
    assert compiles.call_count <= 5, "each partition: once at the first size, once for all"
    assert program.partitions == [
        ("native", ["scale"]),
        ("onnxruntime", ["write", "read"]),
        ("native", ["shape", "shift", "reshape"]),
    ]
    assert "backend.permute" not in str(program), "the two share memory"
    x = normal(4, 10).T[::2]
    with ThreadPoolExecutor(2) as pool:
        for y in pool.map(lambda _: program(x=x), range(8)):
            np.testing.assert_array_equal(y, pickle.loads(pickle.dumps(program))(x))
    with pytest.raises(ShapeError, match=r"input 'x': expected shape \[n, 4\], got \[2, 3\]"):
        program(normal(2, 3))
    with pytest.raises(UnsupportedError, match="cannot save a program that needs other backends"):
        program.save("unused.treadle")
    session = treadle.InferenceSession(model.SerializeToString(), backends=BACKENDS)
    np.testing.assert_array_equal(session.run(["y"], {"x": x})[0], program(x))


def test_fully_supported_model_compiles_to_native_program():
    model = parse_onnx_graph("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    assert isinstance(compile_and_compare(model, [normal(4)]), treadle.Program)


def test_mixed_program_supports_strings_sequences_and_data_dependent_sizes():
    model = parse_onnx_graph("""g (string[n] words, float[n] x)
    => (float[?] y, seq(float[?]) parts, string[n] z) {
        numbers = Cast<to = 1>(words)
        sum = Add(numbers, x)
        few = Unique(sum)
        y = Neg(few)
        parts = SplitToSequence(y)
        z = StringConcat(words, words)
    }""")
    program = treadle.compile(model, backends=BACKENDS, op_backends={"Unique": "onnxruntime"})
    for words, expected in (["1", "2", "1"], [-2, -3]), (["7", "7"], [-8]):
        y, parts, z = program(np.array(words, object), np.ones(len(words), np.float32))
        assert y.tolist() == expected == [part.item() for part in parts]
        assert z.tolist() == [word * 2 for word in words]
    assert [owner for owner, _ in program.partitions].count("native") == 2


LOOP = """g (float[3] x, int64 n, bool flag) => (float[3] y, float[?, 3] rows) {
    y0, rows = Loop(n, , x) <body = step (int64 i, bool go, float[3] v)
    => (bool on, float[3] w, float[3] row) {
        on = Identity(go)
        [inner] a = Sin(v)
        w = Add(a, x)
        row = Neg(w)
    }>
    [branch] y = If(flag) <
        then_branch = yes () => (float[3] p) { [taken] p = Sin(y0) },
        else_branch = no () => (float[3] q) { q = Abs(y0) }
    >
}"""


def test_builtin_backend_runs_control_flow_across_backends():
    calls = [(normal(3), np.array(n), np.array(n > 2)) for n in (4, 2, 0)]
    program = compile_and_compare(
        parse_onnx_graph(LOOP), *calls, op_backends={"Sin": "onnxruntime"}
    )
    entry = str(program).partition("func.func private")[0]
    assert "backend.loop" in entry
    assert "backend.if" in entry
    unpartitioned = compile_and_compare(
        parse_onnx_graph(LOOP), *calls, backends=["onnxruntime", "native"]
    )
    assert [owner for owner, _ in unpartitioned.partitions] == ["onnxruntime"]


def test_custom_op_calls_registered_python_function():
    model = parse_with_custom_domain("""g (float[n, 3] x) => (float[?, ?] y, int64 count) {
        a = Neg(x)
        [pick] b, count = com.example.Rows<above = 0.5, order = "reversed">(a, , x)
        y = Exp(b)
    }""")
    with pytest.raises(UnsupportedError, match=r"(?s)pick.*numpy:.*no function 'com.example.Rows'"):
        treadle.compile(model, backends=["native", "numpy", "onnxruntime"])

    def rows(a, absent, x, *, above, order):
        assert (absent, order) == (None, "reversed")
        x[...] = 0  # `x` is a copy of the input.
        return a[a[:, 0] > above][::-1], np.int64(len(a))

    treadle.register_external("com.example.Rows", rows)
    program = treadle.compile(model, backends=["native", "numpy"])
    for x in normal(9, 3), normal(20, 3):
        y, count = program(x)
        np.testing.assert_allclose(y, np.exp(-x[-x[:, 0] > 0.5][::-1]), 1e-6)
        assert count == len(x)
        assert x.all()


def test_numpy_backend_outputs_do_not_alias_inputs_or_constants():
    model = parse_onnx_graph("""
      g (float[2, 3] x, int64[2] s) => (float[?, ?] y, float[2, 3] x, float[1] w)
    <float[1] w = {2}> {
        a = Mul(x, w)
        y = Reshape(a, s)
    }""")
    x = normal(2, 3)
    program = compile_and_compare(
        model, (x, np.array([3, 2])), (x, np.array([1, 6])), backends=["numpy"]
    )
    for output in program(x, np.array([6, 1])):
        output[...] = 0
    assert x.all()
    assert program(x, np.array([6, 1]))[2] == 2


def test_external_data_loads_in_both_backends(tmp_path):
    model = parse_onnx_graph(
        "g (float[2, 40] x) => (float[2, 40] y) { a = MatMul(x, w)  y = Mul(a, v) }"
    )
    for name, array in ("w", normal(40, 40)), ("v", normal(40)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    expected = run_in_onnx_runtime(model, x := normal(2, 40))
    onnx.save(model, path := tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert_same([treadle.compile(path, op_backends={"MatMul": "onnxruntime"})(x)], expected)


def test_node_backends_override_op_backends_and_backend_order():
    model = parse_onnx_graph(
        "g (float[4] x) => (float[4] y) { [a] p = Sin(x) [b] q = Sin(p) [c] y = Cos(q) }"
    )
    overrides = {"op_backends": {"Sin": "numpy"}, "node_backends": {"b": "onnxruntime"}}
    program = compile_and_compare(
        model, [normal(4)], backends=["onnxruntime", "numpy"], **overrides
    )
    assert program.partitions == [("numpy", ["a"]), ("onnxruntime", ["b", "c"])]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"node_backends": {"write": "native"}}, UnsupportedError, r"'write' \(Cast\):\s+native: "),
        ({"node_backends": {"writ": "numpy"}}, OptionError, "called 'writ'; did you mean 'write'"),
        ({"op_backends": {"Relu": "numpy"}}, OptionError, "no node has the type 'Relu'"),
        ({"op_backends": {"Mul": "torch"}}, OptionError, "no backend 'torch'; it can use native"),
        ({"backends": []}, OptionError, "option backends: expected a list"),
        ({"backends": "numpy,numpy"}, OptionError, "each backend once"),
        ({"op_backends": ["Mul"]}, OptionError, "Det=onnxruntime"),
        ({"times": __file__}, treadle.InputFileError, "is not a file of times"),
    ],
)
def test_compile_rejects_invalid_backend_options(options, error, message):
    with pytest.raises(error, match=message):
        treadle.compile(parse_onnx_graph(STRING_ROUND_TRIP), **{"backends": BACKENDS, **options})


def test_onnx_runtime_error_names_node():
    model = parse_onnx_graph("g (string[1] s) => (float[1] y) { [parse] y = Cast<to = 1>(s) }")
    with pytest.raises(BackendError, match=r"node 'parse' \(Cast\): "):
        treadle.compile(model, backends=BACKENDS)(np.array(["many"], object))


def test_jit_rejects_non_native_backend():
    with pytest.raises(OptionError, match="holds only native code"):
        treadle.jit(lambda x: -x, backends=["numpy"])(normal(3))


def make_layout_variants(x):
    """Return `x` as big-endian, Fortran-ordered, read-only unaligned, and reversed arrays."""
    swapped = x.dtype.newbyteorder()
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    mirrored = [np.flip(np.flip(x).astype(dtype, order="F")) for dtype in (x.dtype, swapped)]
    return [x.astype(swapped), np.asfortranarray(x), unaligned, *mirrored]


def test_every_entry_point_accepts_any_array_layout(tmp_path):
    plain = parse_onnx_graph("g (float[n, 4] x) => (float[n, 4] y) { y = Neg(x) }")
    unranked = parse_onnx_graph("g (float[] x) => (float[] y) { y = Neg(x) }")
    sequence_model = parse_onnx_graph("""g (seq(float[n, 4]) x) => (float[?, 4] y) {
        joined = ConcatFromSequence<axis = 0>(x)  y = Neg(joined) }""")
    treadle.compile(plain).save(tmp_path / "plain.treadle")
    session = treadle.InferenceSession(plain.SerializeToString())
    mixed = treadle.InferenceSession(sequence_model.SerializeToString(), backends=BACKENDS)
    assert mixed.get_inputs()[0].type == "seq(tensor(float))"
    entry_points = [
        treadle.load(tmp_path / "plain.treadle"),
        treadle.compile(plain, backends=["numpy"]),
        treadle.compile(plain, backends=["onnxruntime"]),
        treadle.compile(unranked, backends=["onnxruntime"]),
        lambda x: session.run(None, {"x": x})[0],
        lambda x: mixed.run(None, {"x": [x[:1], x[1:]]})[0],
        lambda x: treadle.onnx_backend.run_model(plain, [x])[0],
        lambda x: treadle.onnx_backend.run_node(plain.graph.node[0], [x])[0],
    ]
    for entry_point in entry_points:
        for x in make_layout_variants(normal(3, 4)):
            np.testing.assert_array_equal(entry_point(x), -x)


@pytest.mark.parametrize("reader", ["native", "numpy", "onnxruntime"])
def test_external_function_may_return_any_array_layout(reader):
    model = parse_with_custom_domain("""g (float[3, 4] x) => (float[3, 4] y) {
        read = com.example.Decode(x)  [negate] y = Neg(read) }""")
    for x in make_layout_variants(normal(3, 4)):
        treadle.register_external("com.example.Decode", lambda _, x=x: x)
        program = treadle.compile(
            model, backends=["numpy", *BACKENDS], node_backends={"negate": reader}
        )
        np.testing.assert_array_equal(program(x), -x)


def test_session_accepts_string_lists_and_rejects_ragged_lists():
    model = parse_onnx_graph(
        "g (string[n] s, float[n] x) => (float[n] y) { f = Cast<to=1>(s) y = Add(f, x) }"
    )
    session = treadle.InferenceSession(model.SerializeToString(), backends=BACKENDS)
    assert session.run(None, {"s": ["1.5", "2"], "x": [1, 2]})[0].tolist() == [2.5, 4]
    with pytest.raises(treadle.ArgumentError, match=r"input 'x': .*no tensor of float"):
        session.run(None, {"s": ["1.5", "2"], "x": [1, [2]]})


def test_explain_accepts_optional_inputs():
    model = parse_onnx_graph(
        "g (float[2] x, float[2] gain = {1, 2}) => (float[2] y) { y = Mul(x, gain) }"
    )
    report = treadle.compile(model, backends=["numpy"]).explain(normal(2), gain=normal(2))
    assert report.inputs == ["x: float32[2]", "gain: float32[2]"]
