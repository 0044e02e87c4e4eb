"""Regression tests for miscompiles, and scalability tests for the stage passes."""

import numpy as np
import pytest
from schedules import check_natively, list_module_kernels

from treadle.dialects import graph
from treadle.dialects.context import create_context
from treadle.dialects.index import evaluate, var
from treadle.dialects.loop import LaunchOp, ParallelOp, ReduceOp
from treadle.dialects.program import get_entry_function
from treadle.dialects.types import FLOAT32, INT32, Spec, get_dtype, spec_of
from treadle.options import Options
from treadle.passes.plan_memory import PlanMemoryPass, compute_arena_bytes
from treadle.pipeline import lower


def build_module(build, *shapes, dtype=FLOAT32):
    b = graph.ProgramBuilder()
    outputs = build(b, *[b.input(f"x{n}", Spec(dtype, shape)) for n, shape in enumerate(shapes)])
    return b.finish([(f"y{n}", y) for n, y in enumerate(outputs)])


def check_against_oracle(module, **options):
    numbers = np.random.default_rng(0)
    inputs = [
        numbers.integers(-9, 9, spec_of(x).shape).astype(get_dtype(x))
        for x in get_entry_function(module).args
    ]
    check_natively(module, [inputs], **options)


def schedule_module(module, level="loop"):
    lower(module, Options(target="x86-64-v3"), level)
    return module


def count_ops(module):
    return sum(1 for _ in module.walk())


def test_stage_is_computed_before_intermediate_consumer():
    def build(b, x):
        first = b.apply("add", x, 1)
        second = b.apply("mul", first, 2)
        between = b.reduce("add", first, [1], keepdims=True)
        return [first, second, b.apply("sub", second, between)]

    check_against_oracle(build_module(build, (64, 96), dtype=INT32))


def test_depth_is_measured_along_the_longest_path():
    def build(b, x):
        for _ in range(40):
            y = x
            for _ in range(30):
                y = b.apply("sin", y)
            x = b.apply("add", y, x)
        return [x]

    assert count_ops(schedule_module(build_module(build, (16,)))) < 3000


def test_reshape_transpose_chain_has_small_indices():
    def build(b, x):
        for shape in [(6, 35), (10, 21), (14, 15)] * 8:
            x = b.transpose(b.reshape(x, shape), (1, 0))
        return [x]

    assert len(str(schedule_module(build_module(build, (210,))))) < 20_000
    check_against_oracle(build_module(build, (210,)))


def test_chunk_contains_only_its_own_reduction():
    def build(b, x):
        return [b.apply("add", b.reduce("add", x, [0]), b.reduce("max", x, [0]))]

    module = schedule_module(build_module(build, (1 << 20,)))
    assert all(op.result.first_use for op in module.walk() if isinstance(op, ReduceOp))


@pytest.mark.parametrize("opt_level", [0, 2])
def test_diamond_chain_has_linear_ir_size(opt_level):
    def build(b, x):
        y = b.apply("add", x, 1)
        for _ in range(60):
            x, y = y, b.apply("xor", b.apply("add", x, y), y)
        return [y]

    module = build_module(build, (100,), dtype=INT32)
    check_against_oracle(module, opt_level=opt_level)
    assert count_ops(module) < 20_000


def test_stencil_chain_has_linear_ir_size():
    def build(b, x):
        for n in range(40, 0, -1):
            x = b.apply("add", *[b.slice(x, {0: (start, 63 + n, 1)}) for start in (0, 1)])
        return [x]

    assert count_ops(schedule_module(build_module(build, (104,)))) < 1000


def test_chain_of_5000_ops_needs_no_deep_recursion():
    def build(b, x):
        for name in ("sin", "abs") * 2500:
            x = b.apply(name, x)
        return [x]

    module = schedule_module(build_module(build, (8,)), "nests")
    assert len(list_module_kernels(module)) < 10


def test_only_equal_kernels_are_deduplicated():
    def build(b, *xs):
        numbers = (0.0, 0.0, -0.0, 2.0, 2.0)
        outputs = [b.apply("copysign", x, n) for x, n in zip(xs, numbers, strict=False)]
        p, q, r, s = xs[5:]
        return [
            *outputs,
            b.apply("sub", p, b.apply("abs", q)),
            b.apply("sub", b.apply("abs", r), s),
        ]

    module = schedule_module(build_module(build, *[(20,)] * 9))
    names = [op.kernel.data for op in module.walk() if isinstance(op, LaunchOp)]
    assert [names.index(name) for name in names] == [0, 0, 2, 3, 3, 5, 6]
    assert len(list_module_kernels(module)) == 5
    check_against_oracle(build_module(build, *[(20,)] * 9))


def softmax(b, x):
    return [b.emit(graph.SoftmaxOp, x, axes=(1,))]


def layer_norm(b, x):
    gain = b.constant(np.linspace(1, 2, 768), FLOAT32)
    return [b.emit(graph.LayerNormOp, x, gain, gain, axes=(1,), epsilon="0.01")]


def stencil(b, x):
    for axis in (1, 0):
        length = spec_of(x).shape[axis] - 2
        left, middle, right = (b.slice(x, {axis: (n, length, 1)}) for n in range(3))
        x = b.apply("tanh", b.apply("add", b.apply("add", left, middle), right))
    return [x]


@pytest.mark.parametrize("build", [softmax, layer_norm, stencil])
def test_fused_program_needs_no_arena(build):
    module = schedule_module(build_module(build, (1024, 768)), "nests")
    PlanMemoryPass().apply(create_context(), module)
    assert compute_arena_bytes(get_entry_function(module)) == 0


@pytest.mark.parametrize("hint", [1, 3, 128])
@pytest.mark.parametrize("columns", [(), (5,)])
def test_cost_is_linear_in_symbolic_dimension_for_any_hint(hint, columns):
    b = graph.ProgramBuilder()
    x = b.emit(graph.SoftmaxOp, b.input("x", Spec(FLOAT32, (var("N"), *columns))), axes=(0,))
    y = b.apply("sub", x, b.reduce("min", x, [0], keepdims=True))
    module = schedule_module(b.finish([("y", y)], {"N": hint}), "nests")
    kernels = [op for op in module.walk() if isinstance(op, ParallelOp)]
    cycles = sum(op.extent.data * op.cycles.data for op in kernels)
    assert evaluate(cycles, {"N": 10**7}) < 1000 * 10**7


def test_ten_symbolic_axes_may_be_flattened():
    def build(b, x):
        return [b.emit(graph.SoftmaxOp, b.reshape(x, [spec_of(x).size]), axes=(0,))]

    module = build_module(build, tuple(var(f"N{axis}") for axis in range(10)))
    check_natively(module, [[np.arange(1024, dtype=FLOAT32).reshape([2] * 10) / 100]])
