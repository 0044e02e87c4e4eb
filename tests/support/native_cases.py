"""Runs many small graphs natively against the oracle, all in one program: compiles are slow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

import treadle
from treadle.comparison import compare, references
from treadle.dialects.graph import ProgramBuilder
from treadle.dialects.index import var, variables
from treadle.dialects.interpreter import interpret
from treadle.dialects.program import evaluate_shape
from treadle.dialects.types import ELEMENT_TYPES, Spec, get_dtype_kind

DTYPES = list(ELEMENT_TYPES)
M, N, K = map(var, "mnk")
SIZES = [(17, 15, 7), (1, 1, 1), (3, 131, 33), (0, 17, 2), (16, 0, 1), (5, 64, 0)]


def sample_typical_values(random, dtype, shape):
    if get_dtype_kind(dtype) == "f":
        return np.asarray(random.standard_normal(shape)).astype(dtype)
    low, high = {"b": (0, 2), "u": (0, 100), "i": (-100, 100)}[dtype.kind]
    return np.asarray(random.integers(low, high, shape)).astype(dtype)


@dataclass
class Case:
    name: str
    build: Callable
    """Takes a builder and the inputs, and returns the one result."""
    inputs: Sequence[tuple[np.dtype, tuple]]
    values: Callable = sample_typical_values

    def __str__(self):
        return f"{self.name}({', '.join(str(Spec(*spec)) for spec in self.inputs)})"

    @property
    def symbolic(self):
        return bool(variables(*[dim for _, shape in self.inputs for dim in shape]))

    def add_to(self, builder):
        inputs = [builder.input(f"x{len(builder.block.args)}", Spec(*s)) for s in self.inputs]
        return self.build(builder, *inputs)

    def draw(self, random, sizes):
        return [
            self.values(random, dtype, evaluate_shape(shape, sizes)) for dtype, shape in self.inputs
        ]


def build_cases_module(cases):
    builder = ProgramBuilder()
    return builder.finish([(f"y{n}", case.add_to(builder)) for n, case in enumerate(cases)])


def check_natively(cases, **options):
    program = treadle.compile(build_cases_module(cases), **options)
    single_modules = [build_cases_module([case]) for case in cases]
    random, mismatches = np.random.default_rng(0), []
    for run_index, extents in enumerate(SIZES):
        sizes = dict(zip("mnk", extents, strict=True))
        inputs = [case.draw(random, sizes) for case in cases]
        outputs = program(*[array for arrays in inputs for array in arrays])
        for case, module, arrays, output in zip(
            cases, single_modules, inputs, outputs, strict=True
        ):
            if run_index == 0 or case.symbolic:
                oracle = partial(interpret, module)
                (reference,) = references(oracle, arrays, partial(oracle, widen=True))
                if mismatch := compare(output, reference):
                    mismatches.append(
                        f"{case}{f' at {sizes}' if case.symbolic else ''}: {mismatch}"
                    )
    assert not mismatches, "\n".join(mismatches)
