"""Native execution of branches, loops, data-dependent sizes, in-place updates, external calls."""

import signal

import numpy as np
import pytest
from random_programs import generate_loop_program

import treadle
from treadle.dialects import graph
from treadle.dialects.index import var
from treadle.dialects.interpreter import interpret
from treadle.dialects.loop import LaunchOp
from treadle.dialects.program import get_entry_function, walk_tensor_ops
from treadle.dialects.types import BOOL, FLOAT32, FLOAT64, INT64, Spec
from treadle.errors import BoundsError, DTypeError, InvalidProgramError, UnsupportedError
from treadle.frontends.mlir import parse_text
from treadle.options import Options
from treadle.passes.storage import Storage
from treadle.pipeline import lower
from treadle.runtime.externals import register_external

N = var("N")


@pytest.mark.parametrize("seed", range(11))
def test_random_programs_match_the_oracle(seed):
    module, (inputs,) = generate_loop_program(seed)
    expected = interpret(module, [x.copy() for x in inputs])
    program = treadle.compile(module, opt_level=0 if seed % 7 == 6 else 2, verify_each=seed == 0)
    for output, reference in zip(program(*inputs), expected, strict=True):
        np.testing.assert_array_equal(output, reference)


@pytest.mark.parametrize("steps", [4, 16, 23])
def test_merged_iterations_preserve_order_and_induction_variable(steps):
    b = graph.ProgramBuilder()
    rows = b.input("rows", Spec(INT64, (steps, N)))

    def build_body(k, carried):
        older, newer, total = carried
        next_value = b.apply("sub", b.apply("mul", older, 3), b.slice(rows, {0: (k, 1, 1)}))
        return [newer, next_value, b.apply("add", b.apply("add", total, total), b.size(k, INT64))]

    first = b.slice(rows, {0: (0, 1, 1)})
    results = b.for_loop(steps, [first, first, first], build_body)
    module = b.finish(list(zip("abc", results, strict=True)))
    x = np.random.default_rng(steps).integers(-9, 9, (steps, 203))
    for output, reference in zip(treadle.compile(module)(x), interpret(module, [x]), strict=True):
        np.testing.assert_array_equal(output, reference)


def test_cholesky_runs_in_place_at_any_size():
    b = graph.ProgramBuilder()

    def slice_row(x, i, j, count=1):
        return b.slice(x, {0: (i, 1, 1), 1: (j, count, 1)})

    def build_residual(x, i, j):
        products = b.apply("mul", slice_row(x, i, 0, j), slice_row(x, j, 0, j))
        return b.apply("sub", slice_row(x, i, j), b.reduce("add", products, [0, 1]))

    def build_row(i, carried):
        def build_column(j, carried):
            (x,) = carried
            value = b.apply("div", build_residual(x, i, j), slice_row(x, j, j))
            return [b.update_slice(x, {0: (i, 1, 1), 1: (j, 1, 1)}, value)]

        (x,) = b.for_loop(i, carried, build_column)
        diagonal = b.apply("sqrt", build_residual(x, i, i))
        return [b.update_slice(x, {0: (i, 1, 1), 1: (i, 1, 1)}, diagonal)]

    (factor,) = b.for_loop(N, [b.input("a", Spec(FLOAT64, (N, N)))], build_row)
    module = b.finish([("l", factor)], overwrites={0: 0})
    program = treadle.compile(module)
    for n in (0, 1, 2, 67):
        root = np.random.default_rng(n).standard_normal((n, n))
        a = root @ root.T + np.eye(n)
        expected = np.linalg.cholesky(a)
        assert program(a) is a
        np.testing.assert_allclose(np.tril(a), expected, atol=1e-10)

    lower(module := module.clone(), Options(), "nests")
    launches = [
        op
        for op in walk_tensor_ops(get_entry_function(module).body.block)
        if isinstance(op, LaunchOp)
    ]
    assert all(op.reuses for op in launches if factor.type in op.result_types)


