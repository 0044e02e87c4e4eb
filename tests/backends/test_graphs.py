"""Seeded properties of partitions and permutes, and graph programs on several backends."""

import random
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np
import pytest

import treadle
from treadle.backends.partition import partition_nodes
from treadle.dialects.backend import (
    BUILTIN,
    PermuteOp,
    get_assigned_backend,
    get_value_backend,
    is_constant,
)
from treadle.dialects.interpreter import interpret
from treadle.frontends.mlir import parse_text


def has_cycle(group_of, dependencies):
    predecessors = {group: set() for group in group_of.values()}
    for node, group in group_of.items():
        predecessors[group] |= {group_of[other] for other in dependencies[node]} - {group}
    try:
        TopologicalSorter(predecessors).prepare()
    except CycleError:
        return True
    return False


def test_partitions_are_topologically_ordered_and_maximal():
    for seed in range(300):
        rng = random.Random(seed)
        count, backends = rng.randint(1, 25), "abcd"[: rng.randint(1, 4)]
        dependencies = {n: rng.sample(range(n), min(n, rng.randint(0, 2))) for n in range(count)}
        assignment = {node: rng.choice(backends) for node in dependencies}
        parts = partition_nodes(assignment, dependencies.get)
        order = [node for _, nodes in parts for node in nodes]
        assert sorted(order) == list(dependencies), seed
        assert all(
            order.index(x) < order.index(node) for node in dependencies for x in dependencies[node]
        ), seed
        assert all(assignment[node] == owner for owner, nodes in parts for node in nodes), seed
        group_of = {node: number for number, (_, nodes) in enumerate(parts) for node in nodes}
        for first, second in combinations(range(len(parts)), 2):
            merged = {node: first if n == second else n for node, n in group_of.items()}
            assert parts[first][0] != parts[second][0] or has_cycle(merged, dependencies), seed


class TaggingBackend(treadle.Backend):
    """Tags each tensor with the backend's name, so that a missing permute fails an assertion."""

    def __init__(self, name):
        self.name, self.layout, self.also_reads = name, name, ()

    def refusal(self, node):
        return None if node.op_type in ("graph.add", "graph.sub") else "it only adds and subtracts"

    def compile(self, subgraph, options):
        def prepare(node):
            function = np.add if node.op_type == "graph.add" else np.subtract
            return lambda *tensors: [self.from_numpy(function(*map(self.to_numpy, tensors)))]

        return subgraph.stepwise(prepare, self.from_numpy)

    def from_numpy(self, array):
        assert isinstance(array, np.ndarray)
        return self.name, array

    def to_numpy(self, tensor):
        assert tensor[0] == self.name
        return tensor[1]


def test_tensor_is_transferred_once_per_consumer_backend():
    for seed in range(25):
        rng, names = random.Random(seed), ["x", "c"]
        lines = ["%c = graph.constant dense<[1, 2, 3]> : tensor<3xi64>"]
        for name in "abdefghijk":
            left, right = rng.choices(names, k=2)
            lines.append(f"%{name} = graph.{rng.choice(['add', 'sub'])} %{left}, %{right}")
            names.append(name)
        module = parse_text(f"""!t = tensor<3xi64> func.func @main(%x: !t) -> (!t, !t) {{
            {" ".join(lines)}
            func.return %k, %{rng.choice(names)} : !t, !t }}""")
        assignment = {name: rng.choice(["left", "right", "numpy"]) for name in names[2:]}
        backends = [TaggingBackend("left"), TaggingBackend("right"), "numpy"]
        program = treadle.compile(module, backends=backends, node_backends=assignment)
        x = np.array([5, -7, 11])
        np.testing.assert_array_equal(program(x), interpret(module, [x]))

        ops = list(program.entry.function.body.ops)
        transfers = [(op.tensor, op.ends[1]) for op in ops if isinstance(op, PermuteOp)]
        assert len(set(transfers)) == len(transfers), seed
        assert all(op.result.first_use for op in ops if isinstance(op, PermuteOp)), seed
        for op in (op for op in ops if not isinstance(op, PermuteOp)):
            operand_backends = {
                get_value_backend(x) for x in op.operands if not is_constant(x.owner)
            }
            assert operand_backends <= {
                get_assigned_backend(op),
                *[BUILTIN] * (get_assigned_backend(op) == "numpy"),
            }, seed


CONTROL_FLOW_PROGRAM = """
!t = tensor<?xf32, #treadle.dims<n>>
func.func @main(%x: !t, %k: tensor<i64>) -> (!t, tensor<f32>) {
  %limit = graph.constant dense<50.0> : tensor<f32>
  %go = graph.constant dense<true> : tensor<i1>
  %grown = graph.while %go carry(%v = %x) {
    %e = graph.abs %v
    %w = graph.add %e, %e
    %total = graph.reduce %w add axes = [0]
    %more = graph.lt %total, %limit
    graph.yield %more, %w
  }
  graph.bind_size %k m limit = 8
  %steps = graph.iota size = m
  %whole = graph.reduce %steps add axes = [0]
  %count = graph.cast %whole to = f32
  %y = graph.for j < m carry(%u = %grown) {
    %number = graph.size j
    %f = graph.cast %number to = f32
    %a = graph.abs %u
    %b = graph.sub %a, %f
    graph.yield %b
  }
  %big = graph.lt %limit, %count
  %z = graph.if %big {
    %p = graph.abs %count
    graph.yield %p
  } else {
    graph.yield %count
  }
  func.return %y, %z : !t, tensor<f32>
}"""


@pytest.mark.parametrize(
    "options", [{"op_backends": {"graph.abs": "numpy"}}, {"backends": "numpy"}]
)
def test_control_flow_and_bound_sizes_span_backends(options):
    program = treadle.compile(parse_text(CONTROL_FLOW_PROGRAM), **options)
    for x, k in ([1, -2, 3], 4), ([-1], 0), ([0.5] * 9, 99):
        arrays = [np.array(x, np.float32), np.array(k)]
        for actual, expected in zip(
            program(*arrays), interpret(parse_text(CONTROL_FLOW_PROGRAM), arrays), strict=True
        ):
            np.testing.assert_array_equal(actual, expected)
