"""Imported linalg must match the results of MLIR's own lowering."""

import itertools
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from upstream import mlir_opt, run_upstream
from xdsl.parser import Parser

import treadle
from treadle.dialects.interpreter import interpret
from treadle.dialects.program import get_entry_function
from treadle.dialects.types import get_dtype_kind, spec_of
from treadle.frontends.mlir import create_context, parse_text
from treadle.lowering.linalg_to_loop import ConvertLinalgToLoopPass

PROGRAMS = Path(__file__).parent / "linalg"
FROM_TOSA = (
    "--pass-pipeline="
    "builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor))"
)
FLOATS = [np.nan, -np.inf, np.inf, 0.0, -0.0, 0.5, -2.5, 0.49999997, 3.0, 1.5]
BYTES = [-128, -7, -1, 0, 1, 2, 7, 127]


def convert_linalg(text):
    module = parse_text(text, "test.mlir")
    ConvertLinalgToLoopPass().apply(create_context(), module)
    module.verify()
    return module


def assert_same(actual, expected, labels, tolerance, *, zero_signs):
    for result, reference, label in zip(actual, expected, labels, strict=True):
        if get_dtype_kind(result.dtype) != "f":
            np.testing.assert_array_equal(result, reference, label)
            continue
        result, reference = result.astype(float), reference.astype(float)
        np.testing.assert_allclose(result, reference, tolerance, tolerance, err_msg=label)
        if zero_signs:
            assert (np.signbit(result) == np.signbit(reference))[reference == 0].all(), label


def check_against_upstream(
    text, inputs, directory, labels=None, tolerance=0.0, zero_signs=False, natively=False
):
    interpreted = interpret(convert_linalg(text), inputs)
    expected = run_upstream(text, inputs, interpreted, directory)
    labels = labels or [f"result {n}" for n in range(len(expected))]
    assert_same(interpreted, expected, labels, tolerance, zero_signs=zero_signs)
    if natively:
        results = compile_text(text, directory)(*inputs)
        assert_same(results, expected, labels, tolerance, zero_signs=zero_signs)


def compile_text(text, directory):
    (directory / "test.mlir").write_text(text)
    return treadle.compile(directory / "test.mlir")


def generate_inputs(text):
    random = np.random.default_rng(0)
    specs = map(spec_of, get_entry_function(parse_text(text)).args)
    scales = {"f": 1, "i": 50, "b": 1}
    arrays = [(random.standard_normal(s.shape) * scales[s.dtype.kind], s.dtype) for s in specs]
    return [x > 0 if dtype.kind == "b" else x.astype(dtype) for x, dtype in arrays]


@pytest.mark.parametrize("name", ["named", "tensors"])
def test_programs_match_upstream(name, tmp_path):
    text = (PROGRAMS / f"{name}.mlir").read_text()
    check_against_upstream(
        text, generate_inputs(text), tmp_path, tolerance=1e-5, zero_signs=True, natively=True
    )


@pytest.mark.parametrize("form", [(), ("--mlir-print-op-generic", "--mlir-print-debuginfo")])
def test_lowered_tosa_matches_upstream(form, tmp_path):
    text = mlir_opt((PROGRAMS / "network.tosa.mlir").read_text(), FROM_TOSA, *form)
    check_against_upstream(text, generate_inputs(text), tmp_path, tolerance=1e-4, natively=not form)


def check_bodies(element, numbers, cases, directory, **options):
    """Apply each `(op, result type)` to every pair of the numbers, which are `%a` and `%b`."""
    pairs = np.array(list(itertools.product(numbers, repeat=2)), numbers.dtype)
    source = f"tensor<{len(pairs)}x{element}>"
    types = [f"tensor<{len(pairs)}x{result}>" for _, result in cases]
    lines = [f"func.func @main(%x: {source}, %y: {source}) -> ({', '.join(types)}) {{"]
    for n, ((op, result), tensor) in enumerate(zip(cases, types, strict=True)):
        lines.append(f"""
          %room{n} = tensor.empty() : {tensor}
          %r{n} = linalg.generic {{iterator_types = ["parallel"],
              indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * 3)}]}}
              ins(%x, %y : {source}, {source}) outs(%room{n} : {tensor}) {{
            ^bb0(%a: {element}, %b: {element}, %out: {result}):
              %0 = {op}
              linalg.yield %0 : {result}
          }} -> {tensor}""")
    results = ", ".join(f"%r{n}" for n in range(len(cases)))
    lines.append(f"return {results} : {', '.join(types)}\n}}")
    check_against_upstream(
        "\n".join(lines), list(pairs.T.copy()), directory, [op for op, _ in cases], **options
    )


def make_cases(ops, operands, element, result=None):
    return [(f"{op} {operands} : {element}", result or element) for op in ops.split()]


