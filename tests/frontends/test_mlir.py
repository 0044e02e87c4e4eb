"""Parsing valid and invalid .mlir files and their weight files."""

import re
from contextlib import suppress

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

import treadle
from treadle.dialects.graph import ConstantOp, ProgramBuilder
from treadle.dialects.printing import format_ir, write_ir
from treadle.dialects.program import get_entry_function, get_input_names
from treadle.dialects.types import BFLOAT16, Spec
from treadle.errors import InputFileError, ShapeError, TreadleError, UnsupportedError
from treadle.frontends.mlir import create_context, parse_file, parse_text, weight_files
from treadle.passes.verification import Verifier
from treadle.runtime.toolchain import find_toolchain

PROGRAM = """\
func.func @main(%x: tensor<?x2xf32, #treadle.dims<N>>) -> tensor<2xf32> {
  %w = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = graph.mul %x, %w
  %1 = loop.stage [i0: 2] {
    %2 = loop.load %0[0, i0 mod 2] : f32
    loop.yield %2
  } : tensor<2xf32>
  func.return %1 : tensor<2xf32>
}
"""


def test_parser_accepts_crlf_and_byte_order_mark(tmp_path):
    path = tmp_path / "m.mlir"
    path.write_bytes(b"\xef\xbb\xbf" + PROGRAM.replace("\n", "\r\n").encode())
    expected = format_ir(parse_text(PROGRAM, str(path)), locations=True)
    assert format_ir(parse_file(path), locations=True) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "m.mlir: cannot read the file: No such file"),
        (b"", "m.mlir:1:1: the file ends too soon: expected an operation"),
        (b"// a\nML\xefR", "m.mlir:2:3: not MLIR text: the byte 0xef"),
        (b"\0\0\0", "m.mlir:1:1: Unexpected character"),
        (PROGRAM[:-3].encode(), "m.mlir:8:33: the file ends too soon"),
        (b'#a = "0x' + b"0" * 200, "m.mlir:1:6: End of file reached before closing string"),
        (b"#a = " + b"[" * 5000, "nested too deeply"),
    ],
    ids=["missing", "empty", "binary", "zeros", "truncated", "unclosed", "deep"],
)
def test_parser_rejects_malformed_files(tmp_path, content, message):
    if content is not None:
        (tmp_path / "m.mlir").write_bytes(content)
    with pytest.raises(InputFileError, match=re.escape(message)) as caught:
        parse_file(tmp_path / "m.mlir")
    assert len(caught.value.message) < 300
    assert caught.value.message.replace("\n", "").isprintable()


def test_shape_inference_error_has_location():
    with pytest.raises(ShapeError, match=r"m.mlir:3:8: graph.mul: shapes \[N, 3\] and \[2\]"):
        parse_text(PROGRAM.replace("?x2x", "?x3x"), "m.mlir")


def test_every_truncation_raises_error_with_location():
    for end in range(PROGRAM.index("{") + 1, len(PROGRAM) - 1):
        with pytest.raises(TreadleError, match=r"^m.mlir:\d+:\d+: "):
            parse_text(PROGRAM[:end], "m.mlir")


def test_deleting_any_token_raises_only_treadle_errors():
    accepted = 0
    tokens = list(re.finditer(r"[\w%.]+|\S", PROGRAM))
    for token in tokens:
        with suppress(TreadleError):
            Verifier().verify(parse_text(PROGRAM[: token.start()] + PROGRAM[token.end() :]))
            accepted += 1
    assert accepted < len(tokens) // 10


def test_only_the_dialects_in_use_are_loaded():
    context = create_context()
    parse_text(PROGRAM, context=context)
    assert {d.name for d in context.loaded_dialects} == {"func", "graph", "loop", "treadle"}


def test_parser_reads_hexadecimal_float_literals():
    module = parse_text(
        "module attributes {a.b = dense<[0xff800000, 0x7fc00000, 1.0]> : tensor<3xf32>} {}"
    )
    np.testing.assert_equal(module.attributes["a.b"].get_values(), (-np.inf, np.nan, 1.0))


@pytest.mark.parametrize("name", ["/encoder/layer.0:1", 'a "b"\n', "7", "é"])
def test_non_identifier_input_names_round_trip(name):
    b = ProgramBuilder()
    module = b.finish([("y", b.input(name, Spec(BFLOAT16, (2,))))])
    assert get_input_names(get_entry_function(parse_text(format_ir(module)))) == [name]


