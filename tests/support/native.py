"""Runs hand-written nest form as native code.

`compile_nests(text)(x, y)` takes a whole module: an entry of launches, and its kernels.
`run_map_kernel(build, x, y, lanes=8)` makes such a module around an elementwise body, and runs it.
"""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from treadle.dialects.index import ceil_div, var
from treadle.dialects.loop import LANE, LaunchOp, LoopBuilder
from treadle.dialects.types import Spec, get_dtype, make_buffer_type, make_tensor_type
from treadle.frontends.mlir import create_context, parse_text
from treadle.lowering.loop_to_affine import ConvertLoopToAffinePass
from treadle.lowering.native import build_artifact
from treadle.passes.plan_memory import PlanMemoryPass
from treadle.runtime.executable import Executable


def lower_nests(source, passes=(), target="host"):
    """Run `passes` on `source` (text or a module), and lower it to the affine level."""
    module = parse_text(source, "test.mlir") if isinstance(source, str) else source
    for step in (*passes, PlanMemoryPass(), ConvertLoopToAffinePass(target)):
        step.apply(create_context(), module)
        module.verify()
    return module


def compile_nests(source, passes=(), threads=None):
    artifact = build_artifact(lower_nests(source, passes))
    return Executable.from_artifact(artifact, threads)


def build_map_module(build, dtypes, lanes=None):
    """Build a program over 1-D arrays of length N. `build(b, *values)` returns a list of values."""
    size, step, body = var("N"), lanes or 1, Block(arg_types=list(map(make_buffer_type, dtypes)))
    b, index = LoopBuilder(body), var("t0") * step

    def build_tile():
        mask = [b.holds(size - 1 - index - var(LANE), lanes)] if lanes else []
        for value in build(b, *[b.load(x, [index], mask, lanes) for x in body.args]):
            output = body.insert_arg(make_buffer_type(get_dtype(value)), len(body.args))
            b.store(value, output, index, mask)

    b.parallel("t0", ceil_div(size, step), 10, build_tile)
    body.add_op(ReturnOp())
    tensors = [make_tensor_type(Spec(get_dtype(x), (size,))) for x in body.args]
    inputs, outputs = tensors[: len(dtypes)], tensors[len(dtypes) :]
    main = Block(arg_types=inputs)
    launch = LoopBuilder(main).emit(LaunchOp, main.args, outputs, kernel="map")
    main.add_op(ReturnOp(*launch.results))
    kernel = FuncOp("map", (body.arg_types, []), Region(body), "private")
    return ModuleOp([kernel, FuncOp("main", (inputs, outputs), Region(main))])


def run_map_kernel(build, *arrays, lanes=None, passes=()):
    """Apply `build` elementwise to `arrays`, and return the list of results."""
    module = build_map_module(build, [array.dtype for array in arrays], lanes)
    results = compile_nests(module, passes)(*arrays)
    return [results] if isinstance(results, np.ndarray) else list(results)
