"""Passes that run a test's callback, to inject faults."""

from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter


def make_pass(name, action):
    """Return a pass that calls `action` on the module."""
    return type("TestPass", (ModulePass,), {"name": name, "apply": lambda _, __, m: action(m)})()


def find_first_op(module, name):
    return next(op for op in module.walk() if op.name == name)


def swap_op(module, name, other):
    """Replace the first op called `name` by an `other` with the same operands and types."""
    op = find_first_op(module, name)
    Rewriter.replace_op(op, other.create(operands=op.operands, result_types=op.result_types))