def test_input_is_overwritten_only_when_safe():
    b, spec = graph.ProgramBuilder(), Spec(FLOAT32, (5000,))
    x, y = b.input("x", spec), b.input("y", spec)
    total = b.apply("add", x, b.slice(y, {0: (4999, 5000, -1)}))
    program = treadle.compile(b.finish([("x", total)], overwrites={0: 0}))
    memory = np.arange(10001, dtype=np.float32)
    read_only = memory[:5000].copy()
    read_only.flags.writeable = False
    for x, y in (
        (read_only, memory[:5000]),
        (memory[:5000], memory[4999:9999]),
        (memory[1::2], read_only),
    ):
        np.testing.assert_array_equal(program(x, y), x + y[::-1])
        np.testing.assert_array_equal(memory, np.arange(10001))
    x, y = memory[1:5001], memory[5001:]
    assert program(x, y) is x
    np.testing.assert_array_equal(x, 10001)


def test_dead_operands_are_overwritten_in_parallel():
    """No vector width divides the extents, so an overlapping tail would update elements twice."""
    b = graph.ProgramBuilder()

    def build_body(_, carried):
        x, y, z = carried
        inner = {0: (1, 299, 1), 1: (2, 200, 1)}
        grown = b.update_slice(z, inner, b.apply("add", b.slice(z, inner), 1))
        centered = b.apply("sub", y, b.reduce("max", y, [1], keepdims=True))
        return [b.apply("mul", x, 1.5), b.apply("exp", centered), grown]

    inputs = [b.input(name, Spec(FLOAT32, (301, 203))) for name in "xyz"]
    outputs = list(zip("xyz", b.for_loop(3, inputs, build_body), strict=True))
    module = b.finish(outputs, overwrites={0: 0, 1: 1, 2: 2})
    arrays = np.random.default_rng(0).standard_normal((3, 301, 203), np.float32)
    expected = interpret(module, arrays)
    treadle.compile(module, threads=4)(*arrays)
    np.testing.assert_allclose(arrays, expected, atol=1e-5)

    lower(module := module.clone(), Options(), "nests")
    (loop,) = (op for op in module.walk() if isinstance(op, graph.ForOp))
    assert not Storage(get_entry_function(module)).find_swapped_buffers(loop)


def test_weights_used_in_a_loop_are_packed_at_compile_time():
    b, random = graph.ProgramBuilder(), np.random.default_rng(0)
    w = random.standard_normal((96, 96), np.float32) / 10
    weights = b.transpose(b.constant(w), [1, 0])
    x = b.input("x", Spec(FLOAT32, (24, 96)))
    results = b.for_loop(3, [x], lambda _, h: [b.apply("tanh", b.matmul(h[0], weights))])
    module = b.finish([("h", results[0])])
    h = random.standard_normal((24, 96), np.float32)
    np.testing.assert_allclose(treadle.compile(module)(h), *interpret(module, [h]), atol=1e-5)

    lower(module := module.clone(), Options(target="x86-64-v3"), "loop")
    ops = list(walk_tensor_ops(get_entry_function(module).body.block))
    assert [op.array.ndim for op in ops if isinstance(op, graph.ConstantOp)] == [3]
    assert sum(isinstance(op, LaunchOp) for op in ops) == 1


def test_data_dependent_shapes_match_numpy():
    b = graph.ProgramBuilder()
    x = b.input("x", Spec(FLOAT32, (N,)))
    negative = b.cast(b.apply("le", x, 0), INT64)
    count = b.bind_size(b.reduce("add", b.apply("sub", 1, negative), [0]), N)
    where = b.slice(b.emit(graph.ArgsortOp, negative, axis=0), {0: (0, count, 1)})
    chosen = b.gather(x, [where])
    outer = b.apply("mul", b.reshape(chosen, (count, 1)), chosen)
    outputs = [("where", where), ("outer", outer), ("most", b.reduce("max", chosen, [0]))]
    program = treadle.compile(b.finish(outputs))
    for x in ([], [-1, -2], [3, 1], np.random.default_rng(0).standard_normal(300)):
        x = np.array(x, np.float32)
        where, outer, maximum = program(x)
        np.testing.assert_array_equal(where, np.flatnonzero(x > 0), strict=True)
        np.testing.assert_array_equal(outer, np.outer(x[x > 0], x[x > 0]), strict=True)
        assert maximum == x[x > 0].max(initial=-np.inf)


