"""Partitions a graph among backends. It is generic over the node and backend types."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from graphlib import TopologicalSorter

Dependencies = Mapping[int, set[int]]


def partition_nodes[N: Hashable, B: Hashable](
    assignment: Mapping[N, B], get_dependencies: Callable[[N], Iterable[N]]
) -> list[tuple[B, list[N]]]:
    """Return groups of nodes with one backend, in execution order. No two groups can be merged.

    `assignment` is topologically ordered; nodes not in it are always ready. Slots go to backends
    round-robin, and each node takes its backend's first slot that follows its dependencies. Slots
    of one backend then merge, unless one depends on the other through a third.
    """
    backends = list(dict.fromkeys(assignment.values()))
    predecessors = {
        node: [other for other in get_dependencies(node) if other in assignment]
        for node in assignment
    }
    slots: dict[N, int] = {}
    for node, backend in assignment.items():
        ready = max((slots[other] for other in predecessors[node]), default=0)
        slots[node] = ready + (backends.index(backend) - ready) % len(backends)
    while True:
        groups: dict[int, list[N]] = defaultdict(list)
        for node, slot in slots.items():
            groups[slot].append(node)
        dependencies = {
            slot: {slots[other] for node in groups[slot] for other in predecessors[node]} - {slot}
            for slot in sorted(groups)
        }
        order = list(TopologicalSorter(dependencies).static_order())
        if not (pair := _find_mergeable_slots(order, dependencies, len(backends))):
            return [(backends[slot % len(backends)], groups[slot]) for slot in order]
        slots.update(dict.fromkeys(groups[pair[1]], pair[0]))


def _find_mergeable_slots(
    order: list[int], dependencies: Dependencies, period: int
) -> tuple[int, int] | None:
    ancestors: dict[int, set[int]] = {}
    for slot in order:
        indirect_ancestors = set[int]().union(*(ancestors[other] for other in dependencies[slot]))
        for other in ancestors:
            if (slot - other) % period == 0 and other not in indirect_ancestors:
                return other, slot
        ancestors[slot] = indirect_ancestors | dependencies[slot]
    return None
