"""`treadle compile -o model.so` and `.a`, called from C programs."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_libraries import CProgram, link
from onnx_text import parse_onnx_graph
from random_programs import generate_loop_program

import treadle
from treadle.deploy.c_interface import quote_c_string
from treadle.dialects.graph import GatherOp, ProgramBuilder
from treadle.dialects.index import var
from treadle.dialects.interpreter import interpret
from treadle.dialects.printing import format_ir
from treadle.dialects.types import FLOAT32, INT32, INT64, Spec
from treadle.runtime.threads import read_cgroup_quotas
from treadle.runtime.toolchain import find_toolchain
from treadle.tools.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
MLP = EXAMPLES / "mlp.mlir"
STRICT_FLAGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
SPECIAL_CHARACTER_NAME = '*/ #error "\\\n??/ /* %s {name} é'


def compile_to(model, output, *flags):
    return main(["compile", str(model), "-o", str(output), *map(str, flags)])


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("libraries")
    model = parse_onnx_graph("""lookup (int64[n] ids) => (float[n, 3] rows)
        <float[4, 3] table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}>
        { rows = Gather(table, ids) }""")
    model.graph.input[0].name = model.graph.node[0].input[1] = model.graph.node[0].name = (
        SPECIAL_CHARACTER_NAME
    )
    onnx.save(model, directory / "lookup.onnx")
    assert compile_to(MLP, directory / "mlp", "--emit", "so,a") == 0
    assert compile_to(directory / "lookup.onnx", directory / "lookup", "--emit", "so,a") == 0
    return directory


def test_c_example_matches_python_bitwise(build_directory):
    sources = [EXAMPLES / "deployment/classify.c", build_directory / "mlp.so"]
    command = link(
        sources,
        build_directory / "classify",
        flags=[*STRICT_FLAGS, "-std=c99", f"-I{build_directory}"],
    )
    program = treadle.compile(MLP)
    for rows in 1, 700:
        x = np.random.default_rng(rows).standard_normal((rows, 4), np.float32)
        output = subprocess.check_output([*command, *map(str, x.flat)], text=True, env={})
        printed = np.array(re.findall(r"class (\d): (\S+) (\S+) (\S+)", output))
        probabilities, classes = program(x)
        assert printed[:, 1:].astype(np.float32).tobytes() == probabilities.tobytes()
        np.testing.assert_array_equal(printed[:, 0].astype(int), classes)


def test_library_depends_only_on_libc(build_directory):
    ldd_output = subprocess.check_output(["ldd", build_directory / "mlp.so"], text=True)
    assert (
        {"libc"} <= set(re.findall(r"(lib\w+)\.so", ldd_output)) <= {"libc", "libm", "libpthread"}
    )
    assert (build_directory / "mlp.so").stat().st_size < 100_000


def test_library_thread_count_respects_cgroup_quota(build_directory, tmp_path):
    sources = [Path(__file__).with_name("in_a_container.c"), build_directory / "mlp.a"]
    flags = [f"-I{build_directory}", "-Wl,--wrap=fopen,--wrap=sched_getaffinity"]
    command = link(sources, tmp_path / "count", flags=flags)
    membership, mount = tmp_path / "proc/self/cgroup", tmp_path / "sys/fs/cgroup"
    for path, text, threads in [
        (membership, "3:cpuset:/other\n2:cpuacct,cpu:/old\n0::/pod/job\n", 16),
        (mount / "pod/job/cpu.max", "max 100000\n", 16),
        (mount / "other/cpu.max", "100000 100000\n", 16),
        (mount / "cpu/old/cpu.cfs_quota_us", "-1\n", 16),
        (mount / "cpu/old/cpu.cfs_period_us", "100000\n", 16),
        (mount / "cpu/old/cpu.cfs_quota_us", "400000\n", 4),
        (mount / "pod/cpu.max", "250000 100000\n", 3),
        (mount / "cpu.max", "50000 100000\n", 1),
    ]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        assert int(subprocess.check_output(command, cwd=tmp_path)) == threads, path
        assert min([16, *read_cgroup_quotas(membership, mount)]) == threads


@pytest.mark.parametrize("suffix", ["so", "a"])
def test_two_models_run_concurrently_and_report_errors(build_directory, suffix):
    sources = [Path(__file__).with_name("two_models.c"), *build_directory.glob(f"*.{suffix}")]
    command = link(sources, build_directory / "two", flags=[*STRICT_FLAGS, f"-I{build_directory}"])
    output = subprocess.check_output(command, text=True).replace(SPECIAL_CHARACTER_NAME, "ids")
    *lines, last = output.splitlines()
    assert lines[:5] == [
        "1 input 'ids': axis 0 cannot have size -1",
        f"1 input 'ids': axis 0 cannot have size {2**62 - 1}",
        "2 input 'ids': the buffer is null or misaligned",
        "2 output 'rows': it overlaps input 'ids'",
        "2 cannot run on -1 threads",
    ]
    assert re.fullmatch(r"3 .*: index 4 is out of bounds for an axis of size 4", last)


def test_header_escapes_names_and_compiles_as_c_and_cpp(build_directory):
    assert (
        quote_c_string(f"{SPECIAL_CHARACTER_NAME}: int64[n]")
        in (build_directory / "lookup.h").read_text()
    )
    tools = find_toolchain()
    for language in "c", "c++":
        flags = *STRICT_FLAGS, "-trigraphs", "-fsyntax-only", "-x", language, f"-I{build_directory}"
        tools.run(tools.clang, *flags, "-", input='#include "lookup.h"\n#include "mlp.h"\n')


def test_library_supports_constraints_ranges_and_data_dependent_sizes(tmp_path):
    b = ProgramBuilder()
    x, count = b.input("a.b", Spec(INT32, (var("n"),))), b.input("a_b", Spec(INT32, ()))
    head = b.slice(x, {0: (0, b.bind_size(count, var("n")), 1)})
    text = format_ir(b.finish([("int", b.apply("mul", head, 2))]))
    limits = 'treadle.ranges = {"a.b" = [-5, 9999]}, '
    limits += "treadle.requires = #treadle.indices<[n floordiv 2 - 1]>, "
    (tmp_path / "m.mlir").write_text(text.replace("attributes {", "attributes {" + limits, 1))
    program, x = CProgram(tmp_path / "m.mlir", tmp_path), np.arange(-5, 3000, dtype=np.int32)
    for length in 0, 3, 2000:
        np.testing.assert_array_equal(program(x, length), x[:length] * 2, strict=True)
    with pytest.raises(treadle.ShapeError, match=r"the program requires .* >= 0"):
        program(x[:1], 1)
    with pytest.raises(treadle.BoundsError, match=r"'a.b': element 0 .* range \[-5, 9999\]"):
        program(x - 1, 1)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Reshape(square, flat)", [1] * 9),
        ("sums = CumSum(square, zero) y = ReduceMax<keepdims = 0>(sums, flat)", [1, 2, 3]),
    ],
    ids=["output", "arena"],
)
def test_size_overflow_is_rejected_in_python_and_c(body, expected, tmp_path):
    model = parse_onnx_graph(f"""g (float[n, m] x) => (float[k] y)
        <float one = {{1}}, int64 zero = {{0}}, int64[1] flat = {{-1}}> {{
        n = Shape<end = 1>(x) shape = Concat<axis = 0>(n, n)
        square = Expand(one, shape) {body} }}""")
    onnx.save(model, path := tmp_path / "m.onnx")
    python_program, c_program = treadle.compile(path), CProgram(path, tmp_path)
    for rows in 2**31, 2**32, 2**32 + 1, 2**40, 2**60:
        with pytest.raises(MemoryError):
            python_program(np.empty((rows, 0), np.float32))
        with pytest.raises(treadle.ShapeError, match=r"too large|cannot have size"):
            c_program(np.empty((rows, 0), np.float32))
    for program in python_program, c_program:
        assert program(np.empty((3, 0), np.float32)).tolist() == expected


def test_library_supports_loops_and_in_place_outputs(tmp_path):
    module, (inputs,) = generate_loop_program(3)
    program = CProgram(module, tmp_path)
    assert program.signature.overwrites
    np.testing.assert_array_equal(program(*inputs), interpret(module, inputs))


@pytest.mark.parametrize("name", ["treadle", "treadle_model"])
def test_model_name_does_not_collide_with_runtime(tmp_path, name):
    assert compile_to(MLP, tmp_path / f"{name}.so", "-O0") == 0
    shapes = np.zeros(5, np.int64)
    measure = ctypes.CDLL(str(tmp_path / f"{name}.so"))[f"{name}_measure"]
    assert measure(ctypes.c_int64(2), shapes.ctypes) == 0 and list(shapes) == [6, 2, 3, 2, 2]


def test_library_rejects_external_python_call(tmp_path):
    b = ProgramBuilder()
    (y,) = b.call("lookup", [b.input("x", Spec(FLOAT32, (3,)))], [Spec(FLOAT32, (3,))])
    with pytest.raises(treadle.UnsupportedError, match="cannot call the Python function 'lookup'"):
        CProgram(b.finish([("y", y)]), tmp_path)


def test_library_name_derives_from_path_and_header_path_is_rejected(tmp_path, capsys):
    assert compile_to(MLP, tmp_path / "m.h") == 2
    assert "is the name of the library's header" in capsys.readouterr().err
    assert compile_to(MLP, tmp_path / "lib3d-net.so.1", "-O0") == 0
    assert "int model_3d_net_run(" in (tmp_path / "lib3d-net.h").read_text()


def test_custom_check_error_reaches_c_libraries_and_saved_programs(tmp_path):
    def build_module():
        b = ProgramBuilder()
        exponents = b.input("exponents", Spec(INT64, (3,)))
        error = "domain", "exponent {} is not below 100%"
        b.emit(GatherOp, b.iota(4), exponents, axis=0, forwards=True, error=error)
        return b.finish([("doubled", b.apply("add", exponents, exponents))])

    treadle.compile(build_module()).save(tmp_path / "checked.treadle")
    programs = {
        treadle.load(tmp_path / "checked.treadle"): ValueError,
        CProgram(build_module(), tmp_path): treadle.BoundsError,
    }
    for program, error_type in programs.items():
        np.testing.assert_array_equal(program(np.array([0, 3, 1])), [0, 6, 2])
        with pytest.raises(error_type, match=r": exponent -2 is not below 100%$"):
            program(np.array([0, -2, 1]))
