"""Runs the graphs of `jit` in the interpreter, which is faster than compiling them."""

import numpy as np
import pytest

from treadle.dialects.interpreter import interpret
from treadle.jitted import variants


class InterpretedExecutable:
    def __init__(self, module):
        self.module = module

    def try_call(self, *args):
        return NotImplemented

    def __call__(self, *args):
        results = interpret(self.module, list(map(np.asarray, args)))
        outputs = [np.asarray(x, order="C") for x in results]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]


@pytest.fixture
def builds(monkeypatch):
    modules = []
    monkeypatch.setattr(variants, "compile_module", lambda m, options: modules.append(m) or m)
    monkeypatch.setattr(
        variants, "load_executable", lambda _, build, options: InterpretedExecutable(build())
    )
    return modules
