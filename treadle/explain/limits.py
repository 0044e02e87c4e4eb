"""Measures this machine's roofline (peak FLOPS and bandwidth) with two microbenchmarks."""

import math
from functools import cache, cached_property

import numpy as np

from treadle.builds.loading import load_executable
from treadle.frontends.mlir import parse_text
from treadle.options import Options
from treadle.passes.progress import report_progress
from treadle.pipeline import compile_module
from treadle.runtime.artifact import Array
from treadle.runtime.clocks import time_kernels
from treadle.runtime.executable import Executable
from treadle.runtime.target import find_target

_SECONDS = 0.1
_TILES_PER_THREAD, _ROUNDS, _DEPTH, _ROWS = 16, 64, 64, 6
_ROW_BYTES = 1 << 15
_MIN_BYTES, _MAX_BYTES = 1 << 17, 1 << 29

_PROGRAM = """
func.func @main({parameters}) -> {result} {{
  %y = loop.launch @probe with {arguments} : {result}
  func.return %y : {result}
}}
func.func private @probe({parameters}) -> {result} {{
  %y = loop.stage {stage} : {result}
  func.return %y : {result}
}}
"""
# A register tile of multiply-adds, on operands that stay in L1.
_MULTIPLY = """[i0: {tiles}, i1: {rows}, i2: {lanes}]
    vectorize = [i2] lanes = {lanes} unroll = [i1: {rows}] tile = [i0: 1] {{
  %sum = loop.reduce add [r0: {rounds}, r1: {depth}] {{
    %left = loop.load %a[i0 + r0 + r1, i1] : f32
    %right = loop.load %b[r1, i2] : f32
    %product = loop.mul %left, %right : f32
    loop.yield %product
  }} : f32
  loop.yield %sum
}}"""
# Four streams keep more cache misses in flight than one.
_READ = """[i0: n, i1: 32] vectorize = [i1] lanes = 32 tile = [i0: 1] {
  %sum = loop.reduce add [r0: 64, r1: 4] unroll = [r1: 4] {
    %word = loop.load %x[i0, r1, r0, i1] : i32
    loop.yield %word
  } : i32
  loop.yield %sum
}"""


class Machine:
    def __init__(self, target: str, threads: int) -> None:
        self._options, self._threads = Options(target=target, threads=threads), threads
        self._read_bandwidth = cache(self._measure_read_bandwidth)

    @cached_property
    def peak_flops(self) -> float:
        tiles, lanes = (
            _TILES_PER_THREAD * self._threads,
            2 * find_target(self._options.target).lanes(4),
        )
        stage = _MULTIPLY.format(tiles=tiles, rows=_ROWS, lanes=lanes, rounds=_ROUNDS, depth=_DEPTH)
        shapes = {"a": (tiles + _ROUNDS + _DEPTH, _ROWS), "b": (_DEPTH, lanes)}
        types = {name: "tensor<{}x{}xf32>".format(*shape) for name, shape in shapes.items()}
        probe = self._compile(types, stage, f"tensor<{tiles}x{_ROWS}x{lanes}xf32>")
        inputs = [_make_aligned_array(shape, "float32") for shape in shapes.values()]
        return 2 * tiles * _ROWS * lanes * _ROUNDS * _DEPTH / _measure_min_seconds(probe, inputs)

    def bandwidth(self, size: int) -> float:
        """Bytes per second from whichever cache holds about `size` bytes, or from memory."""
        size = min(max(size, _MIN_BYTES), _MAX_BYTES)
        return self._read_bandwidth(1 << (size.bit_length() - 1))

    @cached_property
    def _read_benchmark(self) -> Executable:
        types = {"x": "tensor<?x4x64x32xi32, #treadle.dims<n>>"}
        return self._compile(types, _READ, "tensor<?x32xi32, #treadle.dims<n>>")

    def _measure_read_bandwidth(self, size: int) -> float:
        elements = _make_aligned_array((size // _ROW_BYTES, 4, 64, 32), "int32")
        return size / _measure_min_seconds(self._read_benchmark, [elements])

    def _compile(self, types: dict[str, str], stage: str, result: str) -> Executable:
        text = _PROGRAM.format(
            parameters=", ".join(f"%{name}: {type}" for name, type in types.items()),
            arguments=", ".join(f"%{name}" for name in types),
            stage=stage,
            result=result,
        )
        options = self._options
        return load_executable(text, lambda: compile_module(parse_text(text), options), options)


def _make_aligned_array(shape: tuple[int, ...], dtype: str) -> Array:
    """Every page is distinct, or the OS could merge them into one page, which would stay cached."""
    elements = np.arange(math.prod(shape) + 16, dtype=dtype)
    return elements[-elements.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _measure_min_seconds(probe: Executable, inputs: list[Array]) -> float:
    report_progress("measuring the machine")
    return time_kernels(probe, inputs, _SECONDS, percentile=0)["probe"].seconds
