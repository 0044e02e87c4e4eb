"""The generated machine code and its build steps."""

import re
import subprocess
from unittest.mock import Mock

import numpy as np
import pytest
from native import build_map_module, lower_nests
from xdsl.dialects.builtin import ModuleOp

from treadle.dialects.index import var
from treadle.dialects.loop import PrefetchOp
from treadle.dialects.types import ELEMENT_TYPES, FLOAT32, INT32, get_dtype
from treadle.errors import InvalidProgramError
from treadle.lowering import native
from treadle.runtime.executable import Executable
from treadle.runtime.toolchain import find_toolchain


def format_register_tile(name="tile", rows=6, lanes=16):
    """`x @ w` for x of M * rows by K, and w of K by lanes."""
    vector = f"vector<{lanes}xf32>"
    sums, row_indices = ", ".join(f"%sum{n}" for n in range(rows)), range(rows)
    steps = "".join(
        f"""%x{n} = loop.load %x[(t0 * {rows} + {n}) * K + r0] : f32
        %v{n} = loop.vector %x{n} : {vector}
        %next{n} = loop.fma %v{n}, %row, %acc{n} : {vector}
        """
        for n in row_indices
    )
    return f"""
    func.func private @{name}(%x: memref<?xf32>, %w: memref<?xf32>, %y: memref<?xf32>) {{
      %zero = loop.constant 0.0 : {vector}
      loop.parallel t0 < M cycles = K * 6 {{
        {sums} = loop.for r0 < K carry({", ".join(f"%acc{n} = %zero" for n in row_indices)}) {{
          %row = loop.load %w[r0 * {lanes}] : {vector}
          {steps}
          loop.yield {", ".join(f"%next{n}" for n in row_indices)}
        }}
        {" ".join(f"loop.store %sum{n}, %y[(t0 * {rows} + {n}) * {lanes}]" for n in row_indices)}
        loop.yield
      }}
      func.return
    }}"""


def format_matmul_chain(kernels=1, launches=1, lanes=16):
    x, w = "tensor<?x6x?xf32, #treadle.dims<M, K>>", f"tensor<?x{lanes}xf32, #treadle.dims<K>>"
    y = f"tensor<?x6x{lanes}xf32, #treadle.dims<M>>"
    calls = (
        f"%y{n + 1} = loop.launch @tile{n % kernels} with %y{n}, %w : {y}" for n in range(launches)
    )
    return f"""{"".join(format_register_tile(f"tile{n}", 6, lanes) for n in range(kernels))}
    func.func @main(%y0: {x}, %w: {w}) -> {y} {{
      {" ".join(calls)}
      func.return %y{launches} : {y}
    }}"""


def get_assembly(source, kernel, target):
    text = native.emit_assembly(lower_nests(source, target=target), target)
    return re.search(rf"^{kernel}:.*?^\.Lfunc_end", text, re.MULTILINE | re.DOTALL)[0]


@pytest.mark.parametrize(
    ("target", "lanes", "fma", "count"),
    [
        ("x86-64-v3", 16, r"vfmadd\d+ps.*ymm", 12),
        ("x86-64-v4", 48, r"vfmadd\d+ps.*zmm", 18),
        ("x86-64-v4", 64, r"vfmadd\d+ps.*zmm", 24),
        ("aarch64", 16, r"fmla.*\.4s", 24),
    ],
)
def test_register_tile_does_not_spill(target, lanes, fma, count):
    blocks = re.split(
        r"\.LBB\w+:|%bb\.\d+:", get_assembly(format_matmul_chain(lanes=lanes), "tile0", target)
    )
    (inner,) = (block for block in blocks if re.search(fma, block))
    assert len(re.findall(fma, inner)) == count
    assert not re.search(r"\br?sp\b|Spill|Reload", inner)


def list_instructions(build, dtype, target="x86-64-v3"):
    module = build_map_module(lambda b, x, y: [build(b, x, y)], [dtype, dtype], lanes=8)
    return re.findall(r"^\t([a-z]\w+)", get_assembly(module, "map", target), re.MULTILINE)


