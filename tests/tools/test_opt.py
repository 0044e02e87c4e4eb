"""`treadle-opt`'s flags and exit codes."""

import pytest

from treadle.runtime.toolchain import find_toolchain
from treadle.tools.opt import main

PROGRAM = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = graph.sigmoid %x
  func.return %0 : tensor<4xf32>
}
"""
MISMATCH = "%0 = graph.iota size = 2\n%1 = graph.exp %0"
PLUGIN = """
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from treadle.passes.remarks import remark

class GreetPass(ModulePass):
    name = "greet"
    def apply(self, ctx, op):
        remark(op.ops.first, "hello")

class WreckPass(ModulePass):
    name = "wreck"
    def apply(self, ctx, op):
        block = op.ops.first.body.block
        block.erase_op(block.first_op, safe_erase=False)

UNIVERSE = Universe(all_passes={"greet": lambda: GreetPass, "wreck": lambda: WreckPass})
"""


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*flags, text=PROGRAM):
        (tmp_path / "m.mlir").write_text(text)
        return main(["m.mlir", *flags]), *capsys.readouterr()

    return run


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Install a plugin package that `importlib.metadata` can discover."""
    (info := tmp_path / "greeter-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: greeter\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xdsl.universe]\ngreeter = greeter:UNIVERSE\n")
    (tmp_path / "greeter.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_printed_pipeline_round_trips(opt, level):
    printed = opt(level, "--target=aarch64", "--print-pipeline")[1]
    assert 'legalize{target="aarch64"}' in printed
    assert opt("-p", printed, "--print-pipeline")[1] == printed


def test_custom_and_generic_affine_syntax_are_equivalent(opt):
    """xDSL's custom syntax can turn an affine symbol into a dimension."""
    text = PROGRAM.replace("4xf32", "?x?xf32, #treadle.dims<M, N>")
    toolchain = find_toolchain()
    custom, generic = (
        toolchain.run(toolchain.tools[0], input=opt("-O2", *flags, text=text)[1])
        for flags in ([], ["-mlir-print-op-generic"])
    )
    assert "affine.for" in custom and custom == generic


def test_pipeline_supports_groups_and_disable(opt):
    text = "builtin.module(fixpoint(graph-cse, graph-dce),func.func(legalize))"
    printed = opt("-p", text, "--disable=graph-dce", "--print-pipeline")[1]
    assert printed == "fixpoint(graph-cse),legalize\n"


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        (["--print-after-all"], ["graph-cse", "legalize"]),
        (["-mlir-print-ir-after=graph-cse"], ["graph-cse"]),
        (["--print-changed"], ["legalize"]),
        ([], []),
    ],
)
def test_print_flags_select_dumped_passes(opt, flags, shown):
    lines = opt("--graph-cse", "--legalize", *flags)[2].splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("// IR after")] == shown


def test_dump_directory_and_output_file_are_written(opt, tmp_path):
    assert opt("-p", "graph-cse,legalize", "--dump-dir=d", "-o", "out.mlir") == (0, "", "")
    names = sorted(path.name for path in (tmp_path / "d").iterdir())
    assert names == ["01-graph-cse.mlir", "02-legalize.mlir"]
    assert (tmp_path / "d" / names[1]).read_text().endswith((tmp_path / "out.mlir").read_text())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-p", "legalise"], "did you mean legalize?"),
        (["-p", "legalize{speed=1}"], '"speed"'),
        (["-p", "legalize{"], "expected the name of a pass"),
        (["-p", "fixpoint(legalize"], "a `)` is missing"),
        (["-p", "gpu.module(legalize)"], "gpu.module(...) is none of"),
        (["-O3"], "there is no pass 'O3'"),
        (["-p", "O2{to=asm}"], "graph|loop|nests|affine"),
        (["--legalize=target=z80"], "unknown target"),
        (["--print-after=nothing"], "there is no pass 'nothing'"),
    ],
)
def test_invalid_usage_exits_with_code_2(opt, flags, message):
    code, output, errors = opt(*flags)
    assert (code, output) == (2, "") and message in errors


def test_invalid_program_exits_with_code_1_and_no_output(opt, tmp_path):
    code, _, errors = opt("-o", "out.mlir", text=MISMATCH)
    assert (code, errors) == (1, "m.mlir:2:6: error: graph.exp: is not defined on int64\n")
    assert not (tmp_path / "out.mlir").exists()


def test_entry_function_must_be_unambiguous(opt):
    text = PROGRAM.replace("main", "a") + PROGRAM.replace("main", "b")
    assert "public functions: @a, @b" in opt("-p", "O0{to=graph}", text=text)[2]
    assert "there is no function @c" in opt("--entry=c", text=text)[2]
    output = opt("-p", "O0{to=graph}", "--entry=b", text=text)[1]
    assert "@b" in output and "@a" not in output


@pytest.mark.parametrize(
    ("comment", "complaint"),
    [
        (" // expected-error {{not defined on int64}}", None),
        ("\n// expected-error @above {{int64}}", None),
        ("\n// expected-error-re @-1 {{graph.{{[a-z]+}}: is}}", None),
        (" // expected-error {{float32}}", 'm.mlir:2: error: expected error "float32" was not'),
        ("\n// expected-error {{int64}}", "m.mlir:2:6: error: unexpected error"),
        ("", "unexpected error"),
    ],
)
def test_verify_diagnostics_matches_expected_errors(opt, comment, complaint):
    code, _, errors = opt("--verify-diagnostics", text=MISMATCH + comment)
    assert (code, errors) == (0, "") if complaint is None else code == 1 and complaint in errors


def test_plugin_pass_runs_and_emits_remarks(opt, plugin):
    assert opt("--greet")[2] == ""
    assert opt("--greet", "--remarks")[2] == "m.mlir:1:1: remark: hello\n"
    text = "// expected-remark @below {{hello}}\n" + PROGRAM
    assert opt("--greet", "--verify-diagnostics", text=text)[0] == 0
    assert opt("--verify-diagnostics", text=text)[0] == 1


def test_invalid_ir_from_pass_is_reported_as_bug(opt, plugin):
    code, _, errors = opt("--wreck")
    assert code == 3 and "wreck left invalid IR" in errors and "Traceback" not in errors