def test_float_bodies_match_upstream_exactly(tmp_path):
    binary = "arith.addf arith.subf arith.mulf arith.divf arith.remf math.copysign"
    cases = make_cases(f"{binary} arith.maximumf arith.minimumf", "%a, %b", "f32")
    cases += make_cases("arith.negf math.round math.roundeven math.rsqrt math.absf", "%a", "f32")
    cases += make_cases("math.isnan", "%a", "f32", "i1")
    relations = [order + test for order in "ou" for test in ("eq", "ne", "gt", "ge", "lt", "le")]
    for test in (*relations, "ord", "uno", "false", "true"):
        cases += make_cases("arith.cmpf", f"{test}, %a, %b", "f32", "i1")
    check_bodies("f32", np.array(FLOATS, "f4"), cases, tmp_path, zero_signs=True)


def test_approximate_float_bodies_match_within_tolerance(tmp_path):
    cases = make_cases("arith.maxnumf arith.minnumf math.powf math.atan2", "%a, %b", "f32")
    cases += make_cases("math.exp math.log1p math.erf math.tanh", "%a", "f32")
    cases += [("arith.extf %a : f32 to f64", "f64"), ("math.fma %a, %b, %a : f32", "f32")]
    check_bodies("f32", np.array(FLOATS, "f4"), cases, tmp_path, tolerance=1e-6)


@pytest.mark.parametrize("element", ["i8", "i1"])
def test_integer_bodies_match_upstream(element, tmp_path):
    ops = ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "maxui", "minsi", "minui")
    cases = make_cases(" ".join(f"arith.{op}" for op in ops), "%a, %b", element)
    cases += make_cases("math.ctlz math.cttz math.ctpop math.absi", "%a", element)
    for test in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"):
        cases += make_cases("arith.cmpi", f"{test}, %a, %b", element, "i1")
    cases += make_cases("arith.extsi arith.extui", "%a", f"{element} to i32", "i32")
    cases += make_cases("arith.sitofp arith.uitofp", "%a", f"{element} to f32", "f32")
    cases += make_cases("arith.trunci" * (element == "i8"), "%a", "i8 to i1", "i1")
    numbers = np.array(BYTES, "i1") if element == "i8" else np.array([False, True])
    check_bodies(element, numbers, cases, tmp_path)


def test_divisions_match_upstream(tmp_path):
    ops = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
    cases = make_cases(" ".join(f"arith.{op}" for op in ops), "%a, %b", "i8")
    check_bodies("i8", np.array([-128, -7, -2, 1, 2, 7, 127], "i1"), cases, tmp_path)


def format_reduction(element, body):
    """Return MLIR that reduces each row of `%x` to (value, index), from `%first`, `%where`."""
    matrix, values, indices = (
        f"tensor<{t}>" for t in (f"96x4x{element}", f"96x{element}", "96xi32")
    )
    return f"""
    func.func @main(%x: {matrix}, %first: {values}, %where: {indices}) -> ({values}, {indices}) {{
      %r:2 = linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>]}}
          ins(%x : {matrix}) outs(%first, %where : {values}, {indices}) {{
        ^bb0(%term: {element}, %best: {element}, %place: i32):
          %k = linalg.index 1 : index
          %here = arith.index_cast %k : index to i32
          {body.replace("T", element)}
          linalg.yield %value, %position : {element}, i32
      }} -> ({values}, {indices})
      return %r#0, %r#1 : {values}, {indices}
    }}"""


