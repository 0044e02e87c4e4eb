"""Integer matmuls and convolutions are exact with each target's packing into i32.

A dot product that this processor lacks is computed by shifts, so every packing runs everywhere.
"""

import re

import numpy as np
import pytest
from native import run_map_kernel
from native_cases import Case, K, M, N, build_cases_module

import treadle
from treadle.dialects.context import create_context
from treadle.dialects.functions import DOTS, FUNCTIONS
from treadle.dialects.graph import ContractionOp, ConvOp
from treadle.dialects.interpreter import interpret
from treadle.dialects.types import INT32
from treadle.lowering.native import emit_assembly
from treadle.options import Options
from treadle.passes.graph.form_dots import FormDotsPass
from treadle.pipeline import lower

I8, U8, I16 = map(np.dtype, ("int8", "uint8", "int16"))


def generate_extreme_values(random, dtype, shape):
    """Return mostly the minimum and maximum of `dtype`, to expose saturating instructions."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    uniform = random.integers(low, high, shape, endpoint=True)
    return np.asarray(np.choose(random.integers(0, 3, shape), [low, high, uniform]), dtype)


def subtract_zero_point(b, x, zero=None):
    return (
        b.cast(x, INT32)
        if zero is None
        else b.apply("sub", subtract_zero_point(b, x), subtract_zero_point(b, zero))
    )


def matmul(b, x, y, x_zero=None, y_zero=None):
    return b.matmul(subtract_zero_point(b, x, x_zero), subtract_zero_point(b, y, y_zero))


def build_weights(b, dtype, *shape):
    return b.constant(generate_extreme_values(np.random.default_rng(1), dtype, shape))


def dense(dtype, depth, columns):
    return lambda b, x, zero: matmul(b, x, build_weights(b, dtype, depth, columns), zero)


def clip_weights(build, low, high):
    def narrow(b, x, y, zero):
        return build(b, x, b.apply("min", b.apply("max", y, low), high), zero)

    return narrow


def conv(groups, stride):
    def build(b, x, filters, zero):
        padded = b.pad(subtract_zero_point(b, x, zero), (0, 0, 1, 1), (0, 0, 1, 2))
        attributes = {"strides": (stride, 1), "dilations": (1, stride), "groups": groups}
        return b.emit(ConvOp, padded, subtract_zero_point(b, filters), **attributes)

    return build


def case(build, *inputs):
    return Case(build.__name__, build, inputs, generate_extreme_values)


BYTES = [
    case(matmul, (U8, (13, 67)), (I8, (67, 35))),
    case(matmul, (I8, (2, 1, 5, 2)), (U8, (3, 2, 3))),
    case(matmul, (I8, (1, 130)), (I8, (130, 1))),
    case(matmul, (U8, (7, 9)), (U8, (9, 17)), (U8, (7, 1)), (U8, (17,))),
    case(matmul, (I8, (M, K)), (I8, (K, N)), (I8, ())),
    case(dense(I8, 65, 41), (U8, (23, 65)), (U8, ())),
    case(dense(U8, 6, 9), (I8, (M, 6)), (I8, ())),
    case(conv(1, 1), (U8, (2, 3, 6, 11)), (I8, (5, 3, 3, 3)), (U8, ())),
    case(conv(2, 2), (I8, (1, 10, 7, 9)), (I8, (6, 5, 2, 3)), (I8, ())),
]
NARROW = [
    case(clip_weights(matmul, -64, 64), (U8, (13, 67)), (I8, (67, 35)), (U8, ())),
    case(clip_weights(matmul, 0, 128), (I8, (M, K)), (U8, (K, 24)), (I8, ())),
    case(clip_weights(conv(2, 1), -64, 64), (U8, (1, 14, 4, 9)), (I8, (6, 7, 3, 3)), (U8, ())),
]
PAIRS = [
    case(clip_weights(matmul, -64, 65), (U8, (13, 8)), (I8, (8, 16)), (U8, ())),
    case(matmul, (I16, (5, 33)), (I16, (33, 19))),
    case(conv(1, 1), (U8, (1, 4, 3, 9)), (U8, (3, 4, 1, 1)), (U8, ())),
]


@pytest.mark.parametrize(
    ("target", "dot", "cases"),
    [
        ("x86-64-v3", "dot2", BYTES + PAIRS),
        ("x86-64-v3", "dot4n", NARROW),
        ("x86-64-v4-vnni", "dot4u", BYTES),
        ("aarch64-dotprod", "dot4", BYTES),
    ],
)
def test_contractions_are_exact(target, dot, cases):
    reference, packed = build_cases_module(cases), build_cases_module(cases)
    FormDotsPass(target).apply(create_context(), packed)
    packed.verify()
    assert {op.multiply_function for op in packed.walk() if isinstance(op, ContractionOp)} == {dot}
    program, random = treadle.compile(packed.clone()), np.random.default_rng(0)
    for extents in [(17, 15, 7), (1, 1, 1), (3, 33, 130), (0, 2, 4), (2, 3, 0)]:
        sizes = dict(zip("mnk", extents, strict=True))
        inputs = [array for case in cases for array in case.draw(random, sizes)]
        results = interpret(reference, inputs), interpret(packed, inputs), program(*inputs)
        for case, expected, *actual in zip(cases, *results, strict=True):
            for array in actual:
                np.testing.assert_array_equal(array, expected, str(case), strict=True)


def test_overflowing_sum_wraps():
    x, y = np.full((3, 6), -(2**15), I16), np.full((6, 9), -(2**15), I16)
    program = treadle.compile(build_cases_module([case(matmul, (I16, x.shape), (I16, y.shape))]))
    assert (program(x, y) == -(2**31)).all()


@pytest.mark.parametrize("lanes", [None, 3, 8, 21, 40])
def test_dot_functions_are_exact_at_any_lane_count(lanes):
    x, y = generate_extreme_values(np.random.default_rng(0), I8, (2, 840 * 4)).view(INT32)
    narrow = y.view(I8).clip(-64, 64).view(INT32)

    def build(b, x, y, narrow):
        return [b.apply(dot, x, narrow if dot == "dot4n" else y) for dot in DOTS]

    results = run_map_kernel(build, x, y, narrow, lanes=lanes)
    for (dot, (left, right)), result in zip(DOTS.items(), results, strict=True):
        packed = narrow if dot == "dot4n" else y
        products = x.view(left).astype(INT32) * packed.view(right)
        expected = products.reshape(len(x), -1).sum(1, INT32)
        np.testing.assert_array_equal(result, expected)
        np.testing.assert_array_equal(FUNCTIONS[dot].meaning(x, packed), expected)


@pytest.mark.parametrize(
    ("target", "product", "additions"),
    [
        ("x86-64-v3", r"vpmaddwd.*ymm", 1),
        ("x86-64-v4", r"vpmaddwd.*zmm", 1),
        ("x86-64-v3-vnni", r"vpdpbusd\s.*ymm", 0),
        ("x86-64-v4-vnni", r"vpdpbusd\s.*zmm", 0),
        ("aarch64-dotprod", r"sdot\s", 0),
    ],
)
def test_the_inner_loop_only_loads_and_multiplies(target, product, additions):
    module = build_cases_module([case(dense(I8, 256, 192), (U8, (120, 256)), (U8, ()))])
    lower(module, Options(target=target), "affine")
    blocks = re.split(r"\.LBB\w+:|%bb\.\d+:", emit_assembly(module, target))
    inner = max(blocks, key=lambda block: len(re.findall(product, block)))
    products = len(re.findall(product, inner))
    assert products >= 8
    assert len(re.findall(r"vpaddd|\badd\s+v", inner)) == products * additions
    assert not re.search(r"Spill|Reload|vpsll|vpor|vpand|shl\s+v|orr\s+v", inner)