def test_suggested_command_lowers_tosa():
    tosa = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>
      return %0 : tensor<4xf32> }"""
    with pytest.raises(UnsupportedError) as caught:
        parse_text(tosa)
    flag = caught.value.message.split("mlir-opt ")[1].replace("'", "")
    toolchain = find_toolchain()
    assert "linalg.generic" in format_ir(
        parse_text(toolchain.run(toolchain.tools[0], flag, input=tosa))
    )


def make_weights():
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((33, 7)).astype(np.float32)
    return [matrix.T, matrix > 0, matrix.astype(BFLOAT16), matrix.T.copy(), np.arange(3)]


def get_constants(module):
    return [op.elements.data for op in module.ops]


@pytest.mark.parametrize("generic", [False, True])
def test_large_constants_round_trip_through_a_side_file(tmp_path, generic):
    module, path = ModuleOp([ConstantOp.of(x) for x in make_weights()]), tmp_path / 'é "b".mlir'
    write_ir(module, path, generic=generic)
    first = parse_file(path)
    write_ir(first, path)  # Overwrites the file that its constants are mapped from.
    assert get_constants(first) == get_constants(parse_file(path)) == get_constants(module)
    assert len(path.read_text()) < 600
    assert [file.path for file in weight_files(first)] == [f"{path}.weights"]
    assert path.read_text().count(", 0>") == 2, "equal constants are stored once"


def test_large_constants_round_trip_as_text_and_are_elided_from_dumps():
    module = ModuleOp([ConstantOp.of(x) for x in make_weights()])
    assert get_constants(parse_text(format_ir(module))) == get_constants(module)
    assert format_ir(module, elide=True).count("dense<elided>") == 4


@pytest.mark.parametrize(
    ("name", "offset", "message"),
    [
        ("../outside", 0, "outside the program's folder"),
        ("link", 0, "outside the program's folder"),
        ("inside", 4, "they end at byte 20, but 'inside' has 16 bytes"),
        ("absent", 0, "cannot read the weights in 'absent': No such file"),
    ],
)
def test_parser_rejects_invalid_weight_references(tmp_path, name, offset, message):
    (model_directory := tmp_path / "model").mkdir()
    for path in (tmp_path / "outside", model_directory / "inside"):
        path.write_bytes(bytes(16))
    (model_directory / "link").symlink_to(tmp_path / "outside")
    text = f'%0 = graph.constant file<"{name}", {offset}> : tensor<4xf32>'
    with pytest.raises(InputFileError, match=f"m.mlir:1:21: .*{message}"):
        parse_text(text, str(model_directory / "m.mlir"))


def test_untrusted_in_bounds_attribute_is_checked(tmp_path):
    (path := tmp_path / "claims.mlir").write_text("""
        func.func @main(%x: tensor<8xf32>, %i: tensor<2xi64>, %j: tensor<2xi64>) -> tensor<8xf32> {
          %read = graph.gather %x, %i axis = 0 in_bounds = true
          %y = graph.scatter %x, %read, %j set axis = 0 in_bounds = true
          func.return %y : tensor<8xf32>
        }""")
    x, inside, outside = np.arange(8, dtype=np.float32), np.array([0, -1]), np.array([0, 8])
    for program in treadle.compile(path), treadle.compile(parse_file(path)):
        assert program(x, inside, inside[::-1]).tolist() == [7, 1, 2, 3, 4, 5, 6, 0]
        for indices in (inside, outside), (outside, inside):
            with pytest.raises(treadle.BoundsError, match="index 8 is out of bounds"):
                program(x, *indices)


def test_untrusted_disjoint_rows_attribute_is_dropped(tmp_path):
    module = parse_text("""
        func.func @main(%x: tensor<8xi32>, %u: tensor<4x9xi32>, %i: tensor<4x9xi64>)
            -> tensor<8xi32> {
          %y = graph.scatter %x, %u, %i add axis = 0 apart = true
          func.return %y : tensor<8xi32>
        }""")
    treadle.compile(module, dump_dir=tmp_path, print_after=["fuse-opaque"])
    (dump,) = tmp_path.glob("*fuse-opaque.mlir")
    assert "graph.scatter" in dump.read_text()
    assert "apart" not in dump.read_text()


def test_untrusted_by_address_attribute_does_not_bypass_size_checks():
    module = parse_text("""
        !double = tensor<?xf32, #treadle.dims<n * 2>>
        func.func @main(%x: tensor<?xf32, #treadle.dims<n>>, %y: !double) -> !double
            attributes {treadle.by_address} {
          func.return %y : !double
        }""")
    with pytest.raises(UnsupportedError, match=r"a number or a name, not n \* 2"):
        treadle.compile(module)
