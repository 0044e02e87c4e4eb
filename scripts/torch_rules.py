"""Checks the import rules and decompositions on every float32 sample of PyTorch's OpInfo.

Each ATen op that a sample runs is imported alone and evaluated by the graph interpreter. Nothing is
traced or compiled, so all the samples take minutes, where `torch_operators.py` would take hours.
"""

import argparse
import operator
import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from treadle.comparison import Reference, assert_matches
from treadle.dialects.interpreter import interpret
from treadle.errors import TreadleError
from treadle.frontends.torch.decompositions import get_decomposition_table
from treadle.frontends.torch.importer import Importer
from treadle.frontends.torch.ops import find_import_rule, is_view
from treadle.frontends.torch.tensors import as_array, find_memory_order, get_example_value

ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1.5e-5, 1.3e-5
"""The tolerances with which PyTorch tests Inductor."""


def overwrite_with_rule_results(results: Any, op: Any, args: Any, kwargs: Any) -> None:
    """Overwrite eager's `results` with those of the rule for `op`, unless the rule rejects it."""
    graph, constants = Graph(), dict[Node, torch.Tensor]()

    def attach_value(node: Node, value: object) -> Node:
        node.meta["val"] = value
        return node

    def add_constant(tensor: torch.Tensor) -> Node:
        constants[node := attach_value(graph.placeholder("x"), tensor)] = tensor
        return node

    operands = tree_map_only(torch.Tensor, add_constant, (args, kwargs))
    call = attach_value(graph.call_function(op, *operands), results)
    parts = [
        attach_value(graph.call_function(operator.getitem, (call, n)), part)
        for n, part in enumerate(results if isinstance(results, tuple | list) else ())
        if part is not None
    ]
    importer, outputs = Importer({}, constants), parts or [call]
    try:
        for node in call, *parts:
            importer.add(node)
    except TreadleError:
        return
    for node, array in zip(outputs, interpret(importer.finish(outputs), []), strict=False):
        tensor = get_example_value(node).data
        tensor = tensor.permute(order) if (order := find_memory_order(tensor)) else tensor
        actual = (
            torch.frombuffer(bytearray(array.tobytes()), dtype=tensor.dtype)
            if array.size
            else tensor
        )
        if is_view(op):
            torch.testing.assert_close(actual.reshape(tensor.shape), tensor, equal_nan=True)
        else:
            tensor.copy_(actual.reshape(tensor.shape))


class ImportRuleMode(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in get_decomposition_table() and not (op._schema.is_mutable or op.is_view):
            with self:
                if (
                    results := get_decomposition_table()[op](*args, **kwargs)
                ) is not NotImplemented:
                    return results
        results = op(*args, **kwargs)
        if find_import_rule(op) and op is not torch.ops.aten.detach.default:
            overwrite_with_rule_results(results, op, args, kwargs)
        return results


def check_sample(function: Callable[..., Any], sample: SampleInput) -> None:
    def run(
        mode: Any, transform_input: Callable[[torch.Tensor], torch.Tensor]
    ) -> list[torch.Tensor]:
        torch.manual_seed(0)
        copy = sample.transform(lambda x: transform_input(x) if isinstance(x, torch.Tensor) else x)
        with mode:
            results = function(copy.input, *copy.args, **copy.kwargs)
        return [x for x in tree_leaves(results) if isinstance(x, torch.Tensor)]

    expected, actual = run(nullcontext(), torch.clone), run(ImportRuleMode(), torch.clone)
    try:
        torch.testing.assert_close(
            actual, expected, atol=ABSOLUTE_TOLERANCE, rtol=RELATIVE_TOLERANCE, equal_nan=True
        )
    except AssertionError:
        # Eager has rounding errors too, which Treadle's comparator allows for.
        exact = run(nullcontext(), lambda x: x.double() if x.is_floating_point() else x.clone())
        pairs = zip(expected, exact, strict=True)
        references = [Reference(as_array(eager), as_array(wide), ()) for eager, wide in pairs]
        assert_matches(list(map(as_array, actual)), references)


def is_checked(entry: OpInfo) -> bool:
    if entry.name.startswith("jiterator"):  # These list CPU dtypes, but run only on CUDA.
        return False
    return entry.supports_dtype(torch.float32, "cpu") and not entry.has_nondeterministic_output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="check just these entries")
    names = parser.parse_args().names
    entries = {entry.full_name: entry for entry in op_db if is_checked(entry)}
    if unknown := set(names) - set(entries):
        parser.error(f"no entry is called {min(unknown)}")
    warnings.simplefilter("ignore")
    count = failure_count = 0
    for name in names or entries:
        torch.manual_seed(0)
        for sample in list(entries[name].sample_inputs("cpu", torch.float32)):
            count += 1
            try:
                check_sample(entries[name].op, sample)
            except Exception as error:
                failure_count += 1
                print(name, sample.summary(), repr(error), flush=True)
    print(f"{failure_count} of {count} samples are wrong")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
