"""Kernels with explicit schedules, to cover those that the cost model rarely chooses."""

import numpy as np
import pytest
from schedules import check_natively

from treadle.dialects.program import get_entry_function
from treadle.dialects.types import spec_of
from treadle.frontends.mlir import parse_text


def check_kernel(body, arguments, results):
    """`body` defines `%y0`, `%y1`, ... from the named arguments."""
    parameters = ", ".join(f"%{name}: tensor<{spec}>" for name, spec in arguments.items())
    types = ", ".join(f"tensor<{spec}>" for spec in results)
    names = ", ".join(f"%y{n}" for n in range(len(results)))
    inputs = ", ".join(f"%{name}" for name in arguments)
    module = parse_text(
        f"""func.func @main({parameters}) -> ({types}) {{
          {names} = loop.launch @kernel with {inputs} : {types}
          func.return {names} : {types}
        }}
        func.func private @kernel({parameters}) -> ({types}) {{
          {body}
          func.return {names} : {types}
        }}""",
        "test.mlir",
    )
    rng = np.random.default_rng(0)
    specs = map(spec_of, get_entry_function(module).args)
    arrays = [rng.integers(0, 2 if t.kind == "b" else 100, s).astype(t) for t, s in specs]
    check_natively(module, [arrays])


def format_add_stage(name, left, right, schedule):
    return f"""%{name} = loop.stage [i0: 40] vectorize = [i0] lanes = 8 {schedule} {{
      %0 = loop.load {left} : i32
      %1 = loop.load {right} : i32
      %2 = loop.add %0, %1 : i32
      loop.yield %2
    }} : tensor<40xi32>
    """


def test_stage_computed_at_use_precedes_other_consumers():
    body = (
        format_add_stage("a", "%x[i0]", "%x[i0]", "place = use")
        + format_add_stage("b", "%a[i0]", "%x[i0]", "place = use")
        + format_add_stage("c", "%a[i0 floordiv 2]", "%x[i0]", "place = tile")
        + format_add_stage("y0", "%b[i0]", "%c[i0]", "")
    )
    check_kernel(body, {"x": "40xi32"}, ["40xi32"])


def test_stage_computed_at_use_completes_before_gather():
    body = (
        format_add_stage("a", "%x[i0]", "%x[i0]", "place = use")
        + format_add_stage("b", "%a[i0]", "%x[i0]", "place = use")
        + """%y0 = loop.stage [i0: 40] vectorize = [i0] lanes = 8 {
          %0 = loop.load %b[i0] : i32
          %1 = loop.constant 31 : i32
          %2 = loop.and %0, %1 : i32
          %3 = loop.cast %2 : i64
          %4 = loop.load %a[v0] with %3 : i32
          loop.yield %4
        } : tensor<40xi32>"""
    )
    check_kernel(body, {"x": "40xi32"}, ["40xi32"])


@pytest.mark.parametrize("element", ["i1", "ui8", "f16", "f32", "i64"])
def test_shuffles_transpose_elements_of_every_size(element):
    """Squares with and without a remainder, and short rows, both as loads and as stores."""
    cases = [
        (19, 21, "vectorize = [i1] lanes = 8 unroll = [i0: 4]"),
        (19, 21, "vectorize = [i0] lanes = 4 unroll = [i1: 5]"),
        (3, 21, "vectorize = [i1] lanes = 6 unroll = [i0: 3]"),
        (21, 3, "vectorize = [i0] lanes = 8 unroll = [i1: 3]"),
    ]
    body = "".join(
        f"""%y{n} = loop.stage [i0: {rows}, i1: {columns}] {schedule} {{
          %0 = loop.load %x{n}[i1, i0] : {element}
          loop.yield %0
        }} : tensor<{rows}x{columns}x{element}>
        """
        for n, (rows, columns, schedule) in enumerate(cases)
    )
    arguments = {f"x{n}": f"{case[1]}x{case[0]}x{element}" for n, case in enumerate(cases)}
    check_kernel(body, arguments, [f"{rows}x{columns}x{element}" for rows, columns, _ in cases])
