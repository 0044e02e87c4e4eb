"""A table of the non-elementwise ops, crossed with element types and edge-case extents.

A row is a function of the builder and the op's inputs, with the inputs' shapes in terms of three
extents. It runs in float32 with static and symbolic extents, and in two other element types.
"""

from itertools import cycle

import numpy as np
import pytest
from native_cases import DTYPES, Case, K, M, N, check_natively

import treadle
from treadle.dialects import graph as g
from treadle.dialects.functions import ALL, FLOATS, NUMBERS
from treadle.dialects.settings import Number
from treadle.dialects.types import FLOAT32, INT32, INT64, Spec, get_dtype_kind, spec_of

FLOAT32_EXTENTS = [(17, 67, 31), (1, 1, 1), (0, 15, 2), (2, 0, 0), (M, N, K)]
OTHER_EXTENTS = [(15, 17, 7), (37, 3, 1)]
EPSILON = Number.format_literal(1e-5)


def op(op_type, **attributes):
    return lambda b, *inputs: b.emit(op_type, *inputs, **attributes)


def get_shape(x):
    return spec_of(x).shape


def conv(strides, dilations, groups=1, pad=0):
    def build(b, images, filters):
        widths = (0, 0, *[pad] * len(strides))
        padded = b.pad(images, widths, widths)
        return b.emit(
            g.ConvOp, padded, filters, strides=strides, dilations=dilations, groups=groups
        )

    return build


def window(reducer, size, strides, dilations):
    return op(g.ReduceWindowOp, reducer=reducer, window=size, strides=strides, dilations=dilations)


def build_indices(b, x, axis, seeds, dtype=INT64):
    """Return indices with the shape of `seeds` that cover `axis` of `x`, half of them negative."""
    size = b.size(get_shape(x)[axis], dtype)
    spread = b.cast(b.apply("mul", b.apply("abs", b.cast(seeds, FLOAT32)), 37), dtype)
    return b.apply("sub", b.apply("mod", spread, b.apply("add", size, size)), size)


def update_slice(b, x):
    destination = b.pad(b.concat([x, x], 1), [1, 2], [0, 1])
    return b.emit(g.UpdateSliceOp, destination, x, starts=(1, 2), steps=(1, 2))


def gather(axis, dtype):
    return lambda b, x, seeds: b.gather(x, [build_indices(b, x, axis, seeds, dtype)], axis)


def gather_points(b, x, rows, columns):
    return b.gather(x, [build_indices(b, x, 0, rows), build_indices(b, x, 1, columns)])


def gather_along_rows(b, x, seeds):
    return b.take_along_axis(x, build_indices(b, x, 1, seeds), 1)


def scatter(combine):
    def build(b, x, updates, seeds):
        indices = build_indices(b, x, 0, seeds)
        return b.emit(g.ScatterOp, x, updates, indices, combine=combine, axis=0)

    return build


def make_top_k(op_type, keep):
    """Build a top-k. Float inputs first get ties, NaNs, and rows of only those."""

    def build(b, x):
        if get_dtype_kind(spec_of(x).dtype) == "f":
            x = b.apply(
                "sqrt",
                b.apply("floor", b.slice(x, {1: (get_shape(x)[1] - 1, get_shape(x)[1], -1)})),
            )
        return b.emit(op_type, x, axis=1, keep=keep)

    return build


def batch_norm(b, x, gain, bias, mean, spread):
    return b.emit(g.BatchNormOp, x, gain, bias, mean, b.apply("abs", spread), epsilon=EPSILON)


def build_iota_and_size(b, x):
    dtype, (rows, columns) = spec_of(x)
    return b.apply("add", b.cast(b.iota(columns), dtype), b.size(rows % 7 + 1, dtype))


def matmul_by_constant(b, x):
    dtype, (_, inner) = spec_of(x)
    return b.matmul(x, b.constant(np.arange(inner * 37).reshape(inner, 37) % 5, dtype))


def make_input_padder(pad):
    """Pad the first input: some ops need a nonempty axis, and input sizes must be symbols."""
    return lambda build: lambda b, x, *rest: build(b, b.pad(x, pad, (0,) * len(pad), 1), *rest)


pad_row, pad_column = make_input_padder((1, 0)), make_input_padder((0, 1))


def get_2d_shapes(m, n, k):
    return [(m, n)]


def get_3d_shapes(m, n, k):
    return [(k, m, n)]