def test_indices_are_checked_in_the_iteration_that_uses_them():
    program = treadle.compile(
        parse_text(
            """func.func @main(%next: tensor<4xi64>, %start: tensor<i64>, %n: tensor<i64>)
                -> tensor<1xi64> {
              graph.bind_size %n steps
              %end = graph.for k < steps carry(%at = %start) {
                %to = graph.gather %next, %at axis = 0
                graph.yield %to
              }
              graph.bind_index %end last limit = 4
              %y = graph.slice %next starts = [min(last, 3)] steps = [1] shape = [1]
              func.return %y : tensor<1xi64>
            }""",
            "chase.mlir",
        )
    )
    links = np.array([1, -2, 9, 0])
    assert [program(links, 3, n)[0] for n in (-5, 0, 1, 2, 3)] == [0, 0, 1, -2, 9]
    for n, line in (4, 8), (5, 5):
        with pytest.raises(BoundsError, match=rf"chase.mlir:{line}:.*index 9 .* size 4"):
            program(links, 3, n)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%i = graph.iota size = m\n graph.bind_size %n m", "the size m must be"),
        ("graph.for m < 2 { graph.yield }\n %i = graph.iota size = m", "the size m must be"),
        ("graph.bind_size %n m\n graph.bind_size %n m", "m is already defined"),
        ("graph.bind_size %n m\n %i = graph.iota size = m\n graph.call @f with %i", "`limit`"),
    ],
)
def test_sizes_must_be_in_scope_and_bounded(body, message):
    text = f"func.func @main(%n: tensor<i64>) {{\n {body}\n func.return }}"
    with pytest.raises(InvalidProgramError, match=message):
        treadle.compile(parse_text(text))


def test_signal_interrupts_infinite_loop():
    b = graph.ProgramBuilder()
    forever, x = b.input("forever", Spec(BOOL, ())), b.input("x", Spec(FLOAT32, (8,)))
    (y,) = b.while_loop(forever, [x], lambda carried: [forever, b.apply("neg", carried[0])])
    program, x = treadle.compile(b.finish([("y", y)])), np.ones(8, np.float32)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            program(True, x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    np.testing.assert_array_equal(program(False, x), x)


def test_external_calls_run_and_propagate_errors():
    b = graph.ProgramBuilder()
    x = b.input("x", Spec(FLOAT64, (N, N)))

    def build_body(_, carried):
        doubled = b.apply("mul", carried[0], 2)
        inverse, sign = b.call("test.invert", [doubled], [Spec(FLOAT64, (N, N)), Spec(FLOAT64, ())])
        return [b.apply("mul", inverse, sign)]

    program = treadle.compile(b.finish([("y", b.for_loop(3, [x], build_body)[0])]))
    x, seen = np.diag([1.0, 2.0, 4.0]), []
    with pytest.raises(UnsupportedError, match="not registered"):
        program(x)

    def invert(a):
        seen.append(a)
        return np.linalg.inv(a), np.linalg.slogdet(a).sign

    register_external("test.invert", invert)
    np.testing.assert_array_equal(program(x), np.linalg.inv(2 * x))
    np.testing.assert_array_equal(seen, [2 * x, np.linalg.inv(x), 2 * x])
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        program(np.zeros((200, 200)))
    register_external("test.invert", lambda a: (a, 1))
    with pytest.raises(DTypeError, match="returned int64, not float64"):
        program(x)


def test_graph_launches_loop_kernel():
    text = """
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = graph.for k < 3 carry(%a = %x) {
        %b = loop.launch @reverse with %a : tensor<4xf32>
        %c = graph.add %b, %b
        graph.yield %c
      }
      func.return %y : tensor<4xf32>
    }
    func.func private @reverse(%x: memref<?xf32>, %y: memref<?xf32>) {
      loop.parallel t0 < 4 {
        %0 = loop.load %x[3 - t0] : f32
        loop.store %0, %y[t0]
        loop.yield
      }
      func.return
    }"""
    x = np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(treadle.compile(parse_text(text))(x), x[::-1] * 8)