def test_max_uses_minimal_instructions():
    def list_float_instructions(build):
        pattern = "v(max|min|cmp|blendv|andn?|or).*ps"
        return sorted(x for x in list_instructions(build, FLOAT32) if re.fullmatch(pattern, x))

    assert list_float_instructions(lambda b, x, y: b.apply("max", x, 0.0)) == ["vmaxps"]
    assert list_float_instructions(lambda b, x, y: b.apply("min", 6.0, x)) == ["vminps"]
    assert list_float_instructions(lambda b, x, y: b.apply("max", x, y)) == [
        "vblendvps",
        "vcmpunordps",
        "vmaxps",
    ]
    assert "fmax" in list_instructions(lambda b, x, y: b.apply("max", x, y), FLOAT32, "aarch64")


def test_constant_divisors_become_vector_multiplies():
    used = list_instructions(lambda b, x, y: b.apply("floor_div", x, 7), INT32)
    assert "vpmuldq" in used
    assert not any("div" in name for name in used)


def test_products_and_sums_are_not_contracted():
    used = list_instructions(lambda b, x, y: b.apply("add", b.apply("mul", x, y), y), FLOAT32)
    assert {"vmulps", "vaddps"} <= set(used)


def test_addresses_outside_a_buffer_are_not_poison():
    def build(b, x):
        b.emit(PrefetchOp, [x.owner.source], index=(var("t0") - 64,), level=2)
        return [x]

    text = native.emit_llvm_ir(lower_nests(build_map_module(build, [FLOAT32], lanes=8)))
    assert "llvm.prefetch" in text
    assert not re.search("inbounds|nuw|fast|contract", text)
    assert "internal void @map(ptr noalias %0, ptr noalias %1, i64" in text


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_kernels_call_no_library(target):
    def build(b, *inputs):
        floats = [x for x in inputs if get_dtype(x).kind == "f"]
        values = [b.cast(x, dtype) for x in inputs for dtype in dtypes]
        values += [b.apply(f, x) for x in floats for f in ("floor", "round", "trunc", "sqrt")]
        return values + [b.apply("fma", x, x, x) for x in floats]

    dtypes = [dtype for dtype in ELEMENT_TYPES if dtype.kind not in "ib" and dtype != np.uint32]
    text = get_assembly(build_map_module(build, dtypes), "map", target)
    assert "sqrt" in text
    assert re.findall(r"^\t(?:callq?|bl)\t(.*)", text, re.MULTILINE) == []


def test_library_has_kernel_symbols_and_no_undefined_symbols(tmp_path):
    def build(b, x):
        return [b.apply(name, x) for name in ("floor", "ceil", "round", "trunc", "sqrt")]

    library = tmp_path / "library.so"
    library.write_bytes(
        native.build_artifact(lower_nests(build_map_module(build, [FLOAT32], 5))).library
    )
    symbols = subprocess.run(["nm", library], capture_output=True, text=True, check=True).stdout
    assert " t map\n" in symbols
    assert " U " not in symbols


def test_large_module_is_split_into_compilation_units(monkeypatch):
    monkeypatch.setattr(
        native, "_make_compile_commands", compilation := Mock(wraps=native._make_compile_commands)
    )
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2})
    run = Executable.from_artifact(native.build_artifact(lower_nests(format_matmul_chain(24, 40))))
    assert compilation.call_count == 3
    x = np.arange(5 * 6 * 16, dtype=np.float32).reshape(5, 6, 16)
    assert np.array_equal(run(x, np.roll(np.eye(16, dtype=np.float32), 1, 1)), np.roll(x, 40, 2))


def test_affine_text_omits_weights_and_parses_in_mlir():
    weights = f'%w = graph.constant dense<"0x{"AB" * 4096}"> : tensor<64x16xf32>'
    text = re.sub(
        r", %w: tensor<\?x16xf32, #treadle.dims<K>>(.*)", rf"\1 {weights}", format_matmul_chain()
    )
    printed = str(lower_nests(text))
    assert "4096 bytes of weights" in printed
    assert "ABAB" not in printed
    tools = find_toolchain()
    assert "affine.for" in tools.run(tools.mlir_opt, input=printed)


def test_build_rejects_unlowered_module():
    with pytest.raises(InvalidProgramError, match="convert-loop-to-affine"):
        native.build_artifact(ModuleOp([]))
