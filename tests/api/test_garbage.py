"""A compile's IR must be freed in GC generation 0, or it lives until a full collection."""

import gc

import numpy as np
import onnx.parser
import pytest
from xdsl.ir import Operation

import treadle

MODEL = """<ir_version: 10, opset_import: ["": 21]> g (float[3] x) => (float[3] y)
    <float c = {%d}> { y = Mul(x, c) }"""
INTERFACES = {
    "jit": lambda factor: treadle.jit(lambda x: x * factor),
    "onnx": lambda factor: treadle.compile(onnx.parser.parse_model(MODEL % factor)),
}


def count_operations():
    return sum(issubclass(type(x), Operation) for x in gc.get_objects())


@pytest.mark.parametrize("interface", INTERFACES)
def test_compile_leaves_no_uncollected_operations(interface):
    def run(factor):
        assert INTERFACES[interface](factor)(np.ones(3, np.float32))[0] == factor

    run(8101)
    gc.collect()
    before, thresholds = count_operations(), gc.get_threshold()
    gc.set_threshold(100)
    try:
        run(8102)
    finally:
        gc.set_threshold(*thresholds)
    gc.collect(0)
    assert count_operations() <= before
