"""The LLVM attributes of each kind of generated function."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.dialects.llvm import LinkageAttr
from xdsl.ir import Attribute

_LINKAGE = "llvm.linkage"


def _make_attributes(linkage: str, *flags: str) -> Mapping[str, Attribute]:
    # Without `no-builtins`, LLVM replaces loops that copy or fill by calls of the C library.
    passthrough = ArrayAttr([StringAttr(flag) for flag in (*flags, "nounwind", "no-builtins")])
    return {_LINKAGE: LinkageAttr(linkage), "passthrough": passthrough}


ALWAYS_INLINED = _make_attributes("internal", "alwaysinline")
NEVER_INLINED = _make_attributes("internal", "noinline")
"""For kernels: each is optimized once, keeps its `noalias`, and shows in a profile by name."""
RARELY_CALLED = _make_attributes("internal", "noinline", "cold")
"""For helpers marked `no_inline`: LLVM keeps their calls, and the spills, off the hot path."""
EXPORTED = _make_attributes("external", "noinline")


def is_exported(function: FuncOp) -> bool:
    return function.attributes.get(_LINKAGE) == EXPORTED[_LINKAGE]
