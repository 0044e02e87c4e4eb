"""ONNX models written in ONNX's own text syntax, and a count of the compiles that they cause."""

from contextlib import contextmanager
from unittest import mock

import onnx.parser
from onnx_models import assert_same, run_in_onnx_runtime

import treadle
from treadle import pipeline


def parse_onnx_graph(graph, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}')


@contextmanager
def spy_on_compiles():
    """Yield a mock whose `count_index_calls` is the number of compiles (cache misses)."""
    with mock.patch.object(pipeline, "compile_module", wraps=pipeline.compile_module) as counter:
        yield counter


def check_calls_and_count_compiles(model, *calls):
    """Assert that all `calls` match ONNX Runtime, and return the number of compiles."""
    with spy_on_compiles() as counter:
        program = treadle.compile(model)
        for arrays in calls:
            results = program(*arrays)
            results = results if isinstance(results, tuple) else [results]
            assert_same(results, run_in_onnx_runtime(model, *arrays))
    return counter.call_count