ROWS = {
    "constant": (NUMBERS, get_2d_shapes, lambda b, x: b.constant(np.arange(67), spec_of(x).dtype)),
    "iota and size": (NUMBERS, get_2d_shapes, build_iota_and_size),
    "identity": (ALL, get_2d_shapes, lambda b, x: x),
    "broadcast": (ALL, get_2d_shapes, lambda b, x: b.broadcast(x, (3, *get_shape(x)))),
    "broadcast a column": (
        ALL, lambda m, n, k: [(m, 1), (n,)],
        lambda b, x, y: b.broadcast(x, (get_shape(x)[0], *get_shape(y))),
    ),
    "reshape": (ALL, get_2d_shapes, lambda b, x: b.reshape(x, get_shape(x)[::-1])),
    "flatten a transpose": (
        ALL, get_2d_shapes, lambda b, x: b.reshape(b.transpose(x, (1, 0)), [spec_of(x).size])
    ),
    "transpose": (ALL, get_2d_shapes, op(g.TransposeOp, axes=(1, 0))),
    "transpose three axes": (ALL, get_3d_shapes, op(g.TransposeOp, axes=(2, 0, 1))),
    "slice": (ALL, get_2d_shapes, lambda b, x: b.slice(x, {1: (0, (get_shape(x)[1] + 1) // 2, 2)})),
    "reverse": (
        ALL, get_2d_shapes, lambda b, x: b.slice(x, {1: (get_shape(x)[1] - 1, get_shape(x)[1], -1)})
    ),
    "repeat": (
        ALL, get_2d_shapes,
        lambda b, x: b.reindex(
            x, (get_shape(x)[0], 3 * get_shape(x)[1]), lambda i: (i[0], i[1] // 3)
        ),
    ),
    "diagonal": (
        ALL, lambda m, n, k: [(n, n)], lambda b, x: b.reindex(x, get_shape(x)[:1], lambda i: i * 2)
    ),
    "pad": (ALL, lambda m, n, k: [(m, n), ()], op(g.PadOp, low=(1, 3), high=(2, 9))),
    "copy": (ALL, lambda m, n, k: [(m, n)], op(g.CopyOp)),
    "update slice": (ALL, get_2d_shapes, update_slice),
    "concat rows": (ALL, lambda m, n, k: [(m, n), (k, n)], op(g.ConcatOp, axis=0)),
    "concat columns": (ALL, lambda m, n, k: [(m, n), (m, 1), (m, k)], op(g.ConcatOp, axis=1)),
    "sum rows": (NUMBERS, get_2d_shapes, op(g.ReduceOp, reducer="add", axes=(1,))),
    "sum columns": (NUMBERS, get_2d_shapes, op(g.ReduceOp, reducer="add", axes=(0,))),
    "sum everything": (NUMBERS, get_3d_shapes, op(g.ReduceOp, reducer="add", axes=(0, 1, 2))),
    "product": (NUMBERS, get_3d_shapes, op(g.ReduceOp, reducer="mul", axes=(0,))),
    "max": (ALL, get_2d_shapes, op(g.ReduceOp, reducer="max", axes=(1,))),
    "min": (ALL, get_3d_shapes, op(g.ReduceOp, reducer="min", axes=(0, 2))),
    "max pool": (ALL, get_3d_shapes, window("max", (3, 3), (2, 2), (1, 1))),
    "large pool": (ALL, get_3d_shapes, window("max", (5, 6), (1, 2), (2, 1))),
    "moving sum": (NUMBERS, get_2d_shapes, window("add", (3,), (1,), (2,))),
    "matmul": (NUMBERS, lambda m, n, k: [(m, k), (k, n)], op(g.MatmulOp)),
    "matmul of stacks": (NUMBERS, lambda m, n, k: [(2, 1, m, k), (3, k, n)], op(g.MatmulOp)),
    "matmul by a transpose": (
        NUMBERS, lambda m, n, k: [(m, k), (n, k)],
        lambda b, x, y: b.matmul(x, b.transpose(y, (1, 0))),
    ),
    "matmul by a vector": (NUMBERS, lambda m, n, k: [(m, n), (n,)], g.GraphBuilder.matmul),
    "matmul by a constant": (NUMBERS, lambda m, n, k: [(m, 19)], matmul_by_constant),
    "dense": (FLOATS, lambda m, n, k: [(m, k), (k, n), (n,)], op(g.DenseOp, activation="relu")),
    "conv": (NUMBERS, lambda m, n, k: [(2, 3, m, n), (5, 3, 3, 3)], conv((1, 1), (1, 1), pad=1)),
    "strided conv": (NUMBERS, lambda m, n, k: [(m, 4, n), (34, 2, 3)], conv((2,), (2,), groups=2)),
    "depthwise conv": (
        FLOATS, lambda m, n, k: [(1, 17, m, n), (17, 1, 3, 3)], conv((1, 1), (1, 1), 17, pad=1)
    ),
    "gather rows": (ALL, lambda m, n, k: [(m, n), (k, 2)], pad_row(gather(0, INT64))),
    "gather columns": (ALL, lambda m, n, k: [(m, k), (n,)], pad_column(gather(1, INT32))),
    "gather points": (ALL, lambda m, n, k: [(7, 5), (m, 1), (n,)], gather_points),
    "gather along rows": (ALL, lambda m, n, k: [(m, k), (m, n)], pad_column(gather_along_rows)),
    "scatter": (ALL, lambda m, n, k: [(m, n), (k, n), (k,)], pad_row(scatter("set"))),
    "scatter add": (NUMBERS, lambda m, n, k: [(7, n), (m, n), (m,)], scatter("add")),
    "scan rows": (NUMBERS, get_2d_shapes, op(g.ScanOp, reducer="add", axis=1)),
    "scan columns": (ALL, get_2d_shapes, op(g.ScanOp, reducer="max", axis=0)),
    "sort": (ALL, get_2d_shapes, op(g.SortOp, axis=1)),
    "argsort": (ALL, get_2d_shapes, op(g.ArgsortOp, axis=0)),
    "least": (ALL, get_2d_shapes, pad_column(make_top_k(g.SortOp, 1))),
    "greatest": (ALL, get_2d_shapes, pad_column(make_top_k(g.SortOp, -1))),
    "place of the least": (ALL, get_2d_shapes, pad_column(make_top_k(g.ArgsortOp, 1))),
    "place of the greatest": (ALL, get_2d_shapes, pad_column(make_top_k(g.ArgsortOp, -1))),
    "argmax": (ALL, get_2d_shapes, pad_column(op(g.ArgReduceOp, reducer="max", axis=1))),
    "argmin": (ALL, get_2d_shapes, pad_row(op(g.ArgReduceOp, reducer="min", axis=0))),
    "softmax": (FLOATS, get_2d_shapes, op(g.SoftmaxOp, axes=(1,))),
    "log softmax": (FLOATS, get_2d_shapes, op(g.LogSoftmaxOp, axes=(0,))),
    "layer norm": (
        FLOATS, lambda m, n, k: [(m, n), (n,), (n,)], op(g.LayerNormOp, axes=(1,), epsilon=EPSILON)
    ),
    "batch norm": (FLOATS, lambda m, n, k: [(k, m, n), *[(m, 1)] * 4], batch_norm),
    "sigmoid": (FLOATS, get_2d_shapes, op(g.SigmoidOp)),
    "gelu": (FLOATS, get_2d_shapes, op(g.GeluOp, approximate=False)),
    "tanh gelu": (FLOATS, get_2d_shapes, op(g.GeluOp, approximate=True)),
}  # fmt: skip


def make_cases(name):
    kinds, shapes, build = ROWS[name]
    others = [dtype for dtype in DTYPES if get_dtype_kind(dtype) in kinds and dtype != FLOAT32]
    start = 2 * list(ROWS).index(name) % len(others)  # Each row gets different element types.
    typed = [(FLOAT32, extents) for extents in FLOAT32_EXTENTS]
    typed += zip(cycle(others[start:] + others[:start]), OTHER_EXTENTS)
    return [Case(name, build, [(dtype, s) for s in shapes(*extents)]) for dtype, extents in typed]


@pytest.mark.parametrize("name", ROWS)
def test_op_matches_oracle(name):
    check_natively(make_cases(name))


def test_boolean_reduction_exits_early_only_after_match():
    def search(mask, rows):
        return mask.any(), (~mask).all(), (rows > 0).any(axis=1), np.count_nonzero(mask)

    jitted, length = treadle.jit(search), 600_003
    for index in (None, 0, 4095, 4096, 262_144, 300_000, length - 1):
        mask = np.arange(length) == index
        arguments = mask, mask.astype(np.float32).reshape(3, -1)
        np.testing.assert_equal(jitted(*arguments), search(*arguments))


@pytest.mark.parametrize(("exact_in", "target"), [("float32", "x86-64-v3"), ("bfloat16", "host")])
def test_tied_embeddings_are_stored_once(exact_in, target, tmp_path):
    random = np.random.default_rng(0)
    table = random.standard_normal((4099, 70)).astype(exact_in).astype(FLOAT32)
    b = g.ProgramBuilder()
    rows = b.gather(b.constant(table), [b.input("ids", Spec(INT64, (N,)))])
    module = b.finish([("x", rows), ("y", b.matmul(rows, b.constant(table.T)))])
    program = treadle.compile(module, target=target)
    ids = np.array([0, 4098, -1, 31, 32, 2077])
    embeddings, scores = program(ids)
    np.testing.assert_array_equal(embeddings, table[ids])
    np.testing.assert_allclose(scores, table[ids] @ table.T, atol=1e-4)
    program.save(saved := tmp_path / "tied.treadle")
    assert saved.stat().st_size < 1.3 * table.nbytes


def test_the_tables_cover_every_op():
    builder = g.ProgramBuilder()
    for name in ROWS:
        for case in make_cases(name):
            case.add_to(builder)
    covered = {type(built) for built in builder.block.ops} | set(g.FUNCTION_OPS.values())
    control = {op for op in g.Graph.operations if issubclass(op, g.ControlOp)}  # test_control.py
    assert covered == set(g.Graph.operations) - control
