"""Removes unverified attributes, which are unsafe to trust, from a user's program."""

from xdsl.dialects.builtin import ModuleOp

from treadle.dialects.graph.indexing import IndexedOp, ScatterOp
from treadle.dialects.program import BY_ADDRESS


def drop_unverified_attributes(module: ModuleOp) -> ModuleOp:
    """Modify `module` in place and return it. Passes restore the attributes that they can prove."""
    for op in module.walk():
        op.attributes.pop(BY_ADDRESS, None)
        if isinstance(op, IndexedOp):
            op.in_bounds = None
        if isinstance(op, ScatterOp):
            op.apart = None
    return module
