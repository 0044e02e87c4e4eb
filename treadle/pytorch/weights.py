"""The callables that AOTAutograd runs for each graph, with runtime or frozen weights.

In both cases the graph is compiled at its first call.
"""

import weakref
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node
from torch.utils.weak import WeakIdKeyDictionary

from treadle.pytorch.settings import Settings
from treadle.pytorch.steps import Function, compile_graph
from treadle.runtime.forks import Lock

_compile_lock = Lock()


def unmark_static_inputs(module: GraphModule, examples: Sequence[object]) -> None:
    """Unmark static inputs that are not weights: users also mark key-value caches as static."""
    for node, value in zip(module.graph.find_nodes(op="placeholder"), examples, strict=False):
        source = getattr(node, "_dynamo_source", None)
        is_module_state = source is not None and source.guard_source.is_unspecialized_nn_module()
        if not (is_module_state or isinstance(value, torch.nn.Parameter)):
            node.meta.get("tensor_dict", {}).pop("_dynamo_static_input_type", None)


class UnfrozenGraph:
    """Reads every input, parameters included, on every call."""

    def __init__(self, module: GraphModule, settings: Settings, guarded: bool) -> None:
        self._boxed_call = True  # On the instance, where `functools.wraps` finds it.
        self._build = partial(compile_graph, module, settings, {}, guarded)
        self._guarded = guarded

    @cached_property
    def _function(self) -> Function:
        with _compile_lock:
            run, conform = self._build()
        return run if self._guarded else lambda *inputs: run(*conform(*inputs))

    def __call__(self, inputs: list[Any]) -> Sequence[Any]:
        return self._function(*inputs)


class _Snapshot(NamedTuple):
    function: Function
    input_indices: Sequence[int]
    """The indices of the inputs that `function` takes."""


class FrozenGraph:
    """Instances of a module class share a graph, so each set of weights gets its own snapshot.

    A buffer is not frozen if any graph mutates it, or if it is replaced while no parameter is.
    """

    def __init__(
        self,
        module: GraphModule,
        settings: Settings,
        weights: Sequence[int],
        mutated: Collection[int],
    ) -> None:
        """`weights` and `mutated` are indices into the inputs."""
        self._boxed_call = True
        self._module, self._settings, self._mutated = module, settings, mutated
        self._snapshots: dict[tuple[int, ...], _Snapshot] = {}
        self._track_weights(weights)
        _FROZEN_GRAPHS.add(self)

    def _track_weights(self, weights: Sequence[int]) -> None:
        self._weights = weights
        # Repeating an index makes the result a tuple even for one weight.
        self._select_weights = itemgetter(*weights, weights[0]) if weights else lambda _: ()
        self._latest_ids: dict[int, int] = {}
        self._snapshots.clear()

    def __call__(self, inputs: list[Any]) -> Sequence[Any]:
        key = tuple(map(id, self._select_weights(inputs)))
        function, input_indices = self._snapshots.get(key) or self._get_snapshot(inputs)
        return function(*map(inputs.__getitem__, input_indices))

    def _get_snapshot(self, inputs: list[Any]) -> _Snapshot:
        with _compile_lock:
            replaced = [
                n for n, previous_id in self._latest_ids.items() if id(inputs[n]) != previous_id
            ]
            if replaced and not any(isinstance(inputs[n], torch.nn.Parameter) for n in replaced):
                self._track_weights([n for n in self._weights if n not in replaced])
            if (key := tuple(map(id, self._select_weights(inputs)))) not in self._snapshots:
                self._snapshots[key] = self._compile_snapshot(inputs)
                self._latest_ids = {n: id(inputs[n]) for n in self._weights}
                for n in self._weights:  # Another object may later have the same id.
                    weakref.finalize(inputs[n], self._snapshots.pop, key, None)
            return self._snapshots[key]

    def _compile_snapshot(self, inputs: list[Any]) -> _Snapshot:
        for n in self._weights:
            if n in self._mutated and inputs[n] not in _MUTATED_WEIGHTS:
                _unfreeze_weight(inputs[n])
        nodes: list[Node] = self._module.graph.find_nodes(op="placeholder")
        frozen = {nodes[n]: inputs[n] for n in self._weights if inputs[n] not in _MUTATED_WEIGHTS}
        input_indices = [n for n, node in enumerate(nodes) if node not in frozen]
        return _Snapshot(
            compile_graph(self._module, self._settings, frozen, True).run, input_indices
        )

    def drop_snapshots_of(self, tensor: torch.Tensor) -> None:
        for key in list(self._snapshots):
            if id(tensor) in key:
                self._snapshots.pop(key, None)


_FROZEN_GRAPHS = weakref.WeakSet[FrozenGraph]()
_MUTATED_WEIGHTS = WeakIdKeyDictionary()
"""The weights that some graph mutates."""


def _unfreeze_weight(tensor: torch.Tensor) -> None:
    _MUTATED_WEIGHTS[tensor] = True
    for graph in _FROZEN_GRAPHS:
        graph.drop_snapshots_of(tensor)
