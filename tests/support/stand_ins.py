"""Artifacts made from small C files, to test the runtime without the compiler."""

from functools import cache
from pathlib import Path

import numpy as np

from treadle.runtime.artifact import Artifact, Port, Signature
from treadle.runtime.loader import NATIVE_SOURCES
from treadle.runtime.toolchain import find_toolchain

SOURCES = Path(__file__).parents[1] / "runtime" / "stand_ins"


@cache
def build_stub_library(name, **macros):
    flags = ["-O2", f"-I{NATIVE_SOURCES}", *(f"-D{key}={value}" for key, value in macros.items())]
    return find_toolchain().link_library([SOURCES / f"{name}.c"], flags)


def make_stub_port(name, dtype, *shape):
    return Port(name, np.dtype(dtype), shape)


def axpy(bias=0.0, weight_count=1):
    inputs = (
        make_stub_port("a", "f8"),
        make_stub_port("x", "f8", "n"),
        make_stub_port("y", "f8", "n"),
    )
    signature = Signature(inputs, (make_stub_port("out", "f8", "n"),), ("n",))
    return Artifact(
        signature, build_stub_library("axpy"), ((0, np.full(weight_count, float(bias))),)
    )


def copy(dtype):
    symbols = ("rows", "columns")
    source = make_stub_port("self", dtype, *symbols)
    signature = Signature(
        (source,), (make_stub_port("out", dtype, *symbols),), symbols, ("misaligned",)
    )
    return Artifact(signature, build_stub_library("copy", ITEM=source.dtype.itemsize))


def lookup(weights):
    outputs = make_stub_port("value", "i4"), make_stub_port("again", "i1")
    signature = Signature(
        (make_stub_port("index", "i1"),), outputs, (), ("f.mlir:1:1", "f.mlir:7:3")
    )
    return Artifact(signature, build_stub_library("lookup"), weights)
