"""The reference is up to date, and the code in docs/extending.md works."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from treadle.dialects.graph import Graph
from treadle.dialects.loop import Loop
from treadle.dialects.printing import format_ir
from treadle.frontends.mlir import create_context, parse_text
from treadle.options import Options
from treadle.passes.manager import PassManager
from treadle.passes.remarks import use_remark_listener
from treadle.pipeline import compile_module, run_passes
from treadle.runtime.executable import Executable

ROOT = Path(__file__).parents[1]


def read_guide_blocks(language):
    text = (ROOT / "docs/extending.md").read_text()
    return "\n".join(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL))


@pytest.fixture
def guide(tmp_path):
    """The names that the guide's code defines, and its parsed example program."""
    (tmp_path / "flips.py").write_text(read_guide_blocks("python"))
    namespace, context = runpy.run_path(str(tmp_path / "flips.py")), create_context()
    context.load_op(namespace["FlipOp"])
    return namespace, parse_text(read_guide_blocks("mlir"), context=context)


def test_example_op_compiles(guide):
    program = Executable.from_artifact(compile_module(guide[1], Options()))
    x = np.arange(60, dtype=np.float32).reshape(3, 20)
    np.testing.assert_array_equal(program(x), x[::-1])


def test_example_pass_rewrites_only_matching_flips(guide):
    namespace, module = guide
    cancel, remarks = namespace["UNIVERSE"].all_passes["cancel-flips"]()(), []
    run_passes(PassManager(create_context(), module), [cancel], Options(verify_each=True))
    assert format_ir(module).count("graph.flip") == 1

    (context := create_context()).load_op(namespace["FlipOp"])
    crossed = (
        read_guide_blocks("mlir")
        .replace("%0 axis = 1", "%0 axis = 0")
        .replace("%1 axis = 0", "%1 axis = 1")
    )
    with use_remark_listener(lambda _, text: remarks.append(text)):
        assert not PassManager(context, parse_text(crossed, context=context)).run([cancel])
    assert remarks == ["the two flips are along different axes"] * 2


def test_reference_is_up_to_date():
    reference = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text() == reference, "run `make reference`"


@pytest.mark.parametrize("dialect", [Graph, Loop], ids=lambda dialect: dialect.name)
def test_every_op_has_a_round_trip_test(dialect):
    tests = (ROOT / "tests/filecheck/dialects" / dialect.name).glob("*.mlir")
    checked = re.findall(r"CHECK-NEXT: (?:%\w+ = )?([\w.]+)", "".join(map(Path.read_text, tests)))
    assert {op.name for op in dialect.operations} <= set(checked)
