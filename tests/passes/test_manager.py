"""The pass manager: verification, change detection, and fixpoint convergence."""

import gc

import pytest
from sabotage import find_first_op, make_pass
from xdsl.dialects import arith
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, ModuleOp, TensorType, f32

from treadle.dialects.graph import FUNCTION_OPS
from treadle.dialects.types import FLOAT32, Spec, make_tensor_type
from treadle.errors import CompilerBugError, InvalidProgramError, OptionError
from treadle.frontends.mlir import create_context, parse_text
from treadle.options import Options
from treadle.passes.collector import pause_garbage_collector
from treadle.passes.discovery import discover_passes
from treadle.passes.manager import Fixpoint, PassManager, flatten_passes
from treadle.passes.remarks import remark, use_remark_listener
from treadle.pipeline import lower, pipeline

PROGRAM = """
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %e = graph.exp %x
  %s = graph.add %e, %y
  %t = graph.transpose %s axes = [0]
  %k = loop.launch @kernel with %t : tensor<4xf32>
  func.return %k : tensor<4xf32>
}
func.func private @kernel(%m: memref<?xf32>, %out: memref<?xf32>) {
  loop.for i0 < 4 {
    %v = loop.load %m[i0] : f32
    loop.yield
  }
  func.return
}
"""


def make_manager():
    return PassManager(create_context(), parse_text(PROGRAM, "m.mlir"))


def move_to_front(module, name):
    op = find_first_op(module, name)
    block = op.parent
    op.detach()
    block.insert_op_before(op, block.first_op)


def swap_operands(module):
    add = find_first_op(module, "graph.add")
    add.set_operands(add.operands[::-1])


def corrupt_result_type(module):
    find_first_op(module, "graph.exp").result._type = make_tensor_type(Spec(FLOAT32, (5,)))


def erase_op(module, op):
    op.parent.erase_op(op, safe_erase=False)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m: move_to_front(m, "graph.add"), "4:8: graph.add: the definition of operand 0"),
        (
            lambda m: erase_op(m, find_first_op(m, "graph.exp")),
            "graph.add: operand 0 has been erased",
        ),
        (
            lambda m: find_first_op(m, "graph.transpose").update_settings(axes=[1]),
            "are not distinct axes",
        ),
        (corrupt_result_type, "graph.exp: gives tensor<4xf32>, not tensor<5xf32>"),
        (
            lambda m: find_first_op(m, "loop.for").update_settings(variable="i1"),
            "no loop around it binds i0",
        ),
        (
            lambda m: erase_op(m, find_first_op(m, "loop.yield")),
            "loop.for: its body must end in loop.yield",
        ),
        (lambda m: erase_op(m, m.ops.last), "loop.launch: there is no kernel @kernel"),
    ],
)
def test_invalid_ir_error_names_pass_and_prints_only_failing_op(action, message):
    with pytest.raises(
        CompilerBugError, match=f"^vandal left invalid IR: m.mlir.*{message}"
    ) as bug:
        make_manager().run([make_pass("idle", id), make_pass("vandal", action)])
    assert "func.func" not in str(bug.value)
    assert '"graph.' in str(bug.value) or '"loop.' in str(bug.value)


def test_duplicate_function_name_is_rejected():
    duplicate_pass = make_pass("twin", lambda m: m.body.block.add_op(m.ops.last.clone()))
    with pytest.raises(CompilerBugError, match="two functions are called @kernel"):
        make_manager().run([duplicate_pass])


def test_only_changed_ops_are_verified_again(monkeypatch):
    manager, verified = make_manager(), []
    for name in ("add", "exp"):
        monkeypatch.setattr(FUNCTION_OPS[name], "verify_", lambda op: verified.append(op.name))
    assert not manager.run([make_pass("idle", id)])
    assert manager.run(
        [make_pass("tag", lambda m: find_first_op(m, "graph.add").attributes.update(tag=f32))]
    )
    assert verified == ["graph.add"]


def test_upstream_dense_attribute_length_is_verified():
    short = DenseIntOrFPElementsAttr(TensorType(f32, [3]), BytesAttr(bytes(8)))
    with pytest.raises(InvalidProgramError, match="holds 2 elements, but its type has 3"):
        PassManager(create_context(), ModuleOp([arith.ConstantOp(short)]))


def test_op_removal_counts_as_change():
    assert make_manager().run(
        [make_pass("remove", lambda m: erase_op(m, find_first_op(m, "loop.load")))]
    )


def test_fixpoint_repeats_until_unchanged():
    actions = [swap_operands, swap_operands, id]
    manager, runs = make_manager(), []
    manager.instruments.append(lambda run: runs.append(run.changed))
    assert manager.run([Fixpoint(make_pass("a", lambda m: actions.pop(0)(m)), make_pass("b", id))])
    assert runs == [True, False, True, False, False]


def test_nonconverging_fixpoint_raises():
    with pytest.raises(CompilerBugError, match="did not converge: flip still changes"):
        make_manager().run([Fixpoint(make_pass("flip", swap_operands), make_pass("idle", id))])


def test_remarks_reach_only_active_listener():
    remarks, op = [], parse_text(PROGRAM)
    with use_remark_listener(lambda _, text: remarks.append(text)):
        remark(op, "inside")
    remark(op, "outside")
    assert remarks == ["inside"]


def test_gc_is_reenabled_after_error():
    with pytest.raises(KeyError), pause_garbage_collector():
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()


def test_every_pass_of_the_pipeline_is_discovered():
    table = discover_passes()
    assert all(load().name == name for name, load in table.items())
    assert all(table[step.name]() is type(step) for step in flatten_passes(pipeline(Options())))


@pytest.mark.parametrize(
    ("name", "message"), [("legalise", "did you mean legalize"), ("legalize", "cannot be disabled")]
)
def test_disable_rejects_unknown_and_required_passes(name, message):
    with pytest.raises(OptionError, match=message):
        lower(parse_text(PROGRAM), Options(disable=(name,)), "graph")