VALUE = "%value = arith.select %t, %term, %best : T\n"
INDEX = "%position = arith.select %t, %here, %place : i32"
LAST = "\n%position = arith.muli %here, %here : i32"
REDUCTIONS = {
    "first greatest": (
        "f32",
        f"%t = arith.cmpf ogt, %term, %best : T\n{VALUE}{INDEX}",
    ),
    "last least": ("f32", f"%t = arith.cmpf oge, %best, %term : T\n{VALUE}{INDEX}"),
    "nan wins": (
        "f32",
        "%u = arith.cmpf ugt, %term, %best : T\n%o = arith.cmpf ord, %best, %best : T\n"
        f"%t = arith.andi %u, %o : i1\n{VALUE}{INDEX}",
    ),
    "nan freezes the place": (
        "f32",
        f"%t = arith.cmpf ogt, %term, %best : T\n%value = arith.maximumf %term, %best : T\n{INDEX}",
    ),
    "unsigned, with the test reversed": (
        "i8",
        "%t = arith.cmpi ule, %best, %term : T\n%value = arith.select %t, %best, %term : T\n"
        "%position = arith.select %t, %place, %here : i32",
    ),
    "nan loses": ("f32", f"%value = arith.minnumf %term, %best : T{LAST}"),
    "difference": ("f32", f"%value = arith.subf %best, %term : T{LAST}"),
    "squares": ("f32", f"%value = math.fma %term, %term, %best : T{LAST}"),
    "unsigned": ("i8", f"%value = arith.maxui %best, %term : T{LAST}"),
    "product": ("i8", f"%value = arith.muli %best, %term : T{LAST}"),
    "parity": ("i1", f"%value = arith.xori %best, %term : T{LAST}"),
    "alternating sum": ("f32", f"%value = arith.subf %term, %best : T{LAST}"),
    "last at least as great": (
        "f32",
        f"%t = arith.cmpf uge, %term, %best : T\n{VALUE}{INDEX}",
    ),
    "term reads the other accumulator": (
        "i8",
        "%value = arith.addi %best, %term : T\n%wide = arith.extsi %best : T to i32\n"
        "%position = arith.addi %place, %wide : i32",
    ),
    "all": ("i1", f"%value = arith.andi %best, %term : T{LAST}"),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_match_upstream(name, tmp_path):
    element, body = REDUCTIONS[name]
    pools = {
        "f32": np.array([np.nan, np.nan, -np.inf, np.inf, 1, 2], "f4"),
        "i8": np.array(BYTES, "i1"),
        "i1": np.array([False, True, True]),
    }
    choose = np.random.default_rng(0).choice
    inputs = [choose(pools[element], (96, 4)), choose(pools[element], 96), np.full(96, -5, "i4")]
    inputs[0][:8] = pools[element][0]
    check_against_upstream(format_reduction(element, body), inputs, tmp_path)


@pytest.mark.parametrize("op", ["maximumf", "minimumf"])
def test_extremum_reduction_orders_signed_zeros(op, tmp_path):
    choose, zeros = np.random.default_rng(0).choice, np.array([0.0, -0.0], "f4")
    inputs = [choose(zeros, (96, 4)), choose(zeros, 96), np.zeros(96, "i4")]
    text = format_reduction("f32", f"%value = arith.{op} %best, %term : T{LAST}")
    check_against_upstream(text, inputs, tmp_path, zero_signs=True, natively=op == "maximumf")


def test_coupled_accumulators_match_upstream(tmp_path):
    text = (PROGRAMS / "accumulators.mlir").read_text()
    check_against_upstream(text, [*map(np.asarray, generate_inputs(text))], tmp_path, natively=True)


@pytest.mark.parametrize(
    ("source", "result"), [("f64", "f32"), ("f64", "f16"), ("f32", "f16"), ("f32", "bf16")]
)
def test_truncf_follows_its_rounding_mode(source, result, tmp_path):
    """The inputs are at, near and midway between adjacent numbers of the result's type."""
    dtype = np.dtype({"f32": "f4", "f16": "f2", "bf16": ml_dtypes.bfloat16}[result])
    bits_dtype, limits = f"u{dtype.itemsize}", ml_dtypes.finfo(dtype)
    magnitudes = [0, limits.smallest_subnormal, limits.tiny, 0.1, 1, 3, 1024, limits.max]
    bits = np.array(magnitudes, dtype).view(bits_dtype)
    bits = np.concatenate([bits, bits[1:] - 1])
    below, above = (x.view(dtype).astype(float)[:, None] for x in (bits, bits + 1))
    gap = np.where(np.isinf(above), below - (bits - 1).view(dtype).astype(float)[:, None], 0)
    gap = np.where(np.isinf(above), gap, above - below)
    fractions = np.array([0, 1 / 1024, 0.25, 0.5, 0.75, 1023 / 1024])
    x = np.stack([below + gap * fractions, -(below + gap * fractions)])
    signs, is_odd = np.array([1, -1])[:, None, None], bits[:, None] % 2 == 1
    rounds_up = {
        "to_nearest_even": (fractions > 0.5) | (fractions == 0.5) & is_odd,
        "to_nearest_away": fractions >= 0.5,
        "downward": (fractions > 0) & (signs < 0),
        "upward": (fractions > 0) & (signs > 0),
        "toward_zero": np.zeros(len(fractions), bool),
    }
    special = [np.inf, -np.inf, np.nan]
    x = np.append(x, special).astype({"f64": "f8", "f32": "f4"}[source])
    source_type, result_type = (f"tensor<{x.size}x{element}>" for element in (source, result))
    types, results = (
        ", ".join([result_type] * len(rounds_up)),
        ", ".join(f"%{mode}" for mode in rounds_up),
    )
    ops = [
        f"%{mode} = arith.truncf %x {mode} : {source_type} to {result_type}" for mode in rounds_up
    ]
    text = f"""func.func @main(%x: {source_type}) -> ({types}) {{
      {"\n".join(ops)}
      return {results} : {types}
    }}"""
    expected = [np.append(signs * np.where(up, above, below), special) for up in rounds_up.values()]
    assert_same(compile_text(text, tmp_path)(x), expected, rounds_up, 0.0, zero_signs=True)


def test_assertions_and_indices_are_checked_in_every_iteration(tmp_path):
    text = """func.func @main(%steps: tensor<3xi32>, %table: tensor<4xi32>) -> tensor<i32> {
      %start = arith.constant dense<0> : tensor<i32>
      %zero = arith.constant 0 : i32
      %0 = linalg.reduce ins(%steps : tensor<3xi32>) outs(%start : tensor<i32>) dimensions = [0]
        (%step: i32, %state: i32) {
          %is_forward = arith.cmpi sge, %step, %zero : i32
          cf.assert %is_forward, "a step is negative"
          %sum = arith.addi %state, %step : i32
          %index = arith.index_cast %sum : i32 to index
          %next = tensor.extract %table[%index] : tensor<4xi32>
          linalg.yield %next : i32
        }
      return %0 : tensor<i32>
    }"""
    program, table = compile_text(text, tmp_path), np.array([1, 2, 3, 0], "i4")
    assert program(np.array([1, 1, 2], "i4"), table) == 3
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        program(np.array([2, 2, 0], "i4"), table)
    with pytest.raises(ValueError, match=r"test.mlir:\d+.*a step is negative"):
        program(np.array([2, -1, 0], "i4"), table)


def test_tensor_isinf_and_isfinite_match_numpy():
    text = """func.func @main(%x: tensor<10xf32>) -> (tensor<10xi1>, tensor<10xi1>) {
      %0 = math.isinf %x : tensor<10xf32>
      %1 = math.isfinite %x : tensor<10xf32>
      return %0, %1 : tensor<10xi1>, tensor<10xi1>
    }"""
    x = np.array(FLOATS, "f4")
    np.testing.assert_array_equal(
        interpret(convert_linalg(text), [x]), [np.isinf(x), np.isfinite(x)]
    )


def test_long_i1_constant_is_imported():
    flags = np.random.default_rng(0).random(203) < 0.5
    text = f"""func.func @main() -> tensor<7x29xi1> {{
      %0 = arith.constant dense<{str(flags.tolist()).lower()}> : tensor<203xi1>
      %1 = tensor.expand_shape %0 [[0, 1]] output_shape [7, 29]
          : tensor<203xi1> into tensor<7x29xi1>
      return %1 : tensor<7x29xi1>
    }}"""
    np.testing.assert_array_equal(interpret(convert_linalg(text), [])[0].ravel(), flags)


def test_softmax_imports_with_named_input(tmp_path):
    text = """func.func @main(%scores: tensor<3x5xf32>) -> tensor<3x5xf32> {
      %0 = linalg.softmax dimension(0) ins(%scores : tensor<3x5xf32>)
          outs(%scores : tensor<3x5xf32>) -> tensor<3x5xf32>
      return %0 : tensor<3x5xf32>
    }"""
    (x,) = generate_inputs(text)
    np.testing.assert_allclose(
        compile_text(text, tmp_path)(scores=x), np.exp(x) / np.exp(x).sum(0), 1e-5
    )


def test_out_of_range_extract_raises_index_error(tmp_path):
    text = """func.func @main(%table: tensor<4xf32>, %ids: tensor<3xi32>) -> tensor<3xf32> {
      %0 = tensor.generate {
      ^bb0(%i: index):
        %id = tensor.extract %ids[%i] : tensor<3xi32>
        %position = arith.index_cast %id : i32 to index
        %found = tensor.extract %table[%position] : tensor<4xf32>
        tensor.yield %found : f32
      } : tensor<3xf32>
      return %0 : tensor<3xf32>
    }"""
    program, table = compile_text(text, tmp_path), np.arange(4, dtype="f4")
    assert program(table, np.array([3, 0, 2], "i4")).tolist() == [3, 0, 2]
    for invalid_index in (4, -1):
        with pytest.raises(IndexError, match=f"index {invalid_index} is out of bounds"):
            program(table, np.array([0, invalid_index, 2], "i4"))


def test_compile_accepts_xdsl_linalg_ops():
    text = """func.func @main(%a: tensor<3x3xf32>) -> tensor<3x3xf32> {
      %0 = linalg.matmul ins(%a, %a : tensor<3x3xf32>, tensor<3x3xf32>)
          outs(%a : tensor<3x3xf32>) -> tensor<3x3xf32>
      func.return %0 : tensor<3x3xf32>
    }"""
    (a,) = generate_inputs(text)
    program = treadle.compile(Parser(create_context(), text).parse_module())
    np.testing.assert_allclose(program(a), a + a @ a, 1e-5)
